"""Getting children's steps to the consumer of a stream while their parent's code is still running.

A generator cannot yield from inside model code, so a step that delegates runs on a thread of its own. The consumer's
thread serves it: it yields what the children post, and runs the tools and callbacks, which may be tied to it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextvars import Context, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from jaz_adapters.exceptions import RunCancelledError
from jaz_adapters.run import Run
from jaz_adapters.threads import join_briefly

T = TypeVar("T")

ABANDONED = "The stream was closed before the run had ended."


class _Errand:
    """An event to yield, or a function to run."""

    def __init__(self, event: object = None, function: Callable[[], Any] | None = None) -> None:
        self.event, self.function = event, function
        self.value: Any = None
        self.error: BaseException | None = None
        self.done = threading.Event()

    def run(self) -> None:
        assert self.function is not None
        try:
            self.value = self.function()
        except BaseException as error:
            self.error = error

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Relay:
    def __init__(self) -> None:
        self._errands: SimpleQueue[_Errand | None] = SimpleQueue()
        self._worker: threading.Thread | None = None
        self._is_running_errand = False

    @property
    def is_worker(self) -> bool:
        return threading.current_thread() is self._worker

    def post(self, event: object) -> None:
        """Waits until the consumer asks for more, so that a paused stream spends nothing."""
        errand = _Errand(event)
        self._errands.put(errand)
        if not self._is_running_errand:  # The consumer's thread may be waiting for this one.
            self._wait_for(errand)

    def call(self, function: Callable[[], T]) -> T:
        """Run the function on the thread that it would have had without the relay."""
        if not self.is_worker:
            return function()
        errand = _Errand(function=partial(copy_context().run, function))
        self._errands.put(errand)
        if not self._wait_for(errand):
            raise RunCancelledError(ABANDONED)
        value: T = errand.result()
        return value

    def _wait_for(self, errand: _Errand) -> bool:
        while self._worker is not None and not errand.done.wait(0.05):
            pass
        return errand.done.is_set()

    def backlog(self) -> Iterator[Any]:
        """What was posted while nobody was serving."""
        while not self._errands.empty():
            if (errand := self._errands.get()) and errand.function is None:
                yield errand.event

    def serve(self, function: Callable[[], T], run: Run) -> Generator[Any, None, T]:
        """Run the function on a thread, and yield what is posted until it ends."""
        job = _Errand(function=function)

        def work() -> None:
            job.run()
            self._errands.put(None)

        worker = self._worker = threading.Thread(target=copy_context().run, args=(work,), name="jaz-step", daemon=True)
        try:
            worker.start()
            while errand := self._errands.get():
                if errand.function is None:
                    yield errand.event
                else:
                    self._is_running_errand = True
                    errand.run()
                    self._is_running_errand = False
                errand.done.set()
        except BaseException as error:
            run.abort(RunCancelledError(ABANDONED) if isinstance(error, GeneratorExit) else error)
            raise
        finally:
            self._worker = None
            join_briefly([worker])
        value: T = job.result()
        return value


def within(context: Context, events: Generator[T, None, None]) -> Generator[T, None, None]:
    """Resume the generator in a context of its own, whichever thread asks, so that none of it leaks out."""
    try:
        while True:
            try:
                event = context.run(next, events)
            except StopIteration:
                return
            yield event
    finally:
        context.run(events.close)
