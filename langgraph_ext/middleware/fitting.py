"""Fitting a thread into the window without losing any of it. Only the request changes, never the state.

The cut moves when the window is filling, and then far, so that between moves each request extends the one before.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage, HumanMessage, ToolCall

from jaz_adapters.llm import BaseLLM
from jaz_adapters.protocol import BaseProtocol
from jaz_adapters.text import BYTES_PER_TOKEN, cut_middle, plural, size_of
from jaz_adapters.view import INPUTS_SHARE, OUTPUT_SHARE
from jaz_adapters.window import Window

from ..conversation import text_of
from .steps import PYTHON, first_in_view, not_run, position_of

_HIDDEN = (
    "[{count} left the context window. Nothing is lost: to recall them, use the python tool, as in "
    'print(messages.search("word")).]'
)
_PREVIEWED = "\n[This is a preview. In the python tool, all {length:,} characters are in {where}.]"
_KEPT_SHARE = 0.1
_FRAMING = 4 * BYTES_PER_TOKEN  # What a chat template adds to each message.
_THINKING = ("thinking", "redacted_thinking", "reasoning")


class Fitted:
    """The model is shown `messages`, whose `texts` these are. `size` is the whole request's, and `cut` is for the next.

    It reads only the messages from the last cut on, and each of them once.
    """

    def __init__(
        self,
        request: ModelRequest[Any],
        cut: list[str | None] | None,
        window: Window,
        llm: BaseLLM,
        protocol: BaseProtocol,
    ) -> None:
        self._stored, self._window, self._protocol = request.state["messages"], window, protocol
        # Previews go by the limit alone, or they would change with every count that the provider reports.
        previews = Window(llm)
        previews.limit = window.limit
        self._input_room, self._output_room = previews.room(INPUTS_SHARE), previews.room(OUTPUT_SHARE)

        start = first_in_view(cut, request.messages)
        self._hidden: list[BaseMessage] = [*request.messages[:start]]
        self.messages, self._starts = _in_groups(request.messages[start:], is_cut=start > 0)
        self.texts = list(map(text_of, self.messages))
        self._preview_large_ones()
        self._size_before = [0, *accumulate(size_of(text) + _FRAMING for text in self.texts)]

        first, moved_by = self._place_cut()
        self.cut = [self.messages[first].id, self.messages[moved_by].id] if first else cut if start else None
        self.size = window.fixed_size + self._size_before[-1] - self._size_before[first]
        self._hidden += self.messages[:first]
        del self.messages[:first], self.texts[:first]
        if self.cut:
            stale = (position_of(self.cut[1], self.messages) or 0) + 1
            self.messages[:stale] = map(_without_thinking, self.messages[:stale])
            self._say_what_is_hidden()

    def _preview_large_ones(self) -> None:
        messages, texts = self.messages, self.texts
        for first, end in pairwise(self._starts):
            room = self._output_room
            if end - first > 3:  # Many results at once share the room of two.
                fair = 2 * room // (end - first - 1)
                room = 2 * room // max(sum(len(text) > fair for text in texts[first:end]), 2)
            for place in range(first, end):
                if len(texts[place]) > len(_PREVIEWED):
                    messages[place], texts[place] = self._previewed(messages[place], texts[place], room)

    def _previewed(self, message: BaseMessage, text: str, output_room: int) -> tuple[BaseMessage, str]:
        preview = text
        if message.type == "tool":
            preview = self._protocol.observation(text, output_room)
        elif message.type == "human":
            preview = cut_middle(text, self._input_room)
        # Other middleware may have moved it in the request, or added it. Code can reach only what the state has.
        if len(preview) >= len(text) or (place := position_of(message.id, self._stored)) is None:
            return message, text
        preview += _PREVIEWED.format(length=len(text), where=f"messages[{place}].text")
        return _with_text(message, preview), preview

    def _place_cut(self) -> tuple[int, int]:
        """The first message in view, and the first of the group that moved it there.

        It goes through the groups as they came, so a client that sends the whole thread each time gets a steady cut.
        """
        window, starts, before = self._window, self._starts, self._size_before
        first = last = 0

        def next_to_fill() -> int:
            others = window.fixed_size + _size(self._pinned(starts[first])) - before[starts[first]]
            return bisect_left(starts, True, last + 2, key=lambda end: window.is_filling(others + before[end])) - 1

        while (filling := next_to_fill()) < len(starts) - 1:
            last, least = filling, before[starts[filling + 1]] - window.room(_KEPT_SHARE)
            fitting = [n for n in range(first + 1, last) if before[starts[n]] >= least] or [last]
            first = next((n for n in fitting if self.messages[starts[n]].type == "human"), fitting[0])
        return starts[first], starts[last]

    def _pinned(self, first: int) -> list[BaseMessage]:
        """What stays in view from before the cut: instructions, and the request that a half-shown turn is about."""
        hidden = self._hidden + self.messages[:first]
        pinned = [message for message in hidden if message.type == "system"]
        if hidden and self.messages[first].type != "human":
            asked = next((message for message in reversed(hidden) if message.type == "human"), None)
            pinned += [] if asked is None else [self._previewed(asked, text_of(asked), 0)[0]]
        return pinned

    def _say_what_is_hidden(self) -> None:
        pinned, note = self._pinned(0), _HIDDEN.format(count=plural(len(self._hidden), "earlier message"))
        self.size += _size(pinned) + size_of(note)
        messages, texts = self.messages, self.texts
        messages[:0], texts[:0] = pinned, map(text_of, pinned)
        place = next((n for n, message in enumerate(messages) if message.type != "system"), len(messages))
        # Joined to the user's message, because some chat templates refuse two of a role in a row.
        if place < len(messages) and (first := messages[place]).type == "human":
            content = first.content
            joined = f"{note}\n\n{content}" if isinstance(content, str) else [{"type": "text", "text": note}, *content]
            messages[place] = first.model_copy(update={"content": joined})
            texts[place] = text_of(messages[place])
        else:
            messages.insert(place, HumanMessage(note))
            texts.insert(place, note)


def _in_groups(thread: Sequence[BaseMessage], *, is_cut: bool) -> tuple[list[BaseMessage], list[int]]:
    """The messages, and the places, their end among them, where a cut parts no tool call from its result.

    Providers want a result for every call, straight after it. But a user may speak again after a step that paused or
    failed, and other middleware may add a message between two `python` calls.
    """
    messages: list[BaseMessage] = []
    starts: list[int] = []
    results: list[BaseMessage] = []
    for message in reversed(thread):  # The lists are built from the end.
        if (kind := message.type) == "tool":
            results.append(message)
            continue
        starts.append(len(messages))
        if kind == "ai" and (results or vars(message)["tool_calls"]):
            messages += _missing_results(vars(message)["tool_calls"], results)
            messages += results
            results = []
        messages.append(message)
    if results and not is_cut:  # Or their call is hidden, and they go with it.
        starts.append(len(messages))
        messages += results
    return messages[::-1], [0, *(len(messages) - start for start in reversed(starts))]


def _missing_results(calls: Sequence[ToolCall], results: Sequence[Any]) -> list[BaseMessage]:
    ours = [call for call in reversed(calls) if call["name"] == PYTHON]
    return [not_run(call) for call in ours if all(result.tool_call_id != call["id"] for result in results)]


def _size(messages: Sequence[BaseMessage]) -> int:
    return sum(size_of(text_of(message)) + _FRAMING for message in messages)


def _with_text(message: BaseMessage, text: str) -> BaseMessage:
    content: Any = text
    if not isinstance(message.content, str):
        media = [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]
        content = [{"type": "text", "text": text}, *media]
    return message.model_copy(update={"content": content})


def _without_thinking(message: BaseMessage) -> BaseMessage:
    """Claude ties its thinking to the messages before it, which are gone. Other providers need theirs kept."""
    if isinstance(message.content, str):
        return message
    about = message.response_metadata
    is_claude = about.get("model_provider") == "anthropic" or "claude" in str(about.get("model_name")).lower()
    if not is_claude:
        return message
    kept = [b for b in message.content if not isinstance(b, dict) or b.get("type") not in _THINKING]
    return message.model_copy(update={"content": kept})
