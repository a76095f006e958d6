"""Fitting a thread into the window without losing any of it. Only the request changes, never the state.

The cut moves when the window is filling, and then far, so that between moves each request extends the one before.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from jaz_adapters.llm import BaseLLM
from jaz_adapters.protocol import BaseProtocol
from jaz_adapters.text import cut_middle, plural, size_of
from jaz_adapters.view import INPUTS_SHARE, OUTPUT_SHARE
from jaz_adapters.window import Window

from ..conversation import text_of
from .steps import PYTHON, position_of

_HIDDEN = (
    "[{count} left the context window. Nothing is lost: to recall them, use the python tool, as in "
    'print(messages.search("word")).]'
)
_PREVIEWED = "\n[This is a preview. In the python tool, all {length:,} characters are in {where}.]"
_KEPT_SHARE = 0.1
_NOT_RUN = "This code was not run to its end."
_THINKING = ("thinking", "redacted_thinking", "reasoning")


class Fitted:
    """`messages` are what the model is shown, `size` is the whole request's, and `cut` is for the next request."""

    def __init__(
        self,
        thread: Sequence[BaseMessage],
        cut: list[str | None] | None,
        window: Window,
        llm: BaseLLM,
        protocol: BaseProtocol,
    ) -> None:
        self._thread, self._window, self._protocol = thread, window, protocol
        # Previews go by the limit alone, or they would change with every count that the provider reports.
        previews = Window(llm)
        previews.limit = window.limit
        self._input_room, self._output_room = previews.room(INPUTS_SHARE), previews.room(OUTPUT_SHARE)
        start = position_of(cut[0], thread) or 0 if cut else 0
        last_stale = position_of(cut[1], thread) or 0 if cut and start else -1
        self._starts = starts = _group_starts(thread, start)
        groups = [self._shown(thread[first:end], first) for first, end in pairwise([*starts, len(thread)])]
        self._sizes = [0, *accumulate(map(_size, groups))]
        first, moved_at = self._place_cut()
        if first:
            start, last_stale = starts[first], [*starts, len(thread)][moved_at + 1] - 1
        self.cut = [thread[start].id, thread[last_stale].id] if start else None
        self.messages = self._pinned(start)
        self.size = window.fixed_size + _size(self.messages) + self._sizes[-1] - self._sizes[first]
        for group, place in zip(groups[first:], starts[first:], strict=True):
            self.messages += map(_without_thinking, group) if place <= last_stale else group
        if start:
            self._say_what_is_hidden(start)

    def _place_cut(self) -> tuple[int, int]:
        """The first group in view, and the one that moved it there.

        It goes through the groups as they came, so a client that sends the whole thread each time gets a steady cut.
        """
        window, starts, sizes = self._window, self._starts, self._sizes
        first = moved_at = 0
        fixed = window.fixed_size + (_size(self._pinned(starts[0])) if starts else 0)
        for last in range(1, len(starts)):
            if not window.is_filling(fixed + sizes[last + 1] - sizes[first]):
                continue
            room = window.room(_KEPT_SHARE)
            fitting = [n for n in range(first + 1, last) if sizes[last + 1] - sizes[n] <= room] or [last]
            turns = (n for n in fitting if isinstance(self._thread[starts[n]], HumanMessage))
            first, moved_at = next(turns, fitting[0]), last
            fixed = window.fixed_size + _size(self._pinned(starts[first]))
        return first, moved_at

    def _pinned(self, start: int) -> list[BaseMessage]:
        """What stays in view from before the cut: instructions, and the request that a half-shown turn is about."""
        before = self._thread[:start]
        pinned: list[BaseMessage] = [message for message in before if message.type == "system"]
        if start and not isinstance(self._thread[start], HumanMessage):
            asked = next((n for n in reversed(range(start)) if isinstance(before[n], HumanMessage)), None)
            pinned += [] if asked is None else self._shown([before[asked]], asked)
        return pinned

    def _say_what_is_hidden(self, start: int) -> None:
        shown = self.messages
        note = _HIDDEN.format(count=plural(start, "earlier message"))
        place = next(n for n, message in enumerate([*shown, None]) if not isinstance(message, SystemMessage))
        # Joined to the user's message, because some chat templates refuse two of a role in a row.
        if place < len(shown) and isinstance(first := shown[place], HumanMessage):
            content = first.content
            joined = f"{note}\n\n{content}" if isinstance(content, str) else [{"type": "text", "text": note}, *content]
            shown[place] = first.model_copy(update={"content": joined})
        else:
            shown.insert(place, HumanMessage(note))
        self.size += size_of(note)

    def _shown(self, group: Sequence[BaseMessage], start: int) -> list[BaseMessage]:
        output_room = self._output_room
        if len(group) > 3:  # Many results at once share the room of two.
            fair = 2 * output_room // (len(group) - 1)
            output_room = 2 * output_room // max(sum(len(text_of(message)) > fair for message in group), 2)
        shown = [self._previewed(message, place, output_room) for place, message in enumerate(group, start)]
        return shown + _missing_results(group)

    def _previewed(self, message: BaseMessage, place: int, output_room: int) -> BaseMessage:
        if message.type not in ("tool", "human") or len(text := text_of(message)) <= len(_PREVIEWED):
            return message
        if message.type == "tool":
            preview = self._protocol.observation(text, output_room)
        else:
            preview = cut_middle(text, self._input_room)
        if len(preview) >= len(text):
            return message
        return _with_text(message, preview + _PREVIEWED.format(length=len(text), where=f"messages[{place}].text"))


def _group_starts(thread: Sequence[BaseMessage], start: int) -> list[int]:
    """The places where a cut parts no tool call from its result."""
    starts, is_result_ahead = [], False
    for place in reversed(range(start, len(thread))):
        if (kind := thread[place].type) in ("ai", "tool"):
            is_result_ahead = kind == "tool"
        if not is_result_ahead or place == start:
            starts.append(place)
    return starts[::-1]


def _missing_results(group: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A user may speak again after a step that paused or failed, and providers refuse a call that has no result."""
    if not isinstance(asking := group[0], AIMessage) or len(group) > len(asking.tool_calls):
        return []
    answered = {message.tool_call_id for message in group if isinstance(message, ToolMessage)}
    calls = (call for call in asking.tool_calls if call["name"] == PYTHON and call["id"] not in answered)
    return [ToolMessage(_NOT_RUN, tool_call_id=call["id"], name=PYTHON, status="error") for call in calls]


def _size(messages: Sequence[BaseMessage]) -> int:
    return sum(size_of(text_of(message)) for message in messages)


def _with_text(message: BaseMessage, text: str) -> BaseMessage:
    content: Any = text
    if not isinstance(message.content, str):
        media = [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]
        content = [{"type": "text", "text": text}, *media]
    return message.model_copy(update={"content": content})


def _without_thinking(message: BaseMessage) -> BaseMessage:
    """Claude ties its thinking to the messages before it, which are gone. Other providers need theirs kept."""
    about = message.response_metadata
    is_claude = about.get("model_provider") == "anthropic" or "claude" in str(about.get("model_name")).lower()
    if not is_claude or isinstance(message.content, str):
        return message
    kept = [b for b in message.content if not isinstance(b, dict) or b.get("type") not in _THINKING]
    return message.model_copy(update={"content": kept})
