"""A sleeping fork of the worker, which takes over with every variable as it was if the worker has to be killed."""

from __future__ import annotations

import os
import select
import signal
import socket
import warnings
from contextlib import suppress


class Snapshots:
    def __init__(self, lifeline: int) -> None:
        self._lifeline = socket.socket(fileno=lifeline)
        self._latest: int | None = None
        self._dying: list[int] = []
        # Python warns of forks beside threads. The caller holds every lock that the other threads use.
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=__name__)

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
        poll = select.poll()
        poll.register(self._lifeline, select.POLLIN)
        while True:
            poll.poll()  # Not in `recv`, where a snapshot that has been killed could still take the message.
            _, sockets, _, _ = socket.recv_fds(self._lifeline, 1, 1)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker, signal.SIGKILL)
            if not sockets:
                os._exit(0)
            with suppress(ChildProcessError):
                os.waitpid(worker, 0)
            snapshot = os.getpid()
            if not (worker := os.fork()):
                os.setpgid(0, 0)
                os.set_inheritable(sockets[0], False)
                self._latest, self._dying = snapshot, []
                return socket.socket(fileno=sockets[0])
            os.close(sockets[0])


def _is_reaped(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] != 0
    except ChildProcessError:
        return True
