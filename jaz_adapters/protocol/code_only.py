"""The default protocol: the model replies with code, and is shown what it printed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..history import History
from ..text import cut_middle, plural, size_of
from . import prompt
from .base import Abilities, BaseProtocol, Reply
from .parse import parse_reply
from .preview import describe, is_callable_input, list_entry

_PASSAGES = ("[#", "[search: no hits for")
_SEARCH_OUTPUT = ("[#", "[search: ")


class CodeOnlyProtocol(BaseProtocol):
    """`max_input_length` bounds the inputs' text in the first message, and `max_output_length` one step's output.

    A small window lowers both.
    """

    def __init__(
        self,
        *,
        max_input_length: int = 200_000,
        max_output_length: int = 20_000,
        code_tags: tuple[str, str] = ("<code>", "</code>"),
    ) -> None:
        self.max_input_length = max_input_length
        self.max_output_length = max_output_length
        self.code_tags = code_tags

    def system_prompt(self, abilities: Abilities, scope: Mapping[str, object]) -> str:
        rules = [prompt.RULES.format(repl=abilities.repl)]
        examples = [prompt.DATA_EXAMPLES]
        if abilities.has_history:
            rules.append(prompt.HISTORY)
        if abilities.can_delegate:
            rules.append(prompt.DELEGATION)
            examples.append(prompt.DELEGATION_EXAMPLE)
        if tools := [list_entry(name, scope[name]) for name in sorted(scope) if is_callable_input(scope[name])]:
            return "\n\n".join(["\n".join(rules), prompt.TOOL_EXAMPLES, "\n".join([prompt.TOOLS, *tools])])
        return "\n\n".join(["\n".join(rules), *examples])

    def opening(
        self, inputs: Mapping[str, object], scope: Mapping[str, object], notes: Sequence[str], room: int
    ) -> str:
        room = min(room, self.max_input_length)
        shown = {name: value for name, value in scope.items() if not is_callable_input(value)}
        shown |= {name: value for name, value in inputs.items() if not isinstance(value, History) or value}
        task = shown.get("task")
        ending = []
        if isinstance(task, str):
            del shown["task"]
            ending = [f"Task: {_task(task, room)}"]
            room -= min(size_of(ending[0]), room // 2)
        variables = ["\n".join(["Variables:", *_describe_all(shown, room)])] if shown else []
        # After the task, because a small model does what it read last.
        if isinstance(shown.get("prev_history"), History):
            ending.append(prompt.RECALL)
        elif ending and not variables and any(map(is_callable_input, scope.values())):
            # With variables, it would try to fetch them through a tool.
            ending.append(prompt.USE_TOOLS)
        return "\n\n".join([*variables, *notes, *ending]) or "There are no inputs."

    def parse(self, reply: str) -> Reply:
        return parse_reply(reply, self.code_tags)

    def observation(self, output: str, room: int) -> str:
        if not output or output.isspace():
            return "(no output)"
        shown = cut_middle(output, min(room, self.max_output_length))
        # Without a cue, a small model answers what a search found by searching again.
        return f"{shown.rstrip()}\n\n{prompt.AFTER_PASSAGES}" if shown.startswith(_PASSAGES) else shown

    def cue(self, output: str) -> str:
        if not output or output.isspace():
            return prompt.AFTER_FIRST_SILENCE
        return "" if output.startswith(_SEARCH_OUTPUT) else prompt.AFTER_FIRST_OUTPUT


def _task(task: str, room: int) -> str:
    if len(task) <= room and size_of(task) <= room:
        return task
    return f"{cut_middle(task, min(room // 2, 4_000))}\n(The variable `task` holds all {len(task):,} characters.)"


def _describe_all(values: Mapping[str, object], room: int) -> list[str]:
    """Share the room out, short texts first, so that one long text does not crowd out an instruction."""
    lines: dict[str, str] = {}
    by_length = sorted(values, key=lambda name: len(value) if isinstance(value := values[name], str) else 0)
    for name in by_length:
        if room <= 0 and len(lines) >= 20:
            break
        lines[name] = describe(name, values[name], max(room, 100))
        room -= size_of(lines[name])
    described = [lines[name] for name in values if name in lines]
    if len(lines) < len(values):
        described.append(f"... and {plural(len(values) - len(lines), 'more variable')}: see globals()")
    return described
