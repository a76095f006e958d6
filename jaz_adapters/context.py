"""What a call inherits from where it is made. A context never changes; entering something makes a new one."""

from __future__ import annotations

import itertools
import keyword
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from .exceptions import InputError
from .hosts import active_hosts
from .tools import bindable

if TYPE_CHECKING:
    from .hooks.base import Hook
    from .hooks.events import Call
    from .journal.lane import Lane
    from .request import Request
    from .run import Run

RESERVED_NAMES = frozenset({"invoke", "invoke_all", "__history__", "__builtins__"})

Path = tuple[tuple[int, int], ...]
"""A place in the call tree: for each level, the parent's step and the call's number within that step."""

Driver = Callable[["Request"], Any]
"""Runs a request to its end. A host that has a loop of its own lends it to the children this way."""


def bind_all(values: Mapping[str, object]) -> dict[str, object]:
    for name in values:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(f"{name!r} cannot be an input's name, because it is not a Python identifier.")
        if name in RESERVED_NAMES:
            raise InputError(f"An input named {name!r} would hide the REPL's own {name}. Give it another name.")
    return {name: bindable(name, value) for name, value in values.items()}


class Scope:
    """The variables that every call below gets, and the fixed prompts already written for them."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.values = MappingProxyType(dict(values))
        self.prompts: dict[object, str] = {}

    def plus(self, values: Mapping[str, object]) -> Scope:
        return Scope(self.values | bind_all(values)) if values else self


class Caller:
    """The invoke whose code is running, as its children see it."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.begin_step(0)

    def begin_step(self, step: int) -> None:
        self._step, self._calls = step, itertools.count()

    def next_path(self) -> Path:
        return (*self.call.path, (self._step, next(self._calls)))


class Defaults(NamedTuple):
    """What a host adds to each call that the user's own code makes. The call's own inputs come first."""

    positional: tuple[object, ...]
    inputs: Mapping[str, object]
    scope: Mapping[str, object]


class Context(NamedTuple):
    scope: Scope = Scope({})
    hooks: tuple[Hook, ...] = ()
    overrides: Mapping[str, Any] = MappingProxyType({})
    caller: Caller | None = None
    run: Run | None = None
    driver: Driver | None = None
    defaults: Defaults | None = None
    lane: Lane | None = None
    # Kept here and not on the hook or override that was entered, so that threads can share those.
    outer: Context | None = None


CURRENT: ContextVar[Context] = ContextVar("jaz_context", default=Context())  # noqa: B039  (it is immutable)
current = CURRENT.get


def branched(context: Context) -> Context:
    """The context for a call or thread that starts now. Under a journal it gets its number here, before any race."""
    lane = context.lane
    for host in active_hosts():
        lane = host.lane(lane)
    return context if lane is None else context._replace(lane=lane.branch())


def push(**changes: Any) -> None:
    context = current()
    CURRENT.set(context._replace(outer=context, **changes))


def pop() -> None:
    CURRENT.set(current().outer or Context())


@contextmanager
def using(context: Context) -> Iterator[None]:
    token = CURRENT.set(context)
    try:
        yield
    finally:
        CURRENT.reset(token)


@contextmanager
def scope(**values: object) -> Iterator[None]:
    """Give these variables to every invoke inside the `with` block, at any depth."""
    context = current()
    with using(context._replace(scope=context.scope.plus(values))):
        yield
