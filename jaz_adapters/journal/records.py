"""The stored format. A journal is a set of batches; a batch is JSON, and holds records in the order they were made.

Every record is a list: its kind, a key, and the fields below. A key is a path of numbers from the node down. An
invoke's key is its place; its step N adds "N."; the calls and threads of a step, or of a tool call, add their own.

    claim     nonce     (the whole of an attempt's first batch)
    follows   ""        [attempt, its last batch] for the earlier attempts, as this one found them
    invoke    id        place, digest of each input, whether another invoke ran beside it, shapes of the inputs
    reply     step      hand-overs so far, text, cut off, tokens (prompt, completion, cached), cost, tokens paid for
    step      step      digest of what it did
    held      step      hand-overs so far, moment, digests of variables
    failure   step      the error that ended the invoke before this step's reply, whether it surely was handled
    seen      lane      [kind, value, times] for readings of the clock and of chance
    start     call      tool, digest of the arguments
    withdrawn call      (it was not made after all)
    pause     call      tool, digest, kind ("asked", "doubt" or "inner"), ids of the questions, the question
    end       call      tool, digest, how ("value" or "error"), that, and what it did to memory
    left      call      (the block that this call of __enter__ began has been left)
    change    number    object, call, patch
    answer    question  the answer
    refused   question
    repeat    step      the id of the question whether to run it again
    note      name      a host's own value

A change to any of this, to the codec or to a fingerprint needs a new VERSION, and a reader for the old one.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from ..exceptions import JournalError
from .codec import Tree
from .objects import Change

VERSION = 1
# An attempt that stores no more than these has only asked or heard something.
_NO_PROGRESS = frozenset({"claim", "answer", "refused", "pause", "repeat", "held"})

Record = list[Any]


class Invoked(NamedTuple):
    place: str
    inputs: dict[str, str]
    had_company: bool
    shapes: dict[str, Tree]


class Reply(NamedTuple):
    hand_overs: int
    content: str | None
    truncated: bool
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cost_usd: float | None
    tokens: int | None
    """None if a hook supplied the reply."""


class Pause(NamedTuple):
    kind: str
    ids: list[str]
    question: Tree


class End(NamedTuple):
    how: str
    value: Tree
    memory: dict[str, Any]


class CallRecord:
    def __init__(self, tool: str, digest: str) -> None:
        self.tool = tool
        self.digest = digest
        self.pauses: list[Pause] = []
        self.is_paused = False
        self.end: End | None = None


_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def to_batch(attempt: int, number: int, records: list[Record]) -> bytes:
    return _to_json([VERSION, attempt, number, records]).encode(errors="surrogatepass")


def is_progress(records: Iterable[Record]) -> bool:
    return any(record[0] not in _NO_PROGRESS for record in records)


def from_batch(batch: bytes) -> tuple[int, int, list[Record]]:
    try:
        version, *rest = json.loads(batch.decode(errors="surrogatepass"))
    except (ValueError, TypeError, AttributeError) as error:
        raise JournalError(f"The thread's journal is damaged: {error}") from None
    if version != VERSION:
        raise JournalError(
            f"The thread's journal has format {version!r}, and this jaz-adapters reads {VERSION}. Upgrade it."
        )
    attempt, number, records = rest
    return attempt, number, records


class Held:
    """The digests of variables. A resume checks each where it last changed and where it was last seen, and no more."""

    def __init__(self) -> None:
        self.digests: dict[tuple[str, int, str], str] = {}
        """By step, moment and name."""
        self._latest: dict[tuple[str, int, str], list[tuple[str, int, str]]] = {}

    def add(self, step: str, hand_overs: int, moment: int, digests: dict[str, str]) -> None:
        invoke = step[: step.rfind("/")]
        for name, digest in digests.items():
            self.digests[step, moment, name] = digest
            latest = self._latest.setdefault((invoke, hand_overs, name), [])
            latest[bool(latest) and self.digests[latest[0]] == digest :] = [(step, moment, name)]

    @cached_property
    def to_check(self) -> dict[str, dict[int, list[str]]]:
        names: dict[str, dict[int, list[str]]] = {}
        for step, moment, name in chain.from_iterable(self._latest.values()):
            names.setdefault(step, {}).setdefault(moment, []).append(name)
        return names


class Past:
    """All that earlier attempts recorded."""

    def __init__(self, batches: Iterable[bytes], *, follows_failure: bool = False) -> None:
        found = sorted(map(from_batch, batches), key=lambda batch: batch[:2])
        self.attempts = found[-1][0] + 1 if found else 0
        self.last_batches: dict[int, int] = {}
        """By attempt, back to the last that made progress."""
        self.invokes: dict[str, Invoked] = {}
        self.replies: dict[str, Reply] = {}
        self.steps: dict[str, str] = {}
        self.held = Held()
        self.left: set[str] = set()
        self.failures: dict[str, Tree] = {}
        self.seen: dict[str, list[list[Any]]] = {}
        self.calls: dict[str, CallRecord] = {}
        self.changes: list[Change] = []
        self.answers: dict[str, Tree] = {}
        self.questions: set[str] = set()
        self.notes: dict[str, Tree] = {}
        self._follows_failure = follows_failure
        for records in self._standing(found):
            for record in records:
                self._add(*record)
        self._reply_keys, self._call_keys = sorted(self.replies), sorted(self.calls)

    def _standing(self, batches: list[tuple[int, int, list[Record]]]) -> list[list[Record]]:
        """Without what an attempt wrote after a later one had read the journal, if that one went on from there."""
        limits: dict[int, int] = {}
        standing, latest = [], 0
        for attempt, number, records in reversed(batches):
            if number <= limits.get(attempt, number):
                standing.append(records)
                if attempt >= latest:
                    self.last_batches.setdefault(attempt, number)
                if records[0][0] == "follows":
                    limits, latest = dict(records[0][2]) | limits, max(latest, attempt)
        return standing[::-1]

    def _add(self, kind: str, key: Any, *fields: Any) -> None:
        match kind:
            case "invoke":
                self.invokes[key] = Invoked(*fields)
            case "reply":
                self.replies[key] = Reply(*fields)
            case "step":
                self.steps[key] = fields[0]
            case "held":
                self.held.add(key, *fields)
            case "left":
                self.left.add(key)
            case "failure" if fields[1] or not self._follows_failure:
                self.failures[key] = fields[0]
            case "seen":
                self.seen.setdefault(key, []).extend(fields[0])
            case "start" | "pause" | "end":
                call = self.calls.setdefault(key, CallRecord(*fields[:2]))
                call.is_paused = kind == "pause"
                if kind == "pause":
                    call.pauses.append(Pause(*fields[2:]))
                    self.questions.update(call.pauses[-1].ids)
                elif kind == "end":
                    call.end = End(*fields[2:])
            case "withdrawn" if self.calls[key].pauses:
                self.calls[key].is_paused = True
            case "withdrawn":
                del self.calls[key]
            case "change":
                self.changes.append(Change(key, *fields))
            case "answer":
                self.answers[key] = fields[0]
            case "refused":
                self.answers.pop(key, None)
            case "repeat":
                self.questions.add(fields[0])
            case "note":
                self.notes[key] = fields[0]

    def replies_below(self, key: str) -> Iterator[tuple[str, Reply]]:
        return ((inner, self.replies[inner]) for inner in _starting_with(self._reply_keys, key))

    def calls_below(self, key: str) -> Iterator[CallRecord]:
        return (self.calls[inner] for inner in _starting_with(self._call_keys, key) if inner != key)

    def has_anything_at(self, key: str) -> bool:
        return bool(_starting_with(self._call_keys, key) or _starting_with(self._reply_keys, key))


def _starting_with(keys: list[str], prefix: str) -> list[str]:
    return keys[bisect_left(keys, prefix) : bisect_left(keys, prefix + "\x7f")]
