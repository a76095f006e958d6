"""A hook that shows each step as it happens, and keeps the evidence for the checks."""

from rich.console import Console
from rich.text import Text

from jaz_adapters.hooks import Hook, events
from jaz_adapters.text import cut_middle


class Witness(Hook):
    covers_descendants = True

    def __init__(self, console: Console) -> None:
        self.console = console
        self.is_quiet = False
        self.tools_called: list[str] = []
        self.child_answers: list[object] = []
        self.hand_overs = 0

    def on_tool_call_exit(self, event: events.ToolCallExit) -> None:
        if event.error is None:
            self.tools_called.append(event.name)

    def on_invoke_exit(self, event: events.InvokeExit) -> None:
        self.hand_overs += event.handed_over
        if event.depth > 1 and not event.handed_over and event.error is None:
            self.child_answers.append(event.value)

    def on_repl_exec_enter(self, event: events.REPLExecEnter) -> None:
        self._show(event.depth, ">>> ", event.code, "cyan")

    def on_repl_exec_exit(self, event: events.REPLExecExit) -> None:
        self._show(event.depth, "", cut_middle(event.entry.repl_output, 400), "dim")

    def _show(self, depth: int, mark: str, text: str, style: str) -> None:
        for line in () if self.is_quiet else text.splitlines():
            printable = "".join(filter(str.isprintable, line))
            self.console.print(Text("    " * depth + mark + printable, style))
