"""The worker: the sessions of one tree of invokes, each run by the same engine as `PythonREPL`."""

from __future__ import annotations

import builtins
import threading
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from math import inf
from typing import Any

from ...exceptions import BoundaryError, ReturnTypeError
from ...history import History
from ...tools import Tool
from .. import steady
from ..base import Continued, Outcome, Raised, Returned, Stop
from ..imports import ImportPolicy
from ..output import Output
from ..python import PythonREPL, PythonSession
from ..report import one_line
from ..step import Step, strands
from ..watchdog import watchdog
from . import proxies
from .exchange import Exchange, Outgoing
from .histories import SHELVED
from .mirrors import Mirrors
from .values import Tree, is_bare
from .wire import NOTICE, REPLY, Body, Frame
from .worker_door import WorkerDoor
from .worker_values import COPY_ROOM, Shelved, WorkerDecoder, WorkerEncoder


class Worker(Exchange):
    """The host's requests are served by the methods named `do_`, and its notices by those named `on_`."""

    def __init__(self, lifeline: int) -> None:
        super().__init__(lifeline)
        self._mirrors = Mirrors()
        self._sessions: dict[int, PythonSession] = {}
        self._shelves: dict[int, dict[str, int]] = {}
        self._tools: dict[str, dict[str, Any]] = {}
        self._defining = threading.Lock()
        self._starts = 0
        self._stopped: int | None = None
        watchdog.hold()

    def receive(self, frame: Frame) -> Callable[[], Any]:
        what, *trees = frame.body.parse()
        if what == "value" and is_bare(trees[0]):
            return lambda: [what, *trees]
        decoder = WorkerDecoder(frame.body, self._mirrors, self.kept)
        if frame.kind == NOTICE:
            if what == "define":
                return partial(self._mirrors.define, trees[0], trees[1], decoder.decode)
            return partial(getattr(self, f"on_{what}"), *(trees if what == "forget" else decoder.read_list(trees)))
        try:
            values = decoder.read_list(trees)
        except (BoundaryError, MemoryError) as error:
            failure = error.with_traceback(None)
            return lambda: ["raise", [failure], []] if frame.kind == REPLY else self._failure(failure)
        if frame.kind == REPLY:
            return lambda: [what, *values]
        return partial(self._serve, frame.serial, what, values)

    def take_releases(self) -> list[Any]:
        return [proxies.released.popleft() for _ in range(len(proxies.released))]

    def restart_threads(self) -> None:
        for _ in range(self._starts + 1):
            watchdog.hold()

    def _serve(self, serial: int, what: str, values: list[Any]) -> Outgoing:
        session_number, *values = values
        door = WorkerDoor(self, serial, partial(self._new_encoder, session_number))
        proxies.open_doors.append(door)
        if self._stopped == serial:
            door.stop()
        try:
            return getattr(self, f"do_{what}")(door, session_number, *values)  # type: ignore[no-any-return]
        except BaseException as error:
            return self._failure(error)
        finally:
            proxies.open_doors.remove(door)

    def _new_encoder(self, number: int) -> WorkerEncoder:
        shelved: Shelved = {key: self.kept[key] for key in self._shelves.get(number, {}).values()}  # type: ignore[misc]
        return WorkerEncoder(self._mirrors, shelved)

    def _failure(self, error: BaseException) -> Outgoing:
        encoder = self._new_encoder(0)
        return encoder.outgoing("raise", encoder.encode(error))

    def on_open(self, number: int, settings: dict[str, Any]) -> None:
        repl = PythonREPL(**settings["options"])
        repl.imports = ImportPolicy(settings["imports"])
        repl.builtins = {**repl.builtins, **{name: _named(path) for name, path in settings["builtins"].items()}}
        self._sessions[number], self._shelves[number] = repl.open(), {}

    def on_start(self, number: int) -> None:
        self._sessions[number].start()
        self._starts += 1

    def on_release(self, number: int) -> None:
        self._starts -= 1
        self._sessions[number].release()

    def on_close(self, number: int) -> None:
        del self._sessions[number], self._shelves[number]
        self.wants_snapshot |= bool(proxies.released)

    def on_allow_delegation(self, number: int, allowed: bool) -> None:
        self._sessions[number].allow_delegation(allowed)

    def on_watch_outside(self, number: int) -> None:
        steady.watch_outside()

    def on_unbind(self, number: int, names: list[str]) -> None:
        self._sessions[number].unbind(names)
        self.wants_snapshot |= bool(proxies.released)

    def on_extend(self, key: int, entries: History) -> None:
        for history in self.kept.get(key, ()):
            history.extend(entries)

    def on_forget(self, keys: list[int]) -> None:
        self.forget(keys)
        self.wants_snapshot |= bool(proxies.released)

    def on_stop(self, serial: int) -> None:
        self._stopped = serial  # Its thread may not have begun yet.
        for door in list(proxies.open_doors):
            if door.serial == serial:
                door.stop()

    def do_bind(self, door: WorkerDoor, number: int, variables: dict[str, Any], shelves: dict[str, int]) -> Outgoing:
        for name, value in variables.items():
            if isinstance(value, proxies.HostFunction):
                variables[name] = Tool(name, value, finishes=value.__jaz_finishes__)
        self._sessions[number].bind(variables)
        self._shelves[number] = {name: shelves[name] for name in SHELVED if name in shelves}
        return Outgoing(Body.of([False, "value", None]))

    def do_names(self, door: WorkerDoor, number: int) -> Outgoing:
        return self._value(door, self._sessions[number].names())

    def do_execute(
        self, door: WorkerDoor, number: int, code: str, is_journalled: bool, is_child: bool, is_checked: bool
    ) -> Outgoing:
        door.is_journalled = is_journalled
        output, outcome = self._sessions[number].execute(code, door)
        self.wants_snapshot = True
        try:
            encoder = door.new_encoder()
            return encoder.outgoing("step", encoder.encode(output), *_outcome(outcome, encoder, is_child, is_checked))
        except Exception as error:
            encoder = door.new_encoder()
            output += f"The result cannot leave the REPL. {one_line(error)}\n"
            return encoder.outgoing("step", encoder.encode(output), "continued", encoder.encode(error), None)

    def do_call(self, door: WorkerDoor, number: int, limits: Any, function: Any, args: Any, kwargs: Any) -> Outgoing:
        return self._value(door, _as_step(door, limits, lambda: function(*args, **kwargs)))

    def do_next(self, door: WorkerDoor, number: int, limits: Any, iterator: Any) -> Outgoing:
        return self._value(door, _as_step(door, limits, lambda: next(iterator)))

    def do_describe(self, door: WorkerDoor, number: int, limits: Any, value: Any, name: str, room: int) -> Outgoing:
        from ...protocol.preview import describe

        return self._value(door, _as_step(door, limits, lambda: describe(name, value, room)))

    def do_fingerprint(self, door: WorkerDoor, number: int, limits: Any, value: Any) -> Outgoing:
        from ...fingerprint import fingerprint

        return self._value(door, _as_step(door, limits, lambda: fingerprint(value)))

    def do_write_skills(self, door: WorkerDoor, number: int, limits: Any, inputs: dict[str, Any]) -> Outgoing:
        from ...skills.file import module_text

        return self._value(door, module_text(inputs))

    def do_conform(self, door: WorkerDoor, number: int, limits: Any, checker: Any, value: Any) -> Outgoing:
        try:
            conformed = _as_step(door, limits, lambda: checker.conform(value))
        except ReturnTypeError as error:
            return self._failure(error)
        encoder = door.new_encoder()
        return encoder.outgoing("value", encoder.passed(conformed))

    def do_run_tool(self, door: WorkerDoor, number: int, source: str, name: str, args: Any, kwargs: Any) -> Outgoing:
        """A tool that the user wants run here. It is no model code, so it has neither guard nor clock."""
        with self._defining:
            if source not in self._tools:
                exec(source, namespace := {"__name__": "__main__"})
                self._tools[source] = namespace
        return self._value(door, self._tools[source][name](*args, **kwargs))

    def _value(self, door: WorkerDoor, value: object) -> Outgoing:
        encoder = door.new_encoder()
        return encoder.outgoing("value", encoder.encode(value))


