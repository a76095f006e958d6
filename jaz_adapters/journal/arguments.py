"""What a tool does to its arguments: the changes that it makes to them, and the items that it takes from iterators."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .codec import CodecError, Tree
from .facets import SCALARS
from .objects import Objects
from .patches import apply, follow
from .snapshot import Snapshot


class Arguments:
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], objects: Objects) -> None:
        self.given = self.passed = args, kwargs
        self._values = [*args, *(kwargs[name] for name in sorted(kwargs))]
        self._objects = objects
        self._before: Snapshot | None = None
        self._drawn: list[int] = []

    def watch(self) -> list[object]:
        """Before the call. Gives the tool objects among the arguments, whose changes are kept apart."""
        if SCALARS.issuperset(map(type, self._values)):
            return []
        self._before = Snapshot(self._values, self._objects.by_id)
        counted = {key: self._counted(iterator) for key, iterator in self._iterators().items()}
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

    def _counted(self, iterator: Iterator[Any]) -> Iterator[Any]:
        drawn, number = self._drawn, len(self._drawn)
        drawn.append(0)

        def items() -> Iterator[Any]:
            drawn[number] += 1
            for item in iterator:
                yield item
                drawn[number] += 1

        return items()

    def refer(self, value: object) -> Tree:
        path = self._before.path_to(value) if self._before else None
        return self._objects.refer(value) if path is None else path

    def resolve(self, reference: Tree) -> object:
        return self._objects.named(reference) if isinstance(reference, str) else follow(self._values, reference)

    def classes(self) -> set[type]:
        return Snapshot(self._values, self._objects.by_id).classes

    def changes(self) -> dict[str, Any]:
        changes: dict[str, Any] = {"drawn": self._drawn[:]} if self._drawn else {}
        if self._before and (patch := self._before.advance(self.refer)):
            changes["arguments"] = patch
        return changes

    def redo(self, changes: dict[str, Any], call: str) -> None:
        if patch := changes.get("arguments"):
            try:
                apply(self._values, patch, self.resolve, self.classes())
            except CodecError as error:
                raise CodecError(f"A change that {call} made to its arguments cannot be made again: {error}.") from None
        if "drawn" in changes:
            for iterator, count in zip(self._iterators().values(), changes["drawn"], strict=False):
                with suppress(Exception):  # The tool met the same error, and what came of it is in the record.
                    deque(islice(iterator, count), maxlen=0)
