"""The clock and the random sources of the modules that a journalled step imports."""

from __future__ import annotations

import base64
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from .steady import CHANCE, continued, fresh_seed, observed, random_bytes, wall_clock

Substitutes = dict[str, Any]


def steady_time(sleep: Callable[[float], None]) -> Substitutes:
    def sleep_once(seconds: float) -> None:
        """A resumed step sleeps only for what is left."""
        sleep(min(seconds, max(wall_clock() + seconds - time.time(), 0)))
        wall_clock()  # So that a step which ran out of time while asleep does not get further when it is run again.

    def of_now(function: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda seconds=None, /: function(wall_clock() if seconds is None else seconds)

    def used(function: Callable[[], float]) -> Callable[[], float]:
        return lambda: observed("processor time", function())

    def in_nanoseconds(clock: Callable[[], float]) -> Callable[[], int]:
        return lambda: int(clock() * 1e9)

    clocks = {"time": wall_clock, "monotonic": continued(time.monotonic), "perf_counter": continued(time.perf_counter)}
    clocks |= {"process_time": used(time.process_time), "thread_time": used(time.thread_time)}
    return {
        **clocks,
        **{f"{name}_ns": in_nanoseconds(clock) for name, clock in clocks.items()},
        **{name: of_now(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
        "asctime": lambda moment=None, /: time.asctime(moment or time.localtime(wall_clock())),
        "strftime": lambda form, moment=None, /: time.strftime(form, moment or time.localtime(wall_clock())),
        "sleep": sleep_once,
    }


@cache
def steady_generators() -> Substitutes:
    import random

    class Random(random.Random):
        def seed(self, a: Any = None, version: int = 2) -> None:
            super().seed(fresh_seed() if a is None else a, version)

    class SystemRandom(random.SystemRandom):
        def random(self) -> float:
            return observed(CHANCE, super().random())  # type: ignore[no-any-return]

        def getrandbits(self, k: int, /) -> int:
            return int(observed(CHANCE, hex(super().getrandbits(k))), 16)

        def randbytes(self, n: int) -> bytes:
            return random_bytes(n)

    return {"Random": Random, "SystemRandom": SystemRandom}


def _secrets(module: Any) -> Substitutes:
    system = steady_generators()["SystemRandom"]

    def token_bytes(nbytes: int | None = None) -> bytes:
        return random_bytes(module.DEFAULT_ENTROPY if nbytes is None else nbytes)

    return {
        "SystemRandom": system,
        "choice": system().choice,
        "randbits": system().getrandbits,
        "randbelow": system().randrange,
        "token_bytes": token_bytes,
        "token_hex": lambda nbytes=None: token_bytes(nbytes).hex(),
        "token_urlsafe": lambda nbytes=None: base64.urlsafe_b64encode(token_bytes(nbytes)).rstrip(b"=").decode(),
    }


def _uuid(module: Any) -> Substitutes:
    def recorded(make: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: module.UUID(observed(CHANCE, str(make(*args, **kwargs))))

    names = ("uuid1", "uuid4", "uuid6", "uuid7")
    return {name: recorded(getattr(module, name)) for name in names if hasattr(module, name)}


def _numpy_random(module: Any) -> Substitutes:
    own = module.RandomState(fresh_seed() % 2**32)

    def seed(seed: Any = None) -> None:
        own.seed(seed := fresh_seed() % 2**32 if seed is None else seed)
        module.seed(seed)  # Libraries draw from that one.

    return {
        **{name: getattr(own, name) for name in module.__all__ if hasattr(own, name)},
        "seed": seed,
        "default_rng": lambda seed=None: module.default_rng(fresh_seed() if seed is None else seed),
    }


STEADY_MAKERS: dict[str, Callable[[Any], Substitutes]] = {
    "numpy": lambda module: {"empty": module.zeros, "empty_like": module.zeros_like},
    "numpy.random": _numpy_random,
    "os": lambda module: {"urandom": random_bytes},
    "secrets": _secrets,
    "uuid": _uuid,
}
