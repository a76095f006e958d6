"""Finding what a call changed in memory.

A snapshot is a shallow copy of each mutable part that can be reached from its root. A part has facets (attributes,
items, elements), and is found again by the path of facets and keys that leads to it. Connections, locks, files and
the like are not looked into: their state is outside the process, or means nothing in the next one.
"""

from __future__ import annotations

import operator
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from itertools import chain, filterfalse
from typing import Any

from .codec import Tree, encode_or_lose
from .facets import FACETS, SCALARS, facets_of, has_only_a_dict
from .patches import Patch, changes

_BATCH, _SNAPSHOTS_KEPT = 256, 4
_MAPPINGS, _COLLECTIONS = frozenset({dict, defaultdict, Counter}), frozenset({list, set, deque})

_Step = tuple[str, Any]


class _Part:
    __slots__ = ("held", "parent", "step", "value")

    def __init__(self, value: Any, held: dict[str, Any], parent: _Part | None, step: _Step) -> None:
        self.value, self.held, self.parent, self.step = value, held, parent, step


_Changed = tuple[_Part, str, Any, Any]


class _Batch:
    """Plain parts, looked over together at the speed of C. Only if that shows a change is each one compared."""

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts
        values = [part.value for part in parts]
        self._mappings = [value for value in values if type(value) in _MAPPINGS]
        self._collections = [value for value in values if type(value) in _COLLECTIONS]
        self._objects = [value for value in values if type(value) not in _MAPPINGS and type(value) not in _COLLECTIONS]
        self._sizes: list[int] | None = None
        self._contents: list[Any] = []

    def changed(self) -> list[_Changed]:
        mappings: list[Any] = [*self._mappings, *map(vars, self._objects)]
        holders = [*self._collections, *mappings, *map(dict.values, mappings)]
        try:
            sizes, contents = list(map(len, holders)), list(chain.from_iterable(holders))
        except RuntimeError:  # Another thread is changing one.
            return list(_changed_among(self._parts))
        if sizes == self._sizes and all(map(operator.is_, contents, self._contents)):
            return []
        found = list(_changed_among(self._parts))
        self._sizes, self._contents = (None, []) if found else (sizes, contents)
        return found


class Snapshot:
    """It does not enter the objects whose ids are in `apart`, and lists those that it came to in `met`."""

    def __init__(self, root: object, apart: Container[int] = ()) -> None:
        self._root, self._apart = root, apart
        self.key: tuple[int, ...] = ()
        self._start({})

    def _start(self, known: dict[int, _Part]) -> None:
        self.met: list[object] = []
        self._parts: dict[int, _Part] = {}
        self._singles: list[_Part] = []
        self._batches: list[_Batch] = []
        self._walk(deque([(self._root, None, ("", None))]), known)

    def _walk(self, pending: deque[tuple[Any, _Part | None, _Step]], known: dict[int, _Part]) -> None:
        while pending:
            value, parent, step = pending.popleft()
            if id(value) in self._parts:
                continue
            if parent is not None and id(value) in self._apart:
                self.met.append(value)
            elif held := known[id(value)].held if id(value) in known else _read(value, is_root=parent is None):
                self._parts[id(value)] = part = _Part(value, held, parent, step)
                if type(value) is not tuple:
                    self._singles.append(part)
                for name, contents in held.items():
                    if inside := _inner(contents):
                        pending += [(inner, part, (name, key)) for key, inner in inside]
        if len(self._singles) > _BATCH:
            plain = list(filter(_is_plain, self._singles))
            self._singles = list(filterfalse(_is_plain, self._singles))
            self._batches += [_Batch(plain[start : start + _BATCH]) for start in range(0, len(plain), _BATCH)]

    @property
    def classes(self) -> set[type]:
        return {type(part.value) for part in self._parts.values()}

    def __contains__(self, value: object) -> bool:
        return id(value) in self._parts

    def path_to(self, value: object) -> Tree:
        """None unless the value is a part that could change, and so has an identity worth keeping."""
        part = self._parts.get(id(value))
        return None if part is None or type(value) is tuple else _path(part)

    def changed(self) -> list[_Changed]:
        return [*_changed_among(self._singles), *chain.from_iterable(batch.changed() for batch in self._batches)]

    def advance(self, refer: Callable[[object], Tree] | None = None) -> Patch:
        """Bring the snapshot up to the present. With `refer`, give the patch that does the same to the object."""
        changed = self.changed()
        patch = [
            [_path(part), name, *change]
            for part, name, old, new in changed
            for change in (changes(part.value, name, old, new, refer) if refer else ())
        ]
        added: deque[tuple[Any, _Part | None, _Step]] = deque()
        has_moved = False
        for part, name, old, new in changed:
            part.held[name] = new
            before = dict(_inner(old))
            for key, inner in _inner(new):
                if before.get(key) is inner:
                    del before[key]
                else:
                    added.append((inner, part, (name, key)))
            has_moved = has_moved or bool(before)
        if has_moved:  # Paths have changed, and some parts may have gone.
            self._start(self._parts)
        elif added:
            self._walk(added, {})
        return patch

    def can_restore(self) -> bool:
        return not any(isinstance(old, str) for _, _, old, _ in self.changed())

    def restore(self) -> None:
        """Put each part back as it was, in place."""
        for part, name, old, _ in self.changed():
            if not isinstance(old, str):
                FACETS[name].write(part.value, old)


