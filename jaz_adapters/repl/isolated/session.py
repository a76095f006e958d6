"""A session as the host has it: a number, under which the worker keeps the real one."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any, cast

from ...context import current
from ...exceptions import BoundaryError, InputError, StepKilledError, StepTimeoutError
from ...history import History
from ...tools import Tool
from ..base import Continued, Door, Outcome, Raised, Returned, Session, StepResult, TailCall
from ..output import OUTPUT_CAP
from ..report import forget_frames, one_line
from .histories import SHELVED
from .host_decoder import HostDecoder
from .host_encoder import HostEncoder
from .lending import Ref
from .recovery import Work
from .service import CHORE_LIMIT, Connection, Hold, Home, Service, Shelf, Way
from .values import Tree, checked
from .wire import Frame

if TYPE_CHECKING:
    from ...door import Door as HostDoor
    from .repl import WorkerREPL

_ATOMS = (int, float, bool, type(None))
_UNSURE = (
    "(The REPL was restarted, and some earlier steps were run again from their record, without their tools. "
    "Variables that came from the clock or from chance may have changed.)\n"
)


class WorkerSession(Session):
    """Without a `home`, or once that has ended, it starts a worker when it first needs one."""

    def __init__(self, repl: WorkerREPL, home: Home | None, shelves: Mapping[str, Shelf] | None = None) -> None:
        self.repl = repl
        self._hold = home.connection.hold() if home and home.connection.link.is_open else None
        self._home = home if self._hold else None
        self._shelves = dict(shelves or {})
        self._opened: Way | None = None
        self._handed_on: Mapping[int, tuple[object, Ref]] = {}
        self._troubles: list[int] = []

    @property
    def way(self) -> Way:
        if self._opened is None:
            if self._home is None:
                hold = Hold()
                self._home, self._hold = Home(Connection(self.repl.launcher, hold), {}, None), hold
            connection = self._home.connection
            self._opened = Way(connection, self.repl, next(connection.keys), self._shelves)
            self._notify("open", self.repl.settings())
        return self._opened

    def start(self) -> None:
        self._notify("start")

    def release(self) -> None:
        if self._home is not None and self._home.results is not None:
            self._send_new_steps()  # A parent may have been given `__history__`, which includes the returning step.
        self._notify("release")

    def close(self) -> None:
        if self._opened is not None:
            self._notify("close")
            self._opened.twins.clear()
        self._opened = self._home = self._hold = None
        self._shelves, self._handed_on = {}, {}

    def successor(self) -> WorkerSession:
        way = self.way
        assert self._home is not None
        self._send_new_steps()
        home = Home(way.connection, ChainMap(dict(self._handed_on), dict(way.twins)), self._home.results)
        return WorkerSession(self.repl, home, self._shelves)

    def allow_delegation(self, allowed: bool) -> None:
        self._notify("allow_delegation", allowed)

    def unbind(self, names: Iterable[str]) -> None:
        if listed := list(names):
            self._notify("unbind", listed)

    def names(self) -> list[str]:
        names = self._chore(self.way.encoder(), "names")
        return [name for name in checked(names, list) if isinstance(name, str)]

    def bind(self, variables: Mapping[str, object]) -> None:
        if not variables:
            return
        self._send_new_steps()
        encoder, shelves, trees = self.way.encoder(), dict(self._shelves), {}
        for name, value in variables.items():
            try:
                trees[name] = self._variable(name, value, encoder, shelves)
            except BoundaryError as error:
                raise InputError(f"The input {name} cannot be given to isolated code. {error}") from None
        try:
            self._chore(encoder, "bind", trees, {name: shelf.lease.key for name, shelf in shelves.items()})
        except (BoundaryError, MemoryError, StepKilledError, StepTimeoutError) as error:
            why = one_line(error) if isinstance(error, BoundaryError) else "They may need more than its memory limit."
            raise InputError(f"The inputs could not be copied to the isolated REPL. {why}") from None
        self._shelves.update(shelves)
        assert self._home is not None
        self._home = self._home._replace(twins={})  # The user may change a value before it is bound again.

    def _variable(self, name: str, value: object, encoder: HostEncoder, shelves: dict[str, Shelf]) -> Tree:
        way = self.way
        assert self._home is not None
        if name in SHELVED and isinstance(value, History):
            shelf = shelves[name] = Shelf(way.connection.lease(), value, value.copy())
            return ["shelve", shelf.lease.key, encoder.encode(shelf.sent)]
        if type(value) in _ATOMS or isinstance(value, Tool):
            return encoder.named(name, value)
        unchanged = way.twins.get(id(value)) if type(value) in (str, bytes) else None
        if twin := unchanged or self._home.twins.get(id(value)):
            way.twins[id(value)] = twin
            return twin[1].tree()
        lease = way.connection.lease()
        way.twins[id(value)] = value, Ref(lease, 0)
        return ["keep", lease.key, encoder.named(name, value)]

    def execute(self, code: str, door: Door) -> StepResult:
        self._send_new_steps()
        context = current()
        service = Service(replace(self.way, door=door, context=context))
        assert self._home is not None
        is_child = self._home.results is not None and context.run is not None and context.run.delegated
        if door.is_journalled and self.repl.launcher.reaches_outside:
            self._notify("watch_outside")
        encoder = service.way.encoder()
        options = door.is_journalled, is_child, "on_return" in cast("HostDoor", door).hooks.listeners
        body = encoder.body("execute", service.way.session, encoder.encode(code), *options)
        try:
            reply = service.request(body, Work(self.repl.exec_timeout or inf, self._troubles))
            output, outcome = self._result(reply, service, is_child)
        except (BoundaryError, StepKilledError, StepTimeoutError) as error:
            output, outcome = f"{one_line(error)}\n", Continued(error)
            service.leave_contexts(error)
        if reason := service.stop_reason:
            service.leave_contexts(reason)
            output += "" if reason is door.stop_reason else f"{one_line(reason)}\n"
            return StepResult(output, Continued(reason))
        if isinstance(outcome, Continued):
            forget_frames(outcome.error)
        if self._troubles:
            self._troubles.clear()
            output = _UNSURE + output
        return StepResult(output, outcome)

    def _result(self, reply: Frame, service: Service, is_child: bool) -> StepResult:
        assert self._home is not None
        decoder = HostDecoder(reply, service.way, self._home.results if is_child else None)
        if decoder.parts[:1] != ["step"] or len(decoder.parts) < 4:
            raise StepKilledError("The REPL failed while it ran the step, most likely for want of memory.")
        _, output, how, *trees = decoder.parts
        output = checked(decoder.decode(output), str)[: OUTPUT_CAP + 100_000]
        if how == "returned" and not is_child:
            decoder.keeps = self._hold
        try:
            return StepResult(output, self._outcome(how, decoder.read_list(trees), service))
        except BoundaryError as error:
            return StepResult(f"{output}The result cannot leave the REPL. {error}\n", Continued(error))

    def _outcome(self, how: object, values: list[Any], service: Service) -> Outcome:
        match how, values:
            case "continued", [None | BaseException() as error, echoed]:
                return Continued(error, echoed)
            case "returned", [value]:
                return Returned(value)
            case "raised", [Exception() as error]:
                return Raised(error) if self.repl.allow_raise else Continued(error)
            case "tail", _ if service.tail_calls:
                request, self._handed_on = service.tail_calls.pop()
                return TailCall(request)
        raise BoundaryError("The message is malformed: it has no outcome.")

    def _send_new_steps(self) -> None:
        for shelf in self._shelves.values():
            if new := shelf.live[len(shelf.sent) :]:
                encoder = HostEncoder(self.way.connection.link, self.way.connection.loans, {})
                self.way.connection.link.notify(encoder.body("extend", shelf.lease.key, encoder.encode(new)))
                shelf.sent.extend(new)

    def _notify(self, what: str, *values: object) -> None:
        way = self.way
        encoder = way.encoder()
        way.connection.link.notify(encoder.body(what, way.session, *encoder.each(values)))

    def _chore(self, encoder: HostEncoder, what: str, *trees: Tree) -> Any:
        service = Service(self.way)
        return service.value(service.request(encoder.body(what, self.way.session, *trees), Work(CHORE_LIMIT)))
