"""Serving the worker's calls during one request. Each goes through the invoke's real door."""

from __future__ import annotations

import gc
import itertools
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from ...config import config_with
from ...context import CURRENT, Context, current
from ...exceptions import BoundaryError, ConfigurationError, JazException, StepTimeoutError, WorkerLostError
from ...history import History
from ..base import Door
from ..step import tool_call_limit
from .host_decoder import HostDecoder
from .host_encoder import HostEncoder
from .lending import Lease, Loans, Ref, Twins
from .link import Link
from .process import Transport
from .records import record_kind
from .recovery import STOP, Work
from .values import Tree, checked, is_bare
from .wire import Body, Frame

if TYPE_CHECKING:
    from .repl import WorkerREPL

CHORE_LIMIT = 120.0
"""The seconds for what is not model code, such as taking in the inputs."""

_FEWEST_TO_COLLECT_AT = 16
_DELEGATIONS = ("invoke", "invoke_all", "prepare")
_NO_SCOPE = nullcontext()
_MODEL_CLASS_METHODS = frozenset({"__call__", "model_validate", "model_validate_json", "model_json_schema"})
_MODEL_METHODS = frozenset({"model_dump", "model_dump_json"})


class Launcher(Protocol):
    @property
    def reaches_outside(self) -> bool:
        """Whether model code can change anything that outlasts the worker."""

    def launch(self) -> Transport: ...

    def refusal(self, complaint: str) -> ConfigurationError:
        """The error for a worker that did not start."""


class Hold:
    """The worker ends when nothing has its hold any more."""


_holds: weakref.WeakSet[Hold] = weakref.WeakSet()
_fewest_holds = 0
"""Since the last collection."""


def _end_forgotten_workers() -> None:
    """A dropped agent that is part of a cycle keeps its worker, and the collector does not know what that costs."""
    global _fewest_holds
    _fewest_holds = min(_fewest_holds, len(_holds))
    if len(_holds) >= max(_FEWEST_TO_COLLECT_AT, 2 * _fewest_holds):
        gc.collect()
        _fewest_holds = len(_holds)


class Connection:
    """One worker."""

    def __init__(self, launcher: Launcher, hold: Hold) -> None:
        _end_forgotten_workers()
        _holds.add(hold)
        self.loans = Loans()
        self.link = Link(launcher.launch(), self.loans.take_back)
        self.hold = weakref.ref(hold)
        self.keys = itertools.count(-1, -1)
        weakref.finalize(hold, self.link.close)
        if not self.link.wait_for_start():
            raise launcher.refusal(self.link.close())

    def lease(self) -> Lease:
        return Lease(next(self.keys), self.link.freed)


class Shelf(NamedTuple):
    """A history of the host's, and as much of it as the worker has."""

    lease: Lease
    live: History
    sent: History


class Home(NamedTuple):
    """Where a new session is to live. It need not be sent the `twins`, and leaves its result's in `results`."""

    connection: Connection
    twins: Mapping[int, tuple[object, Ref]]
    results: Twins | None


