"""Rewriting a journalled step, so that it walks its sets in the same order in every process.

Sets stay real sets. Only the places that would expose their order are touched, each for the price of a type check.
"""

from __future__ import annotations

import ast
from typing import Any

from .guard import RUNTIME_NAME
from .steady import builtin_name

_WALKS_ARGUMENTS = frozenset(
    "list tuple iter enumerate zip map filter dict deque Counter OrderedDict join extend extendleft fromkeys reduce "
    "accumulate batched chain combinations combinations_with_replacement compress cycle dropwhile filterfalse groupby "
    "islice pairwise permutations product starmap takewhile zip_longest nlargest nsmallest mode multimode "
    "get_close_matches writerow writerows".split()
)
_BREAKS_TIES_BY_ORDER = frozenset({"sorted", "min", "max"})
_PRINTS_ARGUMENTS = frozenset({"print", "str", "repr", "ascii", "format"})
_READS_CLOCK_OR_CHANCE = frozenset({"now", "utcnow", "today", "sample", "mkdir", "makedirs"})
_GIVES_NO_SET = frozenset("range len enumerate zip map filter str int float round split splitlines strip join".split())
_LOAD = ast.Load()


def steadied(body: list[ast.stmt], watches_members: bool) -> list[ast.stmt]:
    body = list(map(_Steadier().visit, body))
    if watches_members:
        body = list(map(_MemberAccess().visit, body))
    last = body[-1] if body else None
    if isinstance(last, ast.Expr) and not isinstance(last.value, ast.Call):
        last.value = _through("shown", last.value)
    return body


def _place(like: ast.expr) -> dict[str, Any]:
    return {name: getattr(like, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def _call(function: str, arguments: list[ast.expr], like: ast.expr) -> ast.expr:
    at = _place(like)
    return ast.Call(ast.Name(builtin_name(function), _LOAD, **at), arguments, [], **at)


def _if_needed(function: str, node: ast.expr, otherwise: ast.expr) -> ast.expr:
    """A variable can be read twice, so its type is looked at on the spot, which saves the call in a hot loop."""
    if not isinstance(node, ast.Name):
        return _call(function, [node], otherwise)
    at = _place(otherwise)
    kinds = ast.Name(builtin_name("holders" if function == "shown" else "sets"), _LOAD, **at)
    is_needed = ast.Compare(_call("type", [node], node), [ast.In()], [kinds], **at)
    return ast.IfExp(is_needed, _call(function, [node], otherwise), otherwise, **at)


def _name_of(function: ast.expr) -> str:
    return function.id if isinstance(function, ast.Name) else getattr(function, "attr", "")


def _through(function: str, node: ast.expr) -> ast.expr:
    match node:
        case ast.Constant() | ast.JoinedStr() | ast.GeneratorExp() | ast.Lambda() | ast.Starred() | ast.Compare():
            return node
        case ast.BinOp(op=ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Mod()):
            return node
        case ast.Call() if _name_of(node.func) in _GIVES_NO_SET:
            return node
        case ast.List() | ast.Tuple() | ast.ListComp() | ast.Dict() | ast.DictComp() if function == "ordered":
            return node
    return _if_needed(function, node, node)


class _Transformer(ast.NodeTransformer):
    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern = node.pattern  # It may hold a dotted name, but no call.
        node.pattern = ast.MatchAs(None, None, lineno=pattern.lineno, col_offset=0, end_lineno=0, end_col_offset=0)
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node


class _MemberAccess(_Transformer):
    """Any attribute or item may be a tool object's, once one with properties or the like is bound."""

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.value, "id", None) != RUNTIME_NAME and not getattr(node, "attr", "").startswith("_"):
            at = _place(node)
            members = ast.Attribute(ast.Name(RUNTIME_NAME, _LOAD, **at), "members", _LOAD, **at)
            node.value = ast.Call(members, [node.value], [], **at)
        return node

    visit_Subscript = visit_Attribute

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        annotation, node.annotation = node.annotation, ast.Constant(None)  # A dataclass may read it as text.
        self.generic_visit(node)
        node.annotation = annotation
        return node


class _Steadier(_Transformer):
    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._counters: set[str] = set()

    def visit_alias(self, node: ast.alias) -> ast.AST:
        self._aliases[node.asname or node.name] = node.name
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        # Not every operand: this is the commonest statement of a hot loop.
        may_be_set = isinstance(node.value, ast.Name | ast.Set | ast.SetComp | ast.Call)
        if isinstance(node.op, ast.Add) and may_be_set and _name_of(node.value) not in self._counters:
            node.value = _through("ordered", node.value)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        if isinstance(node.target, ast.Name) and _name_of(getattr(node.iter, "func", node.iter)) == "range":
            self._counters.add(node.target.id)
        self.generic_visit(node)
        node.iter = _through("ordered", node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: ast.Starred | ast.YieldFrom) -> ast.AST:
        self.generic_visit(node)
        if isinstance(getattr(node, "ctx", _LOAD), ast.Load):
            node.value = _through("ordered", node.value)
        return node

    visit_YieldFrom = visit_Starred

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = _through("ordered", node.value)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        if node.format_spec is None:
            node.value = _through("shown", node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod) and isinstance(getattr(node.left, "value", None), str):
            node.right = _through("shown", node.right)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr in _READS_CLOCK_OR_CHANCE and isinstance(node.ctx, ast.Load):
            return _call("attribute", [node.value, ast.copy_location(ast.Constant(node.attr), node)], node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = self._aliases.get(name := _name_of(node.func), name)
        if name == "pop" and isinstance(node.func, ast.Attribute) and not node.args and not node.keywords:
            return _if_needed("pop", node.func.value, node)
        if name == "map" and node.args and _name_of(node.args[0]) in ("list", "tuple", "join"):
            node.args[0] = _call("ordering", [node.args[0]], node)
        for keyword in node.keywords:
            if keyword.arg == "default" and name in ("dump", "dumps") and _name_of(keyword.value) in ("list", "tuple"):
                keyword.value = _call("ordering", [keyword.value], node)
        if name in _WALKS_ARGUMENTS or (name in _BREAKS_TIES_BY_ORDER and node.keywords and len(node.args) == 1):
            node.args = [_through("ordered", argument) for argument in node.args]
        elif name in _PRINTS_ARGUMENTS:
            node.args = [_through("shown", argument) for argument in node.args]
        return node
