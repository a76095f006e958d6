"""Short digests that tell whether a later run, in any process, has the same values.

- Data counts by value. Neither the order of a set or dict nor which parts are shared makes a difference.
- A tool counts by its signature, and an object whose methods are tools by its class and their signatures.
- A function that model code wrote counts by its source and the values that it refers to.
- Whatever cannot be looked into counts by its type. No iterator is consumed, and no model code is run.

Stored recordings and journals hold these digests, so a change to any of them is a change of format.
"""

from __future__ import annotations

import ast
import dataclasses
import inspect
import math
import re
import struct
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from hashlib import sha256
from operator import itemgetter
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .history import History, HistoryEntry
from .introspection import attributes_of, is_component, is_models_class, without_caches
from .protocol.preview import type_name
from .repl.guard import RUNTIME_NAME, SOURCES_NAME
from .syntax import parse
from .tools import Held, Tool, bindable, class_members, is_data, is_model_code, public_methods

_Walk = Generator[object, bytes, bytes]
"""Yields each part of a value, is sent that part's digest, and returns the digest of the whole."""

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=[>,;])")
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
# LangChain fills these in afresh for each run of the same conversation.
_MESSAGE_BOOKKEEPING = frozenset({"id", "response_metadata", "usage_metadata"})
_LONG_TEXT = 100_000
_REMEMBERED = 64
_TABLE_ROWS = 32


def fingerprint(value: object) -> str:
    """32 hex digits."""
    return Fingerprinter().of(value)


def without_addresses(text: str) -> str:
    """Text without the memory addresses of default reprs, which differ from run to run."""
    return _ADDRESS.sub("", text)


