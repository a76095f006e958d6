"""Frames between the host and the worker: a header, a JSON tree, and the raw bytes that the tree points into.

Each side numbers the frames that it sends. A reply is addressed to its request. A request that is made while serving
another is addressed to that one, so that it runs on the thread that is waiting there.
"""

from __future__ import annotations

import json
import struct
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from ...exceptions import BoundaryError

T = TypeVar("T")

REQUEST, REPLY, NOTICE, SIDE_REQUEST = range(4)
"""The kinds of frame. A side request comes from a thread that model code started."""

LARGEST_TREE = 64 << 20
LARGEST_MESSAGE = 512 << 20
_DEEPEST_TREE = 450

_HEADER = struct.Struct("!BQQQQ")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().raw_decode


class Body(NamedTuple):
    tree: bytes
    blobs: bytes = b""

    @classmethod
    def of(cls, tree: Sequence[Any], blobs: Sequence[bytes] = ()) -> Body:
        return cls(_to_json(tree).encode(errors="surrogatepass"), b"".join(blobs))

    def parse(self) -> Any:
        # Before the parser, which would go as deep into the C stack as the program's recursion limit lets it.
        if self.tree.count(b"[") + self.tree.count(b"{") > _DEEPEST_TREE and _depth(self.tree) > _DEEPEST_TREE:
            raise BoundaryError("The message nests too deeply.")
        try:
            return _from_json(self.tree.decode(errors="surrogatepass"))[0]
        except (ValueError, RecursionError) as error:
            raise BoundaryError(f"The message is malformed: {error}") from None


class Frame(NamedTuple):
    kind: int
    serial: int
    to: int
    body: Body

    def pack(self) -> bytes:
        tree, blobs = self.body
        return b"".join((_HEADER.pack(self.kind, self.serial, self.to, len(tree), len(blobs)), tree, blobs))


def _depth(text: bytes) -> int:
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_DEPTH_CHANGE, _NOT_STRUCTURE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings).cast("b")), default=0)


def check_size(tree: int, blobs: int) -> None:
    if tree > LARGEST_TREE or tree + blobs > LARGEST_MESSAGE:
        raise BoundaryError(
            f"Too much data to pass at once: the limit is {LARGEST_MESSAGE >> 20} MB of long texts, bytes and arrays, "
            f"and {LARGEST_TREE >> 20} MB of small values. Pass it in parts."
        )


class FrameReader:
    """Cuts a stream into frames. With `is_bounded`, it refuses one that is too large before holding any of it."""

    def __init__(self, *, is_bounded: bool) -> None:
        self._is_bounded = is_bounded
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> Frame | None:
        buffer, start = self._buffer, _HEADER.size
        if len(buffer) < start:
            return None
        kind, serial, to, tree, blobs = _HEADER.unpack_from(buffer)
        if self._is_bounded:
            check_size(tree, blobs)
        middle, end = start + tree, start + tree + blobs
        if len(buffer) < end:
            return None
        body = Body(bytes(buffer[start:middle]), bytes(memoryview(buffer)[middle:end]) if blobs else b"")
        del buffer[:end]
        return Frame(kind, serial, to, body)


class Mailroom:
    """The threads that wait for mail take turns at reading it, so that a lone thread is never woken by another."""

    def __init__(self, read: Callable[[float | None], None]) -> None:
        self._read = read
        self.lock = threading.RLock()
        self._changed = threading.Condition(self.lock)
        self.is_read = False
        self._waiting = 0

    def take(self, box: deque[T], timeout: float | None) -> T | None:
        """The next item in the box, or None if this turn brought it none."""
        with self.lock:
            if self.is_read and not box:
                self._waiting += 1
                try:
                    self._changed.wait(timeout)
                finally:
                    self._waiting -= 1
            if box or self.is_read:
                return box.popleft() if box else None
            self.is_read = True
        try:
            self._read(timeout)
        finally:
            with self.lock:
                self.is_read = False
                if self._waiting:
                    self._changed.notify_all()
        return box.popleft() if box else None
