"""Which errors model code must not be able to carry on after."""

from __future__ import annotations

import signal
import traceback
from contextlib import suppress

from .exceptions import FatalError
from .hosts import active_hosts

_MARK = "__jaz_fatal__"


def is_fatal(error: BaseException) -> bool:
    if isinstance(error, FatalError | KeyboardInterrupt) or _MARK in vars(error):
        return True
    if isinstance(error, Exception):
        return any(host.is_control_flow(error) for host in active_hosts())
    return _came_from_signal(error)


def mark_fatal(error: BaseException) -> None:
    with suppress(AttributeError):
        setattr(error, _MARK, True)


def _came_from_signal(error: BaseException) -> bool:
    """A server's SIGTERM handler calls `sys.exit` inside whatever code is running, and that exit is real."""
    if type(error).__module__.startswith(__package__):
        return False
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