class Snapshots:
    """Those of the last few large arguments. To bring one up to date is far quicker than to take it again."""

    def __init__(self, apart: Collection[int]) -> None:
        self._apart = apart
        self._kept: dict[tuple[int, ...], Snapshot] = {}
        self._lock = threading.Lock()

    def take(self, values: list[Any]) -> Snapshot:
        root = [None if type(value) in SCALARS else value for value in values]
        key = (len(self._apart), *map(id, root))
        with self._lock:
            snapshot = self._kept.pop(key, None)
        if snapshot is None:
            snapshot = Snapshot(root, self._apart)
        else:
            snapshot.advance()
        snapshot.key = key
        return snapshot

    def put_back(self, snapshot: Snapshot) -> None:
        if snapshot._batches:
            with self._lock:
                self._kept[snapshot.key] = snapshot
                if len(self._kept) > _SNAPSHOTS_KEPT:
                    del self._kept[next(iter(self._kept))]


def _read(value: object, *, is_root: bool) -> dict[str, Any]:
    if type(value) is dict:
        return {"items": value.copy()}
    for _ in range(3):
        try:
            return {name: FACETS[name].read(value) for name in facets_of(value, is_root=is_root)}
        except Exception:  # Another thread is changing it, or it is a proxy with nothing behind it to lose.
            continue
    return {}


def _is_plain(part: _Part) -> bool:
    kind: Any = type(part.value)
    return kind in _MAPPINGS or kind in _COLLECTIONS or (list(part.held) == ["attributes"] and has_only_a_dict(kind))


def _changed_among(parts: Iterable[_Part]) -> Iterator[_Changed]:
    for part in parts:
        for name, new in _read(part.value, is_root=part.parent is None).items():
            if not _is_same(old := part.held.get(name, new), new):
                yield part, name, old, new


def _inner(contents: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(contents, dict):
        values, pairs = contents.values(), contents.items()
    elif isinstance(contents, list):
        values, pairs = contents, enumerate(contents)  # type: ignore[assignment]
    else:
        return ()
    return () if SCALARS.issuperset(map(type, values)) else [pair for pair in pairs if type(pair[1]) not in SCALARS]


def _path(part: _Part) -> Tree:
    steps = []
    while part.parent is not None:
        steps.append([part.step[0], encode_or_lose(part.step[1])])
        part = part.parent
    return steps[::-1]


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, str | set):
        return bool(old == new)
    if len(old) != len(new) or not all(map(operator.is_, old, new)):
        return False
    return not isinstance(old, dict) or all(map(operator.is_, old.values(), new.values()))
