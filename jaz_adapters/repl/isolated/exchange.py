"""The worker's end of the wire: which thread serves what, and when a snapshot is taken.

A fork keeps only its own thread. So the main thread serves all that it can, children nested inside their parents,
and it takes a snapshot whenever no other thread is at work. What happens after a snapshot, the host can replay.
"""

from __future__ import annotations

import os
import select
import socket
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple

from ..step import aiming, strands
from ..watchdog import TICK
from .snapshots import Snapshots, has_headroom
from .wire import NOTICE, REPLY, REQUEST, Body, Frame, FrameReader, Mailroom

_CHUNK = 1 << 16
_MOST_TO_REPLAY = 8 << 20
_THREAD_STACK = 2 << 20  # Stacks count towards the memory limit.


class Outgoing(NamedTuple):
    """`exports` are the live objects that the body refers to. They are kept under the frame's number."""

    body: Body
    exports: Sequence[object] = ()


class Incoming(NamedTuple):
    """A frame from the host, already decoded. `act` serves a request, or gives a reply's value."""

    kind: int
    serial: int
    act: Callable[[], Any]


class Exchange(ABC):
    def __init__(self, lifeline: int) -> None:
        self.kept: dict[int, Sequence[Any]] = {}
        """What the host refers to: exports under a frame's number, and copies under negative keys of the host's."""
        self.wants_snapshot = True
        self._snapshots = Snapshots(lifeline)
        self._mailroom = Mailroom(self._read)
        self._sending = threading.Lock()
        self._main = threading.get_ident()
        self._inbox: deque[Incoming] = deque()
        self._boxes: dict[int, tuple[int, deque[Incoming]]] = {}
        self._unwanted: list[int] = []
        self._is_idle, self._is_replaying = True, False
        self._helpers = self._running = 0
        self._last_sent = self._last_read = self._unsaved = 0
        threading.stack_size(_THREAD_STACK)
        self._connect(self._snapshots.next_socket() or sys.exit())

    @abstractmethod
    def receive(self, frame: Frame) -> Callable[[], Any]:
        """Decode a frame. Frames are decoded in their order, since one may define what the next refers to."""

    @abstractmethod
    def take_releases(self) -> list[Any]:
        """The host's objects that are no longer referred to here."""

    @abstractmethod
    def restart_threads(self) -> None:
        """Called in a worker that was made from a snapshot."""

    def serve(self) -> None:
        while True:
            if incoming := self._mailroom.take(self._inbox, None):
                self._answer(incoming, is_outermost=True)
                del incoming

    def ask(self, kind: int, to: int, outgoing: Outgoing) -> Any:
        """Send a request, and serve what the host asks of this thread until the reply comes."""
        box: deque[Incoming] = deque()
        with self._sending:
            entry = self._boxes[self._last_sent + 1] = threading.get_ident(), box
            self._send(kind, to, outgoing)
        try:
            while True:
                if incoming := self._mailroom.take(box, None):
                    if incoming.kind == REPLY:
                        return incoming.act()
                    self._answer(incoming, is_outermost=False)
        finally:
            with self._sending:  # A replay may have given it another number.
                del self._boxes[next(serial for serial, held in reversed(self._boxes.items()) if held is entry)]

    def forget(self, keys: Sequence[int]) -> None:
        """Not during a replay, which holds some frames back until after those that followed them."""
        self._unwanted += keys
        while self._unwanted and not self._is_replaying:
            self.kept.pop(self._unwanted.pop(), None)

    def _answer(self, incoming: Incoming, *, is_outermost: bool) -> None:
        with self._sending:
            self._running += 1
        outgoing = None
        with suppress(MemoryError):
            outgoing = Context().run(incoming.act)
        if outgoing is None or not has_headroom():
            os._exit(1)  # The snapshot takes over, without what filled the memory.
        with self._sending:
            # Before the reply, so that the host's next request finds this thread free.
            self._running -= 1
            if is_outermost and threading.get_ident() == self._main:
                self._is_idle = True
            elif is_outermost:
                self._helpers -= 1
            self._send(REPLY, incoming.serial, outgoing)

    def _send(self, kind: int, to: int, outgoing: Outgoing) -> None:
        data = Frame(kind, self._last_sent + 1, to, outgoing.body).pack()
        self._last_sent += 1
        if outgoing.exports:
            self.kept[self._last_sent] = outgoing.exports
        try:
            self._socket.sendall(data)
        except OSError:
            os._exit(1)

    def _connect(self, frames: socket.socket) -> None:
        self._socket, self._reader, self._poll = frames, FrameReader(is_bounded=False), select.poll()
        self._poll.register(frames, select.POLLIN)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        """Read while every other thread is running model code, so that a stop or another step is not kept waiting."""
        nothing: deque[None] = deque()
        while True:
            time.sleep(TICK)
            if self._running > len(self._boxes) and not self._mailroom.is_read:
                self._mailroom.take(nothing, 0)

    def _read(self, timeout: float | None) -> None:
        try:
            self._save_if_possible()
            while (frame := self._reader.take()) is None:
                if timeout is not None and not self._poll.poll(timeout):
                    return
                if not (data := self._socket.recv(_CHUNK)):
                    os._exit(0)
                self._reader.feed(data)
                self._unsaved += len(data)
            if not self._save_if_possible():
                self._deliver(frame)
        except Exception:  # A frame has been lost, most likely for want of memory. The snapshot takes over.
            os._exit(1)

    def _deliver(self, frame: Frame) -> None:
        self._last_read = max(self._last_read, frame.serial)
        if frame.kind == NOTICE and not frame.serial:
            return self._steer(*frame.body.parse())
        incoming = Incoming(frame.kind, frame.serial, self.receive(frame))
        self.wants_snapshot |= self._unsaved > _MOST_TO_REPLAY
        if frame.kind == NOTICE:
            incoming.act()
        elif waiting := self._boxes.get(frame.to):
            waiting[1].append(incoming)
        elif frame.kind == REQUEST:
            with self._sending:
                was_idle, self._is_idle = self._is_idle, False
                self._helpers += not was_idle
            if was_idle:
                self._inbox.append(incoming)
            else:
                threading.Thread(target=partial(self._answer, incoming, is_outermost=True), daemon=True).start()

    def _steer(self, order: str, *numbers: int) -> None:
        """The notices of a replay."""
        with self._sending:
            if order == "count_from":
                self._last_sent = numbers[0]
            elif order == "rename":
                tables: list[dict[int, Any]] = [self._boxes, self.kept]
                for table in tables:
                    if numbers[0] in table:
                        table[numbers[1]] = table.pop(numbers[0])
            else:
                self._is_replaying, self.wants_snapshot = False, True

    def _save_if_possible(self) -> bool:
        """True in a worker that has just been made from the snapshot."""
        main = self._main
        if not self.wants_snapshot or self._is_replaying or threading.get_ident() != main:
            return False
        with self._sending:
            with self._mailroom.lock, aiming:
                is_waited_for = any(thread != main or box for thread, box in self._boxes.values())
                if self._helpers or self._inbox or is_waited_for or strands.keys() - {main} or not has_headroom():
                    return False
                self.wants_snapshot, self._unsaved = False, 0
                released = self.take_releases()
                frames = self._snapshots.take(self._socket)
            if frames is not None:
                self._is_replaying, released = True, []
                self._connect(frames)
                self.restart_threads()
            self._send(NOTICE, 0, Outgoing(Body.of([self._last_read, self._last_sent, released])))
        return frames is not None
