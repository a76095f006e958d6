"""What compiled model code calls: the checks that the compiler adds, the tools, and `invoke`.

Model code holds only closures and stand-ins whose parts are behind names that the guard refuses.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from ..tools import StandIn, Tool, bindable, original, public_methods, tool_objects
from . import steady
from .base import Door, Returned, Stop, TailCall, WantedType
from .guard import check_attribute, checked_exponent, guarded_vars, power
from .output import Output
from .step import ACTIVE, Step

T = TypeVar("T")

CONTAINER_METHODS = ("__len__", "__getitem__", "__iter__", "__contains__")

END = object()
"""What a step's function gives when it ends without a `return`."""


class Finish(BaseException):
    """Unwinds model code after a tool such as `final_answer`."""


class Runtime:
    """One session's link to its door. It does not hold the namespace, so a finished session is freed at once."""

    door: Door
    power = staticmethod(power)
    exponent = staticmethod(checked_exponent)
    vars = staticmethod(guarded_vars)

    def __init__(self) -> None:
        self.output = Output()
        self.running: Step | None = None
        self.tool_methods: set[str] = set()
        self.finishers: set[str] = set()
        self.tool_objects: dict[int, tuple[str, object]] = {}

    @property
    def step(self) -> Step | None:
        """The step that pays for what happens now. A function passed to a child runs in the child's step."""
        return ACTIVE.get() or self.running

    def adopt(self, name: str, value: object) -> object:
        """The value as model code gets it."""
        if isinstance(value, Tool):
            if value.finishes:
                self.finishers.add(name)
            return _bound(value, self)
        for path, holder in tool_objects(name, value).items():
            self.tool_objects[id(holder)] = path, holder
            self.tool_methods.update(public_methods(holder))
        return value

    def through_door(self, action: Callable[[Door], T]) -> T:
        step = self.step
        return step.outside(action, step.door) if step else action(self.door)

    def call_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        step = self.step
        if step is None:
            return self.door.call_tool(tool, args, kwargs)
        step.count_tool_call()
        result = step.outside(step.door.call_tool, tool, args, kwargs)
        if tool.finishes:
            step.answer = Returned(result)
            raise Finish
        return result

    # The compiler adds calls to the methods below.

    def method(self, holder: object, name: str, *default: object) -> Any:
        value = getattr(holder, name, *default)
        known = self.tool_objects.get(id(holder))
        return self.adopt_method(f"{known[0]}.{name}", value) if known and name in self.tool_methods else value

    def adopt_method(self, name: str, value: object) -> object:
        return _bound(tool, self) if isinstance(tool := bindable(name, value), Tool) else value

    def resume(self) -> None:
        if step := self.step:
            step.check()

    def check(self) -> None:
        if step := self.step:
            if (error := sys.exception()) is not None:
                step.door.notice(error)
            step.check()

    def caught(self) -> None:
        self.check()
        if isinstance(error := sys.exception(), Finish | Stop):
            raise error

    def raising(self, error: Any) -> Any:
        """Mark the operand of a top-level `raise`, to tell that decision from an accident."""
        if isinstance(error, type) and issubclass(error, BaseException):
            error = error()
        if step := self.step:
            step.raised = error
        return error

    def raising_again(self) -> None:
        self.raising(sys.exception())

    def end(self, echoed: object = None) -> object:
        if echoed is not None and (step := self.step):
            step.echoed = echoed
            step.output.write(f"{echoed!r}\n")
        return END

    def tail(self, function: Any) -> Any:
        if getattr(function, "__code__", None) is not _INVOKE_CODE:
            return function
        return lambda *arguments, **inputs: TailCall(self.through_door(lambda door: door.prepare(arguments, inputs)))

    def import_all(self, name: str) -> None:
        frame = sys._getframe(1)
        module = frame.f_builtins["__import__"](name, None, None, ("*",), 0)
        frame.f_globals.update({member: getattr(module, member) for member in module.__all__})


