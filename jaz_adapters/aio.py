"""Async is the synchronous core on a thread of its own, with awaitables sent back to the caller's event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from .context import CURRENT, branched, current
from .event_loop import EventLoop
from .exceptions import RunCancelledError
from .run import Run
from .threads import GRACE

T = TypeVar("T")


async def on_own_thread(function: Callable[[], T]) -> T:
    """Run synchronous code that invokes. A pool would deadlock once nested calls had filled it."""
    loop = asyncio.get_running_loop()
    context = branched(current())
    run = Run(context.run, context.hooks)
    run.loop = EventLoop(loop)
    settled: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            CURRENT.set(context._replace(run=run))
            outcome = function(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(settled.set_result, outcome)

    thread = threading.Thread(target=copy_context().run, args=(work,), name="jaz-invoke", daemon=True)
    thread.start()
    try:
        value, error = await asyncio.shield(settled)
    except BaseException:
        run.abort(RunCancelledError("The task that awaited this run was cancelled."))
        run.loop.close()
        if asyncio._get_running_loop() is loop:
            await asyncio.wait([settled], timeout=GRACE)
        raise
    finally:
        if settled.done():
            thread.join()
            run.close()
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]
