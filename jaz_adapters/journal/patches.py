"""Changes to an object in a stored form, and making them again on an equal object in another process.

A change is `[path, facet, operation, *details]`. It notes enough of the old state to refuse an object in another.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..fingerprint import fingerprint
from .codec import CodecError, Tree, decode, encode_or_lose
from .facets import FACETS, SCALARS, Facet, facets_of, leaves_out

Patch = list[list[Any]]

_ABSENT = "absent"


class ConflictError(CodecError):
    """The object is in a state that the patch was not made for."""


def changes(value: object, facet: str, old: Any, new: Any, refer: Callable[[object], Tree]) -> Iterable[list[Any]]:
    """Operations and their details. One that cannot be stored is an error only when it is applied."""
    if isinstance(new, str):
        return [["whole", old, new, _whole(value, FACETS[facet])]]
    compare = _set_changes if isinstance(new, set) else _splice if isinstance(new, list) else _key_changes
    return compare(old, new, lambda part: encode_or_lose(part, refer))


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
