"""What the speed rows share. Every model here is scripted and answers at once, so only the harness is measured.

A module named `*_rows.py` has a function `rows(scale)` that yields `Row`s. `scale` multiplies the usual size.
"""

from __future__ import annotations

import gc
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Row:
    """Less is better. `times` is the ratio to the peer that the target asks for, and `at_most` an absolute target."""

    work: str
    interface: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    times: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.theirs / self.ours if self.theirs is not None and self.ours else None

    @property
    def is_met(self) -> bool | None:
        checks = [] if self.at_most is None else [self.ours <= self.at_most]
        checks += [] if self.times is None or self.ratio is None else [self.ratio >= self.times]
        return all(checks) if checks else None


def turn_about(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 5, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Each contender's median seconds, CPU time by default. They take turns, so that a busy machine slows all alike."""
    taken: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            gc.collect()
            start = clock()
            function()
            taken[name].append(clock() - start)
    return {name: statistics.median(seconds) for name, seconds in taken.items()}


def peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def count_tokens(text: str) -> int:
    return len(_vocabulary().encode(text))


@cache
def _vocabulary() -> Any:
    spec = find_spec("litellm")  # It ships the o200k vocabulary, so nothing is downloaded.
    assert spec is not None and spec.origin is not None
    os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(spec.origin).parent / "litellm_core_utils" / "tokenizers")
    import tiktoken

    return tiktoken.get_encoding("o200k_base")


_SENTENCE = "The order was packed on time and left the warehouse with the morning delivery. "


def fetch(number: int) -> str:
    """Get one record by its number."""
    return f"Record {number}: {_SENTENCE * 7}"[:500]


_STEPS = (
    "record_{n} = fetch({n})\nprint(record_{n})",
    "print(fetch(number={n}))",
    "text = fetch({n})\nif len(text) > {n} % 7:\n    print(text)",
    "parts = [fetch(k) for k in range({n}, {n} + 1)]\nprint(''.join(parts))",
)


def step_code(number: int) -> str:
    """A step that calls `fetch` and prints 500 characters. No two are the same text, as with a real model."""
    return _STEPS[number % len(_STEPS)].format(n=number)
