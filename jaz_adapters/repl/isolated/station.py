"""The part of the kernel transport that lives in the kernel. It starts workers there, and passes their bytes on.

It is loaded apart from the rest of the package, and may import only `process`.
"""

from __future__ import annotations

import base64
import os
import sys
import time

from .process import WorkerProcess

_MOST_AT_ONCE = 4 << 20


class Station:
    """Each method leaves its answer in the station's repr. A kernel keeps every result, and this way it keeps one."""

    def __init__(self) -> None:
        self._workers: dict[str, WorkerProcess] = {}
        self._answer = ""

    def __repr__(self) -> str:
        return f"jaz:{self._answer}:jaz"

    def launch(self, name: str) -> Station:
        boot = os.path.join(os.path.dirname(__file__), "boot.py")
        self._workers[name] = WorkerProcess([sys.executable, "-BP", boot, "0", *sys.path], os.environ)
        return self._say(b"")

    def exchange(self, name: str, sent: str, wait: float) -> Station:
        worker, received, end = self._workers[name], bytearray(), time.monotonic() + wait
        if sent:
            worker.send(base64.b64decode(sent))
        while len(received) < _MOST_AT_ONCE:
            # A little longer once something has come, since frames come in bursts and each call here is slow.
            data = worker.receive(0.005 if received else max(end - time.monotonic(), 0))
            if data is None and not received:
                self._answer = "gone"
                return self
            if not data and (received or time.monotonic() >= end):
                break
            received += data or b""
        return self._say(received)

    def restart(self, name: str) -> Station:
        self._workers[name].restart()
        return self._say(b"")

    def reconnect(self, name: str) -> Station:
        self._workers[name].reconnect()
        return self._say(b"")

    def close(self, name: str) -> Station:
        return self._say(self._workers.pop(name).close().encode())

    def _say(self, data: bytes | bytearray) -> Station:
        self._answer = "=" + base64.b64encode(data).decode()
        return self
