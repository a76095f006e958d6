"""A smolagents tool as the core sees one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from jaz_adapters.tools import Tool

_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list"}
_PYTHON_TYPES |= {"object": "dict", "any": "Any", "null": "None", "image": "Image", "audio": "Audio"}


def as_tool(name: str, tool: Any, *, finishes: bool = False) -> Tool:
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
