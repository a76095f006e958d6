"""What the scripted model replies, for each kind of work. Each script ends by returning 0."""

from __future__ import annotations

import itertools
import time

from jaz_adapters import HistoryEntry

from .contenders import Reply
from .harness import step_code

HAND_OVER = (
    'return invoke(task=task, prev_history=globals().get("prev_history", []) + __history__, next_steps="Go on {}.")'
)
END = "return 0"


def steps(count: int) -> list[str]:
    return [*map(step_code, range(count)), END]


def children(count: int) -> list[str]:
    parent = f"for n in range({count}):\n    invoke(task='Add one.', n=n)\n{END}"
    return [parent, *(f"return n + {n}" for n in range(count))]


def episode(hand_overs: int) -> list[str]:
    """The paper's: a hand-over every 60 steps."""
    segments = ([*map(step_code, range(60 * n, 60 * n + 59)), HAND_OVER.format(n)] for n in range(hand_overs))
    return [*itertools.chain.from_iterable(segments), END]


def chain(hand_overs: int) -> list[str]:
    return [*map(HAND_OVER.format, range(hand_overs)), END]


def fan_out(count: int, *, on_threads: bool = False) -> Reply:
    """Children whose model takes 100 ms. `on_threads` is for a peer that has no `invoke_all`."""
    in_parallel = f"total = sum(invoke_all([dict(task='Wait.')] * {count}, max_concurrency={count}))"
    in_a_pool = (
        f"from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor({count}) as pool:\n"
        f"    total = sum(pool.map(lambda n: invoke(task='Wait.'), range({count})))"
    )
    first = [f"{in_a_pool if on_threads else in_parallel}\nreturn total - {count}"]
    return lambda messages: first.pop() if first else time.sleep(0.1) or "return 1"


def loop(count: int) -> str:
    return f"total = 0\nfor n in range({count}):\n    total += n * n % 7"


SCAN = "hit = [e for e in entries if 'key' in e.repl_output.lower()]"


def entries(count: int) -> list[HistoryEntry]:
    """For `SCAN`: 1 KB each."""
    return [HistoryEntry(step_code(n), f"{n} " + "Nothing of note happened. " * 40) for n in range(count)]
