"""Telling tools from data.

A tool is a callable of the user's, or a public method of an object of theirs that is not plain data. Calls to tools
pass the door. Functions that model code wrote are not tools: they are more model code.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import keyword
import re
from collections.abc import Callable, Collection, Iterable
from enum import Enum
from numbers import Number
from types import CodeType, ModuleType
from typing import Any

from .exceptions import ConfigurationError
from .hosts import active_hosts

STEP_FILE_PREFIX = "<step "

PLAIN = frozenset({str, bytes, int, float, bool, type(None), list, tuple, dict, set})
_DATA_PACKAGES = frozenset({"builtins", "datetime", "pathlib", "re", "uuid", "zoneinfo", "PIL"})
_PANDAS_SCALARS = frozenset({"Timestamp", "Timedelta", "Period", "Interval", "NaTType"})
# Their methods are machinery that a subclass inherits, not something that its author offers.
_MACHINERY = frozenset({"builtins", "collections", "enum", "pydantic", "typing", "langchain_core", "jaz_adapters"})


class Tool:
    """A callable as model code sees it. `original` is what the user passed; `function` is what runs.

    `face` is the object whose attributes model code can reach, where that must be less than the original.
    The result of a tool that `finishes` ends the invoke, as a `return` would. One that is no call, but a property
    or an item, is journalled and is not shown to hooks.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *,
        original: object = None,
        face: object = None,
        signature: str | None = None,
        doc: str | None = None,
        finishes: bool = False,
        is_call: bool = True,
    ) -> None:
        self.name = name
        self.function = function
        self.original = function if original is None else original
        self.face = self.original if face is None else face
        self.signature = signature
        self.doc = doc
        self.finishes = finishes
        self.is_call = is_call

    def renamed(self, name: str) -> Tool:
        tool = copy.copy(self)
        tool.name = name
        return tool


class StandIn:
    """What the REPL binds in place of a tool."""

    __slots__ = ()
    __jaz_tool__: Tool


class Held:
    """A value that stays where isolated code made it. It is never a tool, though it may be callable."""

    __slots__ = ()

    def __jaz_fingerprint__(self) -> str:
        raise NotImplementedError


def bindable(name: str, value: object) -> object:
    """A `Tool` for a tool; any other value as it is."""
    if type(value) in PLAIN or isinstance(value, type | Held):
        return value
    if isinstance(value, StandIn):
        value = value.__jaz_tool__
    if isinstance(value, Tool):
        return value if value.name == name else value.renamed(name)
    for host in active_hosts():
        if tool := host.as_tool(name, value):
            return tool
    if callable(value) and not is_model_code(value) and type(value).__module__ not in ("typing", "types"):
        return Tool(name, value)
    return value


def named(tools: Iterable[object]) -> dict[str, object]:
    """A list of tools by the names that model code calls them."""
    by_name: dict[str, object] = {}
    for tool in tools:
        given = getattr(tool, "name", None) or getattr(getattr(tool, "func", tool), "__name__", None)
        if not isinstance(given, str) or given == "<lambda>":
            raise ConfigurationError(f"Each tool needs a name, and {tool!r:.100} has none. Use a def, or scope().")
        name = re.sub(r"\W|^(?=\d)", "_", given) + "_" * keyword.iskeyword(given)
        if by_name.setdefault(name, tool) is not tool:
            raise ConfigurationError(f"Two tools are named {name!r}.")
    return by_name


def original(value: object) -> Any:
    """The user's own object for a stand-in; any other value as it is."""
    return value.__jaz_tool__.original if isinstance(value, StandIn) else value


def is_model_code(function: object) -> bool:
    if not inspect.isroutine(function) and not hasattr(type(function), "cache_info"):
        function = getattr(function, "func", None) or type(function).__call__
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return isinstance(code, CodeType) and code.co_filename.startswith(STEP_FILE_PREFIX)


def is_data(value: object) -> bool:
    kind = type(value)
    return (
        kind in PLAIN
        or isinstance(value, type | Held | ModuleType | Number | Enum)
        or (isinstance(value, Collection) and not _defines_methods(kind))
        or ((dataclasses.is_dataclass(value) or hasattr(kind, "model_fields")) and not _has_async_methods(kind))
        or hasattr(kind, "__array__")
        or kind.__module__.partition(".")[0] in _DATA_PACKAGES
        or (kind.__module__.startswith("pandas") and kind.__name__ in _PANDAS_SCALARS)
    )


def _defines_methods(kind: type) -> bool:
    return any(not name.startswith("_") and inspect.isfunction(member) for name, member in class_members(kind).items())


def _has_async_methods(kind: type) -> bool:
    """A record with one of these is a client, not data, and its methods have to be awaited."""
    return any(name[:1] != "_" and inspect.iscoroutinefunction(member) for name, member in class_members(kind).items())


def class_members(kind: type) -> dict[str, object]:
    members: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.partition(".")[0] not in _MACHINERY:
            members.update(vars(base))
    return members


def public_attributes(value: object) -> dict[str, object]:
    """What the instance itself holds. No property is run to find out."""
    held = getattr(value, "__dict__", None)
    return {name: item for name, item in held.items() if name[:1] != "_"} if isinstance(held, dict) else {}


def public_methods(value: object) -> dict[str, Callable[..., Any]]:
    methods = {
        name: getattr(value, name)
        for name, member in class_members(type(value)).items()
        if name[:1] != "_" and (callable(member) or isinstance(member, classmethod)) and not isinstance(member, type)
    }
    held = public_attributes(value).items()
    return methods | {name: item for name, item in held if callable(item) and not isinstance(item, type)}


def tool_objects(name: str, value: object, depth: int = 3) -> dict[str, object]:
    """The value and the objects on its attributes whose methods are tools, by dotted name."""
    if depth == 0 or is_data(value) or callable(value):
        return {}
    found = {name: value}
    for attribute, item in public_attributes(value).items():
        found |= tool_objects(f"{name}.{attribute}", item, depth - 1)
    return found
