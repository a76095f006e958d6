"""How full the model's window is. Sizes and rooms are in UTF-8 bytes; the limit is in tokens."""

from __future__ import annotations

from .hooks.effects import WatchWindow
from .llm import BaseLLM
from .llm.errors import stated_window
from .text import BYTES_PER_TOKEN

# For sharing out room while the window is unknown. It never causes a hand-over.
_ASSUMED_TOKENS = 40_000
_LEAST_ROOM = 200


class Window:
    def __init__(self, llm: BaseLLM) -> None:
        self._llm = llm
        self.limit = llm.window
        self.watch = WatchWindow()
        self.fixed_size = 0
        self._is_guess = False
        self._tokens_per_byte = 1 / BYTES_PER_TOKEN
        self._answered_size = 0
        self._answered_tokens = 0.0

    def used(self, size: int) -> float:
        """The last count that the provider reported, and an estimate for what has been added since."""
        if size < self._answered_size:
            return size * self._tokens_per_byte
        return self._answered_tokens + (size - self._answered_size) * self._tokens_per_byte

    def is_filling(self, size: int) -> bool:
        return self.limit is not None and self.used(size) >= self.limit * self.watch.warn_fraction

    def is_full(self, size: int) -> bool:
        return self.limit is not None and self.used(size) >= self.limit * (2 + self.watch.warn_fraction) / 3

    def cannot_hold(self, size: int) -> bool:
        return self.limit is not None and size // BYTES_PER_TOKEN > self.limit

    def room(self, share: float) -> int:
        """That share of what the fixed prompt leaves."""
        free = (self.limit or _ASSUMED_TOKENS) / self._tokens_per_byte - self.fixed_size
        return max(int(free * share), _LEAST_ROOM)

    def restart(self) -> None:
        self._answered_size, self._answered_tokens = 0, 0.0

    def answered(self, size: int, prompt_tokens: int | None) -> None:
        tokens = max(prompt_tokens or 0, size / BYTES_PER_TOKEN)
        self._answered_size, self._answered_tokens = size, tokens
        self._tokens_per_byte = min(tokens / max(size, 1), 1.0) or self._tokens_per_byte
        if self._is_guess:
            # Only now, so that a limit which nothing fitted in does not stay with the model.
            self._llm.learned_window, self._is_guess = self.limit, False

    def overflowed(self, size: int, error: BaseException) -> None:
        refused, stated = self.used(size), stated_window(error)
        if stated and stated < min(refused, self.limit or refused):
            limit: float = stated
        else:
            # The true limit lies between the last request that was answered and this one. Stay near the safe end.
            limit = min(max(self._answered_tokens * 1.1, refused / 2), refused)
        if self.limit is not None:
            limit = min(limit, self.limit * 0.9)
        self.limit, self._is_guess = max(int(limit), 1), True
