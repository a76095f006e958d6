"""Limits on steps, nesting and the window."""

from __future__ import annotations

from ..exceptions import ConfigurationError, IterationLimitExhaustedError, RecursionLimitError
from ..repl.base import Raised, Returned
from ..text import plural
from .base import Effects, Hook
from .effects import Abort, DisableRecursion, WatchWindow, WithholdPromptAndHistory, tell_model
from .events import InvokeEnter, LLMQueryEnter, REPLExecExit


def at_least(least: int, name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ConfigurationError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return value


class IterationLimit(Hook):
    """The most steps for an invoke and its tail calls together. The model is warned `warn_remaining` steps before."""

    def __init__(self, max_iterations: int, *, warn_remaining: int | None = None, warning_text: str | None = None):
        self.max_iterations = at_least(1, "max_iterations", max_iterations)
        self.warn_remaining = min(3, max_iterations // 4) if warn_remaining is None else warn_remaining
        self.warning_text = warning_text

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        left = self.max_iterations - event.iteration
        if event.purpose != "step":
            return []
        if left <= 0:  # A host's step that ran no code, and so had no exit event.
            return self._stop()
        if left != min(self.warn_remaining, self.max_iterations):
            return []
        return [tell_model(self.warning_text or f"Only {plural(left, 'step')} left. Return your best answer in time.")]

    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        if event.iteration + 1 < self.max_iterations or isinstance(event.outcome, Returned | Raised):
            return []
        return self._stop()

    def _stop(self) -> Effects:
        message = (
            f"The invoke did not return within its limit of {plural(self.max_iterations, 'step')}. "
            "Raise the limit with IterationLimit(max_iterations)."
        )
        return [Abort(IterationLimitExhaustedError(message))]


class RecursionLimit(Hook):
    """How deep invokes may nest. The root is depth 1, and a tail call does not add to the depth."""

    covers_descendants = True

    def __init__(self, *, max_depth: int) -> None:
        self.max_depth = at_least(1, "max_depth", max_depth)

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        if event.depth > self.max_depth:
            message = (
                f"Invokes may nest only {self.max_depth} deep. Do this work without delegating, "
                "or raise the limit with RecursionLimit(max_depth=...)."
            )
            return [Abort(RecursionLimitError(message))]
        return [DisableRecursion()] if event.depth == self.max_depth else []


class ContextWindowWarning(Hook):
    """Replaces the default warning. Two thirds of the way from it to a full window, the harness hands over."""

    def __init__(self, warn_fraction: float = WatchWindow.warn_fraction, warning_text: str | None = None) -> None:
        if not 0 < warn_fraction <= 1:
            raise ConfigurationError(f"warn_fraction must be above 0 and at most 1, not {warn_fraction!r}.")
        self.warn_fraction = warn_fraction
        self.warning_text = warning_text

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        return [WatchWindow(self.warn_fraction, self.warning_text)]


class CodeActAblation(Hook):
    """The paper's control: the model still sees its prompt and its steps, but they are no longer variables."""

    covers_descendants = True

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        return [WithholdPromptAndHistory()]
