"""Refusing a step that defines a tool again: a model that writes its own `send_mail` reports the mail as sent."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from ..exceptions import ForbiddenError
from ..syntax import parse
from ..tools import StandIn

_DEFINED = re.compile(r"\bdef\s+(\w+)")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def check_tools_are_kept(source: str, filename: str, namespace: Mapping[str, object]) -> None:
    if "def" not in source:
        return
    at_risk = {name for name in _DEFINED.findall(source) if _is_tool_named(name, namespace.get(name))}
    for node in _top_level(parse(source, filename)) if at_risk else ():
        if isinstance(node, ast.Delete):
            at_risk -= {target.id for target in node.targets if isinstance(target, ast.Name)}
        elif isinstance(node, _FUNCTIONS) and node.name in at_risk:
            raise ForbiddenError(
                f"Nothing was run, because {node.name} is already defined. Call it, and do not define it. "
                "(If your task is to rewrite it, del it first.)"
            )


def _is_tool_named(name: str, value: object) -> bool:
    """Another name for a tool, such as a loop's variable, is the model's own."""
    return isinstance(value, StandIn) and value.__jaz_tool__.name == name


def _top_level(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        yield node
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.expr)):
            yield from _top_level(node)
