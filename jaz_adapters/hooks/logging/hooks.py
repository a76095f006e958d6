"""The loggers. Both keep the same tree, and tell each event in the same words."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ...exceptions import ConfigurationError
from ...protocol.preview import brief
from ...repl.output import real_stream
from ..base import Hook
from ..events import (
    Event,
    InvokeEnter,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    ToolCallEnter,
    ToolCallExit,
)
from ..limits import at_least
from ..tracing.outcome import error_text, is_pause
from ..tracing.redaction import Redactor
from .progress import Node, Status, spending

if TYPE_CHECKING:
    from .live import LiveTree

_PREVIEW_ROOM = 1_000
_ROW_ROOM = 400


class _Logger(Hook):
    covers_descendants = True

    def __init__(self, max_field_length: int | None) -> None:
        self._room = None if max_field_length is None else at_least(20, "max_field_length", max_field_length)
        self._lock = threading.Lock()
        self._top = Node()
        self._open: dict[str, Node] = {}

    def _write(self, line: str) -> None:
        raise NotImplementedError

    def _tell(self, event: Event, what: str, text: str = "") -> None:
        """`what` is our own words, and `text` is anyone's."""
        node = event.call.state[self]
        detail = f": {node.line(text, self._room)}" if text else ""
        self._write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} [{node.label}] {what}{detail}\n")

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        call = event.call
        if node := call.state.get(self):
            node.hand_overs, node.redactor = call.hand_overs, node.redactor.within(call)
        else:
            parent = self._open.get(call.parent_invoke_id or "")
            redactor = (parent.redactor if parent else Redactor.for_a_root()).within(call)
            with self._lock:
                node = call.state[self] = Node(parent or self._top, redactor)
            node.title = node.line(_title(call.inputs), _ROW_ROOM)
        self._open[call.invoke_id] = node
        self._tell(event, f"hand-over {call.hand_overs}" if call.hand_overs else "invoke", _title(call.inputs))

    def on_invoke_exit(self, event: InvokeExit) -> None:
        node = self._open.pop(event.invoke_id, None)
        if node is None or event.handed_over:
            return
        status: Status = "done" if event.error is None else "paused" if is_pause(event.error) else "failed"
        with self._lock:
            node.finish(status)
        outcome = brief(event.value, _PREVIEW_ROOM) if event.error is None else error_text(event.error)
        node.activity = node.line(outcome, _ROW_ROOM)
        self._tell(event, f"{status} ({node.totals()})", outcome)

    def on_llm_query_exit(self, event: LLMQueryExit) -> None:
        what = f"step {event.iteration} {'model' if event.enter.purpose == 'step' else event.enter.purpose}"
        if event.response is None:
            self._tell(event, f"{what} {'failed' if event.sent else 'refused'}", _error(event.error))
        elif event.sent:
            with self._lock:
                event.call.state[self].spend(event.tokens, event.response.cost_usd)
            self._tell(event, f"{what} replied ({spending(event.tokens, event.response.cost_usd)})")
        else:
            self._tell(event, f"{what} reply supplied")

    def on_repl_exec_enter(self, event: REPLExecEnter) -> None:
        self._tell(event, f"step {event.iteration} {'code' if event.code else 'has no code'}", event.code)

    def on_repl_exec_exit(self, event: REPLExecExit) -> None:
        event.call.state[self].steps += 1
        if output := event.entry.repl_output.rstrip("\n"):
            self._tell(event, f"step {event.iteration} output", output)

    def on_tool_call_exit(self, event: ToolCallExit) -> None:
        node = event.call.state[self]
        node.redactor = node.redactor.after(event)
        self._tell_tool_call(event)

    def _tell_tool_call(self, event: ToolCallExit) -> None:
        arguments = [brief(value, _PREVIEW_ROOM) for value in event.enter.args[:20]]
        arguments += [f"{name}={brief(value, _PREVIEW_ROOM)}" for name, value in event.enter.kwargs.items()]
        outcome = f"raised {_error(event.error)}" if event.error else f"-> {brief(event.result, _PREVIEW_ROOM)}"
        self._tell(event, f"step {event.iteration} tool", f"{event.name}({', '.join(arguments)}) {outcome}")


class PrintLogger(_Logger):
    """A live tree of invokes with their steps, tokens and cost. Off a terminal, a plain line for each event.

    It writes to `file`, or else to standard output. `live=False` asks for lines on a terminal too.
    """

    def __init__(self, *, file: TextIO | None = None, live: bool = True, max_field_length: int | None = 200) -> None:
        super().__init__(max_field_length)
        self._file = file
        self._may_be_live = live
        self._tree: LiveTree | None = None
        self._screen = threading.RLock()
        self._roots = 0

    def _stream(self) -> TextIO:
        return self._file or real_stream("stdout")

    def _tell(self, event: Event, what: str, text: str = "") -> None:
        if self._tree is None:
            super()._tell(event, what, text)

    def _write(self, line: str) -> None:
        stream = self._stream()
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with self._screen:
            stream.write(line.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        if self not in event.call.state and event.parent_invoke_id not in self._open:
            self._root_began()
        super().on_invoke_enter(event)

    def on_invoke_exit(self, event: InvokeExit) -> None:
        node = event.call.state.get(self)
        try:
            super().on_invoke_exit(event)
        finally:
            if not event.handed_over and (node is None or node.parent is self._top):
                self._root_ended()

    def _root_began(self) -> None:
        with self._screen:
            self._roots += 1
            if self._roots == 1 and self._may_be_live and self._stream().isatty():
                from .live import LiveTree

                self._top = Node()
                self._tree = LiveTree.start(self._top, self._lock, self._stream())

    def _root_ended(self) -> None:
        with self._screen:
            self._roots -= 1
            if self._roots == 0 and (tree := self._tree):
                self._tree = None
                tree.stop()

    def on_llm_query_enter(self, event: LLMQueryEnter) -> None:
        self._show(event, "waiting for the model")

    def on_repl_exec_enter(self, event: REPLExecEnter) -> None:
        self._show(event, event.code)
        super().on_repl_exec_enter(event)

    def on_tool_call_enter(self, event: ToolCallEnter) -> None:
        self._show(event, f"calling {event.name}")

    def _tell_tool_call(self, event: ToolCallExit) -> None:
        if self._tree is None:
            super()._tell_tool_call(event)
        self._show(event, f"called {event.name}")

    def _show(self, event: Event, activity: str) -> None:
        if self._tree is not None and (node := self._open.get(event.invoke_id)):
            node.activity = node.line(activity, _ROW_ROOM)


class FileLogger(_Logger):
    """Appends a plain line for each event to a file, as it happens."""

    def __init__(self, path: str | os.PathLike[str], *, max_field_length: int | None = 1_000) -> None:
        super().__init__(max_field_length)
        self.path = Path(path).absolute()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._write("")
        except OSError as error:
            raise ConfigurationError(f"FileLogger cannot write to {self.path}: {error.strerror}.") from error

    def _write(self, line: str) -> None:
        # One append a line: writers do not mix, a kill loses nothing, and the file can be rotated.
        with open(self.path, "ab") as file:
            file.write(line.encode())


def _title(inputs: Mapping[str, object]) -> str:
    task = inputs.get("task")
    return task if isinstance(task, str) else ", ".join(inputs)


def _error(error: BaseException | None) -> str:
    return "" if error is None else error_text(error)
