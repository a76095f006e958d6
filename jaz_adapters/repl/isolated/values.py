"""Values as JSON trees, and back.

A scalar is itself, a dict with text keys is an object, and all else is a list that starts with a tag. Decoding builds
only the types that are listed here or that a subclass adds. It imports nothing and calls nothing that a tree names.
"""

from __future__ import annotations

import operator
import re
import sys
import types
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, MappingView, Sequence
from functools import cache, reduce
from importlib import import_module
from itertools import chain
from math import inf
from typing import Any, NamedTuple

from ...exceptions import BoundaryError
from .wire import Body

Tree = Any

DEEPEST = 100
_LONG_TEXT = 2_000
_LARGEST_PLAIN_INT = 1 << 63
_SCALARS = frozenset({str, int, bool, float, type(None)})
_ATOMS = frozenset({bool, float, type(None)})
_SEQUENCES: dict[type, str] = {list: "list", tuple: "tuple", set: "set", frozenset: "frozenset"}
_MAPPINGS: dict[type, str] = {dict: "dict", OrderedDict: "OrderedDict", Counter: "Counter"}
_ARRAY_PACKAGES = frozenset({"numpy", "pandas", "PIL"})

_TYPE_NAMES = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set str tuple type",
    "collections": "Counter OrderedDict defaultdict deque",
    "collections.abc": "Callable Collection Iterable Iterator Mapping Sequence Set",
    "datetime": "date datetime time timedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pathlib": "Path",
    "types": "NoneType",
    "typing": "Any",
    "uuid": "UUID",
}
_TYPE_MODULES = {name: module for module, names in _TYPE_NAMES.items() for name in names.split()}


class TooLarge(Exception):
    """The value does not fit the encoder's room."""


class Simple(NamedTuple):
    """A class of the standard library that is made from a few plain parts."""

    module: str
    parts: Callable[[Any], Sequence[object]]
    make: Callable[..., Any] = lambda kind, *parts: kind(*parts)


def _clock(value: Any) -> list[object]:
    zone = value.tzinfo
    if zone is not None and not _simple_name(type(zone)):  # Another library's zone keeps its offset.
        zone = sys.modules["datetime"].timezone(value.utcoffset())
    return [value.fold, value.hour, value.minute, value.second, value.microsecond, zone]


def _fraction(kind: Any, numerator: int, denominator: int) -> Any:
    if max(numerator.bit_length(), denominator.bit_length()) > 100_000:  # Reducing it takes quadratic time.
        raise ValueError("the fraction is too long")
    return kind(numerator, denominator)


_SIMPLE = {
    "complex": Simple("builtins", lambda value: [value.real, value.imag]),
    "range": Simple("builtins", lambda value: [value.start, value.stop, value.step]),
    "slice": Simple("builtins", lambda value: [value.start, value.stop, value.step]),
    "datetime": Simple(
        "datetime",
        lambda value: [[value.year, value.month, value.day], *_clock(value)],
        lambda kind, day, fold, *clock: kind(*day, *clock, fold=fold),
    ),
    "date": Simple("datetime", lambda value: [value.year, value.month, value.day]),
    "time": Simple("datetime", _clock, lambda kind, fold, *clock: kind(*clock, fold=fold)),
    "timedelta": Simple("datetime", lambda value: [value.days, value.seconds, value.microseconds]),
    "timezone": Simple("datetime", lambda value: value.__getinitargs__()),
    "ZoneInfo": Simple("zoneinfo", lambda value: [value.key]),
    "Decimal": Simple("decimal", lambda value: [str(value)], lambda kind, text: kind(checked(text, str))),
    "Fraction": Simple("fractions", lambda value: [value.numerator, value.denominator], _fraction),
    "UUID": Simple("uuid", lambda value: [value.hex]),
    **{
        f"IPv{version}{what}": Simple(
            "ipaddress", lambda value: [str(value)], lambda kind, text: kind(checked(text, str))
        )
        for version in (4, 6)
        for what in ("Address", "Interface")
    },
    "array": Simple(
        "array",
        lambda value: [value.typecode, value.tobytes()],
        lambda kind, code, data: kind(code, checked(data, bytes)),
    ),
    "PosixPath": Simple("pathlib", lambda value: [str(value)]),
    "PurePosixPath": Simple("pathlib", lambda value: [str(value)]),
    "Pattern": Simple(
        "re",
        lambda value: [value.pattern, value.flags],
        lambda kind, pattern, flags: re.compile(pattern, flags & ~re.DEBUG.value),
    ),
}


def _simple_name(kind: type) -> str | None:
    simple = _SIMPLE.get(name := kind.__name__)
    return name if simple and getattr(sys.modules.get(simple.module), name, None) is kind else None


def is_bare(value: object) -> bool:
    """Whether the value is its own tree. Most calls pass nothing else, and need no encoder or decoder."""
    if type(value) is str:
        return len(value) < _LONG_TEXT
    return -_LARGEST_PLAIN_INT <= value < _LARGEST_PLAIN_INT if type(value) is int else type(value) in _ATOMS


