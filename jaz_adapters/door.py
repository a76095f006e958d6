"""The one door for effects. Every model call, tool call and child passes here, and meets the hooks and the stop."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from .context import Caller, Context, Driver, current, using
from .exceptions import ConfigurationError
from .hooks.dispatch import Dispatcher
from .hooks.effects import AddMessages, ReplaceResult, SupplyResponse
from .hooks.events import Call, LLMQueryEnter, LLMQueryExit, ToolCallEnter, ToolCallExit
from .hosts import active_hosts
from .llm import LLMResponse, Message, prices
from .llm.errors import is_refused_key
from .parallel import run_all
from .request import Request, make_request
from .run import Run, is_fatal
from .text import BYTES_PER_TOKEN, size_of
from .tools import Tool, original
from .transcript import Transcript, message

if TYPE_CHECKING:
    from .journal.recorder import Recorder


class Query:
    """One model call, as a context manager. Inside it, set `response` unless a hook already has."""

    def __init__(self, door: Door, transcript: Transcript, purpose: str) -> None:
        self._door = door
        self._transcript = transcript
        self._sent = False
        recorder = door.recorder if purpose == "step" else None
        self.response: LLMResponse | None = recorder.reply(door.iteration) if recorder else None
        self.receipt = recorder.receipt(door.iteration) if recorder else None
        """Names the call, where a later attempt will be charged for it."""
        self._enter = LLMQueryEnter(
            door.call, door.iteration, tuple(transcript.messages), purpose, self.response is not None
        )
        self.extra: list[Message] = []
        """What hooks added for this request alone."""

    @property
    def messages(self) -> list[Message]:
        return self._transcript.messages + self.extra

    def __enter__(self) -> Query:
        door = self._door
        door.run.check()
        effects = door.hooks.send("on_llm_query_enter", self._enter)
        self._messages = self._enter.messages
        try:
            for effect in effects:
                if isinstance(effect, SupplyResponse) and not self._enter.is_recorded:
                    self.response = effect.response
                elif isinstance(effect, AddMessages):
                    self._add(effect)
            door.run.check()
            if self.response is None:
                door.hooks.send("on_llm_call", self._enter)
                door.run.check()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        self._sent = self.response is None
        return self

    def _add(self, effect: AddMessages) -> None:
        for given in effect.messages:
            if not isinstance(given, Mapping) or not all(
                isinstance(given.get(key), str) for key in ("role", "content")
            ):
                raise ConfigurationError(f"AddMessages takes dicts with a string 'role' and 'content', not {given!r}.")
            add = self._transcript.add if effect.persistent else self.extra.append
            add(message(given["role"], given["content"]))
        self._messages = tuple(self.messages)

    def ask(self) -> None:
        """Get the response from the configured model."""
        if self.response is not None:
            return
        llm, run = self._door.call.llm, self._door.run
        if llm.acomplete is not None and (loop := run.callers_loop()):
            response = loop.wait_for(llm.acomplete(self.messages))
        else:
            response = llm.complete(self.messages)
        if not isinstance(response, LLMResponse) or not isinstance(response.content, str | None):
            raise ConfigurationError(f"{type(llm).__name__} must give an LLMResponse of text, not {response!r:.200}.")
        self.response = response

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        door = self._door
        tokens = self._settle_usage() if self._sent and self.response else 0
        if error is not None and is_refused_key(error):
            door.run.halt(error)
        event = LLMQueryExit(
            door.call,
            door.iteration,
            self._enter,
            self._messages,
            self.response,
            error,
            self._sent,
            tokens,
            self.receipt,
        )
        door.hooks.send("on_llm_query_exit", event)
        if error is None:
            door.run.check()

    def _settle_usage(self) -> int:
        """Fill in the cost, and count the tokens. A provider that reports no usage must not escape a budget."""
        response = self.response
        assert response is not None
        prompt, completion = response.prompt_tokens, response.completion_tokens
        if prompt is None:
            prompt = self._transcript.size // BYTES_PER_TOKEN
        if completion is None:
            completion = size_of(response.content or "") // BYTES_PER_TOKEN
        if response.cost_usd is None and (model := self._door.call.llm.model):
            cost = prices.listed_cost(model, prompt, completion, response.cached_tokens or 0)
            self.response = replace(response, cost_usd=cost)
        return prompt + completion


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
        args, kwargs = tuple(map(original, args)), {name: original(value) for name, value in kwargs.items()}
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
        return self.run.wait_for(result) if inspect.isawaitable(result) else result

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
