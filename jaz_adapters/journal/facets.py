"""The ways in which an object holds other values: how to copy each out, and how to put it back in place."""

from __future__ import annotations

import array
import io
import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..fingerprint import fingerprint
from ..history import History, HistoryEntry
from ..hooks import Hook
from ..introspection import attributes_of, without_caches
from ..llm import BaseLLM
from ..repl.guard import RUNTIME_NAME
from ..tools import StandIn, Tool, is_model_code
from .codec import set_attribute
from .forms import FORMS, form_name

SCALARS = frozenset({str, bytes, int, float, bool, type(None)})

_NEVER_ENTERED = (type, ModuleType, Enum, StandIn, Tool, History, HistoryEntry, Hook, BaseLLM, BaseException)
_MACHINERY = frozenset("asyncio botocore concurrent logging threading typing weakref jaz_adapters".split())
_RESOURCE_METHODS = ("close", "aclose", "__enter__", "__aenter__")


class Facet(NamedTuple):
    """`read` gives a dict, list or set. For a value that changes as a whole it gives a digest, and `save` the value."""

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]
    pick: Callable[[Any, Any], Any] = operator.getitem
    save: Callable[[Any], Any] | None = None


def facets_of(value: Any, *, is_root: bool) -> tuple[str, ...]:
    kind: Any = type(value)
    if kind is FunctionType:
        return ("variables",) if is_model_code(value) else ()
    return _facets_of_class(kind, is_root)


@lru_cache(maxsize=1024)
def _facets_of_class(kind: type, is_root: bool) -> tuple[str, ...]:
    if kind in SCALARS or issubclass(kind, _NEVER_ENTERED):
        return ()
    if kind in (MethodType, BuiltinMethodType, partial):
        return ("bound",)
    names = set(map(form_name, kind.__mro__))
    for name, matches in _WHOLES.items():
        if not names.isdisjoint(matches):
            return (name,)
    if form_name(kind) in FORMS or "numpy.generic" in names or (not is_root and _is_resource(kind)):
        return ()
    if hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
        return ("cells",)
    contents = [name for name, bases in _CONTENTS.items() if issubclass(kind, bases)]
    return (*contents, *(() if kind.__module__ == "builtins" else ("attributes",)))


