"""Short checked tasks for a real model, through this library and its peers."""

from __future__ import annotations

import argparse
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.util import find_spec

from jaz_adapters.repl.report import one_line

from ..plot import Plot
from ..report import Report, share
from ..setting import NO_PRICE, Setting, UsageError, cap_reached, load_model, progress, whole_number
from . import policy
from .catalogue import tasks
from .harnesses import HARNESSES, MOST_STEPS, PEER_MODULES, Attempt, attempt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--split", choices=("held-out", "development", "all"), default="held-out", help="default: %(default)s")
    add("--harness", choices=HARNESSES, action="append", help="repeat it for several; default: all that are installed")
    add("--tasks", type=whole_number(1), metavar="N", help="only N of them, spread over the kinds")
    add("--window", type=whole_number(1), metavar="TOKENS", help="default: the model's own")


def run(setting: Setting, options: argparse.Namespace) -> Report:
    missing = [name for name, module in PEER_MODULES.items() if find_spec(module) is None]
    names = list(dict.fromkeys(options.harness or [name for name in HARNESSES if name not in missing]))
    if absent := [name for name in names if name in missing]:
        raise UsageError(f"{absent[0]} is not installed. The dev extra has the peers; jaz-lang needs Python 3.12.")
    every = tasks(options.split, setting.seed)
    count = min(options.tasks or len(every), len(every))
    chosen = [every[number * len(every) // count] for number in range(count)]
    llm = load_model(setting.model, policy.reply, options.window)
    results: dict[str, list[Attempt]] = {name: [] for name in names}
    stopped = None
    with progress("tasks", len(names) * count) as advance:
        # One harness at a time, so that the model's cache of its prompt keeps serving.
        for name, task in ((name, task) for name in names for task in chosen):
            if stopped := _over_the_cap(results, setting):
                break
            try:
                results[name].append(attempt(name, task, llm, setting))
            except (Exception, KeyboardInterrupt) as error:
                if not any(results.values()):
                    raise UsageError(f"The run could not start. {one_line(error)}") from error
                stopped = one_line(error)
                break
            advance()
    notes = [f"{count} of the tasks ({options.split}), each in at most {MOST_STEPS} steps."]
    notes += [f"{name} is not installed, and was left out." for name in missing if not options.harness]
    return _report(results, notes, stopped)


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
