"""What a session does besides, for a step that may be run again."""

from __future__ import annotations

import ast
import sys
import threading
from collections.abc import Callable, Iterable
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..tools import Tool
from .base import Continued, Outcome
from .compiler import has_nothing_to_echo
from .steady import VARIABLES, shown
from .steady_calls import BUILTINS
from .steady_code import may_need_steadying, steadied
from .step import Step
from .variables import END, Variables
from .watched_code import watched

if TYPE_CHECKING:
    from .runtime import Runtime
    from .watch import Watch


class Journalling:
    def __init__(self, runtime: Runtime, namespace: dict[str, Any], builtins: dict[str, Any]) -> None:
        self._runtime, self._namespace, self._builtins = runtime, namespace, builtins
        builtins |= {**BUILTINS, "print": _showing(builtins["print"])}
        self.variables = Variables(namespace)
        self.watch: Watch | None = None

    def step(self, door: Any, newly_bound: Iterable[str]) -> JournalledStep:
        """Isolated code has no recorder: it reaches every tool through the host."""
        inputs = {name: self._namespace[name] for name in newly_bound if name in self._namespace}
        recorder = getattr(door, "recorder", None)
        if recorder is None or not recorder.owns_its_inputs:
            self.variables.unchecked |= inputs
        if recorder is not None:
            caller = None
            if self.watch is None:
                from .watch import Watch

                self.watch, caller = Watch(self._runtime), recorder.callers_watch
                self._builtins |= self.watch.builtins
            if inputs:
                self.watch.bind(inputs, caller)
            recorder.watch = self.watch
        return JournalledStep(door, self.variables, self.watch, self._runtime.finishers)


def _showing(plain: Callable[..., None]) -> Callable[..., None]:
    def print(*values: object, **options: Any) -> None:
        plain(*map(shown, values), **options)

    return print


class JournalledStep:
    """The step's door. It checks the variables before each call, unless other threads may be changing them."""

    is_journalled = True

    def __init__(self, door: Any, variables: Variables, watch: Watch | None, finishers: set[str]) -> None:
        self._door, self._variables, self._watch, self._finishers = door, variables, watch, finishers
        self._thread: int | None = threading.get_ident()
        self._calls = 0
        self._is_rerun = False
        self._guard: Callable[..., None] | None = None
        self._workers: set[Any] | None = None
        """None unless its code is running."""

    def rewrites(self, source: str) -> bool:
        is_watched = self._watch is not None and self._watch.objects
        return is_watched or may_need_steadying(source) or not has_nothing_to_echo(source)

    def rewrite(self, body: list[ast.stmt]) -> list[ast.stmt]:
        body, watch = steadied(body), self._watch
        return watched(body, watch.functions, self._finishers) if watch and watch.objects else body

    def begin(self, code: CodeType, step: Step) -> None:
        self._variables.begin(code, plan := self._door.observe(VARIABLES, ""))
        self._is_rerun = bool(plan)
        self._post_guard()
        self._workers = step.workers

    def _post_guard(self) -> None:
        if self._is_rerun and self._watch and not self._guard and self._thread == threading.get_ident():
            self._guard = self._watch.guard_a_rerun()
            self._stand_guard(True)

    def close(self) -> None:
        self._stand_guard(False)
        self._guard, self._is_rerun = None, False

    def _stand_guard(self, is_on: bool) -> None:
        if self._guard:
            sys.setprofile(self._guard if is_on else None)

    def end(self, outcome: Outcome, step: Step) -> None:
        if self._workers is None:  # It did not compile.
            return
        self._workers = None
        if step.is_stopping:
            self._variables.give_up()
        elif isinstance(outcome, Continued):
            self._check(END)

    def _check(self, moment: int) -> None:
        if digests := self._variables.digests(moment):
            self._door.observe(VARIABLES, f"{moment} {digests}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._door, name)

    @property
    def stop_reason(self) -> BaseException | None:
        return self._door.stop_reason  # type: ignore[no-any-return]

    def call_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._checked(self._door.call_tool, tool.is_call, tool, args, kwargs)
        if self._watch:
            self._watch.adopt_result(tool, result)
            self._post_guard()
        return result

    def invoke(self, *arguments: Any) -> Any:
        return self._checked(self._door.invoke, True, *arguments)

    def invoke_all(self, *arguments: Any) -> Any:
        return self._checked(self._door.invoke_all, True, *arguments)

    def _checked(self, call: Callable[..., Any], is_a_moment: bool, *arguments: Any) -> Any:
        if (thread := threading.get_ident()) != self._thread:
            return call(*arguments)
        self._thread = None  # What a tool calls back is not run again, so it has no moments.
        self._stand_guard(False)
        try:
            if is_a_moment and self._workers is not None and not self._workers:
                self._calls += 1
                self._check(self._calls)
            return call(*arguments)
        finally:
            self._thread = thread
            self._stand_guard(True)
