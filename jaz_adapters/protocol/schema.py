"""A tool's JSON schema, written as a Python signature."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .preview import brief

Schema = Mapping[str, Any]

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None", "any": "Any"}
_NAMES |= {"array": "list", "object": "dict"}


def describe_parameters(schema: Schema) -> tuple[str, list[str]]:
    """The parameter list, and a line for each parameter that has a description."""
    parameters, notes = [], []
    for name, property_ in schema.get("properties", {}).items():
        optional = "" if name in schema.get("required", ()) else f" = {brief(property_.get('default'), 60)}"
        parameters.append(f"{name}: {_type(property_, schema.get('$defs', {}), 3)}{optional}")
        if description := property_.get("description"):
            notes.append(f"{name}: {description}")
    return f"({', '.join(parameters)})", notes


def _type(schema: Schema | bool, definitions: Schema, depth: int) -> str:
    if not isinstance(schema, Mapping):
        return "Any"
    if "$ref" in schema:
        schema = definitions.get(schema["$ref"].rpartition("/")[2], {})
    if "enum" in schema or "const" in schema:
        return f"Literal{brief(list(schema.get('enum') or [schema.get('const')]), 1_000)}"
    kind = schema.get("type", "any")
    options = [{"type": one} for one in kind] if isinstance(kind, list) else schema.get("anyOf") or schema.get("oneOf")
    if options and depth:
        return " | ".join(_type(option, definitions, depth - 1) for option in options)
    if kind == "array" and schema.get("items") and depth:
        return f"list[{_type(schema['items'], definitions, depth - 1)}]"
    if schema.get("properties") and depth:
        fields = (f"{name!r}: {_type(field, definitions, depth - 1)}" for name, field in schema["properties"].items())
        return "{" + ", ".join(fields) + "}"
    return _NAMES.get(str(kind), str(kind))