@dataclass(frozen=True, slots=True)
class Way:
    """All that a request is made with. A handle keeps it, so that the function which it stands for can call tools."""

    connection: Connection
    repl: WorkerREPL
    session: int = 0
    shelves: Mapping[str, Shelf] = field(default_factory=dict)
    twins: Twins = field(default_factory=dict)
    door: Door | None = None
    context: Context | None = None

    def encoder(self) -> HostEncoder:
        shelves = {shelf.lease.key: shelf.sent for shelf in self.shelves.values()}
        return HostEncoder(self.connection.link, self.connection.loans, shelves)

    def ask(self, what: str, *values: Any, twins: Twins | None = None) -> Any:
        """Have the worker do something with model code's objects, under a step's limits."""
        here = current()
        way = replace(self, session=0, shelves={}, context=here if here.caller else self.context)
        encoder, timeout = way.encoder(), self.repl.exec_timeout
        body = encoder.body(what, 0, *encoder.each([(timeout, self.repl.max_tool_calls), *values]))
        service = Service(way)
        return service.value(service.request(body, Work(timeout or inf)), twins)

    def run_tool(self, source: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        encoder, service = self.encoder(), Service(self)
        body = encoder.body("run_tool", 0, *encoder.each([source, name, args, kwargs]))
        return service.value(service.request(body, Work(inf, is_repeatable=False)))


class Service:
    def __init__(self, way: Way) -> None:
        self.way = way
        self.counted_calls = 0
        self.tail_calls: list[tuple[Any, Twins]] = []
        self._tool_calls = 0
        self._time_left = way.repl.exec_timeout or inf
        self._entered: list[int] = []
        self._error: JazException | None = None
        self._tools_context: Context | None = None

    @property
    def stop_reason(self) -> BaseException | None:
        door = self.way.door
        return (door.stop_reason if door else None) or self._error

    def request(self, body: Body, work: Work) -> Frame:
        return self.way.connection.link.request(body, self, work)

    def value(self, reply: Frame, twins: Twins | None = None) -> Any:
        if reason := self.stop_reason:
            raise reason
        decoder = HostDecoder(reply, self.way, twins)
        how, value = decoder.read_list(decoder.parts)
        if how == "value":
            return value
        raise value if isinstance(value, Exception) else BoundaryError(f"The code ended with {value!r:.200}.")

    def answer(self, call: Frame, reply: Callable[[Body], None]) -> None:
        way = self.way
        results: Twins = {}
        if self.stop_reason or way.door is None or way.context is None:
            return reply(STOP)
        try:
            start, decoder = monotonic(), HostDecoder(call, way, results)
            what, scope, *values = decoder.read_list(decoder.parts)
            serve: Callable[..., Any] = getattr(self, f"serve_{what}")
            if what == "model":
                decoder.check_for_pydantic()
            token = CURRENT.set(self._context(results if what in _DELEGATIONS else None))
            try:
                with way.door.scope(checked(scope, dict)) if scope else _NO_SCOPE:
                    value = serve(way.door, results, *values)
            finally:
                CURRENT.reset(token)
                if what in ("operator", "model"):
                    self._charge(monotonic() - start)
            reply(STOP if self.stop_reason else self._reply(what, value, results))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt | WorkerLostError):
                way.door.notice(error)
            reply(STOP if self.stop_reason else self._reply("raise", error, results))

    def _charge(self, seconds: float) -> None:
        """In process, this work would be the step's own."""
        self._time_left -= seconds
        if self._time_left < 0:
            self._error = StepTimeoutError(
                f"The step timed out after {self.way.repl.exec_timeout:g} s and was stopped. Do less in one step. "
                "(The limit is the REPL's exec_timeout.)"
            )

    def leave_contexts(self, error: BaseException) -> None:
        """A step that was stopped or killed inside `with` cannot do so itself."""
        while self._entered:
            with suppress(Exception):
                self.way.connection.loans.offered(self._entered.pop(), "__exit__")(type(error), error, None)

    def _reply(self, what: str, value: Any, results: Twins) -> Body:
        if what not in ("invoke_all", "raise") and is_bare(value):
            return Body.of(("value", value))
        encoder = self.way.encoder()

        def by_reference(item: object) -> Tree:
            return twin[1].tree() if (twin := results.get(id(item))) else encoder.encode(item)

        if what not in ("invoke_all", "raise"):
            return encoder.body("value", by_reference(value) if what == "invoke" else encoder.encode(value))
        items = [value] if what == "raise" else value
        trees = list(map(by_reference, items))
        histories = [
            ["tuple", [number, encoder.encode(history)]]
            for number, item in enumerate(items)
            if isinstance(item, BaseException) and isinstance(history := getattr(item, "history", None), History)
        ]
        return encoder.body("raise" if what == "raise" else "values", ["list", trees], ["list", histories])

    def _context(self, twins: Twins | None) -> Context:
        """Whatever is invoked from here runs in this worker too, whichever way the REPL was chosen."""
        way = self.way
        assert way.context is not None
        if twins is None and self._tools_context is not None:
            return self._tools_context
        home = Home(way.connection, {} if twins is None else ChainMap(twins, way.twins), twins)
        repl = way.repl.for_children(config_with(way.context.overrides).repl, home)
        context = way.context._replace(overrides={**way.context.overrides, "repl": repl})
        self._tools_context = context if twins is None else self._tools_context
        return context

    def serve_tool(self, door: Door, twins: Twins, number: int, method: str | None, args: Any, kwargs: Any) -> Any:
        self.counted_calls += 1
        self._tool_calls += 1
        if self._tool_calls > self.way.repl.max_tool_calls:
            self._error = tool_call_limit(self.way.repl.max_tool_calls)
            return None
        tool = self.way.connection.loans.tool(number, method)
        return door.call_tool(tool, checked(args, tuple), checked(kwargs, dict))

    def serve_prepare(self, door: Door, twins: Twins, arguments: Any, inputs: Any) -> int:
        # Only the last can be returned.
        self.tail_calls = [(door.prepare(checked(arguments, tuple), checked(inputs, dict)), twins)]
        return 0

    def serve_invoke(self, door: Door, twins: Twins, arguments: Any, inputs: Any) -> Any:
        result = door.invoke(checked(arguments, tuple), checked(inputs, dict))
        self.counted_calls += 1
        return result

    def serve_invoke_all(self, door: Door, twins: Twins, calls: Any, max_concurrency: Any, returns: Any) -> list[Any]:
        return door.invoke_all(checked(calls, list), max_concurrency, bool(returns))

    def serve_observe(self, door: Door, twins: Twins, kind: Any, value: Any) -> Any:
        return door.observe(checked(kind, str), checked(value, (int, float, str)))

    def serve_confirm_repeat(self, door: Door, twins: Twins, action: Any) -> None:
        door.confirm_repeat(checked(action, str))

    def serve_operator(self, door: Door, twins: Twins, number: int, name: Any, args: Any) -> Any:
        if not checked(name, str).startswith("__"):
            raise BoundaryError("A method is called as a tool.")
        loans = self.way.connection.loans
        operator = loans.offered(number, name)
        if door.is_journalled:
            from ...journal.uses import operate

            operator = partial(operate, cast(Any, door), loans.name(number), operator.__self__, name)
        if name != "__exit__":
            result = operator(*checked(args, list))
            self._entered += [number] if name == "__enter__" else []
            return result
        with suppress(ValueError):
            self._entered.remove(number)
        error = checked(args[0], (BaseException, type(None)))
        return operator(None if error is None else type(error), error, None)

    def serve_model(self, door: Door, twins: Twins, subject: Any, method: Any, args: Any, kwargs: Any) -> Any:
        """pydantic's own work on a model. Its other methods read files, or unpickle."""
        is_class = isinstance(subject, type)
        allowed = _MODEL_CLASS_METHODS if is_class else _MODEL_METHODS
        if record_kind(subject if is_class else type(subject)) != "model" or method not in allowed:
            raise BoundaryError("That is not a method of a pydantic model.")
        # Settings take their sources from keywords such as _env_file, and the rest of these change how a class works.
        if any(name.startswith("_") or name in ("schema_generator", "from_attributes") for name in kwargs):
            raise BoundaryError("That keyword cannot be given from an isolated REPL.")
        return (subject if method == "__call__" else getattr(subject, method))(*args[:1], **kwargs)
