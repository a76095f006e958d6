"""Any provider, through LiteLLM."""

from __future__ import annotations

import random
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from ..context import current
from ..exceptions import ConfigurationError, MissingExtraError
from ..run import Run
from .base import BaseLLM, LLMResponse, Message
from .completions import read_completion
from .errors import is_overflow, is_refused_key

_LONGEST_WAIT = 60.0


class LiteLLM(BaseLLM):
    """`params` go to `litellm.completion`. A timeout, a 429 or a 5xx is retried `max_retries` times.

    The retrying is done here and switched off below: LiteLLM's `max_retries` serves only some providers, and its
    `num_retries` stacks on that and retries a wrong key too.
    """

    model: str

    def __init__(self, model: str, *, max_input_tokens: int | None = None, max_retries: int = 4, **params: Any) -> None:
        if find_spec("litellm") is None:
            raise MissingExtraError(f"The model {model!r}", "litellm")
        if params.get("stream"):
            raise ConfigurationError("LiteLLM(stream=True) is not supported: a step needs the whole reply.")
        self.model = model
        self.max_input_tokens = max_input_tokens
        self.max_retries = params.pop("num_retries", max_retries)
        self._params = {"model": model, "max_retries": 0, **params}

    def __repr__(self) -> str:
        return f"LiteLLM({self.model!r})"

    @property
    def window(self) -> int | None:
        return self.learned_window or self.max_input_tokens or self._listing.get("max_input_tokens") or super().window

    @cached_property
    def _listing(self) -> dict[str, Any]:
        # From the table, because `get_model_info` asks some providers over the network.
        table = self._litellm.model_cost
        return dict(table.get(self.model) or table.get(self.model.partition("/")[2]) or {})

    @cached_property
    def _litellm(self) -> Any:
        import litellm

        return litellm

    def complete(self, messages: list[Message]) -> LLMResponse:
        attempt = 0
        while True:
            try:
                return read_completion(self._litellm.completion(**self._request(messages)))
            except Exception as error:
                (current().run or Run()).sleep(self._wait_or_raise(error, attempt))
            attempt += 1

    async def acomplete(self, messages: list[Message]) -> LLMResponse:
        import asyncio

        attempt = 0
        while True:
            try:
                return read_completion(await self._litellm.acompletion(**self._request(messages)))
            except Exception as error:
                await asyncio.sleep(self._wait_or_raise(error, attempt))
            attempt += 1

    def _request(self, messages: list[Message]) -> dict[str, Any]:
        # Copies, because LiteLLM edits messages in place for some providers.
        request = {**self._params, "messages": [dict(message) for message in messages]}
        if self._listing.get("supports_prompt_caching") and "claude" in self.model:
            # Anthropic caches only up to a marked message.
            request.setdefault("cache_control_injection_points", [{"location": "message", "index": -1}])
        return request

    def _wait_or_raise(self, error: Exception, attempt: int) -> float:
        status = getattr(error, "status_code", None)
        passes = isinstance(status, int) and (status in (408, 429) or status >= 500)
        # LiteLLM reports a missing key as a 500, and OpenAI an empty account as a 429.
        lasts = is_refused_key(error) or "insufficient_quota" in str(error) or is_overflow(error)
        if not passes or lasts or attempt >= self.max_retries:
            raise error
        with suppress(TypeError, KeyError, ValueError):
            return min(float(getattr(error, "litellm_response_headers", None)["retry-after"]), _LONGEST_WAIT)  # type: ignore[index]
        return min(0.5 * 2.0**attempt * random.SystemRandom().uniform(0.75, 1.25), _LONGEST_WAIT)
