"""Catching what model code prints, on whichever thread, and nothing else."""

from __future__ import annotations

import io
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from ..text import cut_notice

OUTPUT_CAP = 5_000_000
"""The characters of one step's output that are kept. Past it, the start and the end are."""

_TAIL = 20_000


class Output:
    """A text stream whose memory is bounded."""

    def __init__(self) -> None:
        self._overflowing = threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._head = io.StringIO()
        self._room = OUTPUT_CAP - _TAIL
        self._tail: list[str] = []
        self._past_head = 0

    def write(self, text: str) -> int:
        if len(text) <= self._room:
            self._room -= len(text)
            return self._head.write(text)
        with self._overflowing:
            room, self._room = max(self._room, 0), -1
            self._head.write(text[:room])
            self._past_head += len(text) - room
            self._tail.append(text[max(room, len(text) - _TAIL) :])
            if len(self._tail) > 256:
                self._tail = ["".join(self._tail)[-_TAIL:]]
        return len(text)

    def flush(self) -> None:
        pass

    def take(self) -> str:
        """All that was written since the last `take`."""
        text = self._head.getvalue()
        if self._past_head > _TAIL:
            text += cut_notice(self._past_head - _TAIL)
        if self._tail:
            text += "".join(self._tail)[-_TAIL:]
        self._reset()
        return text


class _Router:
    """Stands in for a standard stream, because libraries such as pandas write to it directly."""

    def __init__(self, stream: TextIO, current: Callable[[], Output | None]) -> None:
        self._stream = stream
        self._current = current

    def write(self, text: str) -> int:
        return (self._current() or self._stream).write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


_STREAMS = ("stdout", "stderr")
# `print` on another thread may hold a router by a borrowed reference, so it has to outlive its removal.
_retired: deque[_Router] = deque(maxlen=32)


def route_streams(current: Callable[[], Output | None]) -> None:
    for name in _STREAMS:
        stream = getattr(sys, name)
        if stream is not None and not isinstance(stream, _Router):
            setattr(sys, name, _Router(stream, current))


def restore_streams() -> None:
    for name in _STREAMS:
        router = getattr(sys, name)
        if isinstance(router, _Router):
            _retired.append(router)
            setattr(sys, name, router._stream)


def real_stream(name: str) -> TextIO:
    """`sys.stdout` or `sys.stderr`, for text that must not be caught as a step's output."""
    stream: TextIO = getattr(sys, name)
    return stream._stream if isinstance(stream, _Router) else stream


def set_real_stream(name: str, stream: TextIO) -> None:
    """Replace a standard stream, beneath the router if there is one."""
    router = getattr(sys, name)
    if isinstance(router, _Router):
        router._stream = stream
    else:
        setattr(sys, name, stream)
