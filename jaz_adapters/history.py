"""The record of a REPL's steps.

Histories share one append-only list and each knows its own length, so `prev_history + __history__` costs only
the new steps. That keeps a chain of hand-overs linear in time and memory.
"""

from __future__ import annotations

import operator
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeGuard, overload

from .search import Field, Passages, search
from .text import plural

_growing = threading.Lock()


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    """One finished step. In a chat, the first step of a turn also keeps the user's message as `prompt`."""

    llm_response: str
    repl_output: str = ""
    repl_exception: BaseException | None = None
    prompt: str = field(default="", repr=False)

    def __str__(self) -> str:
        parts = (("user", self.prompt), ("code", self.llm_response), ("output", self.repl_output))
        return "\n".join(f"{name}:\n{text.rstrip()}" for name, text in parts if text)

    def __reduce__(self) -> tuple[Any, ...]:
        """An error that pickle cannot rebuild, such as one of the model's own classes, is kept as its text."""
        import pickle

        error = self.repl_exception
        try:
            if error is not None:
                pickle.loads(pickle.dumps(error))
        except Exception:
            error = Exception(f"{type(error).__name__}: {error}")
        return HistoryEntry, (self.llm_response, self.repl_output, error, self.prompt)


class History(Sequence[HistoryEntry]):
    """A list of steps that only grows, prints briefly and can be searched."""

    __slots__ = ("__weakref__", "_entries", "_length")

    def __init__(self, entries: Iterable[HistoryEntry] = ()) -> None:
        self._entries: list[HistoryEntry] = []
        self._length = 0
        if isinstance(entries, History):
            self._entries, self._length = entries._entries, entries._length
        else:
            self.extend(entries)

    def search(self, text_or_pattern: str | re.Pattern[str], *, limit: int = 10, width: int = 150) -> Passages:
        """Up to `limit` passages, `width` characters either side of each hit, ignoring case."""
        return search(self._fields, text_or_pattern, limit, width)

    def append(self, entry: HistoryEntry) -> None:
        if not isinstance(entry, HistoryEntry):
            raise TypeError(f"A History holds HistoryEntry items, not {type(entry).__name__}.")
        with _growing:
            entries, length = self._entries, self._length
            if length == len(entries):
                entries.append(entry)
            elif entries[length] is not entry:
                self._entries = [*entries[:length], entry]
            self._length = length + 1

    def extend(self, entries: Iterable[HistoryEntry]) -> None:
        for entry in entries:
            self.append(entry)

    def copy(self) -> History:
        return History(self)

    def starts_with(self, other: History) -> bool:
        """Whether the first entries are the very entries of `other`. Along a chain of hand-overs this reads none."""
        return len(other) <= len(self) and (self._entries is other._entries or all(map(operator.is_, self, other)))

    def ends_with(self, other: History) -> bool:
        """Whether the last entries are the very entries of `other`."""
        return len(other) <= len(self) and all(map(operator.is_, reversed(self), reversed(other)))

    def _fields(self) -> Iterator[Field]:
        for number, entry in enumerate(self):
            if entry.prompt:
                yield number, "user", entry.prompt
            yield number, "code", entry.llm_response
            yield number, "output", entry.repl_output

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[HistoryEntry]:
        return islice(self._entries, self._length)

    def __reversed__(self) -> Iterator[HistoryEntry]:
        return map(self._entries.__getitem__, reversed(range(self._length)))

    @overload
    def __getitem__(self, index: int) -> HistoryEntry: ...
    @overload
    def __getitem__(self, index: slice) -> History: ...
    def __getitem__(self, index: int | slice) -> HistoryEntry | History:
        if isinstance(index, slice):
            return History(map(self._entries.__getitem__, range(self._length)[index]))
        if not -self._length <= operator.index(index) < self._length:
            raise IndexError(f"There is no step {index} in a history of {plural(self._length, 'step')}.")
        return self._entries[index % self._length]

    def __add__(self, other: Sequence[Any]) -> Any:
        return _joined(self, other) if isinstance(other, History | list | tuple) else NotImplemented

    def __radd__(self, other: Sequence[Any]) -> Any:
        return _joined(other, self) if isinstance(other, list | tuple) else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, History | list):
            return NotImplemented
        return len(self) == len(other) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[type[History], tuple[list[HistoryEntry]]]:
        return History, (list(self),)

    def __repr__(self) -> str:
        return f"<History of {plural(self._length, 'step')}>"

    def __str__(self) -> str:
        return "\n".join(f"--- step {number} ---\n{entry}" for number, entry in enumerate(self)) or repr(self)


def holds_entries(value: object) -> TypeGuard[Sequence[HistoryEntry]]:
    return isinstance(value, History) or (
        isinstance(value, list | tuple) and all(isinstance(item, HistoryEntry) for item in value)
    )


def _joined(left: Sequence[Any], right: Sequence[Any]) -> History | list[Any]:
    if not (holds_entries(left) and holds_entries(right)):
        return [*left, *right]
    if not left:
        return History(right)
    joined = History(left)
    joined.extend(right)
    return joined
