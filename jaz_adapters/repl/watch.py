"""The tools of a journalled session that are not bound by name, and the uses of them that are not calls.

Inputs are bound by reference, so nothing in them can be swapped for a stand-in. The rewritten code asks here instead,
wherever it is about to call, walk or look into a value.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from types import CodeType, FrameType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, cast

from ..introspection import is_component
from ..journal.marks import is_marked, is_repeatable
from ..journal.uses import Walk
from ..tools import PLAIN, StandIn, Tool, bindable, class_members, is_model_code
from .held import SPECIAL_METHODS, Role, held_in, methods_of_class, methods_that_reach_out, role_of
from .members import members_of
from .steady import builtin_name
from .step import ACTIVE

if TYPE_CHECKING:
    from .runtime import Runtime

_SCALARS = PLAIN - {list, tuple, dict, set}
_PLAIN_ANNOTATIONS = (*PLAIN, None, *"str bytes int float bool list tuple dict set None".split())


class Watch:
    """Code is rewritten only as far as it must be: for `objects` alone, for `functions` too, or not at all."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.through_door: Callable[[Callable[[Any], Any]], Any] = runtime.through_door
        self.objects = self.functions = False
        self._functions: dict[int, tuple[object, object]] = {}
        self._stand_ins: list[StandIn] = []
        self._kinds: set[type] = set()
        self._records: set[type] = set()
        self._guarded: dict[CodeType, str] = {}
        self._inputs: dict[str, object] = {}

    @property
    def builtins(self) -> dict[str, object]:
        offered = {"members": self.members, "callee": self.callee, "watched": self._kinds}
        offered["callees"] = lambda values: map(self.callee, values)
        return {builtin_name(name): value for name, value in offered.items()}

    @property
    def is_stopping(self) -> bool:
        step = self._runtime.step
        return step is not None and step.is_stopping

    def bind(self, inputs: dict[str, object], caller: Watch | None) -> None:
        """A child knows its caller's tools too, because the caller may use a function that the child wrote on them."""
        runtime = self._runtime
        looked_into = set(map(id, caller._inputs.values())) if caller else ()
        for name, value in inputs.items():
            if isinstance(value, StandIn):
                self._bind_tool(name, value)
            elif isinstance(value, type) and not is_marked(value):
                for method, function in methods_of_class(value).items():
                    self._guard(f"{name}.{method}", function)
            elif type(value) not in _SCALARS and id(value) not in looked_into:
                self._look_into(name, value)
                self._guard_records(value)
        self._inputs |= inputs
        if caller:
            runtime.tool_objects = caller._runtime.tool_objects | runtime.tool_objects
            runtime.tool_methods |= caller._runtime.tool_methods
            self._functions = caller._functions | self._functions
            self._guarded = caller._guarded | self._guarded
            self.objects, self.functions = self.objects or caller.objects, self.functions or caller.functions
        kinds: set[Any] = {type(holder) for _, holder in runtime.tool_objects.values()}
        self._kinds |= kinds | (caller._kinds if caller else kinds)
        self.objects = self.objects or any(map(_needs_watching, kinds))

    def _bind_tool(self, name: str, bound: StandIn) -> None:
        tool = bound.__jaz_tool__
        if not SPECIAL_METHODS.isdisjoint(class_members(type(tool.face))):
            self._runtime.tool_objects[id(bound)] = name, tool.face
            self._stand_ins.append(bound)  # So that its id is not used again.
            self._kinds.add(type(bound))
        self.objects = self.objects or (is_repeatable(tool) and _may_give_an_object(tool.function))

    def _look_into(self, name: str, value: object) -> None:
        runtime = self._runtime
        for path, found in held_in(name, value):
            if role_of(found) is Role.CALLABLE:
                if id(found) not in self._functions:
                    self._functions[id(found)] = found, runtime.adopt(path, bindable(path, found))
                    self._guard(path, found)
                    if not SPECIAL_METHODS.isdisjoint(class_members(type(found))):
                        runtime.tool_objects[id(found)] = path, found
                self.objects = self.functions = True
            elif id(found) not in runtime.tool_objects:
                runtime.tool_objects[id(found)] = path, found
                self.objects = True
            self._kinds.add(kind := cast(Any, type(found)))
            if is_component(kind):  # Model code may put it into a chain.
                self._guard_methods(path, found)

    def _guard_records(self, value: Any) -> None:
        """Their methods run again. A list is judged by its first item."""
        record = value[0] if type(value) in (list, tuple) and value else value
        if (kind := type(record)) not in PLAIN and kind not in self._records and role_of(record) is Role.RECORD:
            self._records.add(kind)
            self._guard_methods(kind.__name__, record)

    def _guard_methods(self, path: str, holder: object) -> None:
        for name, function in methods_that_reach_out(type(holder)).items():
            self._guard(f"{path}.{name}", function)

    def _guard(self, path: str, function: Any) -> None:
        code = getattr(function, "__code__", None)
        if isinstance(code, CodeType) and not is_marked(function) and not is_model_code(function):
            self._guarded.setdefault(code, path)

    def guard_a_rerun(self) -> Callable[[FrameType, str, Any], None] | None:
        """A profile function. A library may call a tool that it was handed inside a container, and that must ask."""

        def notice(frame: FrameType, event: str, argument: object) -> None:
            if event == "call" and frame.f_code in guarded and (step := ACTIVE.get()):
                step.outside(step.door.confirm_repeat, f"call {guarded[frame.f_code]}()")

        guarded = self._guarded
        return notice if guarded and sys.getprofile() is None else None

    def members(self, value: object) -> object:
        if type(value) not in self._kinds:
            return value
        known = self._runtime.tool_objects.get(id(value))
        return members_of(self, *known) if known else self.callee(value)

    def callee(self, value: object) -> object:
        known = self._functions.get(id(value))
        return value if known is None else known[1]

    def adopt(self, path: str, value: object) -> object:
        """What the user's code gave, as model code gets it."""
        if type(value) in _SCALARS or id(value) in self._runtime.tool_objects or id(value) in self._functions:
            return self.callee(value)
        if isinstance(tool := bindable(path, value), Tool):
            self._bind_tool(path, bound := cast(StandIn, self._runtime.adopt(path, tool)))
            return bound
        self._look_into(path, value)
        return value

    def adopt_attribute(self, path: str, value: object) -> object:
        return value if type(value) in PLAIN else self.adopt(path, value)

    def adopt_items(self, path: str, iterator: Any) -> Iterator[object]:
        if isinstance(iterator, Walk) or id(iterator) in self._runtime.tool_objects:
            iterator = iter(partial(next, members_of(self, path, iterator)), object())
        return map(partial(self.adopt, f"{path}[...]"), iterator)

    def adopt_result(self, tool: Tool, result: object) -> None:
        """A repeatable tool is called again for a result that cannot be stored. That result's methods must not be."""
        self._guard_records(result)
        if self.objects and tool.is_call and type(result) not in _SCALARS and is_repeatable(tool):
            self._look_into(f"{tool.name}()", result)


def _may_give_an_object(function: object) -> bool:
    given = (getattr(inspect.unwrap(function), "__annotations__", None) or {}).get("return", object)  # type: ignore[arg-type]
    return getattr(given, "__origin__", given) not in _PLAIN_ANNOTATIONS


@lru_cache(maxsize=256)
def _needs_watching(kind: Any) -> bool:
    return (
        is_marked(kind)
        or is_component(kind)
        or any(
            (
                name in SPECIAL_METHODS
                or name == "__getattr__"
                or (name[:1] != "_" and isinstance(member, property | cached_property | MemberDescriptorType))
                or (is_marked(member) and _may_give_an_object(member))
            )
            and not is_model_code(getattr(member, "fget", member))
            for name, member in class_members(kind).items()
        )
    )
