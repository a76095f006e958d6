"""What the core needs from a language model."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from . import prices

# Repeated, because LangChain joins the reasons of a stream that gives its reason in two chunks.
_CUT_OFF = re.compile(
    "(?:length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded"
    "|content_filter|content_filtered|refusal|guardrail_intervened|sensitive|error_toxic"
    "|safety|recitation|blocklist|prohibited_content|spii"
    "|error|network_error|pause_turn)+",
    re.IGNORECASE,
)


class Message(dict[str, str]):
    """A dict of `role` and `content`. An adapter may keep its own form in `native`, to convert it only once."""

    native: Any = None


@dataclass(frozen=True, slots=True)
class LLMResponse:
    """One reply. `prompt_tokens` includes those read from the cache and those written to it.

    `truncated` means that the model did not end it. A cost that is negative or not finite counts as none reported.
    """

    content: str | None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    truncated: bool = False
    _: KW_ONLY
    cache_write_tokens: int | None = None
    model: str | None = None
    """The model that replied, in the provider's words. A deployment, an alias or a fallback hides it until then."""
    service_tier: str | None = None

    def __post_init__(self) -> None:
        # A NaN would switch a cost budget off for good, and is not valid JSON.
        if self.cost_usd is not None and not (math.isfinite(self.cost_usd) and self.cost_usd >= 0):
            object.__setattr__(self, "cost_usd", None)

    def cache_use(self, prompt_tokens: int) -> tuple[int, int]:
        """How many of `prompt_tokens` were read from the cache, and how many were written to it."""
        read = min(self.cached_tokens or 0, prompt_tokens)
        return read, min(self.cache_write_tokens or 0, prompt_tokens - read)


class BaseLLM(ABC):
    """A chat model. Subclasses write `complete`, and do their own retrying: the core adds none."""

    model: str | None = None
    """The model's id, as `name` or `provider/name`. It finds the listed price and window."""

    max_input_tokens: int | None = None
    """The window, where the model knows it."""

    learned_window: int | None = None
    """Set by the core after an overflow, so that later invokes start with the right window."""

    acomplete: Callable[[list[Message]], Awaitable[LLMResponse]] | None = None
    """An async `complete`. Where a subclass has one, `ainvoke` runs it on the caller's event loop."""

    @abstractmethod
    def complete(self, messages: list[Message]) -> LLMResponse:
        """Answer the conversation. The messages are shared with later requests: do not change them."""

    @property
    def window(self) -> int | None:
        """The most tokens that a request may have, if anything says so."""
        return self.learned_window or self.max_input_tokens or prices.listed_window(self.model)


def is_cut_off(finish_reason: object) -> bool:
    """Whether a provider's reason for ending a reply means the token limit, a filter or a failure."""
    return _CUT_OFF.fullmatch(str(finish_reason)) is not None
