"""A graph's messages as a variable."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, convert_to_messages

from jaz_adapters.search import Field, Passages, search
from jaz_adapters.text import cut_middle, plural, size_of


class Conversation(list[BaseMessage]):
    """Copies of the messages, so that changing one cannot bypass a reducer."""

    @classmethod
    def from_state(cls, state: object) -> Conversation | None:
        messages = state if isinstance(state, list) else read_key(state, "messages", None)
        if messages is None:
            return None
        return cls(map(_copied, convert_to_messages(messages if isinstance(messages, list) else [messages])))

    @property
    def task(self) -> str | None:
        """The last thing that the user said."""
        return next((str(message.text) for message in reversed(self) if isinstance(message, HumanMessage)), None)

    def search(self, text_or_pattern: str | re.Pattern[str], *, limit: int = 10, width: int = 150) -> Passages:
        """As `History.search`. A passage's number is its message's index."""
        return search(self._fields, text_or_pattern, limit, width)

    def _fields(self) -> Iterator[Field]:
        return ((number, message.type, text_of(message)) for number, message in enumerate(self))

    def __jaz_describe__(self, name: str, room: int) -> str:
        """The system messages and the latest turns, as far as they fit. A last user message is shown as the task."""
        room = room * 2 // 3
        earlier = self[:-1] if self and isinstance(self[-1], HumanMessage) else self
        instructions = [number for number, message in enumerate(earlier) if isinstance(message, SystemMessage)]
        lines: dict[int, str] = {}
        for number in dict.fromkeys([*instructions[:3], *reversed(range(len(earlier)))]):
            if room < 100:
                break
            message = earlier[number]
            lines[number] = f"  [{number}] {message.type}: {cut_middle(text_of(message), room // 2)}"
            room -= size_of(lines[number])
        head = f"{name}: the conversation, a list of {plural(len(self), 'message')} with .type and .content"
        if hidden := len(earlier) - len(lines):
            head += f'; {hidden:,} are not shown. To find text: print({name}.search("word"))'
        return "\n".join([head, *(lines[number] for number in sorted(lines))])


def text_of(message: BaseMessage) -> str:
    calls = "".join(f" {call['name']}({call['args']})" for call in getattr(message, "tool_calls", ()))
    return f"{message.text}{calls}"


def read_key(state: object, key: str, default: Any) -> Any:
    """A state is a dict, a dataclass or a pydantic model."""
    return state.get(key, default) if isinstance(state, Mapping) else getattr(state, key, default)


def _copied(message: BaseMessage) -> BaseMessage:
    # Field by field, because a deep copy of a whole message takes ten times as long.
    nested = {
        name: copy.deepcopy(value) if value else type(value)()
        for name, value in vars(message).items()
        if isinstance(value, list | dict)
    }
    return message.model_copy(update=nested)