class Fingerprinter:
    """Keep one for a run: it reads a growing `History` or a long text only once. Threads may share it."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}

    def of_inputs(self, values: Mapping[str, object]) -> dict[str, str]:
        """A digest for each name, so that a difference can be named. A tool's own name does not count."""
        return {name: self.of(bindable(name, value)) for name, value in values.items()}

    def of(self, value: object) -> str:
        if type(value) in _SCALARS:
            return self._scalar(value).hex()
        # A stack of its own, because data may nest deeper than Python's calls can.
        stack: list[tuple[object, _Walk]] = []
        depths: dict[int, int] = {}
        done: dict[int, tuple[object, bytes]] = {}  # It holds the values too, so that no id is used twice.
        digest: Any
        while True:
            if type(value) in _SCALARS:
                digest = self._scalar(value)
            elif id(value) in done:
                digest = done[id(value)][1]
            elif id(value) in depths:
                digest = _digest(f"cycle {len(stack) - depths[id(value)]}")
            else:
                digest, depths[id(value)] = None, len(stack)
                stack.append((value, self._walk(value)))
            while stack:
                whole, walk = stack[-1]
                try:
                    value = walk.send(digest)
                    break
                except StopIteration as stop:
                    digest = stop.value
                except Exception:  # The value's own code failed.
                    digest = _digest(f"opaque {type(whole).__name__}")
                stack.pop()
                done[id(whole)] = whole, digest
            else:
                return str(digest.hex())

    def _scalar(self, value: Any) -> bytes:
        if type(value) not in (str, bytes):
            return _digest(hex(value) if type(value) is int else repr(value))
        if len(value) >= _LONG_TEXT and (known := self._known.get(id(value))):
            return known[1]
        digest = _digest("str", _encoded(self._text(value))) if type(value) is str else _digest("bytes", value)
        return self._remember(id(value), value, digest) if len(value) >= _LONG_TEXT else digest

    def _text(self, text: str) -> str:
        return text

    def _history(self, history: History) -> bytes:
        history, digest, start = history.copy(), _digest("History"), 0
        if not history:
            return digest
        if (known := self._known.get(id(history[0]))) and history.starts_with(known[0]):
            start, digest = len(known[0]), known[1]
        for number in range(start, len(history)):
            digest = _digest("History", digest, _entry(history[number]))
        return self._remember(id(history[0]), history, digest)

    def _remember(self, key: int, value: object, digest: bytes) -> bytes:
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        self._known[key] = value, digest
        return digest

    def _walk(self, value: Any) -> _Walk:
        kind = type(value)
        if kind in (list, tuple):
            return (yield from self._in_order(kind.__name__, value))
        if kind is dict:
            return (yield from self._by_key(value))
        if isinstance(value, History):
            return self._history(value)
        if isinstance(value, HistoryEntry):
            return _entry(value)
        label, parts = self._parts(value)
        if isinstance(value, Set):
            return (yield from _in_any_order(label, parts))
        return (yield from self._in_order(label, parts))

    def _flat(self, label: str, items: Sequence[object]) -> bytes | None:
        """The digest of scalars alone, at the speed of C. `ascii` does not depend on Python's version of Unicode."""
        if not _SCALARS.issuperset(kinds := set(map(type, items))):
            return None
        if len(items) >= _TABLE_ROWS and (packed := _packed(items, kinds)):
            return _digest(f"packed {label}", packed)
        with suppress(ValueError):  # An int too long to print.
            return _digest(f"flat {label}", self._text(ascii(items)).encode())
        return None

    def _in_order(self, label: str, items: Sequence[object]) -> _Walk:
        if len(items) < _TABLE_ROWS or (columns := _columns(items)) is None:
            return (len(items) > 8 and self._flat(label, items)) or _digest(label, *(yield from _each(items)))
        digests = []
        for key, column in columns.items():
            digests.append(self._flat(ascii(key), column) or _digest(ascii(key), *(yield from _each(column))))
        return _digest(f"{label} of {type(items[0]).__name__}", *digests)

    def _by_key(self, mapping: dict[Any, Any]) -> _Walk:
        kinds = set(map(type, mapping))
        if kinds <= {str} or (kinds == {int} and len(mapping) >= _TABLE_ROWS):
            keys = sorted(mapping)
            values = list(map(mapping.__getitem__, keys))
            if digest := self._flat("dict", keys + values):
                return digest
            if len(keys) >= _TABLE_ROWS:
                return _digest("dict", (yield keys), (yield from self._in_order("values", values)))
        values, digests = list(mapping.values()), (yield from _each(list(mapping)))
        pairs = []
        # In the order of the keys' digests, so that a cycle is entered at the same place however the dict was filled.
        for key, number in sorted(zip(digests, range(len(values)), strict=True)):
            pairs.append(key + (yield values[number]))
        return _digest("dict", *sorted(pairs))

    def _parts(self, value: Any) -> tuple[str, Sequence[object]]:
        if isinstance(value, Held):
            return "held", [value.__jaz_fingerprint__()]
        kind: Any = type(value)
        name = kind.__name__
        if isinstance(value, type):
            written = {key: member for key, member in vars(value).items() if is_model_code(member)}
            return "class", [value.__name__, written]
        if isinstance(value, ModuleType):
            return "module", [value.__name__]
        if isinstance(value, FunctionType | MethodType | partial) and is_model_code(value):
            return "written", _written(value)
        if isinstance(tool := value if isinstance(value, Tool) else bindable("", value), Tool):
            return "tool", self._tool(tool)
        if is_component(kind):
            return name, []
        if isinstance(value, Enum):
            return name, [value.name, value.value]
        if isinstance(value, BaseException):
            return name, value.args
        if dataclasses.is_dataclass(kind):
            return name, [{f.name: getattr(value, f.name) for f in dataclasses.fields(kind) if f.compare}]
        if hasattr(kind, "model_fields"):
            is_message = any(base.__module__.startswith("langchain_core.messages") for base in kind.__mro__)
            if is_message:  # Without its empty fields, so that one which LangChain adds makes no difference.
                return name, [{key: item for key, item in value if item and key not in _MESSAGE_BOOKKEEPING}]
            return name, [dict(value)]
        if is_models_class(kind):
            return name, [kind, attributes_of(value), _contents(value)]
        if hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
            with suppress(TypeError, RuntimeError):  # A tensor on another device refuses.
                return name, _array(value)
        if isinstance(value, Set):
            return "set", list(value)
        if (contents := _contents(value)) is not None:
            return name, [contents]
        if not is_data(value) and (methods := public_methods(value)):
            signatures = {key: _signature(method) for key, method in methods.items()}
            return name, [signatures]
        if kind.__repr__ is not object.__repr__ and (is_data(value) or not attributes_of(value)):
            return name, [without_addresses(repr(value))]
        return name, [without_caches(value)]

    def _tool(self, tool: Tool) -> list[object]:
        given = tool.original
        own_name = tool.name or getattr(given, "name", None) or getattr(given, "__name__", None)
        return [own_name, tool.signature or _signature(tool.function)]


def _digest(label: str, *parts: bytes) -> bytes:
    hasher = sha256(_encoded(label) + b"\0")
    for part in parts:
        hasher.update(part)
    return hasher.digest()[:16]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _entry(entry: HistoryEntry) -> bytes:
    texts = (entry.prompt, entry.llm_response, without_addresses(str(entry.repl_output)))
    return _digest("HistoryEntry", *(_digest(str(text)) for text in texts))