def _outcome(outcome: Outcome, encoder: WorkerEncoder, is_child: bool, is_checked: bool) -> list[Tree]:
    """A child's result stays here for its parent. The host needs the whole of it only to check it."""
    if isinstance(outcome, Continued):
        echoed = None if outcome.echoed is None else encoder.attempt(lambda: encoder.encode(outcome.echoed), COPY_ROOM)
        return ["continued", encoder.encode(outcome.error), echoed[0] if echoed else None]
    if isinstance(outcome, Returned):
        room = inf if is_checked else COPY_ROOM
        return ["returned", encoder.passed(outcome.value, room) if is_child else encoder.encode(outcome.value)]
    if isinstance(outcome, Raised):
        return ["raised", encoder.passed(outcome.error, inf) if is_child else encoder.encode(outcome.error)]
    return ["tail", outcome.request]


def _as_step(door: WorkerDoor, limits: Any, function: Callable[[], Any]) -> Any:
    """Run model code that the host calls for. What it prints goes to the step that is waiting on this thread."""
    waiting = strands.get(threading.get_ident())
    step = Step(door, waiting.step.output if waiting else Output(), *limits)
    try:
        return step.run(function)
    except Stop:
        raise step.error or door.stop_reason or Stop from None


def _named(path: str) -> object:
    module, *names = path.split(".")
    return reduce(getattr, names, builtins if module == "builtins" else import_module(module))
