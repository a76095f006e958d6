"""Values as JSON, and back as they were. Nothing is pickled, and no constructor of the user's is run.

A JSON scalar is itself. Anything else is a list that starts with a tag. Lists, dicts and objects are numbered as
they are met, so that one which is shared, or which holds itself, comes back that way.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from ..introspection import attributes_of, is_component
from ..repl.held import only_reads_itself
from ..tools import is_model_code, public_methods
from .classes import builtin_base, class_name, find_class, rebuild_error
from .forms import FORMS, INHERITED, form_name

Tree = Any

_AS_THEY_ARE = frozenset({str, bool, type(None)})
_CONTAINERS: tuple[Any, ...] = (
    OrderedDict,
    defaultdict,
    deque,
    dict,
    list,
    set,
    frozenset,
    tuple,
    str,
    bytes,
    int,
    float,
)
_IMMUTABLE = (frozenset, tuple, str, bytes, int, float)
_RECORDS = ("http.Cookie", "subprocess.CompletedProcess")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class CodecError(Exception):
    """A value cannot be stored, or cannot be brought back."""


def encode(value: object, refer: Callable[[object], Tree] | None = None) -> Tree:
    """`refer` may give a description of a part that the reader will have already, to store in its place."""
    try:
        return _Encoder(refer).encode(value)
    except CodecError:
        raise
    except Exception as error:
        raise CodecError(f"taking a {type(value).__name__} apart gave {type(error).__name__}: {error}") from error


def encode_or_lose(value: object, refer: Callable[[object], Tree] | None = None) -> Tree:
    """What cannot be stored is an error only for whoever decodes it."""
    try:
        return encode(value, refer)
    except CodecError as error:
        return ["lost", str(error)]


def is_lost(tree: Tree) -> bool:
    return isinstance(tree, list) and tree[:1] == ["lost"]


def decode(tree: Tree, resolve: Callable[[Tree], object] | None = None, likely: Iterable[type] = ()) -> Any:
    """`resolve` undoes `refer`. `likely` are the classes to try first."""
    try:
        return _Decoder(resolve, likely).decode(tree)
    except CodecError:
        raise
    except Exception as error:
        raise CodecError(f"putting it together gave {type(error).__name__}: {error}") from error


class _Encoder:
    def __init__(self, refer: Callable[[object], Tree] | None) -> None:
        self._refer = refer
        self._met: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Tree:
        kind: Any = type(value)
        if kind in _AS_THEY_ARE or (kind is int and value.bit_length() < 64) or (kind is float and value == value):
            return value
        if self._refer and (reference := self._refer(value)) is not None:
            return ["ref", reference]
        if id(value) in self._met:
            return ["again", self._met[id(value)][0]]
        if kind in (tuple, set, frozenset):
            return [kind.__name__, *map(self.encode, value)]
        if kind is list:
            self._number(value)
            return ["list", *map(self.encode, value)]
        if kind is dict:
            self._number(value)
            return ["dict", *[self.encode(part) for pair in list(value.items()) for part in pair]]
        if name := _form_of(kind):
            return [name, *map(self.encode, FORMS[name].parts(value))]
        if isinstance(value, type):
            return ["class", class_name(value)]
        if isinstance(value, Enum):
            return ["enum", class_name(kind), self.encode(value.value)]
        if isinstance(value, BaseException):
            return self._error(value)
        return self._object(value)

    def _number(self, value: object) -> None:
        self._met[id(value)] = len(self._met), value

    def _object(self, value: Any) -> Tree:
        kind: Any = type(value)
        base = _layout(kind)
        if base is None or not _is_record(value, base):
            raise CodecError(f"a {kind.__name__} is not plain data")
        fixed = self.encode(_contents(value, base)) if base in _IMMUTABLE else None
        self._number(value)
        contents = None if base in _IMMUTABLE or base is object else self.encode(_contents(value, base))
        return ["object", class_name(kind), fixed, contents, self.encode(attributes_of(value))]

    def _error(self, error: BaseException) -> Tree:
        """Always succeeds: an argument that cannot be stored becomes text, and such an attribute is marked as lost."""
        args = error.args
        if isinstance(error, OSError) and error.filename is not None:
            args = (error.errno, error.strerror, error.filename, None, error.filename2)
        held = {name: item for name, item in vars(error).items() if name != "history"}
        if isinstance(error, NameError | ImportError | AttributeError):
            held["name"] = error.name
        if form_name(type(error)) == "pydantic_core.ValidationError":  # It cannot be made again, so a look-alike is.
            held |= {f"{name}()": getattr(error, name)() for name in ("errors", "error_count", "json")}
        stored = {name: encode_or_lose(item) for name, item in held.items()}
        lineage = [class_name(base) for base in type(error).__mro__ if issubclass(base, BaseException)]
        return ["error", lineage, _message(error), list(map(_or_as_text, args)), stored]


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message could not be printed)"


def _or_as_text(value: object) -> Tree:
    try:
        return encode(value)
    except CodecError:
        return f"<{type(value).__name__}>"


class _Decoder:
    def __init__(self, resolve: Callable[[Tree], object] | None, likely: Iterable[type]) -> None:
        self._resolve = resolve
        self._likely = likely
        self._met: list[object] = []
        self._classes: dict[str, Any] = {}

    def decode(self, tree: Tree) -> Any:
        if type(tree) is not list:
            return tree
        tag, *parts = tree
        value: Any
        match tag:
            case "list":
                self._met.append(value := [])
                value += map(self.decode, parts)
            case "dict":
                self._met.append(value := {})
                decoded = map(self.decode, parts)
                value.update(zip(decoded, decoded, strict=True))
            case "tuple" | "set" | "frozenset":
                value = {"tuple": tuple, "set": set, "frozenset": frozenset}[tag](map(self.decode, parts))
            case "again":
                value = self._met[parts[0]]
            case "ref" if self._resolve:
                value = self._resolve(parts[0])
            case "lost":
                raise CodecError(parts[0])
            case "class":
                value = self._class(parts[0])
            case "enum":
                if not issubclass(kind := self._class(parts[0]), Enum):
                    raise CodecError(f"{parts[0]} is no longer an Enum")
                value = kind(self.decode(parts[1]))
            case "error":
                value = self._error(*parts)
            case "object":
                value = self._object(*parts)
            case _:
                value = FORMS[tag].build(*map(self.decode, parts))
        return value

    def _class(self, name: str) -> Any:
        if name not in self._classes:
            self._classes[name] = find_class(name, self._likely)
        if self._classes[name] is None:
            raise CodecError(f"its class, {name}, is not loaded; import it when the program starts")
        return self._classes[name]

    def _object(self, name: str, fixed: Tree, contents: Tree, held: Tree) -> object:
        kind = self._class(name)
        if (base := _layout(kind)) is None:
            raise CodecError(f"a {name} is no longer plain data")
        value = base.__new__(kind, self.decode(fixed)) if base in _IMMUTABLE else base.__new__(kind)
        self._met.append(value)
        if contents is not None:
            base.__init__(value, *self.decode(contents))
        for attribute, item in self.decode(held).items():
            set_attribute(value, attribute, item)
        return value

    def _error(self, lineage: list[str], text: str, args: list[Tree], stored: dict[str, Tree]) -> BaseException:
        found = [find_class(name, self._likely) for name in lineage]
        held, lost = {}, {}
        for name, tree in stored.items():
            try:
                held[name] = decode(tree, None, self._likely)
            except CodecError as error:
                lost[name] = str(error)
        bases = [kind for kind in found if kind is not None and issubclass(kind, BaseException)]
        return rebuild_error(
            lineage[0], bases, text, tuple(decode(arg, None, self._likely) for arg in args), held, lost
        )


def set_attribute(holder: object, name: str, value: object) -> None:
    """Past any `__setattr__`, which would validate or refuse."""
    if hasattr(getattr(type(holder), name, None), "__objclass__"):
        getattr(type(holder), name).__set__(holder, value)
    else:
        vars(holder)[name] = value


@lru_cache(maxsize=512)
def _form_of(kind: type) -> str | None:
    if form_name(kind) in FORMS:
        return form_name(kind)
    return next((name for name in map(form_name, kind.__mro__) if name in INHERITED), None)


@lru_cache(maxsize=512)
def _layout(kind: type) -> Any:
    """The built-in type that makes an empty one, or None if some of its state is hidden in C."""
    for base in kind.__mro__:
        if base in _CONTAINERS or base is SimpleNamespace:
            return base
    is_python = all(
        base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE or base.__module__ == "typing"
        for base in kind.__mro__[:-1]
    )
    if is_python and kind is not object and builtin_base(kind) is object:
        with suppress(TypeError):
            if not hasattr(kind, "__del__") and object.__new__(kind) is not None:
                return object
    return None


def _is_record(value: object, base: type) -> bool:
    """An object with methods of its own, such as a session, is a handle on something that a copy would not have."""
    kind: Any = type(value)
    if is_component(kind):
        return False
    if base is not object or dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields"):
        return True
    if kind.__module__.partition(".")[0] in ("pydantic", "ipaddress", "collections") or form_name(kind) in _RECORDS:
        return True
    if callable(value) or hasattr(kind, "__getattr__"):
        return False
    return only_reads_itself(kind) or all(map(is_model_code, public_methods(value).values()))


def _contents(value: Any, base: Any) -> Any:
    """For an immutable base, the plain value. For the others, the arguments of `__init__`."""
    if base in (tuple, frozenset):
        return base(base.__iter__(value))
    if base in _IMMUTABLE:
        return base.__getnewargs__(value)[0]
    if base is SimpleNamespace:
        return ()
    if base is deque:
        return list(value), value.maxlen
    items = list(base.items(value) if issubclass(base, dict) else base.__iter__(value))
    return (value.default_factory, items) if base is defaultdict else (items,)
