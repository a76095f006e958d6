"""A smolagents tool as the core sees one."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Mapping
from typing import Any

from smolagents.tools import BaseTool

from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.protocol.preview import describe
from jaz_adapters.tools import Tool, bindable, named

_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list"}
_PYTHON_TYPES |= {"object": "dict", "any": "Any", "null": "None", "image": "Image", "audio": "Audio"}


class FunctionTool(BaseTool):
    """A plain function among an agent's tools. smolagents' `@tool` refuses an `async def`."""

    output_type = "any"

    def __init__(self, name: str, function: Any) -> None:
        self.name, self.function = name, function
        self.description = getattr(function, "description", None) or inspect.getdoc(function) or ""
        self.inputs: dict[str, Any] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def to_code_prompt(self) -> str:
        return describe(self.name, bindable(self.name, self.function), 0)

    def to_dict(self, *args: object, **kwargs: object) -> dict[str, Any]:
        raise ConfigurationError(f"The tool {self.name} is a plain function, and only a smolagents Tool can be saved.")

    save = to_dict


def smolagents_tools(tools: Iterable[Any]) -> list[Any]:
    return [tool if isinstance(tool, BaseTool) else _function_tool(tool) for tool in tools]


def _function_tool(function: object) -> FunctionTool:
    if not isinstance(bindable("tool", function), Tool):
        raise ConfigurationError(f"tools= takes smolagents tools and functions, not {function!r:.100}.")
    return FunctionTool(*named([function]).popitem())


def as_tool(name: str, tool: Any, *, finishes: bool = False) -> Tool:
    if isinstance(tool, FunctionTool) and isinstance(inner := bindable(name, tool.function), Tool):
        inner = inner.renamed(name)  # A copy, since it may be the user's own.
        inner.finishes = finishes
        return inner
    inputs: Mapping[str, Mapping[str, Any]] = getattr(tool, "inputs", {})
    schema = getattr(tool, "output_schema", None)
    parameters = ", ".join(
        f"{parameter}: {_python_type(about)}{' = ...' if about.get('nullable') else ''}"
        for parameter, about in inputs.items()
    )
    returned = "dict" if schema else _python_type({"type": getattr(tool, "output_type", "any")})
    lines = [getattr(tool, "description", "").strip()]
    lines += [f"{parameter}: {about['description']}" for parameter, about in inputs.items() if about.get("description")]
    if schema:
        lines.append(f"The result follows this JSON schema: {json.dumps(schema)}")
    return Tool(name, tool, signature=f"({parameters}) -> {returned}", doc="\n".join(lines), finishes=finishes)


def _python_type(about: Mapping[str, Any]) -> str:
    if choices := about.get("enum"):
        return f"Literal{list(choices)!r}"
    kinds = about.get("type", "any")
    return " | ".join(_PYTHON_TYPES.get(kind, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds))
