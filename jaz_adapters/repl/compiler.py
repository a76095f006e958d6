"""Turning a step's source into a function.

The step becomes the body of a function whose names are all global, so `return` is a real return and everything else
means what it means in a module. The function's one parameter is the `Runtime` that the rewritten code calls.
A step that needs no rewriting is compiled as the module that it is, which takes a quarter of the time.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import copy
import inspect
import re
import unicodedata
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any

from ..syntax import parse
from .guard import FRAME_ATTRIBUTES, RUNTIME_NAME, STEP_FUNCTION, check_attribute, check_format_string, check_name

# ASCII but for letters, digits and "_". A class of all the rest of Unicode would take 10 ms to compile.
_NOT_IN_A_NAME = r"\x00-/:-@\[-^`{-\x7f"
_WORD = re.compile(rf"[^0-9{_NOT_IN_A_NAME}][^{_NOT_IN_A_NAME}]*")
_NEEDS_EXPRESSION_PASS = re.compile(rf"__(?!history__)\w+?__|\*\*|{FRAME_ATTRIBUTES}")
_NARROW_EXCEPTIONS = frozenset(
    name for name, value in vars(builtins).items() if isinstance(value, type) and issubclass(value, Exception)
) - {"Exception", "ExceptionGroup"}
_REWRITTEN_KEYWORD = re.compile(r"\b(?:return|raise|try|with)\b")
_ECHOES_NOTHING = re.compile(r"(?:if|for|while|def|class|import|from|elif|else|pass)\b|[\w., ]+[-+*/]?=(?!=)")
_LOAD = ast.Load()


def compile_step(
    source: str,
    filename: str,
    tool_methods: Collection[str],
    finishers: Collection[str],
    rewrite: Callable[[list[ast.stmt]], list[ast.stmt]] | None = None,
) -> CodeType:
    """`tool_methods` are the attribute names that may be tools; `finishers` the functions that end the invoke."""
    # Python normalises identifiers, so the look at the text has to as well.
    text = source if source.isascii() else unicodedata.normalize("NFKC", source)
    has_guarded_expression = _NEEDS_EXPRESSION_PASS.search(text) or (
        tool_methods and not set(_WORD.findall(text)).isdisjoint(tool_methods)
    )
    if not (rewrite or has_guarded_expression or _REWRITTEN_KEYWORD.search(text)) and has_nothing_to_echo(text):
        return compile(source, filename, "exec", dont_inherit=True)
    body = parse(source, filename).body
    if has_guarded_expression:
        body = list(map(_Expressions(tool_methods).visit, body))
    if rewrite:
        body = rewrite(body)
    statements = _Statements(finishers)
    body = statements.block(body, top=True, tail=True)

    at = _place(body[-1]) if body else _FIRST_LINE
    echoed = [body.pop().value] if body and isinstance(body[-1], ast.Expr) else []  # type: ignore[attr-defined]
    body.append(ast.Return(_runtime_call("end", echoed, at), **at))
    if names := sorted(set(_WORD.findall(text)) - {RUNTIME_NAME, "__class__"}):
        body.insert(0, ast.Global(names, **_FIRST_LINE))
    parameters = ast.arguments([], [ast.arg(RUNTIME_NAME, **_FIRST_LINE)], None, [], [], None, [])
    function = ast.FunctionDef(STEP_FUNCTION, parameters, body, [], **_FIRST_LINE)
    module = compile(ast.Module([function], []), filename, "exec", statements.flags, dont_inherit=True)
    code = next(constant for constant in module.co_consts if isinstance(constant, CodeType))
    if code.co_flags & inspect.CO_GENERATOR:
        raise SyntaxError("'yield' outside function")
    return code


def has_nothing_to_echo(text: str) -> bool:
    """Whether the last statement is surely a print or no expression. In doubt, the syntax tree decides."""
    if ";" in text or '"""' in text or "'''" in text or "\\\n" in text or "\r" in text:
        return False
    start = text.rfind("\n")
    while start >= 0 and text[start + 1 : start + 2] in " \t#\n":
        start = text.rfind("\n", 0, start)
    last = text[start + 1 :]
    if last.count("(") + last.count("[") + last.count("{") != last.count(")") + last.count("]") + last.count("}"):
        return False
    return (last.startswith("print(") and last.endswith(")")) or bool(_ECHOES_NOTHING.match(last))


Place = dict[str, Any]
_FIRST_LINE: Place = {"lineno": 1, "col_offset": 0}


def _place(node: ast.stmt | ast.expr | ast.ExceptHandler) -> Place:
    return {"lineno": node.lineno, "col_offset": 0, "end_lineno": node.lineno, "end_col_offset": 0}


def _runtime_call(method: str, arguments: list[ast.expr], at: Place) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(RUNTIME_NAME, _LOAD, **at), method, _LOAD, **at), arguments, [], **at)


def _runtime_statement(method: str, at: Place) -> ast.stmt:
    return ast.Expr(_runtime_call(method, [], at), **at)


def _calls(node: ast.AST | None, names: Collection[str]) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names


