"""What passes from an invoke to its successor, and what the model is told about it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .history import History, HistoryEntry
from .protocol.preview import brief
from .text import cut_middle, size_of

_REWRITTEN = ("prev_history", "prev_progress_summary", "next_steps")
_STEPS_KEPT_IN_VIEW = 3


def warning(input_names: Iterable[str]) -> str:
    passed = "".join(f"    {name}={name},\n" for name in input_names if name not in _REWRITTEN)
    return (
        "Your context window is nearly full. Unless you can finish now, hand over to a fresh one with the code below. "
        "Fill in the two notes, and add any variable that you still need.\n"
        f"return invoke(\n{passed}"
        '    prev_history=globals().get("prev_history", []) + __history__,\n'
        '    prev_progress_summary="What is done so far.",\n'
        '    next_steps="What to do next.",\n'
        ")"
    )


def earlier_steps(inputs: Mapping[str, Any]) -> History:
    """`prev_history` as a History. Anything else under that name, such as a summary, becomes one entry."""
    earlier = inputs.get("prev_history", History())
    return earlier if isinstance(earlier, History) else History([HistoryEntry("", str(earlier))])


def with_last_step(passed: History, earlier: History, own: History) -> History:
    """Add the step that handed over, which was still running when the model built `passed` from `__history__`.

    A history that the model filtered is its own choice, and stays as it is.
    """
    before = own[:-1]
    is_whole = passed.ends_with(before) if before else len(passed) == len(earlier)
    if not is_whole or (passed and passed[-1] is own[-1]):
        return passed
    whole = passed.copy()
    whole.append(own[-1])
    return whole


def printed_note(output: str, room: int) -> list[str]:
    return [f"The step that handed over to you printed:\n{cut_middle(output, room)}"] if output.strip() else []


def restart_notes(variables: list[str], has_steps_in_view: bool, earlier_turns: History, room: int) -> list[str]:
    """For the harness's own hand-over. `earlier_turns` are the steps of a chat before the present task."""
    note = "The context window filled up, so earlier steps are no longer shown."
    note += " An input that your code reassigned has its new value, whatever is shown above."
    if variables:
        note += f" Your variables are kept: {brief(variables, min(room, 1_000))}."
    if has_steps_in_view:
        return [f"{note} Your last steps follow. Carry on from there, and do not repeat work that is done."]
    latest = "\n".join(map(str, earlier_turns[-_STEPS_KEPT_IN_VIEW:]))
    return [f"{note} The latest were:\n{cut_middle(latest, room)}" if latest else note]


def steps_in_view(steps: History, room: int) -> list[tuple[str, str]]:
    """The last few replies and outputs that fit the room. The very last is always there, cut if need be."""
    kept: list[tuple[str, str]] = []
    for entry in reversed(steps[-_STEPS_KEPT_IN_VIEW:]):
        reply, output = entry.llm_response, entry.repl_output
        if not kept:
            reply, output = cut_middle(reply, room // 3), cut_middle(output, room - min(len(reply), room // 3))
        room -= size_of(reply[: room + 1]) + size_of(output[: room + 1])
        if room < 0 and kept:
            break
        room = max(room, 0)
        kept.insert(0, (reply, output))
    return kept
