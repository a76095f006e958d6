"""Finding the tools that an input holds: in its dicts and lists, in its fields, and on its attributes."""

from __future__ import annotations

import dataclasses
import dis
import re
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property, lru_cache, partial
from itertools import chain, compress
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from ..fingerprint import without_addresses
from ..introspection import attributes_of, is_component, is_models_class
from ..tools import StandIn, Tool, bindable, class_members, is_data, is_model_code, public_attributes, public_methods

SPECIAL_METHODS = frozenset(
    f"__{name}__" for name in "len bool contains iter reversed next getitem setitem delitem enter exit".split()
)

# What these offer has no effect outside, and model code could have imported it for itself.
_PURE = frozenset(
    "builtins collections datetime decimal fractions functools ipaddress itertools json math numpy operator _operator "
    "pandas pydantic pydantic_core re statistics string textwrap typing unicodedata jaz_adapters".split()
)
WRITES = frozenset("STORE_ATTR STORE_SUBSCR STORE_SLICE STORE_GLOBAL DELETE_ATTR DELETE_SUBSCR IMPORT_NAME".split())
_ACTS = frozenset(
    "add append appendleft clear discard extend insert pop popitem popleft remove reverse setdefault sort update "
    "next open print setattr delattr now utcnow today".split()
)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque, MappingProxyType)
_DEEPEST_OBJECT, _WORTH_A_SCAN = 3, 50


class Role(Enum):
    INERT = auto()
    CONTAINER = auto()
    RECORD = auto()
    OBJECT = auto()
    CALLABLE = auto()
    MODULE = auto()


_roles: WeakKeyDictionary[type, Role] = WeakKeyDictionary()


def role_of(value: object) -> Role:
    if (role := _roles.get(type(value))) is None:
        role = _roles[type(value)] = _role_of_its_class(value)
    return role


def _role_of_its_class(value: object) -> Role:
    kind: Any = type(value)
    if isinstance(value, type | Enum | BaseException | StandIn):
        return Role.INERT
    if isinstance(value, ModuleType):
        return Role.MODULE
    if kind in (ChainMap, UserDict, UserList):
        return Role.RECORD
    if is_models_class(kind):
        return Role.CONTAINER if isinstance(value, _CONTAINERS) else Role.RECORD
    if callable(value) or isinstance(bindable("", value), Tool):
        return Role.CALLABLE
    if is_component(kind):
        return Role.OBJECT
    if _package(kind) in _PURE or kind.__module__.startswith("langchain_core.messages") or hasattr(kind, "__array__"):
        return Role.CONTAINER if isinstance(value, _CONTAINERS) else Role.INERT
    members = class_members(kind)
    has_special_methods = any(isinstance(members.get(name), FunctionType) for name in (*SPECIAL_METHODS, "__getattr__"))
    if not is_data(value):
        return Role.OBJECT if has_special_methods or public_methods(value) or _has_properties(kind) else Role.RECORD
    if dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields"):
        return Role.RECORD
    if has_special_methods and isinstance(value, Collection):  # With no other methods, it has passed for data.
        return Role.OBJECT
    return Role.CONTAINER if isinstance(value, _CONTAINERS) else Role.INERT


def _has_properties(kind: type) -> bool:
    return any(isinstance(member, property | cached_property) for member in class_members(kind).values())


def _package(value: object) -> str:
    return (getattr(value, "__module__", None) or type(value).__module__).partition(".")[0]


