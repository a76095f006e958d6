"""Uses of a tool object that are not written as calls: `len`, `in`, items, operators, iteration and `with`.

Each runs the user's code just as a method does, so each is journalled as one. Hooks do not hear of them.
"""

from __future__ import annotations

import dis
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ..exceptions import JournalError
from ..fingerprint import fingerprint
from ..introspection import attributes_of
from ..repl.held import SPECIAL_METHODS, WRITES, Role, can_call_its_tools, role_of
from ..tools import Tool, is_data, is_model_code
from .marks import is_repeatable, repeatable

if TYPE_CHECKING:
    from ..door import Door

_SUPPLIERS = ("builtins", "collections", "pydantic.main")
_READS = frozenset("len iter range reversed list tuple sorted enumerate zip items keys values get".split())
_WRITES = WRITES | {"MAKE_FUNCTION"}


class Entering(Tool):
    """A call of `__enter__`. A resume can skip it only if its block was left, too."""

    key = ""


def operate(door: Door, path: str, holder: Any, name: str, *args: Any) -> Any:
    """What the holder's special method of this name gives."""
    method = getattr(holder, name)
    if isinstance(holder, Walk):
        return holder._next(door) if name == "__next__" else holder
    if door.recorder is None or door.run.closed or not is_journalled(holder, name):
        return method(*args)
    tool = Tool(f"{path}.{name}", method, is_call=False)
    blocks = door.recorder.journal.open_blocks
    if name == "__enter__":
        result = door.call_tool(entering := Entering(tool.name, method, is_call=False), (), {})
        blocks.setdefault((id(holder), threading.get_ident()), []).append(entering.key)
        return result
    if name == "__exit__":
        for key in blocks.get((id(holder), threading.get_ident()), [])[-1:]:
            blocks[id(holder), threading.get_ident()].pop()
            door.recorder.journal.add("left", key)
        return door.call_tool(_running(tool, lambda error: method(*args)), (args[0] and args[0].__name__,), {})
    if name in ("__iter__", "__reversed__"):
        return method() if _only_reads_data(holder, method) else Walk(tool, holder)._started(door)
    if name == "__getitem__":  # One that gave another object, which cannot be stored, is made again.
        tool.function = repeatable(partial(method))
    return door.call_tool(tool, args, {})


def is_journalled(holder: object, name: str) -> bool:
    """Not if it is a method of data, or one that a built-in container or model code supplies."""
    if name not in SPECIAL_METHODS or role_of(holder) not in (Role.OBJECT, Role.CALLABLE, Role.RECORD):
        return False
    owner = next(base for base in type(holder).__mro__ if name in vars(base))
    is_data_record = role_of(holder) is Role.RECORD and not can_call_its_tools(holder)
    return not (owner.__module__ in _SUPPLIERS or is_data_record or is_model_code(vars(owner)[name]))


def _running(tool: Tool, function: Callable[..., Any], name: str | None = None) -> Tool:
    return Tool(name or tool.name, function, original=tool.original, is_call=False)


def _only_reads_data(holder: object, method: Any) -> bool:
    """As `yield from self.rows` does. That is a method of data in all but name, and has no record for each item."""
    function = getattr(method, "__func__", None)
    if not isinstance(function, FunctionType) or (names := _names_read_by(function)) is None:
        return False
    held = attributes_of(holder)
    return all(name in held and _is_container(held[name]) for name in names)


def _is_container(value: object) -> bool:
    return hasattr(type(value), "__len__") and is_data(value)


@lru_cache(maxsize=256)
def _names_read_by(function: FunctionType) -> frozenset[str] | None:
    code = function.__code__
    if code.co_freevars or any(instruction.opname in _WRITES for instruction in dis.get_instructions(code)):
        return None
    return frozenset(code.co_names) - (_READS - function.__globals__.keys())


class Walk(Iterator[Any]):
    """An iterator of the user's, which cannot be stored. Each item is recorded, and it is made only if needed."""

    def __init__(self, tool: Tool, holder: Any) -> None:
        self._tool, self._holder = tool, holder
        self._iterator: Iterator[Any] | None = None
        self._taken: list[str] = []

    def _started(self, door: Door) -> Any:
        how = door.call_tool(_running(self._tool, self._start), (), {})
        return iter(how) if isinstance(how, list) else self._holder if how == "itself" else self

    def _start(self) -> object:
        self._iterator = iterator = self._tool.function()
        kind = type(iterator)
        if kind.__module__ in ("builtins", "collections", "_collections") and hasattr(kind, "__length_hint__"):
            return list(iterator)
        return "itself" if iterator is self._holder else "lazy"

    def __next__(self) -> Any:
        raise TypeError("The items are given by `operate`.")

    def _next(self, door: Door) -> Any:
        fetch = partial(self._fetch, door)
        if self._iterator is None:  # It asks a question of its own.
            repeatable(fetch)
        items = door.call_tool(_running(self._tool, fetch, f"next({self._tool.name})"), (), {})
        if not items:
            raise StopIteration
        self._taken.append(fingerprint(items[0]))
        return items[0]

    def _fetch(self, door: Door) -> list[Any]:
        if self._iterator is None:
            if not is_repeatable(self._tool):
                door.confirm_repeat(f"start {self._tool.name}()")
                door.run.check()
            self._iterator = self._tool.function()
            if list(map(fingerprint, islice(self._iterator, len(self._taken)))) != self._taken:
                raise JournalError(
                    f"The run cannot be resumed. It stopped part way through {self._tool.name}(), which now starts "
                    "with other items. Give the object a method that returns the next item."
                )
        with suppress(StopIteration):
            return [next(self._iterator)]
        return []
