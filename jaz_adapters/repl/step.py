"""One running step: its clock, its count of tool calls, and the threads that it runs on."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from decimal import Context, getcontext, setcontext
from math import inf
from time import monotonic
from typing import Any, TypeVar

from ..exceptions import JazException, RunCancelledError, StepTimeoutError, ToolCallLimitError
from ..threads import join_briefly
from .base import Door, Returned, Stop
from .output import Output

T = TypeVar("T")

ACTIVE: ContextVar[Step | None] = ContextVar("jaz_step", default=None)
"""The step whose own code is running. It is None inside a tool, a hook or a model call."""


class Strand:
    """A step's presence on one thread."""

    __slots__ = ("away", "step", "stopping_since")

    def __init__(self, step: Step) -> None:
        self.step = step
        self.away = False
        self.stopping_since: float | None = None


strands: dict[int, Strand] = {}
"""The innermost strand on each thread."""

aiming = threading.Lock()
"""Held while the watchdog picks a thread and interrupts it, so that the thread cannot leave its strand meanwhile."""


class Step:
    """`arithmetic` is the session's own decimal context, so that its precision reaches neither caller nor tools."""

    def __init__(
        self, door: Door, output: Output, timeout: float | None, max_tool_calls: int, arithmetic: Context | None = None
    ) -> None:
        self._hosts_arithmetic = getcontext()
        self.arithmetic = arithmetic or self._hosts_arithmetic.copy()
        self.door = door
        self.output = output
        self.error: JazException | None = None
        self.answer: Returned | None = None
        self.raised: BaseException | None = None
        self.echoed: Any = None
        self.workers: set[Any] = set()  # The threads and thread pools that its code started.
        self._timeout = timeout
        self._max_tool_calls = max_tool_calls
        self._tool_calls = 0
        self._clock = threading.Lock()
        self._deadline = inf if timeout is None else monotonic() + timeout
        self._away = 0
        self._left_at = 0.0

    @property
    def is_stopping(self) -> bool:
        return self.error is not None or self.door.stop_reason is not None

    def check(self) -> None:
        if self.error is not None or self.door.stop_reason is not None:
            raise Stop

    def run(self, function: Callable[[], T]) -> T:
        """Run model code on this thread, where the watchdog can reach it."""
        thread = threading.get_ident()
        outer = strands.get(thread)
        token = ACTIVE.set(self)
        setcontext(self.arithmetic)
        strands[thread] = Strand(self)
        try:
            return function()
        finally:
            # An interruption that was already on its way can land in the first attempt, but only one can.
            try:
                _leave(thread, outer)
            except Stop:
                _leave(thread, outer)
            ACTIVE.reset(token)
            self.arithmetic = getcontext()
            setcontext(self._hosts_arithmetic)

    def outside(self, function: Callable[..., T], *args: Any) -> T:
        """Run a tool or a child: off the clock, and never interrupted."""
        strand = strands.get(threading.get_ident()) or Strand(self)
        was_away, strand.away = strand.away, True
        token, arithmetic = ACTIVE.set(None), getcontext()
        setcontext(self._hosts_arithmetic)
        with self._clock:
            if not self._away:
                self._left_at = monotonic()
            self._away += 1
        try:
            # After `away` is set: the watchdog decides to stop first and reads `away` second, so one sees the other.
            self.check()
            return function(*args)
        finally:
            with self._clock:
                self._away -= 1
                if not self._away:
                    self._deadline += monotonic() - self._left_at
            ACTIVE.reset(token)
            setcontext(arithmetic)
            strand.away = was_away
            self.check()

    def count_tool_call(self) -> None:
        self._tool_calls += 1
        if self._tool_calls > self._max_tool_calls:
            self.error = self.error or tool_call_limit(self._max_tool_calls)

    def watch_clock(self, extra: float = 0.0) -> None:
        """Stop the step if its time is up. `extra` is time that its code ran inside a tool, as a callback."""
        with self._clock:
            self._deadline -= extra
            late = (self._left_at if self._away else monotonic()) > self._deadline
        if late and self.error is None:
            self.error = StepTimeoutError(
                f"The step timed out after {self._timeout:g} s and was stopped. Variables set so far are kept. "
                "Do less in one step. (The limit is the REPL's exec_timeout.)"
            )

    def stop_workers(self) -> None:
        self.error = self.error or RunCancelledError("The invoke ended while this thread was running.")
        threads: list[threading.Thread] = []
        for worker in list(self.workers):
            if isinstance(worker, threading.Thread):
                threads.append(worker)
            else:
                worker.shutdown(wait=False, cancel_futures=True)
                threads += worker._threads
        join_briefly(threads)


def tool_call_limit(most: int) -> ToolCallLimitError:
    return ToolCallLimitError(
        f"The step was stopped after {most:,} tool calls. Do less in one step. "
        "(The limit is the REPL's max_tool_calls.)"
    )


def _leave(thread: int, outer: Strand | None) -> None:
    with aiming:
        if outer is None:
            strands.pop(thread, None)
        else:
            strands[thread] = outer
    _take_interruption()


def _take_interruption() -> None:
    """CPython delivers a pending exception when a Python function starts."""


def uninterrupted(action: Callable[[], T]) -> T:
    """Do something brief for the active step: on its clock, but never stopped halfway."""
    step = ACTIVE.get()
    if step is None:
        return action()
    strand = strands.get(threading.get_ident()) or Strand(step)
    was_away, strand.away = strand.away, True
    try:
        step.check()
        return action()
    finally:
        strand.away = was_away


def check_active() -> None:
    if step := ACTIVE.get():
        step.check()


def active_output() -> Output | None:
    step = ACTIVE.get()
    return step.output if step else None
