"""The one door for effects. Every tool call, child and `Query` passes here, and meets the hooks and the stop."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from .context import Caller, Context, Driver, current, using
from .fatal import is_fatal
from .hooks.dispatch import Dispatcher
from .hooks.effects import ReplaceResult
from .hooks.events import Call, ToolCallEnter, ToolCallExit
from .hosts import active_hosts
from .parallel import run_all
from .request import Request, make_request
from .run import Run
from .tools import PLAIN, Tool, original

if TYPE_CHECKING:
    from .journal.recorder import Recorder


class Door:
    """One invoke's way out. `context` is what its children inherit."""

    def __init__(self, call: Call, context: Context, run: Run, hooks: Dispatcher, driver: Driver) -> None:
        self.call = call
        self.run = run
        self.hooks = hooks
        self.iteration = 0
        self._caller = Caller(call)
        self._driver = driver
        self.recorder: Recorder | None = None
        self.is_journalled = context.lane is not None
        lane = context.lane
        if lane is not None:
            self.recorder = lane.journal.recorder(call, context, run)
            hooks.put_first(self.recorder)
            lane = self.recorder.lane
        self.context = context._replace(caller=self._caller, run=run, driver=driver, outer=None, lane=lane)

    def change(self, **fields: Any) -> None:
        """Change what the children that start from now on inherit."""
        self.context = self.context._replace(**fields)

    def begin_step(self, iteration: int) -> None:
        self.iteration = iteration
        self._caller.begin_step(iteration)
        if self.recorder:
            self.recorder.begin_step(iteration)

    def observe(self, kind: str, value: Any) -> Any:
        return self.recorder.observe(self._context_here(), kind, value) if self.recorder else value

    def confirm_repeat(self, action: str) -> None:
        if self.recorder:
            self.recorder.confirm_repeat(self._context_here(), action)

    @property
    def stop_reason(self) -> BaseException | None:
        return self.run.error

    def notice(self, error: BaseException) -> None:
        if error is not self.run.error and is_fatal(error):
            self.run.halt(error)

    def call_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.run.check()
        args = tuple(map(original, args))
        if kwargs:
            kwargs = {name: original(value) for name, value in kwargs.items()}
        listeners = self.hooks.listeners if tool.is_call else {}
        # After the run, this is a function that model code returned, and it is the user who is calling.
        if self.run.closed or ("on_tool_call_enter" not in listeners and "on_tool_call_exit" not in listeners):
            return _for_model(self._run_tool(tool, args, kwargs))
        enter = ToolCallEnter(self.call, self.iteration, tool, tool.name, args, MappingProxyType(kwargs))
        self.hooks.send("on_tool_call_enter", enter)
        try:
            self.run.check()
            result = self._run_tool(tool, args, kwargs)
        except BaseException as error:
            self.hooks.send(
                "on_tool_call_exit", ToolCallExit(self.call, enter.iteration, enter, tool.name, None, error)
            )
            raise
        exit_ = ToolCallExit(self.call, enter.iteration, enter, tool.name, result, None)
        for effect in self.hooks.send("on_tool_call_exit", exit_):
            if isinstance(effect, ReplaceResult):
                result = effect.value
        return _for_model(result)

    def _run_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            if self.recorder is None or self.run.closed:
                return self._call(tool, args, kwargs)
            return self.recorder.call_tool(self._context_here(), tool, args, kwargs, self._call)
        except BaseException as error:
            self._notice_from_outside(error)
            raise

    def _call(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = tool.function(*args, **kwargs)
        return result if type(result) in PLAIN or not inspect.isawaitable(result) else self.run.wait_for(result)

    def _notice_from_outside(self, error: BaseException) -> None:
        if self.run.closed:
            return
        if isinstance(error, Exception | SystemExit) or type(error).__module__.startswith(__package__):
            self.notice(error)
        else:
            self.run.halt(error)

    def _context_here(self) -> Context:
        """On a thread that nothing carried the context to, the one that this invoke was given."""
        context = current()
        return context if context.caller is not None else self.context

    def prepare(self, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Request:
        return make_request(arguments, inputs, self._context_here(), delegated=True)

    def invoke(self, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Any:
        try:
            return self._driver(self.prepare(arguments, inputs))
        except BaseException as error:
            self._notice_from_outside(error)
            raise

    def invoke_all(self, calls: Iterable[Any], max_concurrency: int, return_exceptions: bool) -> list[Any]:
        try:
            return run_all(
                self._driver, self._context_here(), calls, max_concurrency, return_exceptions, delegated=True
            )
        except BaseException as error:
            self._notice_from_outside(error)
            raise

    def scope(self, values: dict[str, Any]) -> AbstractContextManager[None]:
        context = self._context_here()
        return using(context._replace(scope=context.scope.plus(values)))


def _for_model(result: Any) -> Any:
    if type(result).__module__ != "builtins":
        for host in active_hosts():
            result = host.take_result(result)
    return result
