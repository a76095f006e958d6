"""Rewriting a journalled step, so that it asks the session's `Watch` about each value that may be a tool."""

from __future__ import annotations

import ast
from collections.abc import Collection

from .guard import RUNTIME_NAME
from .steady import builtin_name
from .steady_code import WALKS_ARGUMENTS, Transformer, call_of, name_of, place_of

_USES_ITS_FIRST = frozenset("len bool next reversed sorted sum any all set frozenset getattr setattr hasattr".split())
_NEVER_CALLS = frozenset("append add count index insert remove id isinstance type print repr str callable".split())
_MAY_BE_A_TOOL = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.NamedExpr, ast.IfExp, ast.BoolOp)


def watched(body: list[ast.stmt], functions: bool, finishers: Collection[str]) -> list[ast.stmt]:
    return list(map(_Watcher(functions, finishers).visit, body))


def _asked(function: str, node: ast.expr) -> ast.expr:
    if not isinstance(node, _MAY_BE_A_TOOL) or getattr(node, "id", "").startswith("__jaz"):
        return node
    asked = call_of(function, [node], node)
    if not isinstance(node, ast.Name):
        return asked
    at = place_of(node)  # A variable can be read twice, which saves the call in a hot loop.
    known = ast.Name(builtin_name("watched"), ast.Load(), **at)
    return ast.IfExp(ast.Compare(call_of("type", [node], node), [ast.In()], [known], **at), asked, node, **at)


def _passed(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Starred):
        node.value = call_of("callees", [node.value], node)
    return _asked("callee", node)


def _tested(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.BoolOp):
        node.values = list(map(_tested, node.values))
    return _asked("members", node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else node


class _Watcher(Transformer):
    def __init__(self, functions: bool, finishers: Collection[str]) -> None:
        self._functions = functions
        self._known_to_the_compiler = {"invoke", "scope", "super", *finishers}

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not getattr(node, "attr", "").startswith("_"):
            node.value = _asked("members", node.value)
        return node

    visit_Subscript = visit_Attribute

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        annotation, node.annotation = node.annotation, ast.Constant(None)  # A dataclass may read it as text.
        self.generic_visit(node)
        node.annotation = annotation
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _asked("members", node.iter)
        if isinstance(node, ast.comprehension):
            node.ifs = list(map(_tested, node.ifs))
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: ast.Starred | ast.YieldFrom) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            node.value = _asked("members", node.value)
        return node

    visit_YieldFrom = visit_Starred

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = _asked("members", node.value)
        return node

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        self.generic_visit(node)
        if name_of(getattr(node.context_expr, "func", node)) != "scope":
            node.context_expr = _asked("members", node.context_expr)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ops[-1], ast.In | ast.NotIn):
            node.comparators[-1] = _asked("members", node.comparators[-1])
        return node

    def visit_If(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> ast.AST:
        self.generic_visit(node)
        node.test = _tested(node.test)
        return node

    visit_While = visit_IfExp = visit_Assert = visit_If

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            node.operand = _tested(node.operand)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = name_of(node.func)
        is_runtimes = getattr(getattr(node.func, "value", None), "id", None) == RUNTIME_NAME
        self.generic_visit(node)
        args = node.args
        if is_runtimes or name.startswith("__jaz"):
            if name in ("method", *map(builtin_name, ("attribute", "each_ordered", "pop"))):
                args[0] = _asked("members", args[0])
            return node
        if name in self._known_to_the_compiler and isinstance(node.func, ast.Name):
            return node
        if name in WALKS_ARGUMENTS or (name in ("min", "max") and len(args) == 1):
            args[:] = [_asked("members", argument) for argument in args]
        elif name in _USES_ITS_FIRST and args:
            args[0] = _asked("members", args[0])
        elif self._functions and name not in _NEVER_CALLS:
            args[:] = map(_passed, args)
        if self._functions:
            for keyword in node.keywords:
                keyword.value = _asked("callee", keyword.value)
            node.func = _asked("callee", node.func)
        return node
