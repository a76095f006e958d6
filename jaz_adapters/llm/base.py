"""What the core needs from a language model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from . import prices


class Message(dict[str, str]):
    """A dict of `role` and `content`. An adapter may keep its own form in `native`, to convert it only once."""

    native: Any = None


@dataclass(frozen=True, slots=True)
class LLMResponse:
    """One reply. `prompt_tokens` includes `cached_tokens`; `truncated` means that the token limit cut it off."""

    content: str | None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    truncated: bool = False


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
    """Whether a provider's reason for ending a reply means the token limit."""
    return str(finish_reason).lower() in ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
