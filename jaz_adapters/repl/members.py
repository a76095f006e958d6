"""Properties, items and proxies of tool objects, in a journalled step.

They run the user's code just as methods do, and what they give may have methods of its own, which are tools too.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import cached_property, lru_cache
from types import MemberDescriptorType, MethodType
from typing import TYPE_CHECKING, Any

from ..journal.marks import repeatable
from ..tools import Tool, class_members, is_model_code

if TYPE_CHECKING:
    from .runtime import Runtime

EVERY_NAME = "*"
"""Among a session's tool methods, it says that any attribute or item may lead to one."""

_HOOKS = ("__getattr__", "__getitem__", "__setitem__", "__delitem__")
_MISSING = object()


def has_computed_members(holder: object) -> bool:
    kind: Any = type(holder)
    return _class_has_them(kind)


@lru_cache(maxsize=256)
def _class_has_them(kind: type) -> bool:
    return any(
        (name in _HOOKS or (name[:1] != "_" and isinstance(member, property | cached_property | MemberDescriptorType)))
        and not is_model_code(getattr(member, "fget", member))
        for name, member in class_members(kind).items()
    )


class Members:
    """Stands for a tool object for the length of one attribute or item access."""

    __slots__ = ("__jaz_place__",)

    def __init__(self, runtime: Runtime, path: str, holder: object) -> None:
        object.__setattr__(self, "__jaz_place__", (runtime, path, holder))

    def __getattribute__(self, name: str) -> Any:
        runtime, path, holder = _place(self)
        if name[:1] == "_":
            return getattr(holder, name)
        is_computed = _is_property(holder, name) or (
            hasattr(type(holder), "__getattr__") and inspect.getattr_static(holder, name, _MISSING) is _MISSING
        )
        value = _access(self, f".{name}", _read_attribute, name) if is_computed else getattr(holder, name)
        return runtime.adopt_member(f"{path}.{name}", value)

    def __setattr__(self, name: str, value: object) -> None:
        holder = _place(self)[2]
        if _is_property(holder, name):
            _access(self, f".{name}", _write_attribute, name, value)
        else:
            setattr(holder, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_place(self)[2], name)

    def __getitem__(self, key: object) -> Any:
        runtime, path, _ = _place(self)
        return runtime.adopt_member(f"{path}[...]", _access(self, "[...]", _read_item, key))

    def __setitem__(self, key: object, value: object) -> None:
        _access(self, "[...]", operator.setitem, key, value)

    def __delitem__(self, key: object) -> None:
        _access(self, "[...]", operator.delitem, key)


def _place(members: Members) -> tuple[Runtime, str, Any]:
    return object.__getattribute__(members, "__jaz_place__")  # type: ignore[no-any-return]


def _is_property(holder: object, name: str) -> bool:
    return isinstance(getattr(type(holder), name, None), property)


def _access(members: Members, suffix: str, action: Callable[..., Any], *args: object) -> Any:
    runtime, path, holder = _place(members)
    if not has_computed_members(holder):
        return action(holder, *args)
    tool = Tool(path + suffix, MethodType(action, holder), is_call=False)
    return runtime.through_door(lambda door: door.call_tool(tool, args, {}))


# A read that gave another object, which cannot be stored, is made again.
@repeatable
def _read_attribute(holder: object, name: str) -> Any:
    return getattr(holder, name)


@repeatable
def _read_item(holder: Any, key: object) -> Any:
    return holder[key]


def _write_attribute(holder: object, name: str, value: object) -> None:
    setattr(holder, name, value)
