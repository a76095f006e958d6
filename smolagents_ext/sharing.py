"""One agent, many callers. The first gets the agent itself, and any that comes meanwhile gets a fork."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from jaz_adapters import History

from .executor import executor_of

if TYPE_CHECKING:
    from .agent import JazAgent


class Interruptible(Protocol):
    def interrupt(self) -> None: ...


class Seat:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.is_taken = False
        self._kept_for: int | None = None
        self._others: list[Interruptible] = []
        # From before the present run, so that a fork sees nothing of its caller's.
        self._variables: dict[str, Any] = {}
        self._history = History()
        self._steps: list[Any] = []
        self._late = History()
        self._late_steps: list[Any] = []
        """Turns that forks added to the conversation, waiting for the agent to be free."""

    @contextmanager
    def taken(self, agent: JazAgent, fork: Callable[[JazAgent], JazAgent], *, reset: bool) -> Iterator[JazAgent]:
        if self._kept_for == threading.get_ident():
            self._kept_for = None
            yield agent
            return
        executor = executor_of(agent)
        with self._lock:
            if not (was_taken := self.is_taken):
                self._variables, self._history = executor.users_variables() | agent.state, agent.history
                self.is_taken, self._steps = True, list(agent.memory.steps)
            variables, history = dict(self._variables), self._history + self._late
            # The prompt is written from steps, never from the history, which keeps what callbacks have taken out.
            steps = self._steps + self._late_steps if was_taken else []
        if was_taken:
            twin = fork(agent)
            twin.state, twin.python_executor = variables, executor.on(executor.root_repl.open())
            if not reset:
                twin.jaz.remember(twin.memory, history, steps)
            try:
                with self.interruptible(twin):
                    yield twin
            finally:
                if not reset:
                    known = set(map(id, steps))
                    added = [step for step in twin.memory.steps if id(step) not in known]
                    self._add_turn(agent, twin.jaz.history[len(history) :], added)
            return
        try:
            yield agent
        finally:
            with self._lock:
                agent.jaz.remember(agent.memory, self._late, self._late_steps)
                self.is_taken, self._variables, self._steps = False, {}, []
                self._late, self._late_steps = History(), []

    def _add_turn(self, agent: JazAgent, entries: History, steps: list[Any]) -> None:
        with self._lock:
            if self.is_taken:
                self._late, self._late_steps = self._late + entries, self._late_steps + steps
            else:
                agent.jaz.remember(agent.memory, entries, steps)

    @contextmanager
    def kept_for_this_thread(self) -> Iterator[None]:
        """Let the next `run` on this thread have the seat that is already taken for it."""
        self._kept_for = threading.get_ident()
        try:
            yield
        finally:
            self._kept_for = None

    @contextmanager
    def interruptible(self, other: Interruptible) -> Iterator[None]:
        self._others.append(other)
        try:
            yield
        finally:
            self._others.remove(other)

    def interrupt(self) -> None:
        for other in list(self._others):
            other.interrupt()
