"""Short checked tasks for a real model, through this library and its peers."""

from __future__ import annotations

import argparse
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec

from jaz_adapters.repl.report import one_line

from ..plot import Plot
from ..report import Report, share
from ..setting import NO_PRICE, Setting, UsageError, cap_reached, progress, whole_number
from . import policy
from .catalogue import Task, tasks
from .harnesses import HARNESSES, MOST_STEPS, PEER_MODULES, Attempt, attempt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--split", choices=("held-out", "development", "all"), default="held-out", help="default: %(default)s")
    add("--harness", choices=HARNESSES, action="append", help="repeat it for several; default: all that are installed")
    add("--tasks", type=whole_number(1), metavar="N", help="only N of them, spread over the kinds")
    add("--parallel", type=whole_number(1), default=1, metavar="N", help="tasks at a time; default: %(default)s")
    add("--window", type=whole_number(1), metavar="TOKENS", help="default: the model's own")


def run(setting: Setting, options: argparse.Namespace) -> Report:
    missing = [name for name, module in PEER_MODULES.items() if find_spec(module) is None]
    names = list(dict.fromkeys(options.harness or [name for name in HARNESSES if name not in missing]))
    if absent := [name for name in names if name in missing]:
        raise UsageError(f"{absent[0]} is not installed. The dev extra has the peers; jaz-lang needs Python 3.12.")
    every = tasks(options.split, setting.seed)
    count = min(options.tasks or len(every), len(every))
    chosen = [every[number * len(every) // count] for number in range(count)]
    llm = setting.load_model(setting.model, policy.reply, options.window)
    results: dict[str, list[Attempt]] = {name: [] for name in names}
    stopped, halt = None, threading.Event()

    def may_start() -> bool:
        return not _over_the_cap(results, setting)

    with progress("tasks", len(names) * count) as advance:
        # One harness at a time, so that the model's cache of its prompt keeps serving.
        for name in names:
            try:
                work = partial(attempt, name, llm=llm, setting=setting, halt=halt)
                for done in _as_they_end(work, chosen, options.parallel, may_start):
                    results[name].append(done)
                    advance()
            except (Exception, KeyboardInterrupt) as error:
                halt.set()
                if not any(results.values()):
                    raise UsageError(f"The run could not start. {one_line(error)}") from error
                stopped = one_line(error)
                break
    order = [task.text for task in chosen]
    for attempts in results.values():
        attempts.sort(key=lambda done: order.index(done.task))
    if not stopped and any(len(attempts) < count for attempts in results.values()):
        stopped = _over_the_cap(results, setting)
    notes = [f"{count} of the tasks ({options.split}), each in at most {MOST_STEPS} steps."]
    notes += [f"{name} is not installed, and was left out." for name in missing if not options.harness]
    return _report(results, notes, stopped)


def _as_they_end(
    work: Callable[[Task], Attempt], chosen: Sequence[Task], at_once: int, may_start: Callable[[], bool]
) -> Iterator[Attempt]:
    waiting, running = deque(chosen), set[Future[Attempt]]()
    pool = ThreadPoolExecutor(at_once)
    try:
        while True:
            while waiting and len(running) < at_once and may_start():
                running.add(pool.submit(work, waiting.popleft()))
            if not running:
                return
            ended, running = wait(running, return_when=FIRST_COMPLETED)
            for future in sorted(ended, key=lambda future: future.exception() is not None):
                yield future.result()
    finally:
        pool.shutdown(wait=False)


def _over_the_cap(results: Mapping[str, Sequence[Attempt]], setting: Setting) -> str | None:
    """The peers know nothing of a BudgetPool, so the cap is kept between tasks."""
    costs = [done.cost for attempts in results.values() for done in attempts]
    if None in costs and not math.isinf(setting.max_cost):
        return NO_PRICE
    return cap_reached(setting.max_cost) if sum(filter(None, costs)) >= setting.max_cost else None


def _totals(attempts: Sequence[Attempt]) -> dict[str, float]:
    return {
        "tasks": len(attempts),
        "failures": sum(not done.is_right for done in attempts),
        "calls": sum(done.calls for done in attempts),
        "tokens": sum(done.tokens for done in attempts),
        "cost": round(sum(done.cost or 0 for done in attempts), 6),
    }


def _report(results: Mapping[str, Sequence[Attempt]], notes: Sequence[str], stopped: str | None) -> Report:
    totals = {name: _totals(attempts) for name, attempts in results.items()}
    every = [done for attempts in results.values() for done in attempts]
    kinds = list(dict.fromkeys(done.kind for done in every))
    figures = {
        **_totals(every),
        "harnesses": {name: {**totals[name], "attempts": list(map(asdict, results[name]))} for name in results},
    }
    table: list[Sequence[str]] = [("Harness", "Tasks", "Failures", "Calls", "Tokens", "Dollars")]
    table += [(name, *(f"{value:,}" for value in totals[name].values())) for name in results]
    series = {
        name: [share([done.is_right for done in attempts if done.kind == kind]) for kind in kinds]
        for name, attempts in results.items()
    }
    return Report(figures, table, Plot("Kind of task", "Right", kinds, series), notes, stopped)
