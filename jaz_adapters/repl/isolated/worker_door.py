"""The door as the worker has it: each call is a request to the host's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from ...context import bind_all
from ...exceptions import RunCancelledError
from ...tools import Tool
from ..base import Stop, WantedType
from .exchange import Exchange, Outgoing
from .proxies import CALLING, HostFunction, ask_host, target_of
from .values import Tree, is_bare
from .wire import REQUEST, SIDE_REQUEST, Body
from .worker_values import WorkerEncoder

_SCOPE: ContextVar[Mapping[str, Any]] = ContextVar("jaz_scope", default={})  # noqa: B039  (it is never changed)


class WorkerDoor:
    """Open for the host's request `serial`, on the thread that serves it."""

    def __init__(
        self, exchange: Exchange, serial: int, new_encoder: Callable[[], WorkerEncoder], is_journalled: bool = False
    ) -> None:
        self.is_journalled = is_journalled
        self.stop_reason: BaseException | None = None
        self.serial = serial
        self.new_encoder = new_encoder
        self._exchange = exchange
        self._thread = threading.get_ident()

    def stop(self) -> None:
        self.stop_reason = RunCancelledError("The host stopped this step.")

    def notice(self, error: BaseException) -> None:
        """A fatal error starts on the host, which has seen it already."""

    def observe(self, kind: str, value: Any) -> Any:
        return self._off_the_clock("observe", kind, value)

    def confirm_repeat(self, action: str) -> None:
        self._off_the_clock("confirm_repeat", action)

    def call_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        token = CALLING.set(self)
        try:
            return tool.function(*args, **kwargs)
        finally:
            CALLING.reset(token)

    def run_tool(self, function: HostFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if all(map(is_bare, (*args, *kwargs.values()))) and not _SCOPE.get():
            return self._ask(Outgoing(Body.of((False, "tool", {}, *target_of(function), ("tuple", args), kwargs))))
        encoder = self.new_encoder()
        return self._call(encoder, "tool", *target_of(function), encoder.encode(args), encoder.encode(kwargs))

    def ask(self, what: str, *values: Any) -> Any:
        encoder = self.new_encoder()
        return self._send(encoder, what, {}, *encoder.each(values))

    def prepare(self, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Any:
        return self._delegate("prepare", arguments, inputs)

    def invoke(self, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Any:
        self._exchange.wants_snapshot = True  # So that a kill of the child never has this step run again.
        return self._delegate("invoke", arguments, inputs)

    def invoke_all(self, calls: Iterable[Any], max_concurrency: int, return_exceptions: bool) -> list[Any]:
        self._exchange.wants_snapshot = True
        encoder = self.new_encoder()
        if isinstance(calls, list):
            tree = ["list", [encoder.inputs(dict(call)) if isinstance(call, Mapping) else None for call in calls]]
        else:
            tree = ["list", [None]]
        options = encoder.encode(max_concurrency), bool(return_exceptions)
        return self._call(encoder, "invoke_all", tree, *options)  # type: ignore[no-any-return]

    @contextmanager
    def scope(self, values: dict[str, Any]) -> Iterator[None]:
        bind_all(values)
        token = _SCOPE.set({**_SCOPE.get(), **values})
        try:
            yield
        finally:
            _SCOPE.reset(token)

    def _off_the_clock(self, what: str, *values: Any) -> Any:
        token = CALLING.set(self)
        try:
            return ask_host(what, *values)
        finally:
            CALLING.reset(token)

    def _delegate(self, what: str, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Any:
        encoder = self.new_encoder()
        trees = [encoder.wanted(one) if isinstance(one, WantedType) else encoder.passed(one) for one in arguments]
        return self._call(encoder, what, ["tuple", trees], encoder.inputs(inputs))

    def _call(self, encoder: WorkerEncoder, what: str, *trees: Tree) -> Any:
        scope = _SCOPE.get()
        return self._send(encoder, what, encoder.inputs(dict(scope)) if scope else {}, *trees)

    def _send(self, encoder: WorkerEncoder, *parts: Tree) -> Any:
        return self._ask(encoder.outgoing(*parts))

    def _ask(self, outgoing: Outgoing) -> Any:
        kind = REQUEST if threading.get_ident() == self._thread else SIDE_REQUEST
        how, *values = self._exchange.ask(kind, self.serial, outgoing)
        if how == "stop":
            self.stop()
            raise Stop
        if how == "value":
            return values[0]
        items, histories = values
        for number, history in histories:
            with suppress(AttributeError):
                items[number].history = history
        if how == "values":
            return items
        raise items.pop()
