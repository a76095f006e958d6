"""A worker's processes, from the outside. Neither sending nor receiving blocks for longer than it is told to.

Two sockets lead to a worker. Frames pass over one. The other is its lifeline: a new socket for frames sent along it
wakes the worker's snapshot, and the worker ends when it closes, as it does when this process dies.
"""

from __future__ import annotations

import os
import select
import socket
import subprocess
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

_CHUNK = 1 << 16
_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class Transport(Protocol):
    grace: float
    """The seconds that the worker gets, past a time limit, to stop by itself and say so."""

    round_trip: float
    """The most seconds of each call to the host that are put down to the wire, and not to the step."""

    def send(self, data: bytes) -> None:
        """Queue the data. What cannot go at once goes during `receive`."""

    def receive(self, timeout: float) -> bytes | None:
        """What has arrived, which may be nothing. None means that the worker has gone."""

    def restart(self) -> None:
        """Have the snapshot kill the worker and take its place. What the old one sent can still be received."""

    def reconnect(self) -> None:
        """Turn to the worker that `restart` made."""

    def close(self) -> str:
        """End the worker. Gives what it printed if it failed to start."""


class WorkerProcess:
    grace = 2.0
    round_trip = 0.002

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], files: Sequence[int] = ()) -> None:
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._outbox: deque[memoryview] = deque()
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115  (`close` closes it)
        self._lifeline, far_lifeline = socket.socketpair()
        self._socket = self._new_socket()
        self._next: socket.socket | None = None
        _sockets.add(self._lifeline)
        with far_lifeline:
            self._process = subprocess.Popen(
                command,
                env=environment,
                pass_fds=files,
                stdin=far_lifeline.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._complaints,
                start_new_session=True,  # Ctrl-C is the host's to handle.
            )

    def send(self, data: bytes) -> None:
        self._outbox.append(memoryview(data))
        self._flush()

    def _flush(self) -> None:
        outbox = self._outbox
        with self._lock:
            try:
                while outbox:
                    if rest := outbox[0][self._socket.send(outbox[0], socket.MSG_NOSIGNAL) :]:
                        outbox[0] = rest
                    else:
                        outbox.popleft()
            except BlockingIOError:
                pass
            except OSError:  # `receive` finds that it has gone.
                outbox.clear()

    def receive(self, timeout: float) -> bytes | None:
        try:
            poll = select.poll()
            poll.register(self._socket, select.POLLIN | (select.POLLOUT if self._outbox else 0))
            poll.poll(timeout * 1000)
            if self._outbox:
                self._flush()
            return self._socket.recv(_CHUNK) or None
        except BlockingIOError:
            return b""
        except (OSError, ValueError):
            return None

    def restart(self) -> None:
        self._next = self._new_socket()

    def _new_socket(self) -> socket.socket:
        """Sent and not inherited, so that only the worker has the far end, and its death closes it."""
        near, far = socket.socketpair()
        near.setblocking(False)
        _sockets.add(near)
        with far, suppress(OSError):
            socket.send_fds(self._lifeline, [b"!"], [far.fileno()], socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
        return near

    def reconnect(self) -> None:
        assert self._next is not None
        with self._lock:
            self._outbox.clear()
            self._socket.close()
            self._socket, self._next = self._next, None

    def close(self) -> str:
        if os.getpid() != self._owner or self._complaints.closed:
            return ""
        for end in filter(None, (self._lifeline, self._socket, self._next)):
            end.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._complaints as complaints:
            complaints.seek(0)
            return complaints.read(2_000).decode(errors="replace").strip()


def _let_go_of_workers() -> None:
    """A fork of the host must neither keep the host's workers alive nor talk to them."""
    for end in list(_sockets):
        end.close()


os.register_at_fork(after_in_child=_let_go_of_workers)
