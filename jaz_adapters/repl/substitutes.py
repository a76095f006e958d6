"""Stand-ins for the parts of allowed modules that could not be stopped, would be shared, or lead past the guard."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from itertools import chain, compress, repeat
from types import ModuleType
from typing import Any

from ..context import CURRENT, current
from . import steady
from .base import Stop
from .guard import check_attribute, check_integer_bits, power, refusing
from .steady_modules import STEADY_MAKERS, steady_generators, steady_time
from .step import ACTIVE, check_active, uninterrupted
from .watchdog import TICK, watchdog

Substitutes = dict[str, Any]

_REFUSED = {
    "base64": ("main",),
    "contextlib": ("chdir",),
    "string": ("Formatter",),
    "time": ("clock_settime", "clock_settime_ns"),
    "typing": ("ForwardRef", "get_type_hints"),
}


def substitutes_for(module: ModuleType) -> Substitutes:
    name = module.__name__
    refused = {member: refusing(f"{name}.{member}", "Do without it.") for member in _REFUSED.get(name, ())}
    make = _MAKERS.get(name) or (steady.is_on() and STEADY_MAKERS.get(name))
    return refused | (make(module) if make else {})


def _sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while seconds > TICK:
        time.sleep(TICK)
        check_active()
        seconds = max(end - time.monotonic(), 0)
    time.sleep(seconds)


def _random(module: Any) -> Substitutes:
    """A generator for each session, so that one run's `seed` does not reach another run or the host."""
    generators = steady_generators() if steady.is_on() else {}
    own = generators.get("Random", module.Random)()
    return generators | {name: getattr(own, name) for name in module.__all__ if hasattr(own, name)}


def _itertools(module: Any) -> Substitutes:
    """`sum(count())` never leaves C, so each endless iterator is paired with one that now and then does."""

    def batches() -> Iterator[Iterator[bool]]:
        while True:
            check_active()
            yield repeat(True, 10_000)

    def stoppable(make: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
        return lambda *args, **kwargs: compress(make(*args, **kwargs), chain.from_iterable(batches()))

    return {name: stoppable(getattr(module, name)) for name in ("count", "cycle", "repeat")}


def _math(module: Any) -> Substitutes:
    def factorial(number: int, /) -> int:
        if isinstance(number, int) and number > 100_000:
            check_integer_bits(number * number.bit_length())
        return math.factorial(number)

    return {"factorial": factorial}


def _operator(module: Any) -> Substitutes:
    def attrgetter(*paths: str) -> Any:
        for name in ".".join(paths).split("."):
            check_attribute(name)
        return module.attrgetter(*paths)

    def methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Any:
        check_attribute(name)
        return module.methodcaller(name, *args, **kwargs)

    return {"attrgetter": attrgetter, "methodcaller": methodcaller, "pow": power}


class _WakefulCondition(threading.Condition):
    """Wakes early to see whether its step is stopping. Queues wait in a loop, so they do not mind."""

    def __enter__(self) -> bool:
        check_active()  # Threads that fight over the lock are only ever seen here, where a stop would leave it held.
        return super().__enter__()

    def wait(self, timeout: float | None = None) -> bool:
        check_active()
        return super().wait(TICK if timeout is None else min(timeout, TICK))


@cache
def _queue(module: Any) -> Substitutes:
    def __init__(self: Any, maxsize: int = 0) -> None:
        module.Queue.__init__(self, maxsize)
        self.not_empty, self.not_full, self.all_tasks_done = (_WakefulCondition(self.mutex) for _ in range(3))

    queue = type("Queue", (module.Queue,), {"__init__": __init__})
    ordered = {name: type(name, (getattr(module, name), queue), {}) for name in ("LifoQueue", "PriorityQueue")}
    return {"Queue": queue, "SimpleQueue": queue, **ordered}


def _adopted(function: Callable[[], Any]) -> Callable[[], Any]:
    """Carry the running step to another thread, so that the code there is timed, heard and stopped with it."""
    step = ACTIVE.get()
    if step is None:
        return function
    context = copy_context()
    if (lane := current().lane) is not None:
        context.run(CURRENT.set, current()._replace(lane=lane.for_thread()))

    def run() -> Any:
        # The invoke waits only briefly for this thread. The streams stay as they are: the step may have redirected one.
        watchdog.hold(routes_streams=False)
        try:
            step.check()
            return context.run(step.run, function)
        finally:
            watchdog.release()

    return run


@cache
def _threading(module: Any) -> Substitutes:
    class Thread(threading.Thread):
        def start(self) -> None:
            adopted = _adopted(self.run)

            def run() -> None:
                with suppress(Stop):
                    adopted()

            self.run = run  # type: ignore[method-assign]
            uninterrupted(super().start)
            if step := ACTIVE.get():
                step.workers.add(self)

    class Event(threading.Event):
        def wait(self, timeout: float | None = None) -> bool:
            end = time.monotonic() + (math.inf if timeout is None else timeout)
            while not super().wait(min(TICK, max(end - time.monotonic(), 0))) and time.monotonic() < end:
                check_active()
            return self.is_set()

    return {"Thread": Thread, "Event": Event}


@cache
def _futures(module: Any) -> Substitutes:
    class ThreadPoolExecutor(module.ThreadPoolExecutor):  # type: ignore[misc]
        def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            if step := ACTIVE.get():
                step.workers.add(self)
            return uninterrupted(partial(super().submit, _adopted(partial(function, *args, **kwargs))))

    return {"ThreadPoolExecutor": ThreadPoolExecutor}


_MAKERS: dict[str, Callable[[Any], Substitutes]] = {
    "concurrent.futures": _futures,
    "itertools": _itertools,
    "math": _math,
    "operator": _operator,
    "queue": _queue,
    "random": _random,
    "threading": _threading,
    "time": lambda module: steady_time(_sleep) if steady.is_on() else {"sleep": _sleep},
}