class BoundTool(StandIn):
    __slots__ = ("__jaz_runtime__", "__jaz_tool__")
    __jaz_runtime__: Runtime

    def __init__(self, tool: Tool, runtime: Runtime) -> None:
        object.__setattr__(self, "__jaz_tool__", tool)
        object.__setattr__(self, "__jaz_runtime__", runtime)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__jaz_runtime__.call_tool(self.__jaz_tool__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        tool = self.__jaz_tool__
        if name in ("__name__", "__qualname__"):
            return getattr(tool.original, name, tool.name)
        if name.startswith("__"):
            raise AttributeError(name)
        return self.__jaz_runtime__.adopt_method(f"{tool.name}.{name}", getattr(tool.face, name))

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__jaz_tool__.face, name, value)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        tool = self.__jaz_tool__
        return tool.doc or tool.original.__doc__

    def __eq__(self, other: object) -> bool:
        return bool(original(other) == self.__jaz_tool__.original)

    def __hash__(self) -> int:
        return hash(self.__jaz_tool__.function)

    def __copy__(self) -> BoundTool:
        return self

    def __deepcopy__(self, memo: object) -> BoundTool:
        return self

    def __repr__(self) -> str:
        return f"<tool {self.__jaz_tool__.name}>"


def _bound(tool: Tool, runtime: Runtime) -> BoundTool:
    given: Any = type(tool.face)
    return _bound_class(given)(tool, runtime)


@lru_cache(maxsize=256)
def _bound_class(given: Any) -> type[BoundTool]:
    """A callable object may be a container too. Python looks for these methods on the class alone."""

    def forwarding(name: str) -> Callable[..., Any]:
        return lambda self, *args: getattr(self.__jaz_tool__.face, name)(*args)

    methods = {name: forwarding(name) for name in CONTAINER_METHODS if hasattr(given, name)}
    namespace = {**methods, "__slots__": (), "__doc__": vars(BoundTool)["__doc__"]}
    return type(BoundTool.__name__, (BoundTool,), namespace) if methods else BoundTool


def delegation(runtime: Runtime) -> dict[str, Any]:
    def invoke(*arguments: Any, **inputs: Any) -> Any:
        """Have a fresh model work on the inputs, and give back what it returns."""
        return runtime.through_door(lambda door: door.invoke(arguments, inputs))

    def invoke_all(calls: Iterable[Any], *, max_concurrency: int = 16, return_exceptions: bool = False) -> list[Any]:
        """Run one `invoke` for each dict of inputs, in parallel, and give the results in order."""
        if not isinstance(calls, dict | str):
            calls = list(calls)  # Here, because a generator is model code and belongs on the step's clock.
        return runtime.through_door(lambda door: door.invoke_all(calls, max_concurrency, return_exceptions))

    return {"invoke": invoke, "invoke_all": invoke_all}


def conveniences(runtime: Runtime) -> dict[str, Any]:
    def print(*values: object, file: Any = None, **options: Any) -> None:
        if file is None and (step := ACTIVE.get() or runtime.running):
            step.check()
            file = step.output
        builtins.print(*values, file=file, **options)

    def scope(**values: Any) -> AbstractContextManager[None]:
        """Give these variables to every `invoke` inside the `with` block, at any depth."""

        @contextmanager
        def entered() -> Iterator[None]:
            step = runtime.step
            with (step.door if step else runtime.door).scope(values):
                yield

        return entered()

    def getattr(holder: object, name: str, /, *default: object) -> Any:
        check_attribute(name)
        return runtime.method(holder, name, *default)

    return {"getattr": getattr, "print": print, "scope": scope, "ReturnType": _return_type, **steady.BUILTINS}


def _return_type(type: Any, *, max_failures: int | None = None) -> WantedType:
    """Pass this to `invoke` to have the result checked against a type."""
    return WantedType(type, max_failures)


_INVOKE_CODE = delegation(Runtime())["invoke"].__code__
