"""The host's end of the wire. It keeps the clock, and restarts a worker that dies or will not stop.

It has no thread of its own: the threads that wait for the worker do the reading.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from time import monotonic
from typing import Protocol

from ...exceptions import BoundaryError, RunCancelledError, WorkerLostError
from .process import Transport
from .recovery import STOP, Gone, Got, Log, Overdue, Replay, Sent, Work
from .wire import LARGEST_MESSAGE, NOTICE, REPLY, REQUEST, SIDE_REQUEST, Body, Frame, FrameReader, Mailroom

_TICK = 0.05
_START_TIMEOUT = 30
_MOST_OPEN_CALLS = 256
_MOST_RESTARTS = 1_000


class Server(Protocol):
    """Answers the calls that the worker makes during one request."""

    @property
    def stop_reason(self) -> BaseException | None: ...

    def answer(self, call: Frame, reply: Callable[[Body], None]) -> None:
        """Call `reply` while the leases that it refers to are still held. A failure is a reply too."""

    @property
    def counted_calls(self) -> int:
        """How many of the calls so far were ones that a limit counts."""


class Link:
    """`on_release` is given the worker's list of the host's objects that it has let go of."""

    def __init__(self, transport: Transport, on_release: Callable[[object], None]) -> None:
        self.freed: deque[int] = deque()
        """The keys of what the worker need no longer keep. Finalisers add to it."""
        self._transport = transport
        self._on_release = on_release
        self._reader = FrameReader(is_bounded=True)
        self._mailroom = Mailroom(self._read)
        self._sending = threading.RLock()
        self._serials = itertools.count(1)
        self._serving = threading.local()
        self._log = Log()
        self._open: dict[int, Work] = {}
        self._restarts = 0
        self._is_overdue = self._is_restarting = False
        self._lost: str | None = None

    def wait_for_start(self) -> bool:
        try:
            self._receive(monotonic() + _START_TIMEOUT)
        except (Gone, Overdue):
            return False
        return True

    def close(self) -> str:
        self._lost = self._lost or "The isolated REPL that this belongs to has ended."
        self._log = Log()
        return self._transport.close()

    @property
    def is_open(self) -> bool:
        return self._lost is None

    def notify(self, body: Body) -> None:
        self._send(NOTICE, 0, body, None)

    def request(self, body: Body, server: Server, work: Work) -> Frame:
        self._send(REQUEST, getattr(self._serving, "call", 0), body, work)
        try:
            return self._wait(work, server)
        except BaseException:
            if work.failure is None:
                work.fail(RunCancelledError("The host stopped waiting."))
                self.notify(Body.of(["stop", work.serial]))
            raise
        finally:
            self._open.pop(work.serial, None)
            for call in filter(lambda frame: frame.kind != REPLY, list(work.box)):
                self._send(REPLY, call.serial, STOP, work)

    def _wait(self, work: Work, server: Server) -> Frame:
        transport, stop_by, counted = self._transport, None, 0
        while True:
            if self._lost is not None:
                raise WorkerLostError(self._lost)
            if work.failure is not None and not work.is_answered:
                raise work.failure
            start, restarts, is_away = monotonic(), self._restarts, bool(work.calls) or self._is_restarting
            frame = self._mailroom.take(work.box, _TICK)
            waited = 0.0 if is_away or restarts != self._restarts else monotonic() - start
            work.spent += waited
            if frame is None:
                pass
            elif frame.kind == REPLY:
                return frame
            elif frame.kind == REQUEST:
                self._answer(frame, work, server)
            else:
                arguments = (self._answer, frame, work, server)
                threading.Thread(target=copy_context().run, args=arguments, name="jaz-call", daemon=True).start()
            if (calls := server.counted_calls - counted) > 0:
                work.spent, counted = max(work.spent - calls * transport.round_trip, 0), counted + calls
            if stop_by is None and server.stop_reason is not None:
                stop_by = monotonic() + transport.grace
                self.notify(Body.of(["stop", work.serial]))
            is_late = work.spent > work.limit + transport.grace or (stop_by is not None and monotonic() > stop_by)
            if is_late and not (work.is_answered or work.failure or self._is_restarting):
                if stop_by is not None:
                    work.blame(Overdue())
                self._is_overdue = True
                self._mailroom.take(deque(), _TICK)

    def _answer(self, call: Frame, work: Work, server: Server) -> None:
        outer, self._serving.call = getattr(self._serving, "call", 0), call.serial

        def reply(body: Body) -> None:
            with self._sending:
                if call.serial in work.calls:
                    self._send(REPLY, call.serial, STOP if work.failure else body, work)
                    work.calls.discard(call.serial)

        try:
            server.answer(call, reply)
        finally:
            self._serving.call = outer
            if call.serial in work.calls:
                reply(STOP)

    def _send(self, kind: int, to: int, body: Body, work: Work | None) -> None:
        with self._sending:
            if self._lost is not None:
                return
            frame = Frame(kind, next(self._serials), to, body)
            if kind == REQUEST and work is not None:
                self._open[frame.serial] = work
                work.serial = frame.serial
            self._log.entries.append(Sent(work, frame))
            self._put(frame)
            if self.freed:  # Afterwards, since the frame may be the last to refer to them.
                self.notify(Body.of(["forget", [self.freed.popleft() for _ in range(len(self.freed))]]))

    def _put(self, frame: Frame) -> None:
        self._transport.send(frame.pack())

    def _read(self, timeout: float | None) -> None:
        try:
            if self._is_overdue:
                raise Overdue
            if frame := self._next_frame(_TICK):
                self._deliver(frame)
        except (Gone, Overdue) as cause:
            with self._sending:
                self._is_restarting = True
                try:
                    self._recover(cause)
                except BaseException:
                    self._lost = self._lost or "The isolated REPL was killed, and could not be restarted."
                    self._transport.close()
                    raise
                finally:
                    self._is_restarting = self._is_overdue = False

    def _next_frame(self, timeout: float) -> Frame | None:
        try:
            if frame := self._reader.take():
                return frame
            if (data := self._transport.receive(timeout)) is None:
                raise Gone
            self._reader.feed(data)
            return self._reader.take()
        except BoundaryError:
            raise Gone from None

    def _receive(self, deadline: float) -> Frame:
        while monotonic() < deadline:
            if frame := self._next_frame(_TICK):
                return frame
        raise Overdue

    def _deliver(self, frame: Frame) -> None:
        with self._sending:
            work = self._open.get(frame.to)
            if frame.kind == NOTICE:
                self._note_snapshot(frame)
            elif work is None or work.failure or work.is_answered:
                if frame.kind != REPLY:
                    self._put(Frame(REPLY, 0, frame.serial, STOP))
            elif frame.kind not in (REQUEST, REPLY, SIDE_REQUEST) or _is_flooded(work):
                raise Gone
            else:
                self._log.entries.append(Got(work, frame.serial, frame.kind, hash(frame.body)))
                if frame.kind == REPLY:
                    work.is_answered = True
                else:
                    work.calls.add(frame.serial)
                work.box.append(frame)

    def _note_snapshot(self, frame: Frame) -> None:
        try:
            last_sent, last_got, released = frame.body.parse()
            self._log.trim(last_sent, last_got)
            self._on_release(released)
        except (TypeError, ValueError):
            raise Gone from None

    def _recover(self, cause: Exception) -> None:
        self._restart(reads_the_rest=True)
        self._log.fail_unrepeatable()
        suspects = self._log.take_unanswered()
        if len(suspects) == 1 and suspects[0].work is not None:
            suspects[0].work.blame(cause)
        while True:
            try:
                self._replay(suspects)
                break
            except (Gone, Overdue):
                self._restart(reads_the_rest=False)
        for work in list(self._open.values()):
            work.spent = 0.0

    def _replay(self, suspects: list[Sent]) -> None:
        replay = Replay(self._put, self._receive, self._transport.grace)
        replay.steer("count_from", self._restarts << 40)  # Clear of every number in the log.
        replay.play(self._log.entries)
        while suspects:
            self._log.entries.append(sent := suspects.pop(0))
            if sent.work is not None and sent.work.failure:
                replay.play([sent])
            else:
                replay.try_alone(sent)
                self._deliver_all(replay.arrived)
        self._deliver_all(replay.arrived)
        replay.steer("resume")

    def _deliver_all(self, frames: list[Frame]) -> None:
        while frames:
            self._deliver(frames.pop(0))

    def _restart(self, *, reads_the_rest: bool) -> None:
        self._restarts += 1
        lost = WorkerLostError("The isolated REPL was killed, and its variables could not be brought back.")
        if self._lost is not None or self._restarts > _MOST_RESTARTS:
            raise lost
        self._transport.restart()
        deadline = monotonic() + self._transport.grace
        with suppress(Gone, Overdue):
            while reads_the_rest:  # The snapshot may be younger than the last frame that was read.
                self._deliver(self._receive(deadline))
        self._transport.reconnect()
        self._reader = FrameReader(is_bounded=True)
        try:
            self._note_snapshot(self._receive(monotonic() + _START_TIMEOUT))
        except (Gone, Overdue):
            raise lost from None


def _is_flooded(work: Work) -> bool:
    if not (work.box or work.calls):
        return False
    waiting = sum(len(frame.body.tree) + len(frame.body.blobs) for frame in list(work.box))
    return waiting > LARGEST_MESSAGE or max(len(work.calls), len(work.box)) >= _MOST_OPEN_CALLS
