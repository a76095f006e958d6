"""The files of a recording: an ATIF document, and beside it a journal of the changes that the document lacks.

- The document is replaced whole, as often as a budget of bytes allows, and always when the run ends.
- In between, each change is one record appended to the journal, so a kill can tear only the last.
- A further root is added in place, and costs only its own size.
- What was at the path before is moved aside, never overwritten.
"""

from __future__ import annotations

import itertools
import json
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

from .recording import RECORD_MARK, Recording, Totals, collection, final_metrics

# The bytes that may be written to keep the document current. Each term is linear in the run.
_ALLOWED_AT_FIRST = 1_000_000
_ALLOWED_A_SECOND = 250_000
_ALLOWED_A_JOURNAL_BYTE = 3
_COST_OF_A_FILE = 10_000

_WORTH_SYNCING = 100_000

_replacing = threading.Lock()


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.journal")


def content_of(path: Path) -> bytes:
    """The document, followed by the records of its journal. A journal that follows another document is left out."""
    journal = b""
    with suppress(FileNotFoundError):  # It is read first, because it is removed last.
        journal = journal_of(path.resolve()).read_bytes()
    document = path.read_bytes()
    header, _, records = journal.partition(b"\n")
    with suppress(ValueError, KeyError, TypeError):
        follows = json.loads(header[1:])
        if crc32(body := document[: follows["size"]]) == follows["crc32"]:
            return body + str.encode(follows["ending"]) + records
    return document


class RecordingFile:
    """`earlier` is the content that `recording` was read from. The caller lets in one thread at a time."""

    def __init__(self, path: Path, recording: Recording, earlier: bytes = b"") -> None:
        self.recording = recording
        self._path = path
        self._earlier = earlier
        self._journal: BinaryIO | None = None
        self._stamp: object = ()
        self._is_under_way = False
        self._is_behind = RECORD_MARK.encode() in earlier
        self._allowance = _ALLOWED_AT_FIRST
        self._began = time.monotonic()
        self._roots: dict[str, tuple[bytes, Totals]] = {}
        """Each root as JSON, until it changes."""
        self._totals = Totals()
        self._count = 0
        self._can_add_roots = False
        # Of the document up to its ending, which is all that adding a root overwrites.
        self._size = self._crc = 0
        self._ending = b""

    def write(self, change: Mapping[str, Any]) -> None:
        self.recording.apply(change)
        root = self.recording.root_of[change["id"] if "id" in change else change["begin"]["trajectory_id"]]
        if self._roots.pop(root, None) is not None:
            self._can_add_roots = False
        record = _record(change)
        self._allowance += _ALLOWED_A_JOURNAL_BYTE * len(record)
        is_first, self._is_under_way, self._is_behind = not self._is_under_way, True, True
        allowed = self._allowance + (time.monotonic() - self._began) * _ALLOWED_A_SECOND
        is_due = allowed > self._size + _COST_OF_A_FILE
        try:
            if self._journal is not None and not is_due:
                self._append(record)
            elif self._is_as_left():
                if is_due:
                    self._rewrite()
                else:
                    self._append(record)
            elif is_first or not self._stamp or not self._path.exists():
                self._rewrite()
            # Otherwise another recorder has taken the path, and it keeps it until this run ends.
        except BaseException:
            # Nothing may follow a torn or missing record: the next change starts a new file.
            self._stamp = ()
            self._close_journal()
            raise

    def finish(self) -> None:
        self._is_under_way = False
        self._close_journal()
        if self._is_behind and self._can_add_roots and self._is_as_left():
            self._add_roots()
        elif self._is_behind:
            self._rewrite()

    def keep_copy(self) -> None:
        """Before a change that drops steps."""
        body, ending, _ = self._document()
        _keep_aside(self._path, body + ending)

    def _is_as_left(self) -> bool:
        return self._path.exists() and _stamp(self._path.stat()) == self._stamp

    def _root(self, root: str) -> tuple[bytes, Totals]:
        if root not in self._roots:
            trajectory, totals = self.recording.as_atif(root)
            self._roots[root] = _json(trajectory), totals
        return self._roots[root]

    def _document(self) -> tuple[bytes, bytes, Totals]:
        """Its body and its ending. A further root goes between the two."""
        roots, totals = list(map(self._root, self.recording.children[None])), Totals()
        for _, usage in roots:
            totals.update(usage)
        if len(roots) == 1:
            return roots[0][0] + b"\n", b"", totals
        head = _json(collection()).removesuffix(b"}") + b', "subagent_trajectories": [\n'
        return head + b",\n".join(text for text, _ in roots), _ending(totals), totals

    def _append(self, record: bytes) -> None:
        if self._journal is None:
            journal_of(self._path).unlink(missing_ok=True)
            self._journal = _create(journal_of(self._path), like=self._path)
            record = _record({"size": self._size, "crc32": self._crc, "ending": self._ending.decode()}) + record
        self._journal.write(record)
        self._journal.flush()

    def _close_journal(self) -> None:
        journal, self._journal = self._journal, None
        if journal is not None:
            with suppress(OSError):  # Only what has failed already is left to flush.
                journal.close()

    def _rewrite(self) -> None:
        path, self._can_add_roots = self._path, False
        body, ending, totals = self._document()
        self._allowance -= len(body) + _COST_OF_A_FILE
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
        try:
            with _create(draft, like=path) as file:
                file.writelines((body, ending))
                file.flush()
                if len(body) > _WORTH_SYNCING:
                    os.fsync(file.fileno())
            with _replacing:
                if path.exists() and not self._is_as_left() and content_of(path) not in (b"", self._earlier):
                    aside = _keep_aside(path, path.read_bytes())
                    with suppress(FileNotFoundError):
                        journal_of(path).replace(journal_of(aside))
                draft.replace(path)
                self._size, self._crc, self._ending, self._totals = len(body), crc32(body), ending, totals
                self._caught_up()
        finally:
            draft.unlink(missing_ok=True)

    def _add_roots(self) -> None:
        """One write, which is longer than what it covers. If a kill tears it, the journal has the old ending."""
        self._can_add_roots, added = False, b""
        for text, usage in map(self._root, self.recording.children[None][self._count :]):
            added += b",\n" + text
            self._totals.update(usage)
        ending = _ending(self._totals)
        with self._path.open("r+b") as file:
            file.seek(self._size)
            file.write(added + ending)
        self._size, self._crc, self._ending = self._size + len(added), crc32(added, self._crc), ending
        self._caught_up()

    def _caught_up(self) -> None:
        self._close_journal()
        journal_of(self._path).unlink(missing_ok=True)
        self._stamp, self._earlier, self._is_behind = _stamp(self._path.stat()), b"", False
        self._count = len(self.recording.children[None])
        self._can_add_roots = self._count > 1


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _record(change: Mapping[str, Any]) -> bytes:
    # In ASCII, so that a torn record does not end in half a character.
    return f"{RECORD_MARK}{json.dumps(change)}\n".encode()


def _ending(totals: Totals) -> bytes:
    return b'\n], "final_metrics": ' + _json(final_metrics(totals)) + b"}\n"


def _stamp(status: os.stat_result) -> object:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _create(path: Path, *, like: Path) -> BinaryIO:
    """A new file, no more widely readable than the one that it stands for."""
    mode = like.stat().st_mode & 0o777 if like.exists() else 0o666
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _keep_aside(path: Path, content: bytes) -> Path:
    for number in itertools.count(1):
        aside = path.with_stem(f"{path.stem}.{number}")
        with suppress(FileExistsError), _create(aside, like=path) as file:
            file.write(content)
            break
    return aside
