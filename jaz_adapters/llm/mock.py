"""A scripted model, for tests."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable

from ..exceptions import ConfigurationError, ContextOverflowError
from ..text import BYTES_PER_TOKEN, size_of
from .base import BaseLLM, LLMResponse, Message

Reply = str | LLMResponse | None


class MockLLM(BaseLLM):
    """Plays a list of replies, or asks a function of the messages for each one.

    With `max_input_tokens` it refuses a longer request, as a provider would, at four bytes a token.
    """

    def __init__(
        self, script: Iterable[Reply] | Callable[[list[Message]], Reply], *, max_input_tokens: int | None = None
    ) -> None:
        if isinstance(script, str):
            raise ConfigurationError("MockLLM takes a list of replies or a function, not one string.")
        self.max_input_tokens = max_input_tokens
        self._replies = deque(() if callable(script) else script)
        self._script = script if callable(script) else self._next_reply

    def complete(self, messages: list[Message]) -> LLMResponse:
        if window := self.max_input_tokens:
            tokens = size_of("".join([message["content"] for message in messages])) // BYTES_PER_TOKEN
            if tokens > window:
                raise ContextOverflowError(f"The maximum context length is {window} tokens; got {tokens}.")
        reply = self._script(messages)
        return reply if isinstance(reply, LLMResponse) else LLMResponse(reply)

    def _next_reply(self, messages: list[Message]) -> Reply:
        try:
            return self._replies.popleft()
        except IndexError:
            last = messages[-1]["content"][-1000:]
            raise ConfigurationError(f"MockLLM's script has no reply left. The last message was:\n{last}") from None
