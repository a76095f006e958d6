"""Waiting for an awaitable from synchronous code."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from .exceptions import RunCancelledError
from .threads import join_briefly

T = TypeVar("T")

_Outcome = tuple[Any, BaseException | None]
_CANCELLED: _Outcome = object(), None


class EventLoop:
    """A loop that other threads wait on."""

    def __init__(self, loop: asyncio.AbstractEventLoop, stop: Callable[[], None] | None = None) -> None:
        self._loop = loop
        self._stop = stop
        self._waiting: set[SimpleQueue[_Outcome]] = set()
        self._closed = False
        self.is_borrowed = stop is None

    @classmethod
    def private(cls) -> EventLoop:
        started: Future[asyncio.AbstractEventLoop] = Future()
        stopping: Future[None] = Future()

        async def serve() -> None:
            started.set_result(asyncio.get_running_loop())
            await asyncio.wrap_future(stopping)

        thread = threading.Thread(target=lambda: asyncio.run(serve()), name="jaz-loop", daemon=True)
        thread.start()

        def stop() -> None:
            stopping.set_result(None)
            join_briefly([thread])

        return cls(started.result(), stop)

    def can_serve_this_thread(self) -> bool:
        """False on the loop's own thread, where waiting for it would never end."""
        return asyncio._get_running_loop() is not self._loop

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        """Not by `run_coroutine_threadsafe`, whose two chained futures cost as much as the rest of a step."""
        mailbox: SimpleQueue[_Outcome] = SimpleQueue()
        tasks: list[asyncio.Task[None]] = []

        async def settle() -> None:
            # As a value, because a task that raises SystemExit or KeyboardInterrupt takes its loop down.
            try:
                mailbox.put(_CANCELLED if self._closed else (await awaitable, None))
            except BaseException as error:
                mailbox.put((None, error))

        self._loop.call_soon_threadsafe(lambda: tasks.append(self._loop.create_task(settle())))
        self._waiting.add(mailbox)
        outcome = _CANCELLED
        try:
            outcome = self._receive(mailbox)
        finally:
            self._waiting.discard(mailbox)
            if outcome is _CANCELLED:
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        if outcome is _CANCELLED:
            raise RunCancelledError("The run was cancelled.")
        value, error = outcome
        if error is not None:
            raise error
        return value  # type: ignore[no-any-return]

    def _receive(self, mailbox: SimpleQueue[_Outcome]) -> _Outcome:
        while not (self._closed or self._loop.is_closed()) or not mailbox.empty():
            with suppress(Empty):
                return mailbox.get(timeout=0.5)
        return _CANCELLED

    def close(self) -> None:
        """Cancel what is in flight, and stop the loop if it is our own."""
        if self._closed:
            return
        self._closed = True
        for mailbox in list(self._waiting):
            mailbox.put(_CANCELLED)
        if self._stop is not None:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
