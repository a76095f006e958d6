"""The file of a recording. At every moment it is an ATIF document, followed by a journal while a run is under way.

- Each change is one appended record, so a kill can tear only the last.
- When the run ends, the journal is folded into the document. A further root costs only its own size.
- What was at the path before is moved aside, never overwritten.
"""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from .recording import RECORD_MARK, Recording, Totals, collection, final_metrics

_replacing = threading.Lock()


class RecordingFile:
    """`earlier` is the content that `recording` was read from. The caller lets in one thread at a time."""

    def __init__(self, path: Path, recording: Recording, earlier: bytes = b"") -> None:
        self.recording = recording
        self._path = path
        self._earlier = earlier
        self._journal: BinaryIO | None = None
        self._stamp: object = ()
        self._has_changes = False
        self._roots: dict[str, tuple[bytes, Totals]] = {}
        """Each root as JSON, until it changes."""
        self._totals = Totals()
        self._count = 0
        self._tail: int | None = None
        """Where a further root can go. None while the document needs writing again as a whole."""

    def write(self, change: Mapping[str, Any]) -> None:
        if self._journal is None:
            if not self._is_as_left():
                self._rewrite()
            self._journal = self._path.open("ab")
        journal = self._journal
        self.recording.apply(change)
        self._has_changes = True
        if "id" in change and self._roots.pop(self.recording.root_of[change["id"]], None) is not None:
            self._tail = None
        try:
            journal.write(_record(change))
            journal.flush()
        except BaseException:
            # Nothing may follow a torn record: the next change starts a new file.
            self._journal, self._stamp = None, ()
            with suppress(OSError):
                journal.close()
            raise

    def finish(self) -> None:
        if self._journal is not None:
            self._stamp = _stamp(os.fstat(self._journal.fileno()))
            self._journal.close()
            self._journal = None
        if not self._has_changes:
            return
        if self._tail is not None and self._is_as_left():
            self._add_roots(self._tail)
        else:
            self._rewrite()
        self._has_changes = False

    def keep_copy(self) -> None:
        """Before a change that drops steps."""
        _keep_aside(self._path, self._document()[0])

    def _is_as_left(self) -> bool:
        return self._path.exists() and _stamp(self._path.stat()) == self._stamp

    def _root(self, root: str) -> tuple[bytes, Totals]:
        if root not in self._roots:
            trajectory, totals = self.recording.as_atif(root)
            self._roots[root] = _json(trajectory), totals
        return self._roots[root]

    def _document(self) -> tuple[bytes, Totals]:
        roots, totals = list(map(self._root, self.recording.children[None])), Totals()
        for _, usage in roots:
            totals.update(usage)
        if len(roots) == 1:
            return roots[0][0] + b"\n", totals
        head = _json(collection()).removesuffix(b"}") + b', "subagent_trajectories": [\n'
        return head + b",\n".join(text for text, _ in roots) + _ending(totals), totals

    def _rewrite(self) -> None:
        path, self._tail = self._path, None
        document, self._totals = self._document()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
        try:
            with _create(draft, like=path) as file:
                file.write(document)
                file.flush()
                os.fsync(file.fileno())
            with _replacing:
                if (
                    path.exists()
                    and not self._is_as_left()
                    and (found := path.read_bytes()) not in (b"", self._earlier)
                ):
                    _keep_aside(path, found)
                draft.replace(path)
                self._stamp, self._earlier = _stamp(path.stat()), b""
        finally:
            draft.unlink(missing_ok=True)
        self._count = len(self.recording.children[None])
        self._tail = len(document) - len(_ending(self._totals)) if self._count > 1 else None

    def _add_roots(self, tail: int) -> None:
        self._tail, added = None, b""
        for text, usage in map(self._root, self.recording.children[None][self._count :]):
            added += b",\n" + text
            self._totals.update(usage)
            self._count += 1
        patch = added + _ending(self._totals)
        with self._path.open("r+b") as file:
            # First say what is about to be overwritten, out of the overwrite's reach, so that a reader can finish it.
            gap = max(tail + len(patch) - file.seek(0, os.SEEK_END), 0)
            file.write(b" " * gap + _record({"overwrite_from": tail, "text": patch.decode()}))
            file.flush()
            file.seek(tail)
            file.write(patch)
            file.flush()
            file.truncate()
            self._stamp = _stamp(os.fstat(file.fileno()))
        self._tail = tail + len(added)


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


def _keep_aside(path: Path, content: bytes) -> None:
    for number in itertools.count(1):
        with suppress(FileExistsError), _create(path.with_stem(f"{path.stem}.{number}"), like=path) as file:
            file.write(content)
            return
