"""The worker's own classes and functions, made from the host's shapes when they are first needed."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import enum
import marshal
import sys
import threading
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from types import CellType, FunctionType, SimpleNamespace
from typing import Any, ClassVar, NoReturn

from ...exceptions import BoundaryError
from .proxies import ask_host
from .values import Tree

Decode = Callable[[Tree], Any]

PRIVATE = "_on_the_host"
"""Where a model keeps the stand-in for its private attributes."""

_MEMBERS: dict[str, Callable[..., object]] = {"classmethod": classmethod, "staticmethod": staticmethod}
_MEMBERS |= {"property": property, "function": lambda function: function, "value": lambda value: value}


class Mirrors:
    def __init__(self) -> None:
        self.numbers: dict[type, int] = {}
        self._shapes: dict[int, tuple[Tree, Decode]] = {}
        self._made: dict[int, Any] = {}
        self._making = threading.RLock()

    def define(self, number: int, shape: Tree, decode: Decode) -> None:
        self._shapes[number] = shape, decode

    def get(self, number: int) -> Any:
        with self._making:
            if number not in self._made:
                self._make(number, *self._shapes[number])
            return self._made[number]

    def _make(self, number: int, shape: Tree, decode: Decode) -> None:
        made = imported = _imported(shape)
        if imported is None:
            made = _MAKERS[shape["kind"]](shape, decode)
        made = self._made.setdefault(number, made)  # Before its members, which may refer to it.
        if isinstance(made, type):
            self.numbers[made] = number
        if imported is not None:
            return
        for name, (how, *parts) in shape.get("members", {}).items():
            setattr(made, name, _MEMBERS[how](*map(decode, parts)))
        for cell, tree in zip(getattr(made, "__closure__", None) or (), shape.get("cells", ()), strict=False):
            with suppress(BoundaryError):  # The cell stays empty, and the method fails if it comes to read it.
                cell.cell_contents = decode(tree)


def _imported(shape: Tree) -> Any:
    if shape["address"] is None:
        return None
    module, name = shape["address"]
    # Importing a client library can take seconds, which the class of its error is not worth.
    if shape["kind"] == "error" and module not in sys.modules and module.split(".")[0] not in sys.stdlib_module_names:
        return None
    try:
        return reduce(getattr, filter(None, name.split(".")), import_module(module))
    except (ImportError, AttributeError):
        return None


class _Globals(dict[str, Any]):
    """Looked up late, so that a method which is never called imports nothing."""

    def __init__(self, trees: dict[str, Tree], decode: Decode) -> None:
        super().__init__(__name__=__name__, __builtins__=builtins)
        self._trees, self._decode = trees, decode

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._decode(self._trees[name]))


def _function(shape: Tree, decode: Decode) -> Any:
    if shape["python"] != sys.implementation.cache_tag:
        return _missing(shape, decode, "was compiled for another version of Python")
    code = marshal.loads(decode(shape["code"]))  # From the host, which the worker trusts.
    defaults, keyword_defaults = decode(shape["defaults"])
    cells = tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, _Globals(shape["globals"], decode), None, defaults, cells)
    function.__kwdefaults__ = keyword_defaults
    return function


def _missing(shape: Tree, decode: Decode, why: str = "is not installed where this code runs") -> Any:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise BoundaryError(f"{shape['name']} {why}.")

    return refuse


def _plain(shape: Tree, decode: Decode) -> type:
    return type(shape["name"], tuple(map(decode, shape["bases"])), _namespace(shape))


def _namespace(shape: Tree) -> dict[str, Any]:
    return {"__doc__": shape["doc"], "__module__": "host"}


def _dataclass(shape: Tree, decode: Decode) -> type:
    def make_default(factory: Tree) -> Any:
        return decode(factory)()

    namespace: dict[str, Any] = _namespace(shape) | {"__annotations__": {}}
    for field in shape["fields"]:
        options = dict(field["options"])
        if "default" in field:
            options["default"] = decode(field["default"])
        elif "factory" in field:
            options["default_factory"] = partial(make_default, field["factory"])
        namespace["__annotations__"][field["name"]] = Any if field["is_stored"] else dataclasses.InitVar
        namespace[field["name"]] = dataclasses.field(**options)
    if "__post_init__" in shape["members"]:  # `dataclass` looks for it, and the members are set later.
        namespace["__post_init__"] = None
    return dataclasses.dataclass(**shape["options"])(type(shape["name"], tuple(map(decode, shape["bases"])), namespace))


def _on_host(method: str) -> Callable[..., Any]:
    return lambda subject, /, *args, **kwargs: ask_host("model", subject, method, args, kwargs)


class Model:
    """A pydantic model without pydantic. The real class, on the host, does the validating and the dumping."""

    __slots__ = ("__dict__", "model_fields_set")
    model_fields: ClassVar[dict[str, Any]] = {}
    model_fields_set: set[str]
    _is_frozen = False

    model_dump, model_dump_json = map(_on_host, ("model_dump", "model_dump_json"))
    model_validate: Any = classmethod(_on_host("model_validate"))
    model_validate_json: Any = classmethod(_on_host("model_validate_json"))
    model_json_schema: Any = classmethod(_on_host("model_json_schema"))

    def __init__(self, /, *root: Any, **fields: Any) -> None:
        made = ask_host("model", type(self), "__call__", root, fields)
        self._fill(made.model_fields_set, vars(made))

    @classmethod
    def model_construct(cls, /, _fields_set: set[str] | None = None, **fields: Any) -> Model:
        model = cls.__new__(cls)
        model._fill(set(fields) if _fields_set is None else _fields_set, fields)
        return model

    def model_copy(self, *, update: dict[str, Any] | None = None, deep: bool = False) -> Model:
        fields = copy.deepcopy(vars(self)) if deep else vars(self)
        return self.model_construct(self.model_fields_set | set(update or ()), **fields | (update or {}))

    def _fill(self, given: set[str], fields: dict[str, Any]) -> None:
        object.__setattr__(self, "model_fields_set", given)
        vars(self).update(fields)

    @property
    def model_extra(self) -> dict[str, Any]:
        return {name: value for name, value in self if name not in self.model_fields}

    def __setattr__(self, name: str, value: object) -> None:
        if name != "model_fields_set" and name[:1] != "_":
            if self._is_frozen or not (name in vars(self) or hasattr(type(self), name)):
                raise ValueError(f"{type(self).__name__} {'is frozen' if self._is_frozen else f'has no field {name}'}.")
            self.model_fields_set.add(name)
        object.__setattr__(self, name, value)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((name, value) for name, value in vars(self).items() if name[:1] != "_")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and dict(Model.__iter__(self)) == dict(Model.__iter__(other))

    def __hash__(self) -> int:
        if not self._is_frozen:
            raise TypeError(f"unhashable type: {type(self).__name__!r}")
        return hash(tuple(Model.__iter__(self)))

    def _shown(self) -> list[str]:
        fields = self.model_fields
        return [f"{name}={value!r}" for name, value in Model.__iter__(self) if name not in fields or fields[name].repr]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown())})"

    def __str__(self) -> str:
        return " ".join(self._shown())


def _model(shape: Tree, decode: Decode) -> type:
    bases = tuple(map(decode, shape["bases"]))
    fields = {name: SimpleNamespace(repr=is_shown) for name, is_shown in shape["fields"].items()}
    namespace = _namespace(shape) | {"model_fields": fields, "_is_frozen": shape["frozen"]}
    return type(shape["name"], (*bases, Model), namespace)


def _enum(shape: Tree, decode: Decode) -> Any:
    traits = shape["traits"]
    base: Any = enum.Flag if "Flag" in traits else enum.Enum
    mixin = int if "int" in traits else str if "str" in traits else None
    kind = base(shape["name"], decode(shape["values"]), module="host", type=mixin)
    for name, attributes in decode(shape["attributes"]).items():
        vars(kind[name]).update(attributes)
    if shape["prints_value"]:
        kind.__str__ = lambda member: str(member.value)
        kind.__format__ = lambda member, style: format(member.value, style)
    return kind


def _namedtuple(shape: Tree, decode: Decode) -> type:
    return namedtuple(shape["name"], shape["fields"], defaults=decode(shape["defaults"]), rename=True)


def _typeddict(shape: Tree, decode: Decode) -> type:
    return type(shape["name"], (), _namespace(shape) | {"__new__": lambda _, *args, **items: dict(*args, **items)})


_MAKERS: dict[str, Callable[[Tree, Decode], Any]] = {
    "function": _function,
    "missing": _missing,
    "plain": _plain,
    "error": _plain,
    "dataclass": _dataclass,
    "model": _model,
    "enum": _enum,
    "namedtuple": _namedtuple,
    "typeddict": _typeddict,
}
