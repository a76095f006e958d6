"""The default REPL: CPython, in this process, behind a guard."""

from __future__ import annotations

import decimal
from collections.abc import Iterable, Mapping
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ..exceptions import ConfigurationError
from ..tools import STEP_FILE_PREFIX, original
from .base import BaseREPL, Continued, Door, Outcome, Raised, Returned, Session, StepResult, Stop, TailCall
from .compiler import compile_step
from .guard import BUILTINS, SOURCES_NAME
from .imports import DEFAULT_IMPORTS, Importer, ImportPolicy
from .redefinition import check_tools_are_kept
from .report import describe_error, forget_frames
from .runtime import END, Finish, Runtime, conveniences, delegation
from .step import Step
from .watchdog import watchdog

if TYPE_CHECKING:
    from .journalled import JournalledStep, Journalling

_CARRY_ON = Continued()


class PythonREPL(BaseREPL):
    """Real Python on live objects. Its guard is a guardrail, not a sandbox.

    `exec_timeout` is the seconds that one step's own code may take. `allowed_imports` adds packages, with their
    submodules, to the default list; `["*"]` allows all. With `allow_raise`, a top-level `raise` ends the invoke.
    """

    builtins: Mapping[str, object] = BUILTINS

    def __init__(
        self,
        *,
        exec_timeout: float | None = 30,
        allowed_imports: Iterable[str] = (),
        allow_raise: bool = True,
        max_tool_calls: int = 10_000,
    ) -> None:
        if isinstance(allowed_imports, str):
            raise ConfigurationError(f"allowed_imports takes a list of names, such as [{allowed_imports!r}].")
        if exec_timeout is not None and not exec_timeout > 0:
            raise ConfigurationError(f"exec_timeout must be a positive number of seconds or None, not {exec_timeout}.")
        self.exec_timeout = exec_timeout
        self.allowed_imports = tuple(allowed_imports)
        self.allow_raise = allow_raise
        self.max_tool_calls = max_tool_calls
        added = [name if name.endswith("*") else f"{name}.*" for name in self.allowed_imports]
        self.imports = ImportPolicy([*DEFAULT_IMPORTS, *added])

    def describe(self) -> str:
        if self.imports.allows_all:
            return "You can import any installed package."
        added = "".join(f", {name.removesuffix('.*')}" for name in self.allowed_imports)
        return f"You can import math, re, json, datetime, collections{added} and other pure standard modules."

    def open(self) -> PythonSession:
        return PythonSession(self)


class PythonSession(Session):
    def __init__(self, repl: PythonREPL) -> None:
        self.repl = repl
        self._runtime = runtime = Runtime()
        self._sources: dict[str, str] = {}
        self._builtins = {**repl.builtins, **conveniences(runtime)}
        self._builtins |= {"__import__": Importer(repl.imports), SOURCES_NAME: self._sources}
        self.namespace: dict[str, Any] = {"__name__": "__main__", "__builtins__": self._builtins}
        self._steps_with_workers: list[Step] = []
        self._starts = 0
        self._arithmetic: decimal.Context | None = None
        self._newly_bound: set[str] = set()
        self._journalling: Journalling | None = None

    def bind(self, variables: Mapping[str, object]) -> None:
        self._newly_bound.update(variables)
        for name, value in variables.items():
            self.namespace[name] = self._runtime.adopt(name, value)

    def unbind(self, names: Iterable[str]) -> None:
        for name in names:
            self.namespace.pop(name, None)

    def allow_delegation(self, allowed: bool) -> None:
        functions = delegation(self._runtime)
        if allowed:
            self.namespace |= functions
        else:
            self.unbind(functions)

    def names(self) -> list[str]:
        return [name for name in list(self.namespace) if isinstance(name, str) and not name.startswith("__")]

    def start(self) -> None:
        watchdog.hold()
        self._starts += 1

    def release(self) -> None:
        self._starts -= 1
        try:
            while not self._starts and self._steps_with_workers:
                self._steps_with_workers.pop().stop_workers()
        finally:
            watchdog.release()

    def successor(self) -> PythonSession:
        return self.repl.open()

    def execute(self, code: str, door: Door) -> StepResult:
        runtime = self._runtime
        journalled = self._journalled(door) if door.is_journalled else None
        step = Step(
            journalled or door, runtime.output, self.repl.exec_timeout, self.repl.max_tool_calls, self._arithmetic
        )
        runtime.door, runtime.running = door, step
        try:
            outcome, report = step.run(partial(self._attempt, code, step, journalled))
            if journalled:
                journalled.end(outcome, step)
        except Stop as stop:  # It landed while an earlier error was being described.
            outcome, report = self._failure(stop, step)
        finally:
            runtime.running, self._arithmetic = None, step.arithmetic
            if journalled:
                journalled.close()
            if step.workers:
                self._steps_with_workers.append(step)
        output = runtime.output.take()
        if report and output and not output.endswith("\n"):
            output += "\n"
        return StepResult(output + report, outcome)

    def _journalled(self, door: Door) -> Any:
        if self._journalling is None:
            from .journalled import Journalling

            self._journalling = Journalling(self._runtime, self.namespace, self._builtins)
        names, self._newly_bound = self._newly_bound, set()
        return self._journalling.step(door, names)

    def _attempt(self, code: str, step: Step, journalled: JournalledStep | None) -> tuple[Outcome, str]:
        runtime = self._runtime
        filename = f"{STEP_FILE_PREFIX}{len(self._sources) + 1}>"
        self._sources[filename] = code
        self.namespace["__builtins__"] = self._builtins  # Without it, CPython would supply the real ones.
        rewrite = journalled.rewrite if journalled and journalled.rewrites(code) else None
        try:
            check_tools_are_kept(code, filename, self.namespace)
            compiled = compile_step(code, filename, runtime.tool_methods, runtime.finishers, rewrite)
            if journalled:
                journalled.begin(compiled, step)
            function = FunctionType(compiled, self.namespace)
            value = function(runtime) if compiled.co_argcount else function() or END
            step.check()
        except Finish:
            value = END
        except BaseException as error:
            return self._failure(error, step)
        if step.answer is not None:
            return step.answer, ""
        if value is END:
            return _CARRY_ON if step.echoed is None else Continued(echoed=step.echoed), ""
        return (value if isinstance(value, TailCall) else Returned(original(value))), ""

    def _failure(self, error: BaseException, step: Step) -> tuple[Outcome, str]:
        step.door.notice(error)
        if reason := step.door.stop_reason:
            return Continued(reason), ""
        cause = step.error or error
        report = describe_error(cause, self.names(), at=error)
        if cause is step.raised and isinstance(cause, Exception) and self.repl.allow_raise:
            return Raised(cause), report
        forget_frames(cause)
        return Continued(cause), report
