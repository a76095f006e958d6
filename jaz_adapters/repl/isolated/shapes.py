"""Describing the user's classes of data, so that the worker can make its own without importing the user's project.

Their methods run in the worker, on its copies. So their code goes along, with the functions, classes, modules and
numbers that it refers to. No other global does: a text or an object may be a key.
"""

from __future__ import annotations

import dataclasses
import inspect
import marshal
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, Flag
from functools import cached_property
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ...tools import public_attributes
from .records import record_kind
from .values import Encoder, Tree

_WRAPPERS = {classmethod: "classmethod", staticmethod: "staticmethod"}
_CONSTRUCTORS = frozenset({"__new__", "__init_subclass__", "__class_getitem__", "__annotate__", "__annotate_func__"})
_HOSTS_BUSINESS = frozenset({"__init__", "model_post_init"})


def is_library(value: Any) -> bool:
    """Whether a class, function or module is one that the worker could import."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or "builtins"
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is None:
        return name.partition(".")[0] in sys.stdlib_module_names
    is_standard = file.startswith(sysconfig.get_path("stdlib"))
    return is_standard or "-packages/" in file or name.startswith("jaz_adapters.")


def address_of(value: Any) -> list[str] | None:
    """The module and the dotted name under which a library offers the value."""
    if isinstance(value, ModuleType):
        return [value.__name__, ""] if is_library(value) else None
    owner = getattr(value, "__self__", None)
    home = owner if isinstance(owner, type) else value
    module, name = getattr(home, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str) and is_library(home)):
        return None
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return [module, name] if found == value else None


def is_mirrored(kind: type) -> bool:
    return bool(record_kind(kind)) or issubclass(kind, BaseException) or hasattr(kind, "__total__")


class Shaper:
    """`define` gives the tree that refers to a class or function, which it has described by `shape` in its turn."""

    def __init__(self, encoder: Encoder, define: Callable[[Any], Tree]) -> None:
        self._encoder = encoder
        self._define = define

    def shape(self, value: Any) -> dict[str, Tree]:
        about = {"address": address_of(value), "name": getattr(value, "__name__", "")}
        if isinstance(value, type):
            return about | self._class(value)
        return about | ({"kind": "missing"} if about["address"] else self._function(value))

    def _class(self, kind: Any) -> dict[str, Tree]:
        what = record_kind(kind) or ("error" if issubclass(kind, BaseException) else "plain")
        what = "typeddict" if hasattr(kind, "__total__") else what
        bases = [base for base in kind.__bases__ if self._is_kept_base(what, base)]
        shape = {"kind": what, "doc": kind.__doc__, "bases": list(map(self._define, bases))}
        shape["members"] = dict(self._members(kind, what)) if not is_library(kind) else {}
        if what == "dataclass":
            options = {name: getattr(kind.__dataclass_params__, name) for name in ("eq", "order", "frozen")}
            return shape | {"fields": list(self._fields(kind)), "options": options}
        if what == "model":
            fields = {name: field.repr for name, field in kind.model_fields.items()}
            return shape | {"fields": fields, "frozen": bool(kind.model_config.get("frozen"))}
        if what == "namedtuple":
            return shape | {"fields": kind._fields, "defaults": self._encoder.encode([*kind._field_defaults.values()])}
        if what == "enum":
            traits = [base.__name__ for base in (int, str, Flag) if issubclass(kind, base)]
            values = {name: member.value for name, member in kind.__members__.items()}
            attributes = {name: public_attributes(member) for name, member in kind.__members__.items()}
            shape["attributes"] = self._encoder.encode(attributes)
            is_bare = issubclass(kind, int | str) and kind.__str__ is not Enum.__str__
            return shape | {"traits": traits, "values": self._encoder.encode(values), "prints_value": is_bare}
        return shape

    def _is_kept_base(self, what: str, base: type) -> bool:
        if what == "error":
            return issubclass(base, BaseException)
        return what in ("dataclass", "model", "plain") and not is_library(base)

    def _fields(self, kind: Any) -> Iterator[dict[str, Tree]]:
        real = dataclasses.fields(kind)
        for field in kind.__dataclass_fields__.values():
            if field not in real and "InitVar" not in repr(field.type):
                continue
            about = {name: getattr(field, name) for name in ("init", "repr", "compare")}
            about = {
                "name": field.name,
                "is_stored": field in real,
                "options": about | {"kw_only": field.kw_only is True},
            }
            if field.default is not dataclasses.MISSING:
                about["default"] = self._encoder.encode(field.default)
            elif field.default_factory is not dataclasses.MISSING:
                about["factory"] = self._reference(field.default_factory, "its default")
            yield about

    def _members(self, kind: type, what: str) -> Iterator[tuple[str, Tree]]:
        fields = {*getattr(kind, "__dataclass_fields__", ()), *getattr(kind, "__members__", ())}
        for name, member in vars(kind).items():
            if name in _CONSTRUCTORS or (name in _HOSTS_BUSINESS and what in ("model", "error", "enum")):
                continue
            if _is_written(member):
                yield name, ["function", self._define(member)]
            elif type(member) in _WRAPPERS and _is_written(member.__func__):
                yield name, [_WRAPPERS[type(member)], self._define(member.__func__)]
            elif isinstance(member, cached_property) and _is_written(member.func):
                yield name, ["property", self._define(member.func)]
            elif isinstance(member, property) and _is_written(member.fget):
                yield name, ["property", *map(self._define, filter(_is_written, (member.fget, member.fset)))]
            elif name[:1] != "_" and name not in fields and _is_harmless(member):
                yield name, ["value", self._encoder.encode(member)]

    def _function(self, function: Any) -> dict[str, Tree]:
        function = inspect.unwrap(function, stop=_is_own_code)
        if not _is_own_code(function):
            return {"kind": "missing"}
        code, held = function.__code__, function.__globals__
        cells = [["withheld", name] for name in code.co_freevars]
        for number, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):  # The variable is not set yet.
                cells[number] = self._reference(cell.cell_contents, code.co_freevars[number])
        return {
            "kind": "function",
            "python": sys.implementation.cache_tag,
            "code": self._encoder.encode(marshal.dumps(code)),
            "globals": {name: self._reference(held[name], name) for name in _names(code) if name in held},
            "cells": cells,
            "defaults": self._encoder.encode([function.__defaults__, function.__kwdefaults__]),
        }

    def _reference(self, value: Any, name: str) -> Tree:
        if _is_harmless(value):
            return self._encoder.encode(value)
        is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType)
        if is_code and (address_of(value) or _is_written(value) or isinstance(value, type)):
            return self._define(value)
        return ["withheld", name]


def _is_harmless(value: object) -> bool:
    return value is None or isinstance(value, Number | Enum | re.Pattern) or type(value).__module__ == "datetime"


def _is_own_code(function: object) -> bool:
    return (
        isinstance(function, FunctionType)
        and not function.__code__.co_qualname.startswith("__create_fn__")  # What `dataclass` writes.
        and not is_library(sys.modules.get(function.__globals__.get("__name__", "")) or function)
    )


def _is_written(member: object) -> bool:
    """Whether the user wrote this function, whatever decorators are on it."""
    return (
        callable(member)
        and not isinstance(member, type | staticmethod)
        and _is_own_code(inspect.unwrap(member, stop=_is_own_code))
    )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