def checked(value: Any, kind: type | tuple[type, ...]) -> Any:
    if not isinstance(value, kind):
        raise BoundaryError(f"The message is malformed: it has a {type(value).__name__} out of place.")
    return value


class Encoder:
    """Makes one message. `room` is how many more bytes of it may be filled before `TooLarge` is raised."""

    def __init__(self) -> None:
        self.room = inf
        self._blobs: list[bytes] = []
        self._blob_size = 0
        self._depth = 0

    def body(self, *parts: Tree) -> Body:
        return Body.of(parts, self._blobs)

    def encode(self, value: Any) -> Tree:
        kind = type(value)
        if kind is str:
            self.spend(len(value))
            return value if len(value) < _LONG_TEXT else self.blob(value.encode(errors="surrogatepass"), "str")
        if kind is int:
            return value if -_LARGEST_PLAIN_INT <= value < _LARGEST_PLAIN_INT else ["int", hex(value)]
        if kind in _ATOMS:
            return value
        if kind is dict and not value:
            return {}
        if self._depth >= DEEPEST:
            raise BoundaryError(f"The value holds itself, or nests more than {DEEPEST} deep, so it cannot be copied.")
        self._depth += 1
        try:
            if kind in _SEQUENCES:
                return [_SEQUENCES[kind], self.each(value)]
            if kind is dict and {str}.issuperset(map(type, value)):
                return dict(zip(value, self.each(value.values()), strict=True))
            return self._standard(value, kind) or self.other(value)
        finally:
            self._depth -= 1

    def each(self, values: Any) -> list[Tree]:
        self.spend(8 * len(values))
        return list(map(self.encode, values))

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise TooLarge

    def blob(self, data: bytes, tag: str = "bytes") -> Tree:
        self._blobs.append(data)
        self._blob_size += len(data)
        return [tag, self._blob_size - len(data), len(data)]

    def attempt(self, encode: Callable[[], Tree], room: float) -> Tree | None:
        """The tree in a list, or None, with nothing left behind, if it is too large or too deep."""
        before, count, size = self.room, len(self._blobs), self._blob_size
        self.room = room
        try:
            return [encode()]
        except (TooLarge, BoundaryError):
            del self._blobs[count:]
            self._blob_size = size
            return None
        finally:
            self.room = before

    def other(self, value: Any) -> Tree:
        """A value that is not plain data."""
        raise BoundaryError(f"A {type(value).__name__} cannot be copied.")

    def as_base(self, value: Any) -> Tree | None:
        """An instance of a subclass of a plain type, as that type."""
        if isinstance(value, str):
            return [self.encode(str.__str__(value))]
        base: Any
        for base in (int, float, bytes, dict, list, tuple, set, frozenset):
            if isinstance(value, base):
                return [self.encode(base(value))]
        return None

    def _standard(self, value: Any, kind: type) -> Tree | None:
        if kind in _MAPPINGS:
            return [_MAPPINGS[kind], self.each(value), self.each(value.values())]
        if kind is defaultdict:
            factory = _standard_type(value.default_factory)
            return ["defaultdict", self.each(value), self.each(value.values()), factory]
        if kind in (bytes, bytearray, memoryview):
            self.spend(len(value))
            return self.blob(bytes(value), "bytearray" if kind is bytearray else "bytes")
        if kind is deque:
            return ["deque", self.each(value), value.maxlen]
        if kind is types.MappingProxyType:
            return self.encode(dict(value))
        if kind.__module__ == "builtins" and isinstance(value, MappingView):
            return ["list", self.each(value)]
        if name := _simple_name(kind):
            return ["simple", name, self.each(_SIMPLE[name].parts(value))]
        if kind.__module__.partition(".")[0] in _ARRAY_PACKAGES or _is_image(value):
            from . import arrays

            return arrays.encode(value, self)
        return _standard_type(value) or self._annotation(value)

    def _annotation(self, value: Any) -> Tree | None:
        if value is Ellipsis:
            return ["..."]
        if type(value).__module__ not in ("types", "typing") or (origin := typing.get_origin(value)) is None:
            return None
        arguments = typing.get_args(value)
        if origin in (typing.Union, types.UnionType):
            return ["union", self.each(arguments)]
        if origin is typing.Literal:
            return ["literal", self.each(arguments)]
        if generic := _standard_type(origin):
            return ["generic", generic, self.each(arguments)] if arguments else generic
        return None


def _is_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _standard_type(value: Any) -> Tree | None:
    if isinstance(value, type) and (module := sys.modules.get(_TYPE_MODULES.get(value.__name__, ""))):
        return ["type", value.__name__] if getattr(module, value.__name__) is value else None
    return None


