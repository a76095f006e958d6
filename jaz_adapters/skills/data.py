"""Plain data as source. Only exact types write themselves, because a subclass's `repr` could be any code."""

from __future__ import annotations

import datetime
import math
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

_WIDTH = 100


def listed(left: str, items: list[str], right: str) -> str:
    line = ", ".join(items)
    if len(line) <= _WIDTH and "\n" not in line:
        return left + line + right
    return "\n    ".join([left, *(f"{item},".replace("\n", "\n    ") for item in items)]) + "\n" + right.lstrip(",")


def data_source(value: Any, part: Callable[[Any], str], module: Callable[[str], str]) -> str | None:
    """`part` writes a value inside this one, and `module` gives the name that a module is imported as."""
    kind = type(value)
    if kind is str and len(lines := value.splitlines(keepends=True)) > 1:
        return "\n    ".join(["(", *map(repr, lines)]) + "\n)"
    if kind is float and not math.isfinite(value):
        return f"{part(float)}('{value}')"
    if kind in (str, bytes, int, float, bool, type(None)):
        return repr(value)
    if kind is list:
        return listed("[", list(map(part, value)), "]")
    if kind is tuple:
        return listed("(", list(map(part, value)), ",)" if len(value) == 1 else ")")
    if kind is dict:
        return listed("{", [f"{part(key)}: {part(item)}" for key, item in value.items()], "}")
    if kind is set and value:
        return listed("{", sorted(map(part, value)), "}")
    if kind is re.Pattern:
        return f"{module('re')}.compile({value.pattern!r}, {int(value.flags)})"
    if kind in (datetime.date, datetime.time, datetime.datetime):
        has_plain_zone = type(getattr(value, "tzinfo", None)) in (type(None), datetime.timezone)
        return f"{part(kind)}.fromisoformat({value.isoformat()!r})" if has_plain_zone else None
    if kind is partial:
        keywords = [f"**{part(value.keywords)}"] if value.keywords else []
        return listed(f"{part(kind)}(", [*map(part, (value.func, *value.args)), *keywords], ")")
    arguments = _ARGUMENTS.get(kind)
    return listed(f"{part(kind)}(", list(map(part, arguments(value))), ")") if arguments else None


_ARGUMENTS: dict[type, Callable[[Any], list[object]]] = {
    set: lambda value: [],
    frozenset: lambda value: [set(value)],
    range: lambda value: [value.start, value.stop, value.step],
    Counter: lambda value: [dict(value)],
    OrderedDict: lambda value: [dict(value)],
    defaultdict: lambda value: [value.default_factory, dict(value)],
    deque: lambda value: [list(value), value.maxlen],
    Decimal: lambda value: [str(value)],
    Fraction: lambda value: [str(value)],
    datetime.timedelta: lambda value: [value.days, value.seconds, value.microseconds],
}
