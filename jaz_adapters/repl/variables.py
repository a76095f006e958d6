"""Digests of the variables that a journalled step has set, so that a resume cannot change one unnoticed."""

from __future__ import annotations

import dataclasses
import json
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from itertools import islice
from typing import Any

from ..fingerprint import attributes_of, fingerprint, without_addresses
from ..history import History
from ..tools import is_data

_SCALARS = frozenset({bytes, int, float, bool, type(None)})
# A step may make millions of values. Only so many of them are looked at: the ends of each container, from the top.
_MOST_VALUES, _EACH_END, _MOST_CELLS = 500, 25, 100_000


def digests_of_changed(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> str:
    """JSON, by name."""
    names = [name for name, value in after.items() if name not in before or before[name] is not value]
    public = [name for name in names if isinstance(name, str) and not name.startswith("__")]
    return json.dumps({name: fingerprint(list(_sketch(after[name])))[:8] for name in public})


def _sketch(root: object) -> Iterator[object]:
    pending = deque([root])
    for _ in range(_MOST_VALUES):
        if not pending:
            return
        value: Any = pending.popleft()
        kind = type(value)
        try:
            if kind is str:
                yield without_addresses(value)
            elif kind in _SCALARS:
                yield value
            elif isinstance(value, list | tuple | deque | dict):
                yield len(value)
                items: Any = value.items() if isinstance(value, dict) else value
                pending += [*islice(items, _EACH_END), *islice(reversed(items), _EACH_END * (len(value) > _EACH_END))]
            elif isinstance(value, set | frozenset | History):
                yield fingerprint(value) if kind is not History and len(value) <= _MOST_VALUES else len(value)
            elif dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields"):
                pending += [part for name, part in sorted(attributes_of(value).items()) if name[:1] != "_"]
            elif isinstance(value, date | timedelta) or _is_small_data(value):
                yield fingerprint(value)
        except Exception:  # Its own code failed, or a thread is changing it.
            continue


def _is_small_data(value: Any) -> bool:
    """Not a function, an iterator or the like: the first is the step's own text, and the others hide their state."""
    if type(value).__module__ == "builtins" or callable(value) or not is_data(value):
        return isinstance(value, complex | bytearray | range)
    return not hasattr(value, "__array__") or value.size <= _MOST_CELLS
