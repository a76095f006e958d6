"""Undoing what a host's own serialiser does to an invoke's inputs.

A node's state comes back from a checkpoint with lists for its tuples and plain dicts for its Counters. A shape says
where those were, and holds none of the values.
"""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter, OrderedDict, defaultdict
from itertools import groupby
from typing import Any

from ..introspection import attributes_of
from .codec import Tree, decode, encode_or_lose, set_attribute
from .facets import FACETS, SCALARS, facets_of

_FLATTENED = (tuple, Counter, OrderedDict, defaultdict)
_DEEPEST = 6


def shape_of(value: Any, above: tuple[int, ...] = ()) -> Tree:
    """None if nothing in it would be flattened. Else an empty one of its type, and [shape, times] for its parts."""
    kind = type(value)
    parts = _parts(value) if kind not in SCALARS and len(above) < _DEEPEST and id(value) not in above else None
    if parts is None:
        return None
    inner = [] if SCALARS.issuperset(map(type, parts)) else [shape_of(part, (*above, id(value))) for part in parts]
    runs = [[shape, len(list(same))] for shape, same in groupby(inner)] if any(inner) else []
    if kind not in _FLATTENED:
        return [None, runs] if runs else None
    return [encode_or_lose(defaultdict(value.default_factory) if kind is defaultdict else kind()), runs]


def reshaped(value: Any, shape: Tree) -> Any:
    """A copy with that shape. It raises an exception if the value is nothing like it."""
    if shape is None:
        return value
    empty, runs = shape
    parts: Any = _parts(value)
    if runs:
        shapes = [inner for inner, times in runs for _ in range(times)]
        parts = [reshaped(part, inner) for part, inner in zip(parts, shapes, strict=True)]
    result = copy.copy(value) if empty is None else decode(empty)
    if isinstance(result, tuple):
        return tuple(parts)
    if isinstance(result, list):
        result[:] = parts
    else:
        is_mapping = isinstance(value, dict)
        for key, part in zip(value if is_mapping else _fields(value), parts, strict=True):
            (type(result).__setitem__ if is_mapping else set_attribute)(result, key, part)
    return result


def in_place(value: Any, new: Any) -> Any:
    """Inputs are bound by reference, so the caller's own list, dict or record takes the new contents if it can."""
    if type(new) is not type(value) or isinstance(value, tuple):
        return new
    for name in facets_of(value, is_root=True):
        FACETS[name].write(value, FACETS[name].read(new))
    return value


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, list) or type(value) is tuple:
        return list(value)
    if isinstance(value, dict):
        return list(value.values())
    is_record = dataclasses.is_dataclass(type(value)) or hasattr(type(value), "model_fields")
    return list(_fields(value).values()) if is_record else None


def _fields(value: object) -> dict[str, Any]:
    return {name: part for name, part in sorted(attributes_of(value).items()) if not name.startswith("__")}
