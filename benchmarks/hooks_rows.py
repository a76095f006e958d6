"""A step with each built-in hook on: beside no hook, and late in a long run beside early.

The time is the whole process's, so it includes the exporters' threads and the loopback receiver that they send to.
"""

from __future__ import annotations

import io
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from unittest.mock import patch

from langfuse import Langfuse
from opentelemetry.sdk.trace import TracerProvider

from jaz_adapters import hooks
from jaz_adapters.hooks import Hook

from .contenders import ours, playing
from .harness import Row, step_code, turn_about

Maker = Callable[[int], Hook | None]
"""Makes a hook for a run of this many steps."""

_NO_HOOK = "no hook"


def rows(scale: float) -> Iterator[Row]:
    short, long = max(int(100 * scale), 1), max(int(1_000 * scale), 8)
    with _makers() as makers:
        for make in makers.values():
            _run(make(short), short)  # Imports, and the recording that the replay needs.
        runs = {name: partial(lambda make: _run(make(short), short), make) for name, make in makers.items()}
        step = {name: seconds * 1e3 / short for name, seconds in turn_about(runs, 3).items()}
        bare = step.pop(_NO_HOOK)
        for name in step:
            yield Row(f"A step, in a run of {short:,}", name, step[name], "ms", _NO_HOOK, bare)
        for name, make in makers.items():
            times, quarter = _run(make(long), long), long // 4
            early, late = times[quarter] - times[0], times[-1] - times[-1 - quarter]
            work = f"A step, in the last quarter of {long:,}"
            yield Row(work, name, late * 1e3 / quarter, "ms", "first quarter", early * 1e3 / quarter)


def _run(hook: Hook | None, steps: int) -> list[float]:
    """The CPU time at which each step's code was about to run."""
    clock = _Clock()
    if ours(playing([*map(step_code, range(steps)), "return 0"]), clock, *([hook] if hook else [])) != 0:
        raise RuntimeError("The script did not run to its end.")
    if isinstance(hook, hooks.OTelTracing | hooks.LangfuseTracing):
        hook.flush()
    return clock.times


class _Clock(Hook):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_repl_exec_enter(self, event: object) -> None:
        self.times.append(time.process_time())


@contextmanager
def _makers() -> Iterator[dict[str, Maker]]:
    with ExitStack() as stack:
        folder, numbers = Path(stack.enter_context(tempfile.TemporaryDirectory())), count()
        url = stack.enter_context(receiver())
        stack.enter_context(patch.dict(os.environ, TERM="xterm"))
        client = Langfuse(public_key="pk-bench", secret_key="unused", base_url=url, tracer_provider=TracerProvider())
        stack.callback(client.shutdown)

        def replay(steps: int) -> Hook:
            if not (path := folder / f"replay-{steps}.json").exists():
                _run(hooks.TrajectoryRecorder(path), steps)
            return hooks.TrajectoryReplay(path, live=False)

        yield {
            _NO_HOOK: lambda steps: None,
            "BudgetPool": lambda steps: hooks.BudgetPool(max_tokens=10**15),
            "IterationLimit": lambda steps: hooks.IterationLimit(2 * steps + 10),
            "RecursionLimit": lambda steps: hooks.RecursionLimit(max_depth=4),
            "ContextWindowWarning": lambda steps: hooks.ContextWindowWarning(0.5),
            "BudgetForcing": lambda steps: hooks.BudgetForcing(0),
            "CodeActAblation": lambda steps: hooks.CodeActAblation(),
            "ReturnType": lambda steps: hooks.ReturnType(int),
            "ValidateReturn": lambda steps: hooks.ValidateReturn(lambda value: value == 0),
            "ValidateREPLCode": lambda steps: hooks.ValidateREPLCode(lambda code: "import" not in code),
            "PrintLogger, lines": lambda steps: hooks.PrintLogger(file=io.StringIO()),
            "PrintLogger, live": lambda steps: hooks.PrintLogger(file=_Terminal()),
            "FileLogger": lambda steps: hooks.FileLogger(folder / "run.log"),
            "TrajectoryRecorder": lambda steps: hooks.TrajectoryRecorder(folder / f"{next(numbers)}.json"),
            "TrajectoryReplay": replay,
            "OTelTracing": lambda steps: hooks.OTelTracing(endpoint=f"{url}/v1/traces"),
            "LangfuseTracing": lambda steps: hooks.LangfuseTracing(client),
        }


class _Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self) -> bool:
        return True


@contextmanager
def receiver() -> Iterator[str]:
    class Discard(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Discard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
