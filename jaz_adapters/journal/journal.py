"""One attempt at a piece of durable work, such as a graph's node. Invariants:

- Records are stored in the order that they were made. So whatever led to an effect is stored before it.
- A tool's start is stored before it runs. A reply or a result is stored before model code can act on it.
- Once the attempt has `stopped`, nothing new starts, and what is under way is still recorded.
- An attempt is announced before it reads the journal, and looks for a later one after it has stored a tool's start.
  So of two that overlap, either the later sees the start, or the earlier does not make the call.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from ..exceptions import DivergenceError, JournalError, TakenOverError
from ..fingerprint import Fingerprinter
from ..repl.steady import watch_outside
from .claims import Claims
from .codec import CodecError, Tree, decode, encode
from .keeper import Keeper
from .lane import Lane
from .objects import Objects
from .readings import Readings
from .recorder import Recorder
from .records import Past, Record, is_progress, to_batch

if TYPE_CHECKING:
    from ..context import Context
    from ..hooks.events import Call
    from ..run import Run

_POLL = 0.02
_LOOK_FOR_LATER_ATTEMPT = 1.0
_TAKEN_OVER = "Another attempt has resumed this run, and carries on with it. This one has stopped."
_latest: weakref.WeakValueDictionary[str, Journal] = weakref.WeakValueDictionary()


class Journal:
    """With `replay_only` it rebuilds variables, and does nothing new. Making one does no I/O."""

    past: Past
    claims: Claims
    objects: Objects

    def __init__(self, keeper: Keeper, *, compare_inputs: bool = True, replay_only: bool = False) -> None:
        self.keeper = keeper
        self.compare_inputs = compare_inputs
        self.replay_only = replay_only
        self.fingerprints = Fingerprinter()
        self.answers: dict[str, Any] = {}
        """Those that came with this attempt, as they came."""
        self.stopped: BaseException | None = None
        self.paused_by = ""
        """The key of the call or step whose question stopped the attempt."""
        self.cut_off: dict[str, BaseException] = {}
        """By a tool call's key, what stopped an invoke that the tool had started."""
        self.open_blocks: dict[tuple[int, int], list[str]] = {}
        """By object and thread, the keys of the calls of `__enter__` whose blocks have not been left."""
        self._users_invokes = 0
        self._failures: list[tuple[Lane, str, Tree]] = []
        self._readings: set[Readings] = set()
        self._is_open = False
        self._opening = threading.Lock()
        self._writing = threading.Lock()
        self._state = threading.Condition()
        self._waiting: list[Record] = []
        self._batches = 0
        self._has_progressed = False
        self._looked_at = time.monotonic()
        self._unwritable: BaseException | None = None
        self._under_way = {"model": 0, "repeatable": 0, "tool": 0}

    def recorder(self, call: Call, context: Context, run: Run) -> Recorder:
        """One for an invoke and its tail calls."""
        if Recorder not in call.state:
            call.state[Recorder] = Recorder(self, context, run)
        return call.state[Recorder]  # type: ignore[no-any-return]

    def open(self, check: Callable[[], None] = lambda: None) -> None:
        if self._is_open:
            return
        with self._opening:
            if self._is_open:
                return
            keeper = self.keeper
            if not self.replay_only:
                if earlier := _latest.get(keeper.name):
                    earlier._give_way(check)
                _latest[keeper.name] = self
            self.past = past = self._read(check)
            self.claims = Claims(past.invokes)
            add = self._waiting.append
            self.objects = Objects(keeper.name, past.changes, lambda change: add(["change", *change]))
            if past.attempts:
                watch_outside()
            if not self.replay_only:
                self._take_answers()
            self._is_open = True

    def _read(self, check: Callable[[], None]) -> Past:
        keeper = self.keeper
        before = keeper.read(check)
        past = Past(before, follows_failure=keeper.follows_failure)
        if self.replay_only:
            return past
        attempt, claim = past.attempts, to_batch(past.attempts, 0, [["claim", os.urandom(8).hex()]])
        keeper.announce(attempt)
        keeper.append(attempt, 0, claim)
        batches = keeper.read(check)
        if claim in batches:
            batches.remove(claim)
            if len(batches) > len(before):
                past = Past(batches, follows_failure=keeper.follows_failure)
            if past.attempts == attempt:
                return past
        raise self.stop(TakenOverError(_TAKEN_OVER))

    def has_been_taken_over(self) -> bool:
        """If so, the attempt is stopped."""
        self._looked_at = time.monotonic()
        if is_late := not self.replay_only and self.keeper.is_announced(self.past.attempts + 1):
            self.stop(TakenOverError(_TAKEN_OVER))
        return is_late

    def _give_way(self, check: Callable[[], None]) -> None:
        """After a timeout, this attempt's threads run on beside the next one. A tool's result is worth the wait."""
        self.stop(TakenOverError(_TAKEN_OVER))
        with self._state:
            while not self._state.wait_for(lambda: not self._under_way["tool"], _POLL):
                check()
        with self._writing:
            self._unwritable = self.stopped

    def _take_answers(self) -> None:
        for question, answer in self.keeper.new_answers(self.past.questions).items():
            if question not in self.past.answers:  # The first answer may have been acted on.
                self.answers[question] = answer
                with suppress(CodecError):  # Then it is asked for again, if a later attempt needs it.
                    self.add("answer", question, encode(answer))
        self.flush()

    def has_answer(self, question: str) -> bool:
        return question in self.answers or question in self.past.answers

    def answer(self, question: str) -> Any:
        return self.answers[question] if question in self.answers else decode(self.past.answers[question])

    def name_for(self, *parts: object) -> str:
        """32 hex digits that every attempt at this work, and no other, gives for these parts."""
        return sha256(ascii((self.keeper.name, *parts)).encode()).hexdigest()[:32]

    def note(self, name: str, value: object) -> None:
        """Store a value of the host's own, at once."""
        self.open()
        try:
            self.past.notes[name] = stored = encode(value)
        except CodecError as error:
            raise JournalError(f"The note {name!r} cannot be stored: {error}.") from None
        self.add("note", name, stored)
        self.flush()

    def notes(self) -> dict[str, Any]:
        self.open()
        return {name: decode(stored) for name, stored in list(self.past.notes.items())}

    def user_invoke_starts(self, lane: Lane) -> bool:
        """Says whether another is running. The user's code has got past the failures so far, so they must recur."""
        with self._state:
            for failure in [failure for failure in self._failures if failure[0].group == lane.group]:
                self._failures.remove(failure)
                self.add("failure", *failure[1:], failure[0].starter is lane.starter)
            self._users_invokes += 1
            return self._users_invokes > 1

    def user_invoke_ends(self, lane: Lane, failure: tuple[str, Tree] | None) -> None:
        """A failure that nothing follows is not stored, so that a retry makes the model call again."""
        with self._state:
            self._users_invokes -= 1
            if failure is not None:
                self._failures.append((lane, *failure))

    def record_reading(self, readings: Readings, kind: str, value: Any) -> Any:
        with self._state:
            self._readings.add(readings)
            return readings.record(kind, value)

    def add(self, *record: Any) -> None:
        """It is stored with the next flush."""
        self._waiting.append(list(record))

    def flush(self) -> None:
        """Threads that flush together share one write."""
        with self._writing:
            if self._unwritable is not None:
                raise self._unwritable
            records = self._waiting[:]
            del self._waiting[: len(records)]
            if self._readings:
                with self._state:
                    records += [["seen", readings.key, readings.take()] for readings in self._readings]
                    self._readings.clear()
            if not records or self.replay_only:
                return
            if not self._has_progressed and is_progress(records):
                self._has_progressed = True
                records.insert(0, ["follows", "", list(self.past.last_batches.items())])
            self._batches += 1
            attempt = self.past.attempts
            try:
                self.keeper.append(attempt, self._batches, to_batch(attempt, self._batches, records))
            except BaseException as error:
                self._unwritable = error  # A later batch would leave a gap.
                self.stop(error)
                raise

    def stop(self, error: BaseException, paused_by: str = "") -> BaseException:
        """Gives the first reason, so that the host hears of one question at a time."""
        with self._state:
            if self.stopped is None:
                self.stopped, self.paused_by = error, paused_by
            return self.stopped

    def diverged(self, where: str, what: str) -> BaseException:
        return self.stop(
            DivergenceError(
                f"The run cannot be resumed, because {where} {what}. Nothing was called again. Resume it with the "
                "inputs and code that it had, or start afresh from an earlier checkpoint or in a new thread."
            )
        )

    def begin(self, kind: str) -> None:
        """Before a live effect."""
        self.objects.end_rewinds()
        if kind != "tool" and time.monotonic() - self._looked_at > _LOOK_FOR_LATER_ATTEMPT:
            self.has_been_taken_over()  # Repeating these does no harm, but it costs.
        with self._state:
            if self.stopped is not None:
                raise self.stopped
            self._under_way[kind] += 1

    def finish(self, kind: str) -> None:
        with self._state:
            self._under_way[kind] -= 1
            self._state.notify_all()

    @contextmanager
    def doing(self, kind: str) -> Iterator[None]:
        self.begin(kind)
        try:
            yield
        finally:
            self.finish(kind)

    def wait_until_quiet(self) -> None:
        """Before a pause reaches the host, which may then end the process."""
        with self._state:
            self._state.wait_for(lambda: not any(self._under_way.values()))
