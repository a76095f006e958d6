"""Waiting for an awaitable from synchronous code."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, Self, TypeVar

from .exceptions import RunCancelledError
from .threads import join_briefly

T = TypeVar("T")


class EventLoop:
    """A loop that other threads wait on."""

    def __init__(self, loop: asyncio.AbstractEventLoop, stop: Callable[[], None] | None = None) -> None:
        self._loop = loop
        self._stop = stop
        self._waiting: set[Future[Any]] = set()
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
        async def settle() -> tuple[Any, BaseException | None]:
            # As a value, because a task that raises SystemExit or KeyboardInterrupt takes its loop down.
            try:
                if not self._closed:
                    return await awaitable, None
            except BaseException as error:
                return None, error
            raise asyncio.CancelledError

        future = asyncio.run_coroutine_threadsafe(settle(), self._loop)
        self._waiting.add(future)
        try:
            while not future.done() and not self._closed and not self._loop.is_closed():
                with suppress(TimeoutError):
                    future.result(timeout=0.5)
            value, error = future.result(timeout=0)
        except (CancelledError, TimeoutError):
            raise RunCancelledError("The run was cancelled.") from None
        finally:
            self._waiting.discard(future)
            future.cancel()
        if error is not None:
            raise error
        return value  # type: ignore[no-any-return]

    def close(self) -> None:
        """Cancel what is in flight, and stop the loop if it is our own."""
        if self._closed:
            return
        self._closed = True
        for future in list(self._waiting):
            future.cancel()
        if self._stop is not None:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
