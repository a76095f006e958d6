"""Stopping. Each invoke has a `Run`, and the runs form a tree; once one has an error, nothing below it starts."""

from __future__ import annotations

import signal
import threading
import time
import traceback
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from .exceptions import FatalError, RunCancelledError
from .hosts import active_hosts

if TYPE_CHECKING:
    from .event_loop import EventLoop

T = TypeVar("T")

_FATAL_MARK = "__jaz_fatal__"
_starting_loop = threading.Lock()


class Run:
    """`delegated` means that the parent's model code started this run, so that a fatal error here is fatal there.

    A run that a tool starts is the tool's own business: it may catch the error of a budget that it set itself.
    """

    closed: bool

    def __init__(self, parent: Run | None = None, hooks: Sequence[object] = (), *, delegated: bool = False) -> None:
        self.parent = parent if parent is not None and not parent.closed else None
        self.hooks = hooks
        self.delegated = delegated
        self.closed = False
        self.loop: EventLoop | None = None
        self._error: BaseException | None = None

    @property
    def error(self) -> BaseException | None:
        parent = self.parent
        if self._error is not None or parent is None:
            return self._error
        if parent.closed and self.delegated and not self.closed:
            return parent.error or RunCancelledError("The invoke that started this one has ended.")
        return parent.error

    def check(self) -> None:
        if (error := self.error) is not None:
            raise error

    def abort(self, error: BaseException) -> None:
        """Stop this run and those below it."""
        if self._error is None:
            self._error = error

    def halt(self, error: BaseException, hook: object = None) -> None:
        """Stop the tree: as far up as model code goes, or as the hook that failed reaches."""
        with suppress(AttributeError):
            setattr(error, _FATAL_MARK, True)
        run = self
        while run.parent is not None and (run.delegated or any(hook is held for held in run.parent.hooks)):
            run = run.parent
        run.abort(error)

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and self.error is None:
            time.sleep(min(left, 0.02))
        self.check()

    def callers_loop(self) -> EventLoop | None:
        """The loop of the `ainvoke` above this run, unless it cannot serve it."""
        if self.loop is not None and self.loop.is_borrowed:
            return self.loop if self.loop.can_serve_this_thread() else None
        return self.parent.callers_loop() if self.parent else None

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        """Await on the caller's loop, or else on one that lasts for the tree, as an async client needs."""
        from .event_loop import EventLoop

        if loop := self.callers_loop():
            return loop.wait_for(awaitable)
        if self.closed:
            with EventLoop.private() as loop:
                return loop.wait_for(awaitable)
        owner = self
        while (
            (parent := owner.parent) and not parent.closed and (not parent.loop or parent.loop.can_serve_this_thread())
        ):
            owner = parent
        with _starting_loop:
            loop = owner.loop = owner.loop or EventLoop.private()
        return loop.wait_for(awaitable)

    def close(self) -> None:
        self.closed = True
        if self.loop is not None:
            self.loop.close()


def is_fatal(error: BaseException) -> bool:
    """Whether model code must not be able to carry on after this error."""
    if isinstance(error, FatalError | KeyboardInterrupt) or _FATAL_MARK in vars(error):
        return True
    if isinstance(error, Exception):
        return any(host.is_control_flow(error) for host in active_hosts())
    return _came_from_signal(error)


def _came_from_signal(error: BaseException) -> bool:
    """A server's SIGTERM handler calls `sys.exit` inside whatever code is running, and that exit is real."""
    if type(error).__module__.startswith(__package__):
        return False
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
