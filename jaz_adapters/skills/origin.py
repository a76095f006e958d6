"""Where a function was written, and what the names in it mean there."""

from __future__ import annotations

import ast
import symtable
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

from .. import syntax
from ..repl.guard import SOURCES_NAME
from ..repl.imports import Importer
from ..tools import original
from .source import Definition, UnwritableError, first_line, global_symbols

FORMAT_NAME = "__skills_format__"
ABSENT = object()

_FROM_THE_LIBRARY = {"invoke": "", "invoke_all": "", "scope": "", "ReturnType": ".hooks"}
# Python shares these between unrelated variables, so being the same object as an input says nothing.
_SHARED = (int, bool, type(None))
_LONGEST_SHARED_TEXT = 7


class Origin:
    """The namespace of a session or of a saved file, and the code that ran there. For other code it has no sources."""

    def __init__(self, function: FunctionType) -> None:
        self.namespace = namespace = function.__globals__
        self.builtins: Mapping[str, Any] = cast(Any, function).__builtins__
        self.sources: Mapping[str, str] = self.builtins.get(SOURCES_NAME, {})
        if not self.sources and FORMAT_NAME in namespace:
            self.sources = {namespace["__file__"]: Path(namespace["__file__"]).read_text(encoding="utf-8-sig")}

    @cached_property
    def _steps(self) -> dict[str, tuple[ast.Module, symtable.SymbolTable]]:
        steps = {}
        for filename, source in list(self.sources.items()):
            with suppress(SyntaxError, ValueError):  # It never ran.
                steps[filename] = syntax.parse(source), symtable.symtable(source, filename, "exec")
        return steps

    @cached_property
    def assigned(self) -> set[str]:
        """The names that the code itself sets, other than by import."""
        symbols = (symbol for _, top in self._steps.values() for _, symbol in global_symbols(top))
        return {symbol.get_name() for symbol in symbols if symbol.is_assigned()}

    def value(self, name: str) -> Any:
        return original(self.namespace.get(name, ABSENT))

    def input_holding(self, value: object) -> str | None:
        """The input or tool that is this very value, if there is one."""
        if type(value) in _SHARED or (isinstance(value, str | tuple) and len(value) <= _LONGEST_SHARED_TEXT):
            return None
        given = (name for name in list(self.namespace) if name not in self.assigned and not name.startswith("__"))
        return next((name for name in given if self.value(name) is value), None)

    def imports(self, name: str) -> frozenset[str]:
        """The statements that gave the name its value. Their text alone is no proof: they may have been refused."""
        if name in _FROM_THE_LIBRARY and name not in self.assigned and self._is_the_librarys(name):
            return frozenset({f"from jaz_adapters{_FROM_THE_LIBRARY[name]} import {name}"})
        value, found = self.value(name), set[ast.stmt]()
        for node in self._import_statements:
            if isinstance(node, ast.Import):
                found |= {ast.Import([alias]) for alias in node.names if _binds_module(alias, name, value)}
            elif module := sys.modules.get(node.module or ""):
                for alias in (ast.alias(name) if alias.name == "*" else alias for alias in node.names):
                    if (alias.asname or alias.name) == name and self._is_member(module, alias.name, value):
                        found.add(ast.ImportFrom(node.module, [alias], 0))
        return frozenset(map(ast.unparse, found))

    def _is_member(self, module: ModuleType, name: str, value: object) -> bool:
        member, importer = getattr(module, name, ABSENT), self.builtins.get("__import__")
        if value is ABSENT or member is ABSENT:
            return False
        was_allowed = isinstance(importer, Importer) and importer.__jaz_policy__.allows(module.__name__)
        return member is value or _is_view_of(member, value) or (was_allowed and _is_substitute(value))

    def _is_the_librarys(self, name: str) -> bool:
        return name not in self.namespace or getattr(self.value(name), "__module__", "").startswith("jaz_adapters.")

    @cached_property
    def _import_statements(self) -> list[ast.Import | ast.ImportFrom]:
        return [node for _, node in self._nodes(None) if isinstance(node, ast.Import | ast.ImportFrom)]

    def _nodes(self, filename: str | None) -> Iterator[tuple[str, ast.AST]]:
        for name, (tree, _) in self._steps.items():
            if filename in (None, name):
                yield from ((self.sources[name], node) for node in ast.walk(tree))

    def function(self, code: CodeType) -> tuple[str, Definition]:
        """The step that defined it, and its place there."""
        found = [
            (source, node)
            for source, node in self._nodes(code.co_filename)
            if isinstance(node, Definition)
            and (getattr(node, "name", "<lambda>"), first_line(node)) == (code.co_name, code.co_firstlineno)
        ]
        if len(found) > 1:  # Lambdas that share a line.
            spans = set(code.co_positions())
            found = [(source, node) for source, node in found if _span(node.body) in spans]
        if len(found) != 1:
            raise UnwritableError(f"the source of {code.co_name} cannot be told from the code around it. Use a def")
        return found[0]

    def class_(self, kind: type) -> tuple[str, ast.ClassDef] | None:
        """A class keeps no trace of its step. Its methods do, and one with none is taken to be the last of its name."""
        if (kind.__module__, kind.__qualname__) != (self.namespace.get("__name__"), kind.__name__):
            return None
        files = (item.__code__.co_filename for item in vars(kind).values() if isinstance(item, FunctionType))
        nodes = self._nodes(next((name for name in files if name in self.sources), None))
        found = [(text, node) for text, node in nodes if isinstance(node, ast.ClassDef) and node.name == kind.__name__]
        return found[-1] if found else None


def _span(node: Any) -> tuple[int, int, int, int]:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def _binds_module(alias: ast.alias, name: str, value: object) -> bool:
    path = alias.name if alias.asname else alias.name.partition(".")[0]
    return (alias.asname or path) == name and alias.name in sys.modules and _is_view_of(sys.modules.get(path), value)


def _is_substitute(value: Any) -> bool:
    """The REPL's own version of a library function. For `random`, that is a method of the session's generator."""
    module = type(value.__self__).__module__ if hasattr(value, "__self__") else getattr(value, "__module__", "")
    return str(module).startswith(("jaz_adapters.", "random", "numpy.random"))


def _is_view_of(module: object, value: object) -> bool:
    return isinstance(module, ModuleType) and isinstance(value, ModuleType) and module.__name__ == value.__name__
