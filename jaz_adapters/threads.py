"""Waiting for threads that were told to stop."""

import threading
import time
from collections.abc import Iterable

GRACE = 1.0
"""The seconds that a cancelled caller waits for its threads. One in a long call ends later, and starts nothing."""


def join_briefly(threads: Iterable[threading.Thread]) -> None:
    end = time.monotonic() + GRACE
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(max(end - time.monotonic(), 0))
