"""Writing live values as the top-level blocks of a module. Invariants:

- A block comes after every block that it needs in order to be defined.
- A name in the module has one meaning. A function to which it means something else is given that as an argument.
- A tool or an input is never written, only named, because it may be a key.
"""

from __future__ import annotations

import ast
import builtins
import copy
import dataclasses
import itertools
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from symtable import symtable
from types import FunctionType, ModuleType
from typing import Any, Literal, NamedTuple, cast

from ..exceptions import InputError
from ..repl.imports import DEFAULT_IMPORTS
from ..syntax import parse
from ..tools import original
from .data import data_source, listed
from .origin import ABSENT, Origin
from .source import Definition, UnwritableError, global_symbols, inside_function, text_of

_MOST_WRAPPERS = 20


class _Meaning(NamedTuple):
    """A "free" name needs no definition: it is a builtin, or a function sets it before reading it."""

    kind: Literal["written", "imported", "needed", "free"]
    value: Any = None
    origin: Origin | None = None
    imports: frozenset[str] = frozenset()

    def agrees_with(self, other: _Meaning) -> bool:
        if self.kind != other.kind or self.kind != "written":
            is_one_module = isinstance(self.value, ModuleType) and isinstance(other.value, ModuleType)
            is_same = self.imports == other.imports or (is_one_module and self.value.__name__ == other.value.__name__)
            return self.kind == other.kind and is_same
        is_constant = type(self.value) is type(other.value) and type(self.value) in (str, int, float)
        return self.value is other.value or (is_constant and self.value == other.value)