def _packed(numbers: Sequence[Any], kinds: set[type]) -> bytes | None:
    """Not with a NaN among them, whose bits need not be the same twice."""
    code = "q" if kinds == {int} else "d" if kinds == {float} and not any(map(math.isnan, numbers)) else None
    with suppress(struct.error):
        return code.encode() + struct.pack(f"<{len(numbers)}{code}", *numbers) if code else None
    return None


def _columns(rows: Sequence[Any]) -> dict[Any, list[Any]] | None:
    """Those of rows that are all alike, which are far quicker to read than one row at a time."""
    first = rows[0]
    if type(first) not in (dict, list, tuple) or not 0 < len(first) <= len(rows):
        return None
    if len(set(map(type, rows))) > 1 or len(set(map(len, rows))) > 1:
        return None
    if type(first) is dict and set(map(type, first)) != {str}:
        return None
    keys: Iterable[Any] = sorted(first) if type(first) is dict else range(len(first))
    with suppress(KeyError):
        return {key: list(map(itemgetter(key), rows)) for key in keys}
    return None


def _each(items: Iterable[object]) -> Generator[object, bytes, list[bytes]]:
    digests = []
    for item in items:
        digests.append((yield item))
    return digests


def _in_any_order(label: str, items: Iterable[object]) -> _Walk:
    return _digest(label, *sorted((yield from _each(items))))


def _contents(value: Any) -> object:
    """A subclass of a built-in type, or another plain container, as the built-in value that it holds."""
    if isinstance(value, OrderedDict):
        return list(OrderedDict.items(value))
    if isinstance(value, str):
        return str.__str__(value)
    base: Any
    for base in (list, tuple, deque, set, frozenset):
        if isinstance(value, base):
            return (set if base in (set, frozenset) else list)(base.__iter__(value))
    if isinstance(value, dict):
        return dict(dict.items(value))
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping) and is_data(value):
        is_written = isinstance(class_members(type(value)).get("__getitem__"), FunctionType)  # It may be remote.
        return None if is_written else dict(value)
    return None


def _array(value: Any) -> list[object]:
    import numpy  # Whatever offers an array has imported it already.

    index = getattr(value, "index", None)
    labels = [None if callable(index) else index, getattr(value, "name", None) if index is not None else None]
    if hasattr(type(value), "columns") and hasattr(type(value), "dtypes"):
        columns = list(value.items()) if hasattr(value, "items") else [(key, value[key]) for key in value.columns]
        return [labels[0], [(key, *_cells(numpy.asarray(column))) for key, column in columns]]
    return [*labels, *_cells(numpy.asarray(value)), value.mask if hasattr(type(value), "recordmask") else None]


def _cells(array: Any) -> list[object]:
    # Records have padding, and objects are pointers: neither is the same twice.
    is_plain = not (array.dtype.hasobject or array.dtype.names)
    return [str(array.dtype), array.shape, _digest("cells", array.tobytes()) if is_plain else array.tolist()]


def _signature(function: Callable[..., Any]) -> str:
    """Without the values of defaults, which are often keys."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return "(...)"
    parameters = [
        f"{p.kind.name} {p.name}: {type_name(p.annotation)}{'' if p.default is p.empty else '='}"
        for p in signature.parameters.values()
    ]
    return f"({', '.join(parameters)}) -> {type_name(signature.return_annotation)}"


def _written(function: Any) -> list[object]:
    if isinstance(function, partial):
        return [function.func, function.args, function.keywords]
    if isinstance(function, MethodType):
        return [function.__func__, function.__self__]
    code = function.__code__
    step = function.__builtins__.get(SOURCES_NAME, {}).get(code.co_filename)
    if step is None:  # A library's wrapper round model code.
        return [function.__wrapped__]
    source, names = _definition(step, code)
    held = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name != RUNTIME_NAME:
            with suppress(ValueError):  # The variable is not set yet.
                held[name] = cell.cell_contents
    return [source, function.__defaults__, function.__kwdefaults__, held]


@lru_cache(maxsize=256)
def _definition(step: str, code: CodeType) -> tuple[str, frozenset[str]]:
    """The function's own source and the outer names in it. Bytecode would change with the version of Python."""
    nodes = [
        node
        for node in ast.walk(parse(step))
        if isinstance(node, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
    ]
    places = [(line, column) for line, _, column, _ in code.co_positions() if line and column]

    def holds(node: ast.stmt | ast.expr) -> int:
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return sum(start < place < end for place in places)

    node = max(reversed(nodes), key=holds)  # Several lambdas may share a line.
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    return ast.get_source_segment(step, node) or "", frozenset(names - {*code.co_varnames, *code.co_cellvars})