class Decoder:
    """Reads one message. A tag is served by the method named `read_` and the tag."""

    def __init__(self, body: Body) -> None:
        self._blobs = memoryview(body.blobs)
        self._unread = len(body.blobs)
        self._depth = 0
        self._readers = _readers(type(self))  # type: ignore[arg-type]

    def decode(self, tree: Tree) -> Any:
        kind = type(tree)
        if kind is not list and (kind is not dict or not tree):
            return tree
        if self._depth >= DEEPEST + 10:
            raise BoundaryError(f"The value nests more than {DEEPEST} deep.")
        self._depth += 1
        try:
            if kind is dict:
                return dict(zip(tree, map(self.decode, tree.values()), strict=True))
            return self._readers[tree[0]](self, *tree[1:])
        except (BoundaryError, MemoryError):
            raise
        except Exception as error:
            raise BoundaryError(f"A value could not be rebuilt. {type(error).__name__}: {error!s:.1000}") from None
        finally:
            self._depth -= 1

    def read_list(self, items: Tree) -> list[Any]:
        if type(items) is list and _SCALARS.issuperset(map(type, items)):
            return items
        return list(map(self.decode, checked(items, list)))

    def read_tuple(self, items: Tree) -> tuple[Any, ...]:
        return tuple(self.read_list(items))

    def read_set(self, items: Tree) -> set[Any]:
        return set(self._keys(items))

    def read_frozenset(self, items: Tree) -> frozenset[Any]:
        return frozenset(self._keys(items))

    def read_deque(self, items: Tree, longest: Tree) -> deque[Any]:
        return deque(self.read_list(items), longest)

    def read_dict(self, keys: Tree, values: Tree) -> dict[Any, Any]:
        return dict(zip(self._keys(keys), self.read_list(values), strict=True))

    def read_OrderedDict(self, keys: Tree, values: Tree) -> Mapping[Any, Any]:
        return OrderedDict(self.read_dict(keys, values))

    def read_Counter(self, keys: Tree, values: Tree) -> Mapping[Any, Any]:
        return Counter(self.read_dict(keys, values))

    def read_defaultdict(self, keys: Tree, values: Tree, factory: Tree) -> Mapping[Any, Any]:
        return defaultdict(None if factory is None else self.read_type(factory[1]), self.read_dict(keys, values))

    def read_int(self, digits: Tree) -> int:
        return int(digits, 16)

    def read_bytes(self, start: Tree, size: Tree) -> bytes:
        return bytes(self._blob(start, size))

    def read_bytearray(self, start: Tree, size: Tree) -> bytearray:
        return bytearray(self._blob(start, size))

    def read_str(self, start: Tree, size: Tree) -> str:
        return str(self._blob(start, size), "utf-8", "surrogatepass")

    def read_simple(self, name: Tree, parts: Tree) -> Any:
        simple = _SIMPLE[name]
        return simple.make(getattr(import_module(simple.module), name), *self.read_list(parts))

    def read_array(self, name: Tree, *parts: Tree) -> Any:
        from . import arrays

        return arrays.MAKERS[name](*map(self.decode, parts))

    def read_type(self, name: Tree) -> Any:
        return getattr(import_module(_TYPE_MODULES[name]), name)

    def read_union(self, options: Tree) -> Any:
        return reduce(operator.or_, self._types(options))

    def read_literal(self, values: Tree) -> Any:
        return typing.Literal[tuple(self._keys(values))]

    def read_generic(self, origin: Tree, arguments: Tree) -> Any:
        return self.read_type(origin[1])[tuple(self._types(arguments))]

    def _types(self, trees: Tree) -> Iterable[Any]:
        """Never text, which whatever reads the annotation would evaluate."""
        parts = self.read_list(trees)
        for part in chain.from_iterable(item if isinstance(item, list) else [item] for item in parts):
            if not (part is None or part is Ellipsis or is_annotation(part)):
                raise BoundaryError(f"A {type(part).__name__} is not a type.")
        return parts

    def _keys(self, trees: Tree) -> list[Any]:
        keys = self.read_list(trees)
        # Numbers can be chosen to share one hash, and a set of those takes quadratic time to build.
        if len(keys) > 1_000 and max(Counter(map(hash, keys)).values()) > 1_000:
            raise BoundaryError("Too many keys have the same hash.")
        return keys

    def _blob(self, start: Tree, size: Tree) -> memoryview:
        # No byte counts twice, so the result is never much larger than the message.
        if not 0 <= start <= start + size <= len(self._blobs) or size > self._unread:
            raise BoundaryError("The message is malformed: it points past its own end.")
        self._unread -= size
        return self._blobs[start : start + size]


def is_annotation(value: object) -> bool:
    return isinstance(value, type) or typing.get_origin(value) is not None


@cache
def _readers(decoder: type) -> dict[str, Callable[..., Any]]:
    readers = {name.removeprefix("read_"): getattr(decoder, name) for name in dir(decoder) if name.startswith("read_")}
    return readers | {"...": lambda decoder: Ellipsis}
