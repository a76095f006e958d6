"""Properties, items and special methods of tool objects, in a journalled step.

They run the user's code just as methods do, and what they give may have methods of its own, which are tools too.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, cast

from ..introspection import is_component
from ..journal.marks import repeatable
from ..journal.uses import operate
from ..tools import StandIn, Tool, is_model_code, original
from .held import SPECIAL_METHODS

if TYPE_CHECKING:
    from .watch import Watch

_MISSING = object()
# These only make another component, which cannot be stored. So they run again, and its methods are tools.
_BUILDS = re.compile(r"(as|with|bind|configurable)(_\w+)?|pipe|pick|assign|map")


class Members(StandIn):
    """Stands for a tool object for the length of one operation."""

    __slots__ = ("__jaz_place__",)

    def __init__(self, watch: Watch, path: str, holder: object) -> None:
        object.__setattr__(self, "__jaz_place__", (watch, path, holder))

    def __getattribute__(self, name: str) -> Any:
        watch, path, holder = _place(self)
        if name == "__jaz_tool__":
            return Tool(path, holder)
        if name[:1] == "_":
            return getattr(holder, name)
        member = getattr(type(holder), name, None)
        if isinstance(member, FunctionType) and member.__module__ == "collections.abc":
            return MethodType(member, self)  # What it does, or a view that it gives, comes back through here.
        if isinstance(member, FunctionType) and _BUILDS.fullmatch(name) and is_component(cast(Any, type(holder))):
            return lambda *args, **kwargs: watch.adopt(f"{path}.{name}()", member(holder, *args, **kwargs))
        is_computed = _is_property(holder, name) or (
            hasattr(type(holder), "__getattr__") and inspect.getattr_static(holder, name, _MISSING) is _MISSING
        )
        if is_computed:
            return watch.adopt(f"{path}.{name}", _access(self, _read_attribute, name))
        return watch.adopt_attribute(f"{path}.{name}", getattr(holder, name))

    def __setattr__(self, name: str, value: object) -> None:
        holder = _place(self)[2]
        if _is_property(holder, name):
            _access(self, _write_attribute, name, value)
        else:
            setattr(holder, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_place(self)[2], name)


def members_of(watch: Watch, path: str, holder: object) -> Members:
    kind: Any = type(holder)
    return _class_for(kind)(watch, path, holder)


@lru_cache(maxsize=256)
def _class_for(kind: type) -> type[Members]:
    """Python looks for special methods on the class alone. It has the same name, for the sake of error messages."""
    has = {name for base in kind.__mro__ for name, member in vars(base).items() if member is not None}
    methods = {name: _direct(name) for name in _PLAIN_METHODS if name in has}
    methods |= {name: _forwarding(name) for name in SPECIAL_METHODS & has}
    if "__exit__" in methods:
        methods["__exit__"] = _exit
    return type(kind.__name__, (Members,), {**methods, "__slots__": ()})


_PLAIN_METHODS = (
    *"__repr__ __str__ __format__ __hash__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__".split(),
    *"__int__ __float__ __index__ __fspath__ __call__".split(),
)


def _direct(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(_place(self)[2], name)(*map(original, args), **kwargs)


def _forwarding(name: str) -> Callable[..., Any]:
    def method(self: Members, *args: object) -> Any:
        watch, path, holder = _place(self)
        result = watch.through_door(lambda door: operate(door, path, holder, name, *map(original, args)))
        if name in ("__iter__", "__reversed__"):
            return watch.adopt_items(path, result)
        return watch.adopt(f"{path}[...]", result)

    return method


def _exit(self: Members, *error: object) -> Any:
    watch, _, holder = _place(self)
    if watch.is_stopping:  # No call may start, but a lock or a transaction must not be left open.
        return holder.__exit__(*error)
    return _forwarding("__exit__")(self, *error)


def _place(members: Members) -> tuple[Watch, str, Any]:
    return object.__getattribute__(members, "__jaz_place__")  # type: ignore[no-any-return]


def _is_property(holder: object, name: str) -> bool:
    member = getattr(type(holder), name, None)
    return isinstance(member, property) and not is_model_code(member.fget)


def _access(members: Members, action: Callable[..., Any], name: str, *args: object) -> Any:
    watch, path, holder = _place(members)
    tool = Tool(f"{path}.{name}", MethodType(action, holder), is_call=False)
    return watch.through_door(lambda door: door.call_tool(tool, (name, *args), {}))


# A read that gave another object, which cannot be stored, is made again.
@repeatable
def _read_attribute(holder: object, name: str) -> Any:
    return getattr(holder, name)


def _write_attribute(holder: object, name: str, value: object) -> None:
    setattr(holder, name, value)
