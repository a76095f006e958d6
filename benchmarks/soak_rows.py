"""Long and crowded use: threads, open files and memory must return to where they began."""

from __future__ import annotations

import gc
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from jaz_adapters import ConfigOverride
from jaz_adapters.llm import MockLLM

from .contenders import ours, playing
from .harness import Row, step_code


def rows(scale: float) -> Iterator[Row]:
    if scale == 1:
        yield from _soak("100,000 steps in one run", _one_long_run, 100_000)
        yield from _soak("1,000 runs, 100 at a time", _many_runs, 1_000)


def _one_long_run(steps: int) -> None:
    replies = itertools.chain(map(step_code, range(steps)), ["return len(prev_history + __history__)"])
    with_a_window = ConfigOverride(llm=MockLLM(playing(replies), max_input_tokens=16_000))
    if ours(playing([]), with_a_window) != steps:
        raise RuntimeError("The run lost steps.")


def _many_runs(runs: int) -> None:
    def one(number: int) -> int:
        replies = [*map(step_code, range(10)), "return sum(invoke_all([dict(n=n)] * 3))", *["return n"] * 3]
        return int(ours(playing(replies), n=number, is_async=number % 2 == 1))

    with ThreadPoolExecutor(100) as pool:
        if list(pool.map(one, range(runs))) != [3 * number for number in range(runs)]:
            raise RuntimeError("One run got another's answer.")


def _held() -> tuple[int, int, int]:
    """Memory is counted in Python's live allocations, because the allocator keeps freed pages for later."""
    gc.collect()
    return threading.active_count(), len(os.listdir("/dev/fd")), sys.getallocatedblocks()


def _soak(work: str, run: Callable[[int], None], size: int) -> Iterator[Row]:
    run(size // 10)  # Imports and caches are paid for once.
    before, start = _held(), time.process_time()
    run(size)
    yield Row(work, "invoke", time.process_time() - start, "s")
    for unit, slack, was, now in zip(
        ("threads", "open files", "allocations"), (0, 0, 2_000), before, _held(), strict=True
    ):
        yield Row(f"Left after {work}", "invoke", now - was, unit, at_most=slack)
