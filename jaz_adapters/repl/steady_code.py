"""Rewriting a journalled step, so that it walks its sets in the same order in every process.

Sets stay real sets. Only the places that would expose their order are touched, each for the price of a type check.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

from .steady import builtin_name

WALKS_ARGUMENTS = frozenset(
    "list tuple iter enumerate zip map filter dict deque Counter OrderedDict join extend extendleft fromkeys reduce "
    "accumulate batched chain combinations combinations_with_replacement compress cycle dropwhile filterfalse groupby "
    "islice pairwise permutations product starmap takewhile zip_longest nlargest nsmallest mode multimode "
    "get_close_matches writerow writerows update subtract merge tee".split()
)
_WALKS_EACH_PART = frozenset({"chain", "from_iterable", "product", "zip", "zip_longest"})
_BREAKS_TIES_BY_ORDER = frozenset({"sorted", "min", "max"})
_PRINTS_ARGUMENTS = frozenset({"str", "repr", "ascii", "format"})
_READS_CLOCK_OR_CHANCE = frozenset({"now", "utcnow", "today", "sample", "mkdir", "makedirs"})
_GIVES_NO_SET = frozenset("range len enumerate zip map filter str int float round split splitlines strip join".split())
_LOAD = ast.Load()
_LEAVES = frozenset({ast.Name, ast.Constant, str, int, bool, type(None)})


_NAMES = (*WALKS_ARGUMENTS, *_WALKS_EACH_PART, *_BREAKS_TIES_BY_ORDER, *_PRINTS_ARGUMENTS, *_READS_CLOCK_OR_CHANCE)
_WORDS = frozenset({*_NAMES, "for", "yield", "pop", "hash", "dump", "dumps"})
_SHORT_STEP = 1_000
_WORD = re.compile(r"\w+")
_SIGNS = re.compile(
    r"""\* | \+= | \\\n
    | \b(?i:r?fr?)["'] | ["'][\s)]*%                    # formatting
    | \b[A-Z]\w*\s*[.(]                                 # a class
    | [\])]\s*=(?!=) | ,(?![^()]*\))[^\n]*=             # unpacking
    """,
    re.VERBOSE,
)


def may_need_steadying(source: str) -> bool:
    """A look at the text, which spares the many steps that only call and print."""
    if len(source) > _SHORT_STEP or not source.isascii():
        return True
    return not _WORDS.isdisjoint(_WORD.findall(source)) or bool(_SIGNS.search(source))


def steadied(body: list[ast.stmt]) -> list[ast.stmt]:
    body = list(map(_Steadier().visit, body))
    last = body[-1] if body else None
    if isinstance(last, ast.Expr) and not isinstance(last.value, ast.Call):
        last.value = _through("shown", last.value)
    return body


def place_of(like: ast.expr) -> dict[str, Any]:
    line, column = like.lineno, like.col_offset
    return {"lineno": line, "col_offset": column, "end_lineno": like.end_lineno, "end_col_offset": like.end_col_offset}


def call_of(function: str, arguments: list[ast.expr], like: ast.expr) -> ast.expr:
    at = place_of(like)
    return ast.Call(ast.Name(builtin_name(function), _LOAD, **at), arguments, [], **at)


def _if_needed(function: str, node: ast.expr, otherwise: ast.expr) -> ast.expr:
    """A variable can be read twice, so its type is looked at on the spot, which saves the call in a hot loop."""
    if not isinstance(node, ast.Name):
        return call_of(function, [node], otherwise)
    at = place_of(otherwise)
    kinds = ast.Name(builtin_name("holders" if function == "shown" else "sets"), _LOAD, **at)
    is_needed = ast.Compare(call_of("type", [node], node), [ast.In()], [kinds], **at)
    return ast.IfExp(is_needed, call_of(function, [node], otherwise), otherwise, **at)


def name_of(function: ast.AST) -> str:
    return function.id if isinstance(function, ast.Name) else getattr(function, "attr", "")


def _through(function: str, node: ast.expr) -> ast.expr:
    match node:
        case ast.Constant() | ast.JoinedStr() | ast.GeneratorExp() | ast.Lambda() | ast.Starred() | ast.Compare():
            return node
        case ast.BinOp(op=ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Mod()):
            return node
        case ast.Call() if name_of(node.func) in _GIVES_NO_SET:
            return node
        case ast.List() | ast.Tuple() | ast.ListComp() | ast.Dict() | ast.DictComp() if function == "ordered":
            return node
    return _if_needed(function, node, node)


class Transformer:
    """As `ast.NodeTransformer`, in a third of the time. It leaves patterns alone, since they may hold no call."""

    _visitors: ClassVar[dict[type, Callable[[Any, Any], Any]]]

    def __init_subclass__(cls) -> None:
        cls._visitors = {getattr(ast, name[6:]): method for name, method in vars(cls).items() if name[:6] == "visit_"}

    def visit(self, node: Any) -> Any:
        visitor = self._visitors.get(type(node))
        return visitor(self, node) if visitor else self.generic_visit(node)

    def generic_visit(self, node: Any) -> Any:
        for name in _fields_with_code(node._fields):
            part = getattr(node, name, None)
            if type(part) is list:
                part[:] = [item if type(item) in _LEAVES else self.visit(item) for item in part]
            elif type(part) not in _LEAVES:
                setattr(node, name, self.visit(part))
        return node


@cache
def _fields_with_code(fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in fields if name not in ("ctx", "op", "ops", "pattern", "type_comment"))


class _Steadier(Transformer):
    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._no_lists: set[str] = set()
        self._is_in_hash = False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._is_in_hash = self._is_in_hash, node.name == "__hash__"
        self.generic_visit(node)
        self._is_in_hash = outer
        return node

    def visit_alias(self, node: ast.alias) -> ast.AST:
        self._aliases[node.asname or node.name] = node.name
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        # Not every operand: this is the commonest statement of a hot loop.
        may_be_set = isinstance(node.value, ast.Name | ast.Set | ast.SetComp | ast.Call) or (
            isinstance(node.value, ast.BinOp) and isinstance(node.value.op, ast.Sub | ast.BitAnd | ast.BitOr)
        )
        if (
            isinstance(node.op, ast.Add)
            and may_be_set
            and self._no_lists.isdisjoint(map(name_of, (node.target, node.value)))
        ):
            node.value = _through("ordered", node.value)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        if isinstance(node.target, ast.Name) and name_of(getattr(node.iter, "func", node.iter)) == "range":
            self._no_lists.add(node.target.id)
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
        if isinstance(node.value, ast.Constant) and node.value.value is not None:
            self._no_lists.update(target.id for target in node.targets if isinstance(target, ast.Name))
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
            return call_of("attribute", [node.value, ast.copy_location(ast.Constant(node.attr), node)], node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = self._aliases.get(name := name_of(node.func), name)
        if name == "pop" and isinstance(node.func, ast.Attribute) and not node.args and not node.keywords:
            return _if_needed("pop", node.func.value, node)
        if name == "map" and node.args and name_of(node.args[0]) in ("list", "tuple", "join"):
            node.args[0] = call_of("ordering", [node.args[0]], node)
        for keyword in node.keywords:
            if keyword.arg == "default" and name in ("dump", "dumps") and name_of(keyword.value) in ("list", "tuple"):
                keyword.value = call_of("ordering", [keyword.value], node)
            elif keyword.arg == "key" and name_of(keyword.value) == "hash":
                keyword.value = call_of("maker", [keyword.value], node)
        node.func = self._callee(node, name)
        if name in _WALKS_EACH_PART:
            for number, argument in enumerate(node.args):
                if isinstance(argument, ast.Starred):
                    argument.value = call_of("each_ordered", [argument.value], node)
                elif name == "from_iterable":
                    node.args[number] = call_of("each_ordered", [argument], node)
        if name in WALKS_ARGUMENTS or (name in _BREAKS_TIES_BY_ORDER and node.keywords and len(node.args) == 1):
            node.args = [_through("ordered", argument) for argument in node.args]
        elif name in _PRINTS_ARGUMENTS:
            node.args = [_through("shown", argument) for argument in node.args]
        return node

    def _callee(self, node: ast.Call, name: str) -> ast.expr:
        for given in (*node.args, *(keyword.value for keyword in node.keywords)):
            if type(given) is ast.Constant and given.value in ("now", "today"):
                return call_of("of_now", [node.func], node)
        owner = name_of(node.func.value) if type(node.func) is ast.Attribute else ""
        if name[:1].isupper() or owner[:1].isupper() or (name == "hash" and not self._is_in_hash):
            return call_of("maker", [node.func], node)
        return node.func
