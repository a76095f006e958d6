"""What the worker has in place of the host's tools and objects."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakValueDictionary

from ...exceptions import BoundaryError, RunCancelledError
from ..step import ACTIVE

if TYPE_CHECKING:
    from .worker_door import WorkerDoor

CALLING: ContextVar[WorkerDoor | None] = ContextVar("jaz_calling", default=None)
"""The door that a tool is being called through."""

open_doors: list[WorkerDoor] = []
released: deque[tuple[int, int]] = deque()
_tokens: WeakValueDictionary[int, Token] = WeakValueDictionary()
_objects: WeakValueDictionary[int, HostObject] = WeakValueDictionary()


class Token:
    """One object of the host's. The host keeps it until each time that it was sent has been accounted for."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.times_sent = 0

    @classmethod
    def received(cls, number: int) -> Token:
        token = _tokens.get(number) or _tokens.setdefault(number, cls(number))
        token.times_sent += 1
        return token

    def __del__(self) -> None:
        released.append((self.number, self.times_sent))

    def __deepcopy__(self, memo: object) -> Token:
        return self


def through_door(action: Callable[[WorkerDoor], Any], *, is_tool: bool) -> Any:
    step: Any = ACTIVE.get()
    if step is not None:
        if is_tool:
            step.count_tool_call()
        return step.outside(action, step.door)
    if door := CALLING.get() or next(reversed(open_doors), None):  # A thread of a library's has no step.
        return action(door)
    raise RunCancelledError("No step is running.")


def ask_host(what: str, *values: Any) -> Any:
    return through_door(lambda door: door.ask(what, *values), is_tool=False)


class HostFunction:
    """A tool, or with `method` a method of an object."""

    __slots__ = ("__dict__", "__jaz_finishes__", "__jaz_method__", "__jaz_token__")

    def __init__(self, token: Token, method: str | None, name: str, doc: str | None, finishes: bool = False) -> None:
        self.__jaz_token__, self.__jaz_method__, self.__jaz_finishes__ = token, method, finishes
        self.__name__ = self.__qualname__ = name
        self.__doc__ = doc

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return through_door(lambda door: door.run_tool(self, args, kwargs), is_tool=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HostFunction) and target_of(other) == target_of(self)

    def __hash__(self) -> int:
        return hash(target_of(self))

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"


def host_function(token: Token, name: str, doc: str | None, finishes: bool, operators: list[str]) -> HostFunction:
    members: dict[str, Any] = {operator: _operator(operator) for operator in operators}
    kind: type[HostFunction] = type(HostFunction.__name__, (HostFunction,), members) if members else HostFunction
    return kind(token, None, name, doc, finishes)


def target_of(function: HostFunction) -> tuple[int, str | None]:
    return function.__jaz_token__.number, function.__jaz_method__


class HostObject:
    __slots__ = ("__dict__", "__jaz_token__", "__weakref__")
    __jaz_token__: Token

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"This {type(self).__name__} stays outside the REPL, and has no {name!r} that can be reached from here. "
            f"It offers: {', '.join(vars(self)) or 'nothing, but it can be passed to a tool'}."
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"This {type(self).__name__} stays outside the REPL, and cannot be changed from here.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __str__(self) -> str:
        if not vars(self):  # Its repr would pass for its text.
            raise BoundaryError(f"This {type(self).__name__} stays outside the REPL, and can only be passed to a tool.")
        return repr(self)

    def __copy__(self) -> HostObject:
        return self

    def __deepcopy__(self, memo: object) -> HostObject:
        return self


def host_object(token: Token, name: str, doc: str | None, operators: list[str]) -> HostObject:
    """The same stand-in each time that the same object is sent."""
    if (known := _objects.get(token.number)) is not None:
        return known
    members: dict[str, Any] = {operator: _operator(operator) for operator in operators}
    made: HostObject = type(name, (HostObject,), {**members, "__doc__": doc, "__slots__": ()})()
    object.__setattr__(made, "__jaz_token__", token)
    return _objects.setdefault(token.number, made)


def _operator(name: str) -> Callable[..., Any]:
    if name == "__exit__":
        return lambda self, kind, error, traceback: ask_host("operator", self.__jaz_token__.number, name, [error])
    return lambda self, *args: ask_host("operator", self.__jaz_token__.number, name, list(args))