def _is_tool(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    holder = getattr(function, "__self__", None)
    if holder is not None and not isinstance(holder, ModuleType | type):
        return not isinstance(holder, str | re.Pattern) and not is_model_code(function)
    return _package(function) not in _PURE and isinstance(bindable("", function), Tool)


def methods_of_class(kind: type) -> dict[str, FunctionType]:
    """Of a class whose instances would be tool objects. Model code may call them on the class, or on one it made."""
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields") or hasattr(kind, "__array__")
    if is_record or issubclass(kind, Enum | BaseException | Collection) or _package(kind) in _PURE:
        return {}
    members = {name: getattr(member, "__func__", member) for name, member in class_members(kind).items()}
    return {name: member for name, member in members.items() if name[:1] != "_" and type(member) is FunctionType}


def methods_that_reach_out(kind: type) -> dict[str, FunctionType]:
    """Those of a record or component that may use a connection which is already open, unseen by any audit event."""
    members = {name: member for name, member in class_members(kind).items() if type(member) is FunctionType}
    if is_component(kind):  # Each method that waits for something has an async twin.
        twins = {name: getattr(kind, name) for name in dir(kind) if name[:1] != "_" and hasattr(kind, f"a{name}")}
        return {name: member for name, member in twins.items() if type(member) is FunctionType}
    return {name: member for name, member in members.items() if any(map(_is_client, _outer_values(member)))}


def _is_client(value: object) -> bool:
    kind: Any = type(value)
    return role_of(value) is Role.OBJECT and (hasattr(kind, "close") or is_component(kind))


def _outer_values(function: FunctionType) -> Iterator[object]:
    for instruction in _instructions(function.__code__):
        if instruction.opname == "LOAD_GLOBAL" and instruction.argval in function.__globals__:
            yield function.__globals__[instruction.argval]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not set yet.
            yield from [] if name == "__class__" else [cell.cell_contents]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _instructions(constant)


@lru_cache(maxsize=256)
def only_reads_itself(kind: type) -> bool:
    """A record in all but name, such as one with a `total` or a `to_dict`: no method changes or reaches anything."""
    members = class_members(kind)
    if is_component(kind) or not members.keys().isdisjoint([*SPECIAL_METHODS, "__getattr__", "__call__"]):
        return False
    parts = [getattr(part, "__func__", part) for name, part in members.items() if name[:2] != "__"]
    return all(_only_reads(part.fget if isinstance(part, property) else part) for part in parts)


def _only_reads(member: object) -> bool:
    if type(member) is not FunctionType:
        return type(member) in (str, int, float, bool, type(None), MemberDescriptorType)
    return not any(
        instruction.opname in WRITES or (instruction.opcode in dis.hasname and instruction.argval in _ACTS)
        for instruction in _instructions(member.__code__)
    ) and all(map(_is_pure, _outer_values(member)))


def _is_pure(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _PURE
    return role_of(value) is Role.INERT and _package(value) in _PURE


def held_in(name: str, root: object) -> Iterator[tuple[str, object]]:
    """The tools and tool objects, each with a path that is the same in every process. The root may be one of them."""
    seen: set[int] = set()
    pending = deque([(name, root, 0)])
    while pending:
        path, value, depth = pending.popleft()
        if (role := role_of(value)) is Role.INERT or id(value) in seen:
            continue
        seen.add(id(value))
        if role is Role.CALLABLE:
            yield from [(path, value)] if _is_tool(value) else []
            continue
        if role is Role.OBJECT or (role is Role.RECORD and can_call_its_tools(value)):
            yield path, value
        if (depth := depth + (role is Role.OBJECT)) <= _DEEPEST_OBJECT:
            pending += [(path + step, part, depth) for step, part in _parts(value, role)]


def can_call_its_tools(record: object) -> bool:
    has_methods = any(
        (name[:1] != "_" or name in SPECIAL_METHODS)
        and isinstance(member, FunctionType | property)
        and not is_model_code(member)
        for name, member in class_members(type(record)).items()
    )
    return has_methods and _may_hold_a_tool([record])


def _parts(value: Any, role: Role) -> Iterator[tuple[str, object]]:
    if role is Role.MODULE:
        if value.__name__.partition(".")[0] not in _PURE and not _is_a_view(value):
            members = sorted(public_attributes(value).items())
            yield from ((f".{name}", part) for name, part in members if type(part) is FunctionType)
    elif role is not Role.CONTAINER:
        held = public_attributes(value) if role is Role.OBJECT else attributes_of(value)
        yield from ((f".{name}", part) for name, part in sorted(held.items()) if name[:2] != "__")
    if not isinstance(value, _CONTAINERS):
        return
    items = _items(value)
    if len(items) > _WORTH_A_SCAN and not _may_hold_a_tool(items):
        return
    if isinstance(value, set | frozenset):
        yield from ((f"{{{getattr(item, '__name__', '...')}}}", item) for item in items)
    else:
        keys = list(value.keys()) if isinstance(value, dict | MappingProxyType) else range(len(items))
        for key, item in zip(keys, items, strict=False):
            if role_of(item) is not Role.INERT:
                yield f"[{without_addresses(repr(key))}]", item
            if callable(key):
                yield f"{{{getattr(key, '__name__', '...')}}}", key


def _is_a_view(module: ModuleType) -> bool:
    """What model code imported is its own code, and a view holds only what has been asked of it so far."""
    return _package(vars(module).get("__getattr__")) == "jaz_adapters"


def _items(container: Any) -> list[Any]:
    base: Any = next(base for base in _CONTAINERS if isinstance(container, base))
    return list(base.values(container) if base in (dict, MappingProxyType) else base.__iter__(container))


def _may_hold_a_tool(level: list[Any]) -> bool:
    """A level at a time, so that a large table is looked over at the speed of C."""
    seen: set[int] = set()
    while level:
        kinds = list(map(type, level))
        below: list[Any] = []
        for kind in set(kinds):
            if (role := role_of(level[kinds.index(kind)])) is Role.INERT:
                continue
            if role is Role.OBJECT and only_reads_itself(kind):
                role = Role.RECORD
            values = list(compress(level, map({kind}.__contains__, kinds)))
            if role in (Role.OBJECT, Role.MODULE) or (role is Role.CALLABLE and any(map(_is_tool, values))):
                return True
            if role is not Role.CALLABLE:
                below += _contents(kind, role, _unseen(values, seen))
        level = below
    return False


def _unseen(values: list[Any], seen: set[int]) -> list[Any]:
    ids = set(map(id, values))
    if len(ids) < len(values) or not seen.isdisjoint(ids):
        values = [value for key, value in dict(zip(map(id, values), values, strict=True)).items() if key not in seen]
    seen |= ids
    return values


def _contents(kind: type, role: Role, values: list[Any]) -> Iterable[Any]:
    if role is Role.RECORD:
        is_all_in_dict = values and hasattr(values[0], "__dict__") and not getattr(kind, "__private_attributes__", None)
        read: Any = vars if is_all_in_dict else attributes_of
        return chain.from_iterable(map(dict.values, map(read, values)))
    if issubclass(kind, dict):
        return chain.from_iterable(map(dict.values, values))
    return chain.from_iterable(values if kind in (list, tuple) else map(_items, values))
