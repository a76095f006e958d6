"""Each kind of work through every interface and set-up, with jaz-lang and CPython in the same table.

An isolated step runs in another process, so times are wall time. They include building the agent, graph or sandbox.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from . import scripts
from .contenders import Reply, installed, jaz_lang, playing, requests_to
from .harness import Row, count_tokens, peak_megabytes, turn_about
from .hooks_rows import receiver
from .interfaces import Setup, setups

IS_GRID = True

_JAZ_LANGS_DEEPEST = 100
# Counting allocations slows a run several times over.
_LONGEST_RUN_TO_WEIGH = 3.0
_TIMED = "import time\nstart = time.perf_counter()\n{}\nseconds = time.perf_counter() - start"

Runners = dict[str, Callable[..., Any]]


def rows(scale: float) -> Iterator[Row]:
    with receiver() as url:
        every = list(setups(url))
        ours: Runners = {setup.name: setup.run for setup in every}
        runners = installed({**ours, "jaz-lang": jaz_lang})
        _seconds(runners, partial(playing, scripts.steps(1)), 1)  # Imports.
        yield from _harness(runners, scale)
        yield from _model_code(ours, scale)
        if scale == 1:
            yield from _tokens([setup for setup in every if setup.name == setup.interface])


def _seconds(runners: Runners, script: Callable[[], Reply], rounds: int) -> dict[str, float]:
    def checked(name: str) -> None:
        if (result := runners[name](script())) != 0:
            raise RuntimeError(f"{name} did not run the script to its end: {result!r}")

    return turn_about({name: partial(checked, name) for name in runners}, rounds, time.perf_counter)


def _column(work: str, values: dict[str, float], unit: str, per: float = 1) -> Iterator[Row]:
    return (Row(work, name, value * per, unit) for name, value in values.items())


def _harness(runners: Runners, scale: float) -> Iterator[Row]:
    count, rounds = int(100 * scale), 3 if scale <= 1 else 1
    steps = partial(playing, scripts.steps(count))
    seconds = _seconds(runners, steps, rounds)
    yield from _column(f"A step, of {count:,}", seconds, "ms", 1e3 / count)
    quick = [name for name in runners if seconds[name] < _LONGEST_RUN_TO_WEIGH]
    peaks = {name: peak_megabytes(partial(runners[name], steps())) for name in quick}
    yield from _column("This process's memory for them", peaks, "MB")

    children = _seconds(runners, partial(playing, scripts.children(count)), rounds)
    yield from _column(f"A sub-invoke, of {count:,}", children, "ms", 1e3 / count)
    deep = {name: run for name, run in runners.items() if name != "jaz-lang" or count <= _JAZ_LANGS_DEEPEST}
    chain = _seconds(deep, partial(playing, scripts.chain(count)), 1)
    yield from _column(f"A hand-over, of {count:,}", chain, "ms", 1e3 / count)
    hand_overs = max(int(7 * scale), 1)
    episode = _seconds(runners, partial(playing, scripts.episode(hand_overs)), 1)
    yield from _column(f"{hand_overs} x 60 steps", episode, "s")

    width = int(64 * scale)
    waits = _seconds(
        {name: runners[name] for name in runners if name != "jaz-lang"}, partial(scripts.fan_out, width), 1
    )
    if "jaz-lang" in runners:
        waits |= _seconds({"jaz-lang": jaz_lang}, partial(scripts.fan_out, width, on_threads=True), 1)
    yield from _column(f"{width} children of 100 ms", waits, "s")


def _model_code(runners: Runners, scale: float) -> Iterator[Row]:
    """The code times itself, which leaves out copying its input to a sandbox. The best of three."""
    loops, entries = int(1_000_000 * scale), scripts.entries(int(5_000 * scale))
    programs = {
        f"A loop of {loops:,}": (scripts.loop(loops), {}),
        f"Scan {len(entries):,} entries": (scripts.SCAN, {"entries": entries}),
    }
    for work, (code, variables) in programs.items():
        timed, best = _TIMED.format(code), {}
        for _ in range(3 if scale <= 1 else 1):
            taken = {name: run(playing([f"{timed}\nreturn seconds"]), **variables) for name, run in runners.items()}
            exec(timed, namespace := dict(variables))
            best = {
                name: min(one, best.get(name, one)) for name, one in (taken | {"CPython": namespace["seconds"]}).items()
            }
        yield from _column(work, best, "ms", 1e3)


def _tokens(plain: list[Setup]) -> Iterator[Row]:
    runners = installed({**{setup.name: partial(setup.run, is_read=True) for setup in plain}, "jaz-lang": jaz_lang})
    twenty = {name: list(map(count_tokens, requests_to(run, scripts.steps(19)))) for name, run in runners.items()}
    yield from _column("First request", {name: counts[0] for name, counts in twenty.items()}, "tokens")
    yield from _column("Input over 20 steps", {name: sum(counts) for name, counts in twenty.items()}, "tokens")
