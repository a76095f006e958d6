"""Fitting a thread into the window without losing any of it. Only the request changes, never the state.

The cut moves seldom, and then far, so that between moves each request extends the one before.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from jaz_adapters import get_config
from jaz_adapters.llm import BaseLLM
from jaz_adapters.text import plural
from jaz_adapters.view import INPUTS_SHARE, OUTPUT_SHARE
from jaz_adapters.window import Window

from .groups import Group, Grouper, Previews, group_of
from .steps import first_in_view, position_of

_HIDDEN = (
    "[{count} left the context window. Nothing is lost: to recall them, use the python tool, as in "
    'print(messages.search("word")).]'
)
_KEPT_SHARE = 0.1
_BETWEEN_TURNS = 2 / 3
"""Of the threshold. A cut loses least when the user has just spoken, so it is made sooner then."""
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_messages, _lines, _size = attrgetter("messages"), attrgetter("lines"), attrgetter("size")


class Fitted:
    """The model is shown `messages`, and hooks `lines`. `size` is the whole request's, and `cut` is for the next."""

    def __init__(
        self, request: ModelRequest[Any], cut: list[str | None] | None, window: Window, llm: BaseLLM, grouper: Grouper
    ) -> None:
        self._stored, self._window = request.state["messages"], window
        # Previews go by the limit alone, or they would change with every count that the provider reports.
        empty = Window(llm)
        empty.limit = window.limit
        self._previews = Previews(get_config().protocol, empty.room(INPUTS_SHARE), empty.room(OUTPUT_SHARE))

        start = first_in_view(cut, request.messages)
        self._hidden: list[BaseMessage] = [*request.messages[:start]]
        self._instructions = _instructions(self._hidden)
        self._groups = grouper.groups(request.messages[start:], self._previews, self._stored, is_cut=start > 0)

        self.cut = cut if start else None
        if moved_by := self._move_cut():
            self.cut = [self._groups[0].messages[0].id, moved_by.messages[0].id]
        groups = self._groups
        if self.cut:
            groups = _with_note([*self._pinned(), *groups], len(self._hidden))
        self.size = window.fixed_size + sum(map(_size, groups))
        self.messages: list[BaseMessage] = list(chain.from_iterable(map(_messages, groups)))
        self.lines = list(chain.from_iterable(map(_lines, groups)))
        if self.cut:
            stale = (position_of(self.cut[1], self.messages) or len(self._pinned())) + 1
            self.messages[:stale] = map(_without_thinking, self.messages[:stale])

    def _move_cut(self) -> Group | None:
        """Hide the oldest groups if they must go. Gives the group whose arrival moved the cut last.

        It goes through the groups as they came, so a client that sends the whole thread each time gets a steady cut.
        """
        groups, window, moved_by = self._groups, self._window, None
        before = [0, *accumulate(map(_size, groups))]
        first = last = 0

        def next_to_fill() -> int:
            others = window.fixed_size + sum(map(_size, self._pinned())) - before[first]
            filling = bisect_left(before, True, last + 2, key=lambda size: window.is_filling(others + size)) - 1
            enough = before[first] + window.room(window.watch.warn_fraction * _BETWEEN_TURNS)
            sooner = range(bisect_left(before, enough, last + 2) - 1, min(filling, len(groups)))
            return next((place for place in sooner if groups[place].kind == "human"), filling)

        while window.limit is not None and (last := next_to_fill()) < len(groups):
            fitting = range(bisect_left(before, before[last + 1] - window.room(_KEPT_SHARE), first + 1, last), last)
            kept = next((place for place in fitting if groups[place].kind == "human"), fitting.start)
            leaving = list(chain.from_iterable(map(_messages, groups[first:kept])))
            self._hidden += leaving
            self._instructions += _instructions(leaving)
            first, moved_by, self._groups = kept, groups[last], groups[kept:]
        return moved_by

    def _pinned(self) -> list[Group]:
        """What stays in view from before the cut: instructions, and the request that a half-shown turn is about."""
        said = (message for message in reversed(self._hidden) if message.type == "human")
        if self._groups and self._groups[0].kind != "human" and (asked := next(said, None)):
            return [*self._instructions, self._previews.applied([asked], self._stored)]
        return self._instructions


def _instructions(messages: Sequence[BaseMessage]) -> list[Group]:
    if not any(issubclass(kind, SystemMessage) for kind in set(map(type, messages))):  # Quicker on a long thread.
        return []
    return [group_of([message]) for message in messages if isinstance(message, SystemMessage)]


def _with_note(groups: list[Group], hidden: int) -> list[Group]:
    note = _HIDDEN.format(count=plural(hidden, "earlier message"))
    place = next((place for place, group in enumerate(groups) if group.kind != "system"), len(groups))
    if place == len(groups) or groups[place].kind != "human":
        return [*groups[:place], group_of([HumanMessage(note)]), *groups[place:]]
    # Joined to the user's message, because some chat templates refuse two of a role in a row.
    content = (first := groups[place].messages[0]).content
    joined = f"{note}\n\n{content}" if isinstance(content, str) else [{"type": "text", "text": note}, *content]
    return [*groups[:place], group_of([first.model_copy(update={"content": joined})]), *groups[place + 1 :]]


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
