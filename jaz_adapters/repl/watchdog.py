"""One thread that stops runaway model code, wherever it runs.

It raises `Stop` in the runaway's thread, so model code needs no checks in its loops and runs at CPython's speed.
The thread, and the routing of the standard streams, exist only while some session is started
or a thread that model code started is running.
"""

from __future__ import annotations

import gc
import inspect
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from types import FrameType

from ..tools import STEP_FILE_PREFIX
from .base import Stop
from .output import restore_streams, route_streams
from .step import Step, Strand, active_output, aiming, strands

TICK = 0.02
_PATIENCE = 30.0
"""The seconds that a stop waits for code that should finish."""


class _Watchdog:
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._running: tuple[threading.Thread, threading.Lock] | None = None

    def hold(self) -> None:
        with self._lock:
            if self._running is None:
                wanted = threading.Lock()
                wanted.acquire()
                thread = threading.Thread(target=_patrol, args=(wanted,), name="jaz-watchdog", daemon=True)
                thread.start()
                self._running = thread, wanted
            self._holders += 1
            route_streams(active_output)

    def release(self) -> None:
        with self._lock:
            self._holders = max(self._holders - 1, 0)
            if self._holders or self._running is None:
                return
            (thread, wanted), self._running = self._running, None
            restore_streams()
            wanted.release()
        thread.join()


watchdog = _Watchdog()


def _patrol(wanted: threading.Lock) -> None:
    while not wanted.acquire(timeout=TICK):
        if strands:
            with aiming:
                _inspect_threads()


def _current_frames() -> dict[int, FrameType]:
    """On 3.11 a collection can start inside this call, under the lock that a new thread needs, and hang the process."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        if was_enabled:
            gc.enable()


def _inspect_threads() -> None:
    frames = _current_frames()
    for thread, strand in strands.copy().items():  # `list` could start a collection, and let the dict change.
        step = strand.step
        in_callback = strand.away and thread in frames and _is_model_frame(frames[thread])
        step.watch_clock(TICK if in_callback else 0.0)
        if step.error is not None if in_callback else step.is_stopping:
            interrupt = _async_exception_setter()  # First, so that nothing slow comes between looking and firing.
            if _may_interrupt(thread, strand):
                interrupt(thread, Stop)
    frames.clear()  # It holds this very frame, and the cycle would keep every other frame's variables alive.


def _may_interrupt(thread: int, strand: Strand) -> bool:
    frame: FrameType | None = _current_frames().get(thread)
    if frame is None or _is_model_frame(frame):
        return frame is not None
    if strand.away:
        return False
    if frame.f_globals.get("__package__") == __package__:
        return False  # The REPL's own code may be holding a lock, and soon returns to the model's.
    should_finish = False
    while frame is not None and not _is_model_frame(frame) and frame.f_code is not Step.run.__code__:
        should_finish = should_finish or _should_finish(frame)
        frame = frame.f_back
    strand.patience += TICK
    return not should_finish or strand.patience > _PATIENCE


def _should_finish(frame: FrameType) -> bool:
    """Whether an exception in this call would do harm that outlasts the step.

    Keep the cases narrow. A loop that waits for I/O is only ever seen at that wait, and would use up all the patience.
    """
    code, package = frame.f_code, frame.f_globals.get("__name__", "").partition(".")[0]
    if package == "importlib" or code.co_name in ("__enter__", "__exit__", "__del__"):
        return True  # A package would stay half imported, a lock held, or a resource open.
    if package == "logging" and code.co_name in ("acquire", "release", "_acquireLock", "_releaseLock"):
        return True
    if package == "threading" and code.co_name == "start":
        # On 3.11 a thread that has not run yet would get the exception, and this one would wait for it for ever.
        return getattr(frame.f_locals.get("self"), "ident", None) is None
    is_library = package in sys.stdlib_module_names or "-packages" in code.co_filename
    is_generator = code.co_flags & inspect.CO_GENERATOR  # It runs only because model code keeps asking.
    # The user's code can be reached without the door: a function in a dict, a method of a dataclass.
    return not (is_library or is_generator or package == "jaz_adapters")


def _is_model_frame(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(STEP_FILE_PREFIX)


@cache
def _async_exception_setter() -> Callable[[int, type[BaseException]], int]:
    import ctypes

    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)
    return prototype(("PyThreadState_SetAsyncExc", ctypes.pythonapi))
