"""What one lane's code read from the clock, or drew by chance."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

from ..repl.steady import CLOCK

# A loop that waits on the clock reads it millions of times. After this many, the clock moves in ticks.
_EXACT_READINGS, _TICK = 100, 0.002


class Readings:
    def __init__(self, key: str, recorded: Iterable[list[Any]]) -> None:
        self.key = key
        self._recorded = deque(list(run) for run in recorded)
        self._fresh: list[list[Any]] = []
        self._count = 0

    @property
    def next_kind(self) -> str | None:
        """What the next recorded reading is of, if there is one."""
        return self._recorded[0][0] if self._recorded else None

    def replay(self) -> Any:
        run = self._recorded[0]
        run[2] -= 1
        if not run[2]:
            self._recorded.popleft()
        return run[1]

    def record(self, kind: str, value: Any) -> Any:
        self._count += 1
        if self._fresh and kind == CLOCK and self._count > _EXACT_READINGS:
            last = self._fresh[-1]
            if last[0] == CLOCK and abs(value - last[1]) < _TICK:
                last[2] += 1
                return last[1]
        self._fresh.append([kind, value, 1])
        return value

    def take(self) -> list[list[Any]]:
        """Those that are not in the journal yet."""
        fresh, self._fresh = self._fresh, []
        return fresh
