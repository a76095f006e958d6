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
from time import monotonic
from types import FrameType

from ..tools import STEP_FILE_PREFIX
from .base import Stop
from .output import restore_streams, route_streams
from .step import Step, Strand, active_output, aiming, strands

TICK = 0.02
_LONG_PATIENCE = 30.0
_SHORT_PATIENCE = 1.0
# An exception in one of these leaves a package half imported, or a lock of the whole process held.
_FRAGILE = {
    "importlib": ("_load_unlocked", "_get_module_lock", "_lock_unlock_module", "cb", "acquire", "release"),
    "logging": ("_acquireLock", "_releaseLock", "acquire", "release"),
}


class _Watchdog:
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._running: tuple[threading.Thread, threading.Lock] | None = None

    def hold(self, *, routes_streams: bool = True) -> None:
        with self._lock:
            if self._running is None:
                wanted = threading.Lock()
                wanted.acquire()
                thread = threading.Thread(target=_patrol, args=(wanted,), name="jaz-watchdog", daemon=True)
                thread.start()
                self._running = thread, wanted
            self._holders += 1
            if routes_streams:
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
    patience = 0.0
    while frame is not None and not _is_model_frame(frame) and frame.f_code is not Step.run.__code__:
        patience = max(patience, _patience_with(frame))
        frame = frame.f_back
    strand.stopping_since = strand.stopping_since or monotonic()
    return monotonic() - strand.stopping_since >= patience


def _patience_with(frame: FrameType) -> float:
    """The seconds that a stop waits for this call, because an exception in it would do harm that outlasts the step.

    Keep the cases narrow. A loop that waits for I/O is only ever seen at that wait, and would use up all the patience.
    """
    code, package = frame.f_code, frame.f_globals.get("__name__", "").partition(".")[0]
    is_library = package in sys.stdlib_module_names or "-packages" in code.co_filename or package == "jaz_adapters"
    is_generator = code.co_flags & inspect.CO_GENERATOR  # It runs only because model code keeps asking.
    # The user's code can be reached without the door: a function in a dict, a method of a dataclass.
    if not (is_library or is_generator) or code.co_name in _FRAGILE.get(package, ()):
        return _LONG_PATIENCE
    if package == "threading" and code.co_name == "start":
        # On 3.11 a thread that has not run yet would get the exception, and this one would wait for it for ever.
        # Not `ident`, a property that can raise.
        return _LONG_PATIENCE if getattr(frame.f_locals.get("self"), "_ident", None) is None else 0.0
    # These take or give back a lock or a resource, but may also be waiting for one.
    return _SHORT_PATIENCE if code.co_name in ("__enter__", "__exit__", "__del__") else 0.0


def _is_model_frame(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(STEP_FILE_PREFIX)


@cache
def _async_exception_setter() -> Callable[[int, type[BaseException]], int]:
    import ctypes

    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)
    return prototype(("PyThreadState_SetAsyncExc", ctypes.pythonapi))
