"""`invoke_all`: many calls at once, on threads that end with the call."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextvars import ContextVar, copy_context
from typing import Any

from .context import Context, Driver, branched
from .exceptions import InputError
from .fatal import is_fatal
from .request import make_request
from .run import Run
from .threads import join_briefly

_LEAST_THREADS, _MOST_THREADS = 256, 1_024
_SPARE_THREADS: ContextVar[threading.Semaphore | None] = ContextVar("jaz_spare_threads", default=None)
"""Shared by a batch and those nested in it, which would otherwise multiply their threads at each level."""


def run_all(
    driver: Driver,
    context: Context,
    calls: Iterable[Mapping[str, object]],
    max_concurrency: int,
    return_exceptions: bool,
    *,
    delegated: bool = False,
) -> list[Any]:
    """After a failure no further call starts. Those under way finish, so that none is cut off half done."""
    if not isinstance(max_concurrency, int) or max_concurrency < 1:
        raise InputError(f"max_concurrency must be a whole number, 1 or more, not {max_concurrency!r}.")
    calls = [calls] if isinstance(calls, str) else list(calls)
    if not all(isinstance(inputs, Mapping) for inputs in calls):
        raise InputError(
            "invoke_all() takes a list of dicts of inputs, such as [dict(task=..., text=t) for t in texts]."
        )
    batch = Run(context.run, context.hooks, delegated=delegated)
    context = branched(context)._replace(run=batch)
    requests = [make_request((), inputs, context, delegated=delegated) for inputs in calls]
    waiting = deque(enumerate(requests))
    results: list[Any] = [None] * len(requests)
    failures: dict[int, BaseException] = {}

    def work() -> None:
        while not failures:
            try:
                number, request = waiting.popleft()
            except IndexError:
                return
            try:
                results[number] = driver(request if context.caller else request._replace(path=((0, number),)))
            except BaseException as error:
                results[number] = error
                if not return_exceptions or not isinstance(error, Exception) or is_fatal(error):
                    failures[number] = error

    # Not `join` alone: before Python 3.13, Ctrl-C during a join makes a running thread count as stopped.
    finished = threading.Semaphore(0)
    spare = _SPARE_THREADS.get() or threading.Semaphore(max(_LEAST_THREADS, min(max_concurrency, _MOST_THREADS)))

    def work_and_report() -> None:
        try:
            _SPARE_THREADS.set(spare)
            work()
        finally:
            spare.release()
            finished.release()

    threads: list[threading.Thread] = []
    try:
        for _ in range(min(max_concurrency, len(requests))):
            if not waiting or batch.error is not None or not spare.acquire(blocking=False):
                break
            thread = threading.Thread(
                target=copy_context().run, args=(work_and_report,), name="jaz-invoke", daemon=True
            )
            thread.start()
            threads.append(thread)
        if not threads:
            copy_context().run(work)
        for _ in threads:
            finished.acquire()
        for thread in threads:
            thread.join()
    except BaseException as error:
        batch.abort(error)
        waiting.clear()
        join_briefly(threads)
        raise
    finally:
        batch.close()
    if failures:
        raise failures[min(failures, key=lambda number: (not is_fatal(failures[number]), number))]
    return results
