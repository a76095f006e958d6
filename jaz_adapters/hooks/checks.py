"""Hooks that refuse a step's code or its result, and tell the model why."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

from ..exceptions import ConfigurationError, RejectedError, ReturnTypeError
from ..fatal import is_fatal
from ..typecheck import TypeChecker
from .base import Effects, Hook
from .effects import Abort, AddInstructions, AddVariables, Reject, ReplaceResult
from .events import Event, InvokeEnter, REPLExecEnter, ReturnAttempt
from .limits import at_least

T = TypeVar("T")


class _Check(Hook):
    """The model may fail `max_failures` times and try again. The next failure ends the invoke."""

    def __init__(self, max_failures: int | None) -> None:
        self.max_failures = None if max_failures is None else at_least(0, "max_failures", max_failures)

    def _refuse(self, event: Event, error: Exception) -> Effects:
        failures = event.call.state[self] = event.call.state.get(self, 0) + 1
        if self.max_failures is not None and failures > self.max_failures:
            return [Reject(error), Abort(error)]
        return [Reject(error)]


class ReturnType(_Check, Generic[T]):
    """Tells the model the type to return, binds its classes, and checks every element of the result."""

    @overload
    def __init__(self, type: type[T], *, max_failures: int | None = None) -> None: ...
    @overload
    def __init__(self: ReturnType[Any], type: object, *, max_failures: int | None = None) -> None: ...
    def __init__(self, type: object, *, max_failures: int | None = None) -> None:
        super().__init__(max_failures)
        self.type = type
        self._checker = TypeChecker(type)

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        return [AddInstructions(self._checker.instructions), AddVariables(self._checker.classes)]

    def on_return(self, event: ReturnAttempt) -> Effects:
        try:
            return [ReplaceResult(self._checker.conform(event.value))]
        except ReturnTypeError as error:
            return self._refuse(event, error)


class _Validator(_Check):
    def __init__(self, fn: Callable[[Any], object], *, max_failures: int | None = None) -> None:
        if not callable(fn) or inspect.iscoroutinefunction(fn):
            raise ConfigurationError(f"{type(self).__name__} takes a plain function, not {fn!r}.")
        super().__init__(max_failures)
        self.fn = fn

    def _validate(self, event: Event, subject: object) -> Effects:
        try:
            verdict = self.fn(subject)
        except Exception as error:
            if is_fatal(error):
                raise
            return self._refuse(event, error)
        # By name as well, because a comparison of NumPy values gives NumPy's own False.
        if type(verdict).__name__ in ("bool", "bool_") and not verdict:
            name, doc = getattr(self.fn, "__name__", "<check>"), inspect.getdoc(self.fn)
            check = "A check" if name.startswith("<") else f"The check {name}"
            return self._refuse(event, RejectedError(f"{check} failed." + (f" {doc}" if doc else "")))
        return []


class ValidateReturn(_Validator):
    """`fn(value)` rejects a result by raising or by returning False."""

    def on_return(self, event: ReturnAttempt) -> Effects:
        return self._validate(event, event.value)


class ValidateREPLCode(_Validator):
    """`fn(code)` keeps a step from running by raising or by returning False."""

    def on_repl_exec_enter(self, event: REPLExecEnter) -> Effects:
        return self._validate(event, event.code) if event.code else []


class BudgetForcing(Hook):
    """Refuses the first `refusals` attempts to finish, so that the model works for longer."""

    def __init__(self, refusals: int, refusal_text: str = "Not yet. Check your work, then return again.") -> None:
        self.refusals = at_least(0, "refusals", refusals)
        self.refusal_text = refusal_text

    def on_return(self, event: ReturnAttempt) -> Effects:
        attempts = event.call.state[self] = event.call.state.get(self, 0) + 1
        return [Reject(RejectedError(self.refusal_text))] if attempts <= self.refusals else []
