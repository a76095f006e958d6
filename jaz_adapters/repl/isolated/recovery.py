"""Bringing a worker back after a kill.

The snapshot has every variable up to some frame. What passed since is in the log, and is played to the snapshot in
its order, without the work that is to blame. The worker's calls are matched against the log and never served again.
Unless children are running in parallel, a snapshot follows each step, and no model code is run twice.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from ...exceptions import JazException, StepKilledError, StepTimeoutError
from .wire import NOTICE, REPLY, REQUEST, SIDE_REQUEST, Body, Frame

STOP = Body.of(["stop"])
"""The reply that unwinds a step."""

_LOST = "The variables are as they were before this step. The tools that it called have run, and were not run again."


class Gone(Exception):
    """The worker has died, or broken the protocol."""


class Overdue(Exception):
    """The worker has not answered in time."""


class Work:
    """One request of the host's. `spent` is the time that the worker has had it, and `calls` those being served.

    `troubles` is told if a restart repeats or undoes the work after it has been answered.
    """

    def __init__(self, limit: float, troubles: list[int] | None = None, *, is_repeatable: bool = True) -> None:
        self.is_repeatable = is_repeatable
        self.serial = 0
        self.limit = limit
        self.spent = 0.0
        self.calls: set[int] = set()
        self.box: deque[Frame] = deque()
        self.failure: JazException | None = None
        self.is_answered = False
        self._troubles = troubles

    def fail(self, failure: JazException) -> None:
        self.failure = self.failure or failure
        self.doubt()

    def doubt(self) -> None:
        if self.is_answered and self._troubles is not None:
            self._troubles.append(self.serial)

    def blame(self, cause: Exception) -> None:
        if isinstance(cause, Overdue):
            self.fail(
                StepTimeoutError(
                    f"The step timed out after {self.limit:g} s inside one long call, and was killed. {_LOST} "
                    "(The limit is the REPL's exec_timeout.)"
                )
            )
        else:
            self.fail(StepKilledError(f"The step crashed the REPL, or took too much memory. {_LOST}"))


class Sent(NamedTuple):
    work: Work | None
    frame: Frame


class Got(NamedTuple):
    work: Work
    serial: int
    kind: int
    digest: int


class Log:
    def __init__(self) -> None:
        self.entries: list[Sent | Got] = []

    def trim(self, last_sent: int, last_got: int) -> None:
        """Forget what a snapshot holds."""
        self.entries = [
            entry
            for entry in self.entries
            if (entry.frame.serial > last_sent if isinstance(entry, Sent) else entry.serial > last_got)
        ]

    def fail_unrepeatable(self) -> None:
        for entry in self.entries:
            if entry.work is not None and not entry.work.is_repeatable:
                entry.work.fail(StepKilledError("The REPL was killed while this tool ran. It was not run again."))

    def take_unanswered(self) -> list[Sent]:
        """The last frame of each work that the worker was busy with."""
        last: dict[Work, Sent] = {}
        for entry in self.entries:
            if isinstance(entry, Got):
                last.pop(entry.work, None)
            elif entry.work is not None:
                last[entry.work] = entry
        busy = [sent for work, sent in last.items() if not (work.calls or work.failure or work.is_answered)]
        taken = set(map(id, busy))
        self.entries = [entry for entry in self.entries if id(entry) not in taken]
        return busy


class Replay:
    """One attempt, on a worker that is fresh from the snapshot. `receive` waits for a frame until a deadline."""

    def __init__(self, send: Callable[[Frame], None], receive: Callable[[float], Frame], grace: float) -> None:
        self._send = send
        self._receive = receive
        self._grace = grace
        self.arrived: list[Frame] = []

    def steer(self, *order: object) -> None:
        self._send(Frame(NOTICE, 0, 0, Body.of(order)))

    def play(self, entries: list[Sent | Got]) -> None:
        for entry in entries:
            work = entry.work
            if isinstance(entry, Got):
                if not entry.work.failure:
                    self._expect(entry)
            elif work is None or not work.failure:
                self._send(entry.frame)
            elif entry.frame.kind == REPLY:
                self._send(entry.frame._replace(serial=0, body=STOP))

    def try_alone(self, sent: Sent) -> None:
        """With several steps under way, the one to blame is the one that fails by itself."""
        work = sent.work
        assert work is not None
        self._send(sent.frame)
        self._await(work, lambda frame: frame.to == work.serial)

    def _expect(self, got: Got) -> None:
        def is_next(frame: Frame) -> bool:
            # Threads of one step may call in another order this time.
            is_aside = frame.kind == got.kind == SIDE_REQUEST
            return frame.to == got.work.serial and (not is_aside or hash(frame.body) == got.digest)

        frame = self._await(got.work, is_next)
        if got.kind == REPLY:
            got.work.doubt()  # Even with the same output, it may have read the clock or drawn a number.
        if (frame.kind, hash(frame.body)) == (got.kind, got.digest):
            self.steer("rename", frame.serial, got.serial)
        elif not frame.kind == got.kind == REPLY:
            got.work.fail(
                StepKilledError(
                    "The REPL was restarted because of another step, and this step did not come out the same when it "
                    "was run again from its record. Check its variables. The tools that it called were not run again."
                )
            )
            if frame.kind in (REQUEST, SIDE_REQUEST):
                self._send(Frame(REPLY, 0, frame.serial, STOP))
        self.arrived.remove(frame)

    def _await(self, work: Work, is_wanted: Callable[[Frame], bool]) -> Frame:
        deadline = monotonic() + work.limit + self._grace
        frame = next(filter(is_wanted, self.arrived), None)
        try:
            while frame is None or not is_wanted(frame):
                if len(self.arrived) > 1_000:
                    raise Gone
                self.arrived.append(frame := self._receive(deadline))
        except (Gone, Overdue) as cause:
            work.blame(cause)
            raise
        return frame
