"""What a call changed in memory, as a patch that can be made again on an equal object in another process.

A snapshot is a shallow copy of each mutable part that can be reached from its root. A part has facets (attributes,
items, elements), and is found again by the path of facets and keys that leads to it. Connections, locks, files and
the like are not looked into: their state is outside the process, or means nothing in the next one.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..fingerprint import fingerprint
from .codec import CodecError, Tree, decode, encode_or_lose
from .facets import FACETS, SCALARS, Facet, facets_of, leaves_out

Patch = list[Any]
"""A list of changes, each `[path, facet, operation, *details]`."""

_ABSENT = "absent"


class ConflictError(CodecError):
    """The object is in a state that the patch was not made for."""


class _Part(NamedTuple):
    value: Any
    held: dict[str, Any]
    parent: _Part | None
    step: tuple[str, Any]


class Snapshot:
    """It does not enter the objects whose ids are in `apart`, and lists those that it came to in `met`."""

    def __init__(self, root: object, apart: Container[int] = ()) -> None:
        self.met: list[object] = []
        self._parts: dict[int, _Part] = {}
        pending: deque[tuple[Any, _Part | None, tuple[str, Any]]] = deque([(root, None, ("", None))])
        while pending:
            value, parent, step = pending.popleft()
            if id(value) in self._parts:
                continue
            if parent is not None and id(value) in apart:
                self.met.append(value)
                continue
            held = {name: FACETS[name].read(value) for name in facets_of(value, is_root=parent is None)}
            if held:
                self._parts[id(value)] = part = _Part(value, held, parent, step)
                for name, contents in held.items():
                    pending += [(inner, part, (name, key)) for key, inner in _inner(contents)]

    @property
    def classes(self) -> set[type]:
        return {type(part.value) for part in self._parts.values()}

    def path_to(self, value: object) -> Tree:
        """None unless the value is a part that could change, and so has an identity worth keeping."""
        part = self._parts.get(id(value))
        return None if part is None or type(value) is tuple else _path(part)

    def _changed(self) -> Iterator[tuple[_Part, str, Any, Any]]:
        for part in self._parts.values():
            for name, old in part.held.items():
                if not _is_same(old, new := FACETS[name].read(part.value)):
                    yield part, name, old, new

    def has_changed(self) -> bool:
        return next(self._changed(), None) is not None

    def patch(self, refer: Callable[[object], Tree]) -> Patch:
        """From the snapshot to the present. A change that cannot be stored is an error only when it is applied."""
        patch: Patch = []
        for part, name, old, new in self._changed():
            if isinstance(new, str):
                changes = [["whole", old, new, _whole(part.value, FACETS[name])]]
            else:
                compare = _set_changes if isinstance(new, set) else _splice if isinstance(new, list) else _key_changes
                changes = list(compare(old, new, lambda value: encode_or_lose(value, refer)))
            patch += [[_path(part), name, *change] for change in changes]
        return patch

    def can_restore(self) -> bool:
        return not any(isinstance(old, str) for _, _, old, _ in self._changed())

    def restore(self) -> None:
        """Put each part back as it was, in place."""
        for part, name, old, _ in list(self._changed()):
            if not isinstance(old, str):
                FACETS[name].write(part.value, old)


def follow(root: object, path: Tree) -> Any:
    value = root
    try:
        for name, key in path:
            value = FACETS[name].pick(value, decode(key))
    except (LookupError, TypeError, AttributeError):
        raise ConflictError("a part that the call changed is not there") from None
    return value


def apply(root: object, patch: Patch, resolve: Callable[[Tree], object], likely: Iterable[type] = ()) -> None:
    """All or nothing. A change to an attribute that `__getstate__` now leaves out is passed over."""
    edited: dict[tuple[int, str], tuple[object, Any]] = {}
    for path, name, operation, *details in patch:
        if _is_left_out(root, [*path, [name, details[0]]]):
            continue
        part, facet = follow(root, path), FACETS[name]
        if (id(part), name) not in edited:
            if name not in facets_of(part, is_root=True):
                raise ConflictError(f"a part that the call changed is now a {type(part).__name__}")
            edited[id(part), name] = part, facet.read(part)
        contents = edited[id(part), name][1]
        edited[id(part), name] = part, _edit(contents, operation, details, lambda tree: decode(tree, resolve, likely))
    for (_, name), (part, contents) in edited.items():
        FACETS[name].write(part, contents)


def has_all(root: object, patches: Iterable[Patch]) -> bool:
    """Whether the object is as the last of the patches left it, as one is that loads its state from elsewhere."""
    last: dict[str, list[Any]] = {}
    for patch in patches:
        for change in patch:
            last[repr(change[:4] if change[2] == "key" else change[:3])] = change
    with suppress(CodecError, TypeError, AttributeError):
        return all(_holds(FACETS[name].read(follow(root, path)), *rest) for path, name, *rest in last.values())
    return False


def _is_left_out(root: object, path: Tree) -> bool:
    steps = enumerate(path)
    return any(name == "attributes" and leaves_out(follow(root, path[:length]), key) for length, (name, key) in steps)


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


def _sign(value: object) -> str:
    """Enough to notice that an object is in another state. What a part holds is that part's own business."""
    return fingerprint(value)[:12] if type(value) in SCALARS else type(value).__name__