def _is_resource(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    if package not in sys.stdlib_module_names and "-packages" not in file:
        return False
    return package in _MACHINERY or any(hasattr(kind, name) for name in _RESOURCE_METHODS)


def _attributes(value: object) -> dict[str, Any]:
    """Without caches, and without what the class's own `__getstate__` leaves out."""
    kind: Any = type(value)
    held = without_caches(value)
    if _chooses_its_state(kind):
        with suppress(Exception):
            if isinstance(state := value.__getstate__(), dict):
                return {name: item for name, item in held.items() if name in state}
    return held


def _chooses_its_state(kind: Any) -> bool:
    return kind.__getstate__ is not object.__getstate__ and not hasattr(kind, "model_fields")


@lru_cache(maxsize=1024)
def has_only_a_dict(kind: type) -> bool:
    return bool(kind.__dictoffset__) and not any(vars(base).get("__slots__") for base in kind.__mro__)


def leaves_out(value: object, name: str) -> bool:
    if not _chooses_its_state(type(value)):
        return False
    if name in attributes_of(value):
        return name not in _attributes(value)
    set_attribute(value, name, None)  # Only an attribute that is there shows whether it would be kept.
    try:
        return name not in _attributes(value)
    finally:
        object.__delattr__(value, name)


def _write_attributes(value: object, held: dict[str, Any]) -> None:
    present = _attributes(value)
    for name in present.keys() - held.keys():
        object.__delattr__(value, name)
    for name, item in held.items():
        if name not in present or present[name] is not item:
            set_attribute(value, name, item)


def _write_items(mapping: dict[Any, Any], items: dict[Any, Any]) -> None:
    # Key by key, so that another thread never sees it empty.
    for key in mapping.keys() - items.keys():
        del mapping[key]
    for key, item in items.items():
        if key not in mapping or mapping[key] is not item:
            mapping[key] = item
    if list(mapping) != list(items):
        for key in items:
            mapping[key] = mapping.pop(key)


def _write_elements(sequence: Any, elements: list[Any]) -> None:
    if isinstance(sequence, deque):
        sequence.clear()
        sequence.extend(elements)
    else:
        sequence[:] = elements


def _write_members(group: set[Any], members: set[Any]) -> None:
    group &= members
    group |= members


def _bound(function: Any) -> dict[str, Any]:
    names = ("func", "args", "keywords") if isinstance(function, partial) else ("__self__", "__func__")
    return {name: getattr(function, name, None) for name in names}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _cells(function: FunctionType) -> dict[str, Any]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return {name: cell for name, cell in cells.items() if name != RUNTIME_NAME}


def _variables(function: FunctionType) -> dict[str, Any]:
    """What a function that model code wrote can change when a tool calls it back."""
    namespace = function.__globals__
    held = {name: namespace[name] for name in _names_in(function.__code__) if name in namespace}
    for name, cell in _cells(function).items():
        with suppress(ValueError):  # The variable is not set yet.
            held[name] = cell.cell_contents
    return held


def _write_variables(function: FunctionType, held: dict[str, Any]) -> None:
    cells = _cells(function)
    for name, value in held.items():
        if name in cells:
            cells[name].cell_contents = value
        else:
            function.__globals__[name] = value


def _write_stream(stream: Any, state: tuple[Any, int]) -> None:
    stream.seek(0)
    stream.truncate()
    stream.write(state[0])
    stream.seek(state[1])


def _write_array(cells: Any, new: Any) -> None:
    cells[slice(None) if isinstance(cells, bytearray | array.array) else ...] = new


def _whole(save: Callable[[Any], Any], write: Callable[[Any, Any], None]) -> Facet:
    return Facet(lambda value: fingerprint(save(value)), write, save=save)


def _stream_state(stream: io.StringIO | io.BytesIO) -> object:
    return None if stream.closed else (stream.getvalue(), stream.tell())


def _array_state(cells: Any) -> object:
    return cells if getattr(getattr(cells, "flags", None), "writeable", True) else None


def _random_state(generator: random.Random) -> object:
    return None if isinstance(generator, random.SystemRandom) else generator.getstate()


def _never(value: object, contents: object) -> None:
    raise TypeError(f"A {type(value).__name__} cannot be changed in place.")


_CONTENTS: dict[str, Any] = {"items": dict, "elements": (list, tuple, deque), "members": set}
_WHOLES = {
    "array": ("numpy.ndarray", "builtins.bytearray", "array.array"),
    "table": ("pandas.DataFrame", "pandas.Series"),
    "stream": ("_io.StringIO", "_io.BytesIO"),
    "chance": ("random.Random",),
    "numpy chance": ("numpy.Generator",),
}

FACETS: dict[str, Facet] = {
    "attributes": Facet(_attributes, _write_attributes, lambda value, name: attributes_of(value)[name]),
    "items": Facet(lambda mapping: dict(list(mapping.items())), _write_items, dict.__getitem__),
    "elements": Facet(list, _write_elements),
    "members": Facet(set, _write_members),
    "bound": Facet(_bound, _never, getattr),
    "variables": Facet(_variables, _write_variables, lambda function, name: _variables(function)[name]),
    "array": _whole(_array_state, _write_array),
    "table": _whole(lambda table: table, lambda table, new: table.__init__(new)),
    "stream": _whole(_stream_state, _write_stream),
    "chance": _whole(_random_state, random.Random.setstate),
    "numpy chance": _whole(
        lambda generator: generator.bit_generator.state,
        lambda generator, state: setattr(generator.bit_generator, "state", state),
    ),
    "cells": Facet(fingerprint, _never),
}