class Writer:
    def __init__(self, values: Mapping[str, object]) -> None:
        self.imports: set[str] = set()
        self.blocks: list[str] = []
        self.needs: set[str] = set()
        self._meanings = {name: _Meaning("written", original(value)) for name, value in values.items()}
        self._provided: set[str] = set()
        self._written: dict[int, str] = {}
        self._under_way: set[int] = set()
        self._origins: dict[int, Origin] = {}
        self._waiting = deque(values)
        while self._waiting:
            name = self._waiting.popleft()
            try:
                self._provide(name)
            except UnwritableError as error:
                used = "" if name in values else ", which a skill uses"
                raise InputError(f"Cannot save {name}{used}: {error}.") from None

    def _meaning(self, name: str, origin: Origin) -> _Meaning:
        value = origin.value(name)
        if imports := origin.imports(name):
            return _Meaning("imported", value, origin, imports)
        if value is ABSENT and (name in origin.builtins or name in origin.assigned):
            return _Meaning("free", vars(builtins).get(name, ABSENT), origin)
        is_models = name in origin.assigned or self._is_written_code(value)
        return _Meaning("written" if is_models else "needed", value, origin)

    def _claim(self, name: str, meaning: _Meaning) -> bool:
        if agrees := self._meanings.setdefault(name, meaning).agrees_with(meaning):
            self.imports |= meaning.imports
        return agrees

    def _provide(self, name: str) -> None:
        if name in self._provided:
            return
        self._provided.add(name)
        kind, value, origin, _ = self._meanings[name]
        if kind == "needed":
            self.needs.add(name)
        elif kind == "written":
            try:
                self.blocks.append(self._block(name, value, origin))
            except UnwritableError:
                if origin is None or callable(value):
                    raise
                self.needs.add(name)  # A live object, such as a client that a tool gave.
            if callable(value) or type(value) in (list, dict, set):
                self._written.setdefault(id(value), name)

    def _block(self, name: str, value: Any, origin: Origin | None) -> str:
        if id(value) not in self._written:
            if self._is_written_code(value):
                with self._writing(value):
                    return self._function(name, value)
            if (found := self._class_source(value, origin)) and value.__name__ == name:
                with self._writing(value):
                    return self._class(name, *found)
        return f"{name} = {self._expression(value, origin)}"

    @contextmanager
    def _writing(self, value: object) -> Iterator[None]:
        if id(value) in self._under_way:
            raise UnwritableError(f"a {type(value).__name__} in it holds itself")
        self._under_way.add(id(value))
        try:
            yield
        finally:
            self._under_way.remove(id(value))

    def _origin(self, function: FunctionType) -> Origin:
        if id(function.__globals__) not in self._origins:
            self._origins[id(function.__globals__)] = Origin(function)
        return self._origins[id(function.__globals__)]

    def _has_source(self, value: object) -> bool:
        return isinstance(value, FunctionType) and value.__code__.co_filename in self._origin(value).sources

    def _is_written_code(self, value: object) -> bool:
        return any(map(self._has_source, _layers(value)))

    def _function(self, name: str, value: Any) -> str:
        *wrappers, function = _layers(value)
        found = self._origin(function).function(function.__code__) if self._has_source(function) else None
        if found is None or (wrappers and len(wrappers) != len(getattr(found[1], "decorator_list", ()))):
            # Wrapped by a call and not by `@`. The wrapper is then the function, and holds the other in a variable.
            if not self._has_source(value):
                raise UnwritableError("it was wrapped by a call to a library. Put the wrapper above its def, with @")
            function, found = value, self._origin(value).function(value.__code__)
        (source, node), origin, code = found, self._origin(function), function.__code__
        if any(isinstance(part, ast.Nonlocal) and {*part.names} & {*code.co_freevars} for part in ast.walk(node)):
            raise UnwritableError("it changes a variable of the function around it")
        cells = [original(cell.cell_contents) for cell in function.__closure__ or ()]
        held = dict(zip(code.co_freevars, cells, strict=True))
        text = self._as_it_stands(source, node, function, is_decorated=bool(wrappers))
        own_name = getattr(node, "name", name) if any(cell is value for cell in cells) else name
        if isinstance(node, ast.Lambda):
            text = f"{own_name} = {text}"
        else:
            text = re.sub(r"(?m)^((?:async\s+)?def\s+)\w+", rf"\g<1>{own_name}", text, count=1)
        held |= self._use_globals_of(text, origin, but=set(held))
        if held:
            arguments = {key: self._expression(item, origin) for key, item in held.items() if item is not value}
            if held.keys() - arguments.keys() - {own_name} or own_name in arguments:
                raise UnwritableError(f"the name {own_name!r} has two meanings in it. Rename it")
            maker = self._unused(f"_make_{name}")
            self._claim(maker, _Meaning("written", object()))
            text = inside_function(f"def {maker}({', '.join(arguments)}):", text, own_name)
            text += "\n\n\n" + listed(f"{name} = {maker}(", list(arguments.values()), ")")
        attributes = {key: item for key, item in vars(function).items() if key.isidentifier() and key[:2] != "__"}
        return "\n".join([text, *(f"{name}.{key} = {self._expression(v, origin)}" for key, v in attributes.items())])

    def _as_it_stands(self, source: str, node: Definition, function: FunctionType, *, is_decorated: bool) -> str:
        """The model's own text, unless it has to change: a default such as `n=n` was worked out long ago."""
        changed, origin = copy.deepcopy(node), self._origin(function)
        if not is_decorated and not isinstance(changed, ast.Lambda):
            changed.decorator_list = []

        def settled(default: Any, value: object) -> Any:
            is_current = isinstance(default, ast.Name) and origin.value(default.id) is original(value)
            if default is None or isinstance(default, ast.Constant) or is_current:
                return default
            return cast(ast.Expr, parse(self._expression(value, origin)).body[0]).value

        arguments, by_name = changed.args, function.__kwdefaults__ or {}
        arguments.defaults = list(map(settled, arguments.defaults, function.__defaults__ or ()))
        named = (by_name.get(argument.arg) for argument in arguments.kwonlyargs)
        arguments.kw_defaults = list(map(settled, arguments.kw_defaults, named))
        is_same = ast.unparse(changed) == ast.unparse(node) and not isinstance(node, ast.Lambda)
        return text_of(source, node) if is_same else ast.unparse(changed)

    def _class_source(self, value: object, origin: Origin | None) -> tuple[str, Origin] | None:
        if not isinstance(value, type):
            return None
        origin = next((self._origin(item) for item in vars(value).values() if self._has_source(item)), origin)
        found = origin.class_(value) if origin else None
        return (text_of(*found), origin) if origin and found else None

    def _class(self, name: str, text: str, origin: Origin) -> str:
        if clashes := self._use_globals_of(text, origin, but={name}):
            raise UnwritableError(f"the name {min(clashes)!r} has two meanings among the skills. Rename one")
        return text

    def _use_globals_of(self, text: str, origin: Origin, but: set[str]) -> dict[str, object]:
        """Gives the names that mean something else in the module, with what they mean to this code."""
        clashes = {}
        for is_in_call, symbol in global_symbols(symtable(text, "<skill>", "exec")):
            name = symbol.get_name()
            is_set_in_call = is_in_call and symbol.is_declared_global()
            if name in but or name == "__name__" or not (symbol.is_referenced() or is_set_in_call):
                continue
            meaning = self._meaning(name, origin)
            if not self._claim(name, meaning):
                if is_set_in_call or meaning.kind == "needed" or meaning.value is ABSENT:
                    raise UnwritableError(f"the name {name!r} has two meanings among the skills. Rename one")
                clashes[name] = meaning.value
            elif is_in_call:
                self._waiting.append(name)
            else:
                self._provide(name)
        return clashes

    def _expression(self, value: Any, origin: Origin | None) -> str:
        value = original(value)
        if id(value) in self._written:
            return self._written[id(value)]
        if self._is_written_code(value) or self._class_source(value, origin):
            return self._name_of_code(value, origin)
        if origin and (name := origin.input_holding(value)) and self._claim(name, self._meaning(name, origin)):
            self._provide(name)
            return name

        def part(item: object) -> str:
            return self._expression(item, origin)

        with self._writing(value):
            if text := data_source(value, part, self._module) or self._from_a_library(value):
                return text
            if isinstance(value, Enum):
                return f"{part(type(value))}[{value.name!r}]"
            if isinstance(value, type) and value.__bases__ == (tuple,) and hasattr(value, "_field_defaults"):
                made: Any = value
                fields, defaults = part(made._fields), part(list(made._field_defaults.values()))
                return f"{self._module('collections')}.namedtuple({made.__name__!r}, {fields}, defaults={defaults})"
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                names = [field.name for field in dataclasses.fields(value) if field.init]
                return listed(f"{part(type(value))}(", [f"{key}={part(getattr(value, key))}" for key in names], ")")
        raise UnwritableError(f"a {type(value).__name__} here is neither plain data nor code that a model wrote")

    def _name_of_code(self, value: Any, origin: Origin | None) -> str:
        if id(value) in self._under_way:
            raise UnwritableError(f"{value.__name__} holds itself")
        meaning, name = _Meaning("written", value, origin), str(value.__name__)
        if not name.isidentifier() or name in self._provided or not self._claim(name, meaning):
            if isinstance(value, type):
                raise UnwritableError(f"two classes are named {name}. Rename one")
            self._claim(name := self._unused(name if name.isidentifier() else "_function"), meaning)
        self._provide(name)
        return name

    def _from_a_library(self, value: Any) -> str | None:
        if isinstance(value, ModuleType):
            return self._module(value.__name__) if value.__name__ in DEFAULT_IMPORTS else None
        if not callable(value):
            return None
        module, name = str(getattr(value, "__module__", "")).lstrip("_"), getattr(value, "__name__", "")
        if module not in ("builtins", *DEFAULT_IMPORTS) or getattr(sys.modules.get(module), name, None) is not value:
            return None
        is_free = module == "builtins" and self._claim(name, _Meaning("free"))
        return name if is_free else f"{self._module(module)}.{name}"

    def _module(self, module: str) -> str:
        """Under its own name, unless that is taken."""
        for name in (module, f"_{module.replace('.', '_')}"):
            statement = f"import {module}" + (f" as {name}" if name != module else "")
            if name.isidentifier() and self._claim(name, _Meaning("imported", imports=frozenset({statement}))):
                return name
        raise UnwritableError(f"the name {module!r} has two meanings among the skills. Rename one")

    def _unused(self, name: str) -> str:
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(candidate for candidate in candidates if candidate not in self._meanings)


def _layers(value: Any) -> list[Any]:
    """A function and those that it wraps, outermost first."""
    layers = [value]
    while callable(value) and not isinstance(value, type) and len(layers) < _MOST_WRAPPERS:
        if (value := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:
            layers.append(value)
    return layers