class _Statements:
    """`top` is true outside any def or class, and `tail` where nothing is left to do after a return."""

    def __init__(self, finishers: Collection[str]) -> None:
        self.finishers = finishers
        self.flags = 0

    def block(self, body: list[ast.stmt], *, top: bool, tail: bool) -> list[ast.stmt]:
        return [rewritten for node in body for rewritten in self._statement(node, top, tail)]

    def _statement(self, node: ast.stmt, top: bool, tail: bool) -> list[ast.stmt]:
        match node:
            case ast.Assign():
                pass
            case ast.Return() | ast.Expr():
                return [self._tail_call(node) if tail else node]
            case ast.If() | ast.For() | ast.While() | ast.AsyncFor():
                node.body = self.block(node.body, top=top, tail=tail)
                node.orelse = self.block(node.orelse, top=top, tail=tail)
            case ast.Match():
                for case in node.cases:
                    case.body = self.block(case.body, top=top, tail=tail)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                node.body = self.block(node.body, top=False, tail=False)
            case ast.Try() | ast.TryStar():
                self._try(node, top)
            case ast.With() | ast.AsyncWith():
                return self._with(node, top, tail)
            case ast.Raise(exc=None) if top:
                return [_runtime_statement("raising_again", _place(node)), node]
            case ast.Raise(exc=ast.expr() as error) if top:
                node.exc = _runtime_call("raising", [error], _place(node))
            case ast.AnnAssign() if top:
                # A global name cannot be annotated.
                return [
                    ast.Assign([node.target], node.value, **_place(node)) if node.value else ast.Pass(**_place(node))
                ]
            case ast.ImportFrom() if top:
                return [self._import_from(node)]
        return [node]

    def _tail_call(self, node: ast.Return | ast.Expr) -> ast.stmt:
        call: Any = node.value
        if _calls(call, self.finishers) and len(arguments := [*call.args, *(k.value for k in call.keywords)]) == 1:
            call = arguments[0]
        elif isinstance(node, ast.Expr):
            return node
        if not _calls(call, ("invoke",)):
            return node
        call.func = _runtime_call("tail", [call.func], _place(node))
        return ast.Return(call, **_place(node))

    def _try(self, node: ast.Try | ast.TryStar, top: bool) -> None:
        node.body = self.block(node.body, top=top, tail=False)
        node.orelse = self.block(node.orelse, top=top, tail=False)
        for handler in node.handlers:
            handler.body = self.block(handler.body, top=top, tail=False)
            caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            if not all(isinstance(name, ast.Name) and name.id in _NARROW_EXCEPTIONS for name in caught):
                handler.body.insert(0, _runtime_statement("caught", _place(handler)))
        if node.finalbody:
            check = _runtime_statement("check", _place(node.finalbody[0]))
            node.finalbody = [check, *self.block(node.finalbody, top=top, tail=False)]

    def _with(self, node: ast.With | ast.AsyncWith, top: bool, tail: bool) -> list[ast.stmt]:
        at = _place(node)
        # A tail call takes its scope along, but any other context manager has to outlast the callee.
        tail = tail and all(_calls(item.context_expr, ("scope",)) for item in node.items)
        # The runtime sees an exception before `__exit__` can swallow it, and looks again afterwards.
        handler = ast.ExceptHandler(None, None, [_runtime_statement("check", at), ast.Raise(None, None, **at)], **at)
        node.body = [ast.Try(self.block(node.body, top=top, tail=tail), [handler], [], [], **at)]
        return [node, _runtime_statement("resume", at)]

    def _import_from(self, node: ast.ImportFrom) -> ast.stmt:
        at = _place(node)
        if node.module == "__future__":
            if any(alias.name == "annotations" for alias in node.names):
                self.flags |= __future__.annotations.compiler_flag
            return ast.Pass(**at)
        if node.names[0].name == "*":
            return ast.Expr(_runtime_call("import_all", [ast.Constant(node.module or "", **at)], at), **at)
        return node


class _Expressions(ast.NodeTransformer):
    def __init__(self, tool_methods: Collection[str]) -> None:
        self.tool_methods = tool_methods

    def visit_Name(self, node: ast.Name) -> ast.AST:
        check_name(node.id)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            check_format_string(node.value)
        return node

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        for name in node.kwd_attrs:
            check_attribute(name)
        node.patterns = list(map(self.visit, node.patterns))
        node.kwd_patterns = list(map(self.visit, node.kwd_patterns))
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        # A pattern may hold a dotted name but no call, so it is checked and left as it is.
        for part in ast.walk(node):
            if isinstance(part, ast.Attribute):
                check_attribute(part.attr)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.value = self.visit(node.value)
        loads = isinstance(node.ctx, ast.Load)
        if node.attr == "__dict__":
            return _runtime_call("vars", [node.value], _place(node)) if loads else node
        check_attribute(node.attr)
        if loads and node.attr in self.tool_methods:
            return _runtime_call("method", [node.value, ast.Constant(node.attr, **_place(node))], _place(node))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        if _is_open_ended_power(node.op, node.right):
            return _runtime_call("power", [node.left, node.right], _place(node))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        # The target is read once more for the check, which is harmless unless reading it calls something.
        is_plain = not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.target))
        base = copy.deepcopy(node.target) if is_plain and _is_open_ended_power(node.op, node.value) else None
        self.generic_visit(node)
        if base is not None:
            base.ctx = _LOAD
            node.value = _runtime_call("exponent", [self.visit(base), node.value], _place(node))
        return node


def _is_open_ended_power(operator: ast.operator, exponent: ast.expr) -> bool:
    if not isinstance(operator, ast.Pow):
        return False
    return not isinstance(exponent, ast.Constant) or (isinstance(exponent.value, int) and exponent.value > 16)
