"""Model calls that smolagents makes for itself, sent through the core's door so that budgets and tracers see them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from smolagents import ChatMessage, MessageRole
from smolagents.models import ChatMessageStreamDelta

from jaz_adapters.invocation import Invocation
from jaz_adapters.llm import LLMResponse, Message
from jaz_adapters.query import Query
from jaz_adapters.text import size_of
from jaz_adapters.transcript import Transcript

from .llm import SmolLLM, chat_messages, from_chat_message
from .streams import ReplyStream

_SHARE_OF_WINDOW = 0.8


class _Request(Transcript):
    def __init__(self, messages: list[Message], keep_note: Callable[[Message], None] | None) -> None:
        super().__init__()
        self._append(*messages)
        self._keep_note = keep_note or self._append

    def add(self, note: Message) -> None:
        self._keep_note(note)


class MeteredModel:
    """Stands in for a model. With `is_aside`, the calls are made between the invocation's own steps."""

    def __init__(self, model: Any, invocation: Invocation, purpose: str, *, is_aside: bool = False) -> None:
        self._llm = SmolLLM(model)
        self._invocation = invocation
        self._purpose = purpose
        self._is_aside = is_aside

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._llm.source, name)
        return self._generate_stream if name == "generate_stream" else value

    def generate(self, messages: list[Any], *args: Any, **kwargs: Any) -> ChatMessage:
        with self._query(messages) as query:
            if query.response is not None:
                return ChatMessage(MessageRole.ASSISTANT, query.response.content)
            reply: ChatMessage = self._llm.source.generate(chat_messages(query.messages), *args, **kwargs)
            query.response = self._response(reply)
        return reply

    __call__ = generate

    def _generate_stream(self, messages: list[Any], *args: Any, **kwargs: Any) -> Iterator[ChatMessageStreamDelta]:
        with self._query(messages) as query:
            if query.response is not None:
                yield ChatMessageStreamDelta(query.response.content)
                return
            stream = ReplyStream(self._llm.source, chat_messages(query.messages), *args, **kwargs)
            for delta in stream.read():
                yield delta
                self._invocation.run.check()
            query.response = self._response(stream.reply())

    def _query(self, given: list[Any]) -> Query:
        messages = [from_chat_message(ChatMessage.from_dict(m) if isinstance(m, dict) else m) for m in given]
        view = self._invocation.view
        if self._is_aside and view.window.limit:
            messages = _newest(messages, view.window.fixed_size + view.window.room(_SHARE_OF_WINDOW))
        # A warning is given once, so it must reach the model that acts, not the one that plans.
        request = _Request(messages, view.transcript.add if self._is_aside else None)
        return self._invocation.side_query(self._purpose, request)

    def _response(self, reply: ChatMessage) -> LLMResponse:
        response = self._llm.response(reply)
        if not (made := getattr(reply, "tool_calls", None)):
            return response
        # In the form that smolagents reads back from text, so that a recorded call can be replayed.
        calls = [{"name": call.function.name, "arguments": call.function.arguments} for call in made]
        return replace(response, content="\n".join(json.dumps(call, default=str) for call in calls))


def _newest(messages: list[Message], room: int) -> list[Message]:
    """Leave out the oldest of what stands between the instructions at the two ends."""
    excess, start = sum(size_of(message["content"]) for message in messages) - room, 1
    while excess > 0 and start < len(messages) - 1:
        excess -= size_of(messages[start]["content"])
        start += 1
    return messages[:1] + messages[start:]