def _signs(values: list[Any]) -> str:
    return fingerprint(list(map(_sign, values)))[:12]


def _whole(value: object, facet: Facet) -> Tree:
    if facet.save is None:
        return ["lost", f"a {type(value).__name__} cannot be changed in place"]
    return encode_or_lose(facet.save(value))


def _key_changes(old: dict[Any, Any], new: dict[Any, Any], stored: Callable[[object], Tree]) -> Iterator[list[Any]]:
    for key in [*old, *(key for key in new if key not in old)]:
        if key not in new:
            yield ["key", encode_or_lose(key), _sign(old[key]), _ABSENT, None]
        elif key not in old or old[key] is not new[key]:
            yield [
                "key",
                encode_or_lose(key),
                _sign(old[key]) if key in old else _ABSENT,
                _sign(new[key]),
                stored(new[key]),
            ]
    if [key for key in old if key in new] != list(new)[: len(old.keys() & new.keys())]:
        yield ["order", encode_or_lose(list(new))]


def _splice(old: list[Any], new: list[Any], stored: Callable[[object], Tree]) -> Iterator[list[Any]]:
    def shared(left: Iterable[Any], right: Iterable[Any]) -> int:
        return [*map(operator.is_, left, right), False].index(False)

    start = shared(old, new)
    kept = shared(reversed(old[start:]), reversed(new[start:]))
    removed, added = old[start : len(old) - kept], new[start : len(new) - kept]
    yield ["splice", start, kept, [len(old), _signs(removed)], [len(new), _signs(added)], stored(added)]


def _set_changes(old: set[Any], new: set[Any], stored: Callable[[object], Tree]) -> Iterator[list[Any]]:
    yield ["members", stored(old - new), stored(new - old)]


def _stretch(contents: list[Any], start: int, kept: int) -> list[Any]:
    return [len(contents), _signs(contents[start : len(contents) - kept])]


def _holds(contents: Any, operation: str, *details: Any) -> bool:
    match operation, details:
        case "key", (key, _, after, _):
            return bool(after == (_sign(contents[key]) if (key := decode(key)) in contents else _ABSENT))
        case "splice", (start, kept, _, after, _):
            return bool(after == _stretch(contents, start, kept))
        case "members", (removed, added):
            return bool(contents.isdisjoint(decode(removed)) and contents >= decode(added))
        case "whole", (_, after, _):
            return bool(contents == after)
    return True


def _edit(contents: Any, operation: str, details: list[Any], read: Callable[[Tree], Any]) -> Any:
    match operation, details:
        case "key", (key, before, after, value):
            key = decode(key)
            if (_sign(contents[key]) if key in contents else _ABSENT) not in (before, after):
                raise ConflictError(f"{key!r:.50} no longer has the value that it had before the call")
            if after == _ABSENT:
                contents.pop(key, None)
            else:
                contents[key] = read(value)
        case "order", (keys,):
            contents = {key: contents[key] for key in decode(keys) if key in contents} | contents
        case "splice", (start, kept, before, _, added):
            if _stretch(contents, start, kept) != before:
                raise ConflictError("a list no longer has the items that it had before the call")
            contents[start : len(contents) - kept] = read(added)
        case "members", (removed, added):
            contents = (contents - read(removed)) | read(added)
        case "whole", (before, _, value):
            if contents != before:
                raise ConflictError("an array, buffer or generator is not as it was before the call")
            contents = read(value)
    return contents
