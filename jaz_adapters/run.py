"""Stopping. Each invoke has a `Run`, and the runs form a tree; once one has an error, nothing below it starts."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, TypeVar

from .exceptions import RunCancelledError
from .fatal import mark_fatal

if TYPE_CHECKING:
    from .event_loop import EventLoop

T = TypeVar("T")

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
        if (error := self.error if self.parent else self._error) is not None:
            raise error

    def abort(self, error: BaseException) -> None:
        """Stop this run and those below it."""
        if self._error is None:
            self._error = error

    def halt(self, error: BaseException, hook: object = None) -> None:
        """Stop the tree: as far up as model code goes, or as the hook that failed reaches."""
        mark_fatal(error)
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
