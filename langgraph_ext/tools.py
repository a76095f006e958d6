"""A LangChain tool as a plain function."""

from __future__ import annotations

import uuid
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from pydantic import BaseModel, PydanticUserError

from jaz_adapters.context import current
from jaz_adapters.protocol.preview import type_name
from jaz_adapters.protocol.schema import describe_parameters
from jaz_adapters.tools import Tool


def adapt_tool(name: str, tool: BaseTool) -> Tool:
    schema = _schema(tool)
    parameters = list(schema.get("properties", {}))
    takes_any = bool(schema.get("additionalProperties")) or "kwargs" in parameters
    has_artifact = tool.response_format == "content_and_artifact"
    has_sync, has_async = _implementations(tool)

    def call(*args: Any, **kwargs: Any) -> Any:
        # LangChain would drop an unknown argument in silence, and run the tool without it.
        if len(args) > len(parameters):
            raise TypeError(f"{name}() takes {len(parameters)} arguments ({', '.join(parameters)}), not {len(args)}")
        given = dict(zip(parameters, args, strict=False))
        for key in kwargs:
            if key in given or not (key in parameters or takes_any):
                problem = "two values for" if key in given else "an unexpected keyword argument"
                raise TypeError(f"{name}() got {problem} {key!r}. It takes: {', '.join(parameters) or 'nothing'}")
        request = given | kwargs
        if has_artifact:  # Only a whole tool call gives the artifact back.
            request = {"type": "tool_call", "id": uuid.uuid4().hex, "name": tool.name, "args": request}
        run = current().run
        if has_async and (not has_sync or (run is not None and run.callers_loop())):
            return call_async(request)
        return native(tool.invoke(request))

    async def call_async(request: dict[str, Any]) -> Any:
        return native(await tool.ainvoke(request))

    def native(result: Any) -> Any:
        return (result.content, result.artifact) if has_artifact and isinstance(result, ToolMessage) else result

    signature, notes = describe_parameters(schema)
    signature += " -> (content, artifact)" if has_artifact else _returns(tool)
    return Tool(name, call, original=tool, signature=signature, doc="\n".join([tool.description, *notes]).strip())


def _schema(tool: BaseTool) -> dict[str, Any]:
    """What the model may pass, which leaves out injected arguments."""
    if isinstance(tool, SimpleTool) and tool.args_schema is None:
        return {"properties": tool.args, "required": list(tool.args)}
    schema = tool.tool_call_schema
    if isinstance(schema, dict):
        return schema
    try:
        return schema.model_json_schema() if issubclass(schema, BaseModel) else dict(schema.schema())
    except (TypeError, ValueError, PydanticUserError):  # A live object, such as a DataFrame, has no JSON schema.
        fields = schema.model_fields  # type: ignore[union-attr]
        required = [key for key, field in fields.items() if field.is_required()]
        return {
            "properties": {key: {"type": type_name(fields[key].annotation)} for key in fields},
            "required": required,
        }


def _implementations(tool: BaseTool) -> tuple[bool, bool]:
    if isinstance(tool, StructuredTool | SimpleTool):
        return tool.func is not None, tool.coroutine is not None
    return True, type(tool)._arun is not BaseTool._arun


def _returns(tool: BaseTool) -> str:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    returned = getattr(function, "__annotations__", {}).get("return")
    return f" -> {type_name(returned)}" if returned else ""
