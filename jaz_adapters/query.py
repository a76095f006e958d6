"""One model call on its way through the door: the hooks before and after it, and what it cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .door import Door
from .exceptions import ConfigurationError
from .hooks.effects import AddMessages, SupplyResponse
from .hooks.events import LLMQueryEnter, LLMQueryExit
from .llm import LLMResponse, Message, prices
from .llm.errors import is_refused_key
from .text import BYTES_PER_TOKEN, size_of
from .transcript import Transcript, message


class Query:
    """A context manager. Inside it, set `response` unless a hook already has."""

    def __init__(self, door: Door, transcript: Transcript, purpose: str) -> None:
        self._door = door
        self._transcript = transcript
        self._sent = False
        recorder = door.recorder if purpose == "step" else None
        self.response: LLMResponse | None = recorder.reply(door.iteration) if recorder else None
        self.receipt = recorder.receipt(door.iteration) if recorder else None
        """Names the call, where a later attempt will be charged for it."""
        self._enter = LLMQueryEnter(
            door.call, door.iteration, tuple(transcript.messages), purpose, self.response is not None
        )
        self._messages = self._enter.messages
        self.extra: list[Message] = []
        """What hooks added for this request alone."""

    @property
    def messages(self) -> list[Message]:
        return self._transcript.messages + self.extra

    def __enter__(self) -> Query:
        door = self._door
        door.run.check()
        effects = door.hooks.send("on_llm_query_enter", self._enter)
        try:
            for effect in effects:
                if isinstance(effect, SupplyResponse) and not self._enter.is_recorded:
                    self.response = effect.response
                elif isinstance(effect, AddMessages):
                    self._add(effect)
            door.run.check()
            if self.response is None:
                door.hooks.send("on_llm_call", self._enter)
                door.run.check()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        self._sent = self.response is None
        return self

    def _add(self, effect: AddMessages) -> None:
        for given in effect.messages:
            if not isinstance(given, Mapping) or not all(
                isinstance(given.get(key), str) for key in ("role", "content")
            ):
                raise ConfigurationError(f"AddMessages takes dicts with a string 'role' and 'content', not {given!r}.")
            add = self._transcript.add if effect.persistent else self.extra.append
            add(message(given["role"], given["content"]))
        self._messages = tuple(self.messages)

    def ask(self) -> None:
        """Get the response from the configured model."""
        if self.response is not None:
            return
        llm, run = self._door.call.llm, self._door.run
        if llm.acomplete is not None and (loop := run.callers_loop()):
            response = loop.wait_for(llm.acomplete(self.messages))
        else:
            response = llm.complete(self.messages)
        if not isinstance(response, LLMResponse) or not isinstance(response.content, str | None):
            raise ConfigurationError(f"{type(llm).__name__} must give an LLMResponse of text, not {response!r:.200}.")
        self.response = response

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        door = self._door
        tokens = self._settle_usage() if self._sent and self.response else 0
        if error is not None and is_refused_key(error):
            door.run.halt(error)
        event = LLMQueryExit(
            door.call,
            door.iteration,
            self._enter,
            self._messages,
            self.response,
            error,
            self._sent,
            tokens,
            self.receipt,
        )
        door.hooks.send("on_llm_query_exit", event)
        if error is None:
            door.run.check()

    def _settle_usage(self) -> int:
        """Fill in the cost, and count the tokens. A provider that reports no usage must not escape a budget."""
        response = self.response
        assert response is not None
        prompt, completion = response.prompt_tokens, response.completion_tokens
        if prompt is None:
            prompt = self._transcript.size // BYTES_PER_TOKEN
        if completion is None:
            completion = size_of(response.content or "") // BYTES_PER_TOKEN
        model = self._door.call.llm.model
        if response.cost_usd is None and (model or response.model):
            self.response = replace(response, cost_usd=prices.cost_of(response, model, prompt, completion))
        return prompt + completion
