"""Every error that the library raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .history import History


class JazException(Exception):
    """The root of the library's errors. `history` holds the steps finished before it."""

    history: History | None = None


class FatalError(JazException):
    """Ends the whole tree of invokes. Model code cannot catch it."""


class ConfigurationError(FatalError, ValueError):
    """The model, REPL, protocol or a hook is missing or set up wrongly."""


class MissingExtraError(FatalError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra: pip install 'jaz-adapters[{extra}]'")


class BudgetPoolExhaustedError(FatalError):
    """The tree has spent its calls, tokens or money."""


class ModelPricingUnavailableError(BudgetPoolExhaustedError):
    """A cost budget cannot be kept, because nothing says what the model costs."""


class RunCancelledError(FatalError):
    """The caller stopped waiting for the run."""


class TrajectoryError(FatalError, ValueError):
    """A recording cannot be read or written, or a replay that may not go live has no reply."""


class JournalError(FatalError):
    """A durable run cannot be resumed from what its journal holds."""


class DivergenceError(JournalError):
    """A resumed run did something other than what its journal holds."""


class TakenOverError(JournalError, RuntimeError):
    """Another worker has resumed the same run. It is a RuntimeError so that a default retry policy leaves it be."""


class WorkerLostError(FatalError):
    """The process that runs isolated code is gone, and its variables cannot be brought back."""


class InputError(JazException, TypeError, ValueError):
    """The arguments of `invoke`, `invoke_all` or `scope` cannot be used."""


class IterationLimitExhaustedError(JazException):
    """An invoke and its tail calls used all their steps."""


class RecursionLimitError(JazException):
    """An invoke would nest deeper than allowed."""


class RejectedError(JazException):
    """A hook refused a step's code or its result."""


class ReturnTypeError(RejectedError, TypeError):
    """The returned value does not have the type that `ReturnType` asks for."""


class ContextOverflowError(JazException):
    """A request was longer than the model's window. A `BaseLLM` raises it to ask for a hand-over."""


class WindowTooSmallError(JazException):
    """The prompt does not fit the model's window even with no step in it."""


class ReplyError(JazException):
    """A model's reply held no code that could be run."""


class StepTimeoutError(JazException, TimeoutError):
    """A step's own code ran for longer than `exec_timeout`."""


class StepKilledError(JazException):
    """An isolated step crashed its process, or was lost with it."""


class BoundaryError(JazException, TypeError, ValueError):
    """A value cannot pass between the host and isolated code."""


class UnfinishedCallError(JazException):
    """A call was cut off by a crash, and whoever resumed the run chose not to make it again."""


class ToolCallLimitError(JazException):
    """A step called tools more often than `max_tool_calls`."""


class ForbiddenError(JazException):
    """The REPL's guard refused something that model code tried."""


class ForbiddenImportError(ForbiddenError, ImportError):
    """Model code reached for a module that is not allowed."""

    wanted: tuple[str, ...] = ()
    """The names that the import would have bound."""
