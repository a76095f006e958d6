"""IsolatedREPL. The work is in other processes, so these rows use the wall clock."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any
from unittest.mock import patch

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.hooks import IterationLimit
from jaz_adapters.llm import MockLLM
from jaz_adapters.repl import IsolatedREPL
from jaz_adapters.repl.isolated.process import WorkerProcess

from .harness import Row, fetch, step_code, turn_about

_INTERFACE = "IsolatedREPL"
_HAND_OVER = "return invoke(task=task, prev_history=prev_history + __history__)"
_LOOP = """
import time
def work():
    total = 0
    for n in range({count}):
        total += n * n % 7
start = time.process_time()
work()
seconds = time.process_time() - start
"""


def _run(steps: Sequence[str], **inputs: Any) -> Any:
    override = ConfigOverride(llm=MockLLM(steps), repl=IsolatedREPL())
    return invoke(override, IterationLimit(len(steps) + 9), "Go.", **inputs)


def rows(scale: float) -> Iterator[Row]:
    calls, steps = max(int(5_000 * scale), 1), max(int(300 * scale), 1)
    seconds = turn_about(
        {
            "start": lambda: _run(["return 0"], fetch=fetch),
            "calls": lambda: _run([f"for n in range({min(calls, 10_000)}): fetch(n)\nreturn 0"], fetch=fetch),
            "steps": lambda: _run([*map(step_code, range(steps)), "return 0"], fetch=fetch),
        },
        clock=time.perf_counter,
    )
    yield Row("Start a sandbox, run one step, end it", _INTERFACE, 1e3 * seconds["start"], "ms", at_most=200)
    each_call = (seconds["calls"] - seconds["start"]) / min(calls, 10_000)
    yield Row("A call to a tool on the host", _INTERFACE, 1e3 * each_call, "ms", at_most=0.2)
    yield Row("A step, with its snapshot", _INTERFACE, 1e3 * (seconds["steps"] - seconds["start"]) / steps, "ms")
    yield _native_speed(max(int(3_000_000 * scale), 1))
    yield _history(max(int(5_000_000 * min(scale, 1)), 1))


def _native_speed(count: int) -> Row:
    code = _LOOP.format(count=count)
    ours, theirs = [], []
    for _ in range(5):
        ours.append(_run([code + "return seconds"]))
        namespace: dict[str, Any] = {}
        exec(code, namespace)
        theirs.append(namespace["seconds"])
    return Row("A loop in model code", _INTERFACE, 1e3 * min(ours), "ms", "CPython", 1e3 * min(theirs), times=0.9)


def _history(step_size: int) -> Row:
    sent = 0
    send = WorkerProcess.send

    def counting(process: WorkerProcess, data: bytes) -> None:
        nonlocal sent
        sent += len(data)
        send(process, data)

    steps = [*[f"print('x' * {step_size - 1})"] * 10, *[_HAND_OVER] * 50, "return len(prev_history)"]
    with patch.object(WorkerProcess, "send", counting):
        _run(steps)
    size = 10 * step_size / 1e6
    work = f"Sent to the worker, for a {size:g} MB history and 50 hand-overs"
    return Row(work, _INTERFACE, sent / 1e6, "MB", at_most=1.02 * size + 0.1)
