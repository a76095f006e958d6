"""What depends on how smolagents and its instrumentation are built inside. A contract test covers each function."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import MethodType
from typing import Any, TypeVar

from smolagents import AgentMemory, CodeAgent, Monitor, MultiStepAgent, local_python_executor
from smolagents.memory import CallbackRegistry
from smolagents.utils import Retrying

from jaz_adapters.context import current, using

A = TypeVar("A", bound=MultiStepAgent)

_EVENTS: ContextVar[list[object] | None] = ContextVar("jaz_stream_events", default=None)


def fork(agent: A) -> A:
    """The same agent with an empty memory and a monitor of its own. Building one anew takes a thousand times longer."""
    twin = copy.copy(agent)
    for name, value in vars(agent).items():
        if isinstance(value, MethodType) and value.__self__ is agent:
            setattr(twin, name, MethodType(value.__func__, twin))
    twin.memory = AgentMemory(agent.memory.system_prompt.system_prompt)
    twin.monitor = Monitor(agent.model, agent.logger)
    twin.step_callbacks = copy_callbacks(agent, twin.monitor)
    return twin


def copy_callbacks(agent: MultiStepAgent, monitor: Monitor) -> CallbackRegistry:
    """The agent's callbacks, with `monitor` in the place of its own."""
    copied, own = CallbackRegistry(), agent.monitor.update_metrics
    for kind, callbacks in agent.step_callbacks._callbacks.items():
        for callback in callbacks:
            copied.register(kind, monitor.update_metrics if callback == own else callback)
    return copied


def carry_context_into_stock_code() -> None:
    """smolagents' interpreter runs each step on a new thread, which starts with an empty context.

    A JazAgent that such a step calls would miss what was entered around the run: a budget, or an isolated REPL.
    The agent cannot tell from that thread, so the context is carried there. No other context variable is.
    """
    on_new_thread = local_python_executor.timeout

    @wraps(on_new_thread)
    def timeout(timeout_seconds: int) -> Callable[..., Any]:
        def decorator(function: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(function)
            def called(*args: Any, **kwargs: Any) -> Any:
                context = current()

                def in_context() -> Any:
                    with using(context):
                        return function(*args, **kwargs)

                return on_new_thread(timeout_seconds)(in_context)()

            return called

        return decorator

    local_python_executor.timeout = timeout


def tap_provider_streams() -> None:
    """An API model opens its provider's stream through `Retrying`, which is the last to hold the events whole."""
    retrying = Retrying.__call__

    @wraps(retrying)
    def call(self: Retrying, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result, events = retrying(self, fn, *args, **kwargs), _EVENTS.get()
        return _Tapped(result, events) if events is not None and kwargs.get("stream") else result

    Retrying.__call__ = call  # type: ignore[method-assign]


@contextmanager
def hearing_streams(events: list[object]) -> Iterator[None]:
    """Keep in `events` those of the last stream that was opened inside, as they are read."""
    token = _EVENTS.set(events)
    try:
        yield
    finally:
        _EVENTS.reset(token)


class _Tapped:
    """Stands in for a client's stream, which a custom model may also close or enter."""

    def __init__(self, stream: Any, events: list[object]) -> None:
        self._stream, self._events = stream, events
        self._unread: Iterator[object] | None = None
        events.clear()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> _Tapped:
        return self

    def __next__(self) -> object:
        if self._unread is None:
            self._unread = iter(self._stream)
        self._events.append(event := next(self._unread))
        return event

    def __enter__(self) -> _Tapped:
        self._stream = self._stream.__enter__()
        return self

    def __exit__(self, *error: object) -> Any:
        return self._stream.__exit__(*error)


def is_structured(agent: CodeAgent) -> bool:
    return bool(agent._use_structured_outputs_internally)


def instrumented(agent: CodeAgent, step: Callable[..., Any]) -> Callable[..., Any]:
    """Put around `step` the wrapt wrappers that tracers such as OpenInference have put on CodeAgent's own."""
    wrappers, stock = [], vars(CodeAgent)["_step_stream"]
    while wrapper := getattr(stock, "_self_wrapper", None):
        wrappers.append(wrapper)
        stock = stock.__wrapped__
    for wrapper in reversed(wrappers):
        step = _wrapped(wrapper, step, agent)
    return step


def _wrapped(wrapper: Callable[..., Any], step: Callable[..., Any], agent: CodeAgent) -> Callable[..., Any]:
    return wraps(step)(lambda *args, **kwargs: wrapper(step, agent, args, kwargs))
