"""A sleeping fork of the worker, which takes over with every variable as it was if the worker has to be killed."""

from __future__ import annotations

import mmap
import os
import select
import signal
import socket
import warnings
from contextlib import suppress

_HEADROOM = 16 << 20


class Snapshots:
    def __init__(self, lifeline: int) -> None:
        self._lifeline = socket.socket(fileno=lifeline)
        self._latest: int | None = None
        self._dying: list[int] = []
        # Python warns of forks beside threads. The caller holds every lock that the other threads use.
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=__name__)

    def next_socket(self) -> socket.socket | None:
        """The host's next socket for frames, or None once the host has gone."""
        poll = select.poll()
        poll.register(self._lifeline, select.POLLIN)
        poll.poll()  # Not in `recv`, where a snapshot that has been killed could still take the message.
        try:
            (descriptor,) = socket.recv_fds(self._lifeline, 1, 1)[1]
        except (OSError, ValueError):
            return None
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def take(self, frames: socket.socket) -> socket.socket | None:
        """Gives None now. In each worker that is later made from the snapshot, it gives the new socket for frames."""
        if self._latest is not None:
            with suppress(ProcessLookupError):
                os.kill(self._latest, signal.SIGKILL)
            self._dying = [pid for pid in (*self._dying, self._latest) if not _is_reaped(pid)]
            self._latest = None
        worker = os.getpid()
        if snapshot := os.fork():
            self._latest = snapshot
            os.setpgid(snapshot, snapshot)
            return None
        try:
            frames.close()  # The host learns of the worker's death from this socket's end.
            return self._stand_by(worker)
        except BaseException:
            os._exit(1)

    def _stand_by(self, worker: int) -> socket.socket:
        while True:
            frames = self.next_socket()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker, signal.SIGKILL)
            if frames is None:
                os._exit(0)
            with suppress(ChildProcessError):
                os.waitpid(worker, 0)
            snapshot = os.getpid()
            if not (worker := os.fork()):
                os.setpgid(0, 0)
                self._latest, self._dying = snapshot, []
                return frames
            frames.close()


def has_headroom() -> bool:
    """Whether there is enough memory left to go on working. A snapshot without it would be no way back."""
    try:
        mmap.mmap(-1, _HEADROOM, mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        return False
    return True


def _is_reaped(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] != 0
    except ChildProcessError:
        return True
