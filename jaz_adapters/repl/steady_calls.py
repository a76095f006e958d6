"""Classes and builtins that read the clock or draw by chance for themselves, when a journalled step calls them."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any, get_args

from ..journal.marks import Reading
from ..tools import is_model_code
from .steady import builtin_name, fresh_seed, observed
from .step import ACTIVE

_SOURCES = frozenset(
    "now utcnow today time time_ns monotonic perf_counter uuid1 uuid4 uuid6 uuid7 urandom token_bytes token_hex "
    "token_urlsafe random randint randrange getrandbits uniform choice choices".split()
)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "model_post_init")
_DEEPEST_CALL = 3


def maker(callee: Any) -> Any:
    """What to call in place of a class, one of its class methods, or `hash`."""
    if callee is hash:
        return _hash
    kind = callee if isinstance(callee, type) else getattr(callee, "__self__", None)
    return how(callee, kind) if isinstance(kind, type) and (how := _way_to_make(kind)) else callee


def of_now(callee: Any) -> Any:
    """What to call in place of a function that is being given "now" or "today"."""
    is_library = (getattr(callee, "__module__", None) or "").partition(".")[0] in ("pandas", "numpy")
    return _recorded(callee, None) if is_library else callee


@lru_cache(maxsize=512)
def _way_to_make(kind: type) -> Callable[[Any, Any], Any] | None:
    if kind.__module__.startswith("numpy.random"):
        return None if kind.__name__ == "Generator" else _seeded
    return _recorded if any(_reads_a_source(code, _DEEPEST_CALL) for code in _run_to_make(kind, set())) else None


def _seeded(make: Any, kind: type) -> Callable[..., Any]:
    def seeded(*args: Any, **kwargs: Any) -> Any:
        if args[:1] in ((), (None,)) and all(kwargs.get(name) is None for name in ("seed", "entropy", "key")):
            args, kwargs = (fresh_seed() % 2**32, *args[1:]), {k: v for k, v in kwargs.items() if v is not None}
        return make(*args, **kwargs)

    return seeded


def _recorded(make: Any, kind: type | None) -> Callable[..., Any]:
    def made(*args: Any, **kwargs: Any) -> Any:
        return make(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (step := ACTIVE.get()) is None:
            return make(*args, **kwargs)
        tool = Reading(getattr(make, "__name__", "call"), made, [kind] if kind else ())
        return step.outside(step.door.call_tool, tool, args, kwargs)

    return call


def _run_to_make(kind: Any, seen: set[type]) -> Iterator[object]:
    """The constructors and default factories of a class, and of the classes that it makes for its fields."""
    if not isinstance(kind, type) or get_args(kind):
        for part in get_args(kind):
            yield from _run_to_make(part, seen)
        return
    if kind in seen or kind.__module__ == "builtins":
        return
    seen.add(kind)
    yield from (getattr(kind, name, None) for name in _CONSTRUCTORS)
    fields = list(getattr(kind, "__pydantic_fields__", {}).values())
    for field in fields:
        yield from _run_to_make(field.annotation, seen)
    for field in fields or (dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()):
        yield field.default_factory
        yield from _run_to_make(field.default_factory, seen)


def _reads_a_source(function: Any, depth: int) -> bool:
    """Judged by names. A miss ends in a divergence, and a false find costs a record."""
    function = getattr(function, "func", function)
    if not inspect.isroutine(function) or is_model_code(function):
        return False
    if function.__name__ in _SOURCES:
        return not (getattr(function, "__module__", None) or "").startswith("jaz_adapters")
    if not inspect.isfunction(function):
        return False
    names = function.__code__.co_names
    return not _SOURCES.isdisjoint(names) or (
        depth > 0 and any(_reads_a_source(function.__globals__.get(name), depth - 1) for name in names)
    )


def _hash(value: object, /) -> int:
    """Equal values still have equal hashes. A `__hash__` method keeps Python's own."""
    native = hash(value)
    if isinstance(value, int | float) and value == value:
        return native
    if isinstance(value, str | bytes):
        data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
        return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
    if isinstance(value, tuple | frozenset):
        return hash((tuple if isinstance(value, tuple) else frozenset)(map(_hash, value)))
    return 0 if value is None else observed("hash of an object", native)


BUILTINS = {builtin_name(function.__name__): function for function in (maker, of_now)}
