"""A thread as the groups that a cut may not part, each measured once however many requests it is in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import attrgetter, is_
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, ToolCall

from jaz_adapters.llm import Message
from jaz_adapters.protocol import BaseProtocol
from jaz_adapters.text import BYTES_PER_TOKEN, cut_middle, size_of
from jaz_adapters.transcript import message as line

from ..conversation import text_of
from .recent import Recent
from .steps import PYTHON, not_run, position_of

_PREVIEWED = "\n[This is a preview. In the python tool, all {length:,} characters are in {where}.]"
_FRAMING = 4 * BYTES_PER_TOKEN  # What a chat template adds to each message.
_ROLES = {"human": "user", "ai": "assistant"}
_MOST_THREADS = 64
_content = attrgetter("content")


class Group(NamedTuple):
    """An AI message with the results of its calls, or any other message alone. `lines` are what hooks read."""

    messages: Sequence[BaseMessage]
    lines: Sequence[Message]
    size: int
    kind: str


def group_of(messages: Sequence[BaseMessage]) -> Group:
    lines = [line(_ROLES.get(message.type, message.type), text_of(message)) for message in messages]
    return Group(messages, lines, sum(size_of(one["content"]) + _FRAMING for one in lines), messages[0].type)


class Previews(NamedTuple):
    """How much of a large message is shown."""

    protocol: BaseProtocol
    input_room: int
    output_room: int

    def cuts(self, group: Group) -> dict[int, str]:
        """By a message's place in the group, the text for each that is too large."""
        texts, room = [one["content"] for one in group.lines], self.output_room
        if len(texts) > 3:  # Many results at once share the room of two.
            fair = 2 * room // (len(texts) - 1)
            room = 2 * room // max(sum(len(text) > fair for text in texts), 2)
        cuts = {}
        for place, (message, text) in enumerate(zip(group.messages, texts, strict=True)):
            if len(text) > len(_PREVIEWED) and message.type in ("tool", "human"):
                is_result = message.type == "tool"
                cut = self.protocol.observation(text, room) if is_result else cut_middle(text, self.input_room)
                if len(cut) < len(text):
                    cuts[place] = cut
        return cuts

    def applied(self, whole: Sequence[BaseMessage], stored: Sequence[BaseMessage]) -> Group:
        """`stored` are the state's messages, which are all that code can reach."""
        group, shown = group_of(whole), list(whole)
        for place, cut in self.cuts(group).items():
            # Other middleware may have moved it in the request, or added it.
            if (number := position_of(whole[place].id, stored)) is not None:
                note = _PREVIEWED.format(length=len(group.lines[place]["content"]), where=f"messages[{number}].text")
                shown[place] = _with_text(whole[place], cut + note)
        return group_of(shown)


class _Settled(NamedTuple):
    """The messages before a thread's last AI message. No later one can change how they are grouped."""

    messages: Sequence[BaseMessage]
    contents: Sequence[Any]
    groups: list[Group]
    large: list[int]

    def begins(self, thread: Sequence[BaseMessage]) -> bool:
        """Other middleware may replace a message, or set its content in place."""
        return (
            len(thread) > len(self.messages)
            and thread[len(self.messages)].type == "ai"
            and all(map(is_, self.messages, thread))
            and all(map(is_, self.contents, map(_content, thread)))
        )


class Grouper:
    """Keeps the groups of the latest threads, so that a request costs little more than its new messages do."""

    def __init__(self) -> None:
        self._settled: Recent[_Settled] = Recent(_MOST_THREADS)

    def groups(
        self, thread: Sequence[BaseMessage], previews: Previews, stored: Sequence[BaseMessage], *, is_cut: bool
    ) -> list[Group]:
        if not thread:
            return []
        key, known = (thread[0].id, previews, is_cut), _Settled([], [], [], [])
        if (earlier := self._settled.get(key)) and earlier.begins(thread):
            known = earlier
        groups, large = list(known.groups), list(known.large)

        def add(messages: Sequence[BaseMessage]) -> None:
            for group in map(group_of, reversed(list(_from_the_end(messages, is_cut=is_cut)))):
                if previews.cuts(group):
                    large.append(len(groups))
                groups.append(group)

        start = len(known.messages)
        last = next((place for place in reversed(range(start, len(thread))) if thread[place].type == "ai"), start)
        add(thread[start:last])
        self._settled.put(key, _Settled(thread[:last], list(map(_content, thread[:last])), groups[:], large[:]))
        add(thread[last:])
        for place in large:  # Each time, because a preview names a place in the state.
            groups[place] = previews.applied(groups[place].messages, stored)
        return groups


def _from_the_end(thread: Sequence[BaseMessage], *, is_cut: bool) -> Iterator[list[BaseMessage]]:
    """Providers want a result for every call, straight after it.

    But a user may speak again after a step that paused or failed, and other middleware may add a message between two
    `python` calls.
    """
    results: list[Any] = []
    for message in reversed(thread):
        if message.type == "tool":
            results.append(message)
        elif message.type == "ai":
            yield [message, *reversed(results), *_missing_results(vars(message)["tool_calls"], results)]
            results = []
        else:
            yield [message]
    if results and not is_cut:  # Or their call is hidden, and they go with it.
        yield results[::-1]


def _missing_results(calls: Sequence[ToolCall], results: Sequence[Any]) -> list[BaseMessage]:
    answered = {result.tool_call_id for result in results}
    return [not_run(call) for call in calls if call["name"] == PYTHON and call["id"] not in answered]


def _with_text(message: BaseMessage, text: str) -> BaseMessage:
    content: Any = text
    if not isinstance(message.content, str):
        media = [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]
        content = [{"type": "text", "text": text}, *media]
    return message.model_copy(update={"content": content})
