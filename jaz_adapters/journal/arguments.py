"""What a tool does to its arguments: the changes that it makes to them, and the items that it takes from iterators."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .codec import CodecError, Tree
from .facets import SCALARS
from .objects import Objects
from .patches import apply, follow
from .snapshot import Snapshot


class _Counted(Generator[Any, Any, Any]):
    """`drawn` becomes None once the iterator has been driven in a way that a count cannot tell."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator
        self.drawn: int | None = 0

    def send(self, value: Any) -> Any:
        self.drawn = self.drawn + 1 if self.drawn is not None and value is None else None
        return next(self._iterator) if value is None else self._iterator.send(value)

    def throw(self, *error: Any) -> Any:
        self.drawn = None
        return self._iterator.throw(*error)

    def close(self) -> None:
        self.drawn = None
        self._iterator.close()


class Arguments:
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], objects: Objects) -> None:
        self.given = self.passed = args, kwargs
        self._values = [*args, *(kwargs[name] for name in sorted(kwargs))]
        self._objects = objects
        self._before: Snapshot | None = None
        self._counted: list[_Counted] = []

    def watch(self) -> list[object]:
        """Before the call. Gives the tool objects among the arguments, whose changes are kept apart."""
        if SCALARS.issuperset(map(type, self._values)):
            return []
        self._before = self._objects.snapshots.take(self._values)
        counted = {key: _Counted(iterator) for key, iterator in self._iterators().items()}
        self._counted = list(counted.values())
        if counted:
            args, kwargs = self.given
            self.passed = (
                tuple(counted.get(id(value), value) for value in args),
                {name: counted.get(id(value), value) for name, value in kwargs.items()},
            )
        return self._before.met

    def _iterators(self) -> dict[int, Iterator[Any]]:
        return {
            id(value): value
            for value in self._values
            if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")
        }

    def refer(self, value: object) -> Tree:
        path = self._before.path_to(value) if self._before else None
        return self._objects.refer(value) if path is None else path

    def resolve(self, reference: Tree) -> object:
        return self._objects.named(reference) if isinstance(reference, str) else follow(self._values, reference)

    def classes(self) -> set[type]:
        return Snapshot(self._values, self._objects.by_id).classes

    def changes(self) -> dict[str, Any]:
        changes: dict[str, Any] = {"drawn": [items.drawn for items in self._counted]} if self._counted else {}
        if self._before and (patch := self._before.advance(self.refer)):
            changes["arguments"] = patch
        if self._before:
            self._objects.snapshots.put_back(self._before)
        return changes

    def redo(self, changes: dict[str, Any], call: str) -> None:
        if patch := changes.get("arguments"):
            try:
                apply(self._values, patch, self.resolve, self.classes())
            except CodecError as error:
                raise CodecError(f"A change that {call} made to its arguments cannot be made again: {error}.") from None
        if None in changes.get("drawn", ()):
            raise CodecError(f"What {call} sent to a generator among its arguments was not recorded.")
        if "drawn" in changes:
            for iterator, count in zip(self._iterators().values(), changes["drawn"], strict=False):
                with suppress(Exception):  # The tool met the same error, and what came of it is in the record.
                    deque(islice(iterator, count), maxlen=0)
