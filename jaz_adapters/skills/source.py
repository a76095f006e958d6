"""Lifting a definition out of the source around it."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from symtable import Symbol, SymbolTable

from .. import syntax

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_COMPREHENSIONS = ("listcomp", "setcomp", "dictcomp", "genexpr")


class UnwritableError(Exception):
    """A value cannot be written as source that means the same."""


def first_line(node: Definition | ast.ClassDef) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def text_of(source: str, node: Definition | ast.ClassDef) -> str:
    """As it was written, comments and all."""
    lines = re.split(r"\r\n?|\n", source)[first_line(node) - 1 : node.end_lineno]
    return _if_the_same(textwrap.dedent("\n".join(lines)), node)


def inside_function(head: str, text: str, result: str) -> str:
    outer = syntax.parse(f"{head}\n    return {result}").body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body[:0] = syntax.parse(text).body
    return _if_the_same(f"{head}\n{textwrap.indent(text, '    ')}\n    return {result}", outer)


def _if_the_same(moved: str, node: ast.AST) -> str:
    """Moving lines sideways also changes a string that spans them. Then the comments have to go instead."""
    with suppress(SyntaxError):
        if [ast.dump(statement) for statement in syntax.parse(moved).body] == [ast.dump(node)]:
            return moved
    return ast.unparse(node)


def global_symbols(table: SymbolTable, is_in_call: bool = False) -> Iterator[tuple[bool, Symbol]]:
    """Each mention of a global name, and whether it is reached only once a function is called."""
    is_top = table.get_type() == "module"
    for symbol in table.get_symbols():
        # `is_global` alone takes the locals of a function named "top" for a module's.
        if is_top or (symbol.is_global() and (symbol.is_declared_global() or not symbol.is_local())):
            yield is_in_call, symbol
    for child in table.get_children():
        is_function = child.get_type() == "function" and child.get_name() not in _COMPREHENSIONS
        yield from global_symbols(child, is_in_call or is_function)
