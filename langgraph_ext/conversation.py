"""A graph's messages as a variable."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, convert_to_messages

from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.base import Effects
from jaz_adapters.hooks.effects import ReplaceInputs
from jaz_adapters.hooks.events import InvokeEnter
from jaz_adapters.search import Field, Passages, search
from jaz_adapters.text import cut_middle, plural, size_of

_NOT_MEDIA = frozenset({"text", "reasoning", "thinking", "tool_use", "tool_call", "function_call"})


class Conversation(list[BaseMessage]):
    """Copies of the messages, so that changing one cannot bypass a reducer."""

    ends_with_task = True
    """Whether a last user message is the invoke's task, and so is shown already."""

    @classmethod
    def from_state(cls, state: object) -> Conversation | None:
        """None if the state has no chat messages."""
        messages = state if isinstance(state, list) else read_key(state, "messages", None)
        if messages is None:
            return None
        try:
            converted = convert_to_messages(messages if isinstance(messages, list) else [messages])
        except (NotImplementedError, ValueError, TypeError, KeyError):
            return None
        return cls(map(_copied, converted))

    @property
    def task(self) -> str | None:
        """The last thing that the user said."""
        return next((str(message.text) for message in reversed(self) if isinstance(message, HumanMessage)), None)

    def search(self, text_or_pattern: str | re.Pattern[str], *, limit: int = 10, width: int = 150) -> Passages:
        """As `History.search`. A passage's number is its message's index."""
        return search(self._fields, text_or_pattern, limit, width)

    def _fields(self) -> Iterator[Field]:
        for number, message in enumerate(self):
            yield number, message.type, _own_text(message)
            # As code, so that a search does not find the call that made it.
            yield from ((number, "code", call) for call in _calls(message))

    def __jaz_describe__(self, name: str, room: int) -> str:
        """The system messages and the latest turns, as far as they fit."""
        room = room * 2 // 3
        earlier = self[:-1] if self and self.ends_with_task and _is_only_text_from_user(self[-1]) else self
        instructions = [number for number, message in enumerate(earlier) if isinstance(message, SystemMessage)]
        lines: dict[int, str] = {}
        for number in dict.fromkeys([*instructions[:3], *reversed(range(len(earlier)))]):
            if room < 100:
                break
            message = earlier[number]
            lines[number] = f"  [{number}] {message.type}: {cut_middle(text_of(message), room // 2)}{_unshown(message)}"
            room -= size_of(lines[number])
        head = f"{name}: the conversation, a list of {plural(len(self), 'message')} with .type and .content"
        if hidden := len(earlier) - len(lines):
            head += f'; {hidden:,} are not shown. To find text: print({name}.search("word"))'
        return "\n".join([head, *(lines[number] for number in sorted(lines))])


class ShowLastMessage(Hook):
    """An invoke with a task of its own has to be shown the user's last message among the others."""

    covers_descendants = True

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        messages, task = event.inputs.get("messages"), event.inputs.get("task")
        if not isinstance(messages, Conversation):
            return []
        is_task = isinstance(task, str) and task == messages.task
        if is_task == messages.ends_with_task:
            return []
        messages = Conversation(messages)
        messages.ends_with_task = is_task
        return [ReplaceInputs({"messages": messages})]


def text_of(message: BaseMessage) -> str:
    return " ".join([_own_text(message), *_calls(message)])


def _own_text(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)  # `.text` is slow.


def _calls(message: BaseMessage) -> list[str]:
    return [f"{call['name']}({call['args']})" for call in vars(message).get("tool_calls", ())]


def _unshown(message: BaseMessage) -> str:
    blocks = [] if isinstance(message.content, str) else message.content
    kinds = {str(block.get("type")) for block in blocks if isinstance(block, dict)} - _NOT_MEDIA
    return f" (not shown, but in its .content: {', '.join(sorted(kinds))})" if kinds else ""


def _is_only_text_from_user(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and not _unshown(message)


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
