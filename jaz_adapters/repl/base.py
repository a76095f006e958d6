"""What the core needs from a REPL, and what it offers one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..tools import Tool


class Stop(BaseException):
    """Unwinds model code. The reason is kept elsewhere, so catching this changes nothing."""


class WantedType(NamedTuple):
    """What model code's `ReturnType(...)` gives: a request for the hook, never the hook itself."""

    type: Any
    max_failures: int | None = None


@dataclass(frozen=True, slots=True)
class Continued:
    """The invoke goes on. `echoed` is the value of a last bare expression."""

    error: BaseException | None = None
    echoed: Any = None


@dataclass(frozen=True, slots=True)
class Returned:
    value: Any


@dataclass(frozen=True, slots=True)
class Raised:
    error: Exception


@dataclass(frozen=True, slots=True)
class TailCall:
    """`return invoke(...)`, with what `Door.prepare` made of its arguments."""

    request: Any


Outcome = Continued | Returned | Raised | TailCall


class StepResult(NamedTuple):
    output: str
    outcome: Outcome


class Door(Protocol):
    """The only way from model code to the world."""

    is_journalled: bool
    """Whether this step may be run again on a resume, and must then come out the same."""

    def observe(self, kind: str, value: Any) -> Any:
        """Give a fresh reading of the clock or of chance. On a resume, the recorded one comes back in its place."""

    def confirm_repeat(self, action: str) -> None:
        """The step's own code is about to change a file or use the network. If it may have before, the run stops."""

    @property
    def stop_reason(self) -> BaseException | None:
        """Why no more code may run, if that is so."""

    def notice(self, error: BaseException) -> None:
        """Report an exception that model code is about to see, so that a fatal one stops the run."""

    def call_tool(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

    def prepare(self, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Any:
        """Check the arguments of a tail call."""

    def invoke(self, arguments: tuple[Any, ...], inputs: dict[str, Any]) -> Any: ...

    def invoke_all(self, calls: Iterable[Any], max_concurrency: int, return_exceptions: bool) -> list[Any]: ...

    def scope(self, values: dict[str, Any]) -> AbstractContextManager[None]: ...


class Session(ABC):
    """One namespace. Its variables last from step to step."""

    @abstractmethod
    def bind(self, variables: Mapping[str, object]) -> None:
        """Set variables. A `Tool` must be called through the door."""

    @abstractmethod
    def unbind(self, names: Iterable[str]) -> None:
        """Remove those of the variables that exist."""

    @abstractmethod
    def allow_delegation(self, allowed: bool) -> None:
        """Give or take away `invoke` and `invoke_all`."""

    @abstractmethod
    def names(self) -> list[str]:
        """The variables that exist now."""

    @abstractmethod
    def execute(self, code: str, door: Door) -> StepResult:
        """Run one step. A fault of the code is an outcome, not an exception."""

    @abstractmethod
    def start(self) -> None:
        """Take what running steps needs, such as a thread or a process."""

    @abstractmethod
    def release(self) -> None:
        """Give back what `start` took. The variables stay, and the session may be started again."""

    @abstractmethod
    def successor(self) -> Session:
        """A new, empty namespace for a tail call, to which this one's live objects can be passed."""

    def close(self) -> None:  # noqa: B027  (a session in this process has nothing to give up)
        """The variables are no longer needed."""


class BaseREPL(ABC):
    """A way to run model code. It holds settings only, so that any number of runs can share it."""

    @abstractmethod
    def describe(self) -> str:
        """One line of the prompt: what this REPL allows."""

    @abstractmethod
    def open(self) -> Session:
        """A new, empty namespace."""
