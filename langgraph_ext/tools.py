"""A LangChain tool as a plain function."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from pydantic import BaseModel, PydanticUserError

from jaz_adapters.context import current
from jaz_adapters.protocol.preview import type_name
from jaz_adapters.protocol.schema import describe_parameters
from jaz_adapters.tools import Tool

from .private import Task, has_async_method, injected_names, with_injected
from .unobserved import is_plain, unobserved_arguments
from .updates import CALL_ID_PREFIX, pending

Arguments = Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]


def arguments_of(name: str, tool: BaseTool) -> Arguments:
    """Turns a Python call's arguments into the tool's dict of them."""
    return _arguments(name, tool, _schema(tool))


def _arguments(name: str, tool: BaseTool, schema: dict[str, Any]) -> Arguments:
    parameters = list(schema.get("properties", {}))
    # A schema that LangChain infers from `**kwargs` has one field of that name, and takes no others.
    takes_any = bool(schema.get("additionalProperties")) or ("kwargs" in parameters and tool.args_schema is None)

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        # LangChain would drop an unknown argument in silence, and run the tool without it.
        if len(args) > len(parameters):
            raise TypeError(f"{name}() takes {len(parameters)} arguments ({', '.join(parameters)}), not {len(args)}")
        given = dict(zip(parameters, args, strict=False))
        for key in kwargs:
            if key in given or not (key in parameters or takes_any):
                problem = "two values for" if key in given else "an unexpected keyword argument"
                raise TypeError(f"{name}() got {problem} {key!r}. It takes: {', '.join(parameters) or 'nothing'}")
        return given | kwargs

    return by_name


def call_id() -> str:
    """For the tool call that is running. Under a journal, a resume gives the same one."""
    lane = current().lane
    return CALL_ID_PREFIX + (lane.journal.name_for(lane.key) if lane else uuid.uuid4().hex)


def adapt_tool(name: str, tool: BaseTool) -> Tool:
    schema = _schema(tool)
    by_name = _arguments(name, tool, schema)
    has_artifact = tool.response_format == "content_and_artifact"
    has_sync, has_async = _implementations(tool)
    injected, needs_id = _injected(tool, schema)
    plain: Any = tool if not injected and is_plain(tool) else None

    def call(*args: Any, **kwargs: Any) -> Any:
        request = by_name(args, kwargs)
        if injected or has_artifact:
            whole: dict[str, Any] = {"type": "tool_call", "id": call_id(), "name": tool.name, "args": request}
            whole = _with_runtime(tool, whole) if injected else whole
            # Only a whole tool call gives the artifact back, but it turns any other result into text.
            request = whole if has_artifact or needs_id else whole["args"]
        run = current().run
        is_async = has_async and (not has_sync or (run is not None and run.callers_loop()))
        if plain and (arguments := unobserved_arguments(plain, request)) is not None:
            return plain.coroutine(**arguments) if is_async else copy_context().run(plain.func, **arguments)
        return call_async(request) if is_async else native(tool.invoke(request))

    async def call_async(request: dict[str, Any]) -> Any:
        return native(await tool.ainvoke(request))

    def native(result: Any) -> Any:
        if not isinstance(result, ToolMessage) or not (has_artifact or needs_id):
            return result
        return (result.content, result.artifact) if has_artifact else result.content

    signature, notes = describe_parameters(schema)
    signature += " -> (content, artifact)" if has_artifact else _returns(tool)
    return Tool(name, call, original=tool, signature=signature, doc="\n".join([tool.description, *notes]).strip())


def _injected(tool: BaseTool, schema: dict[str, Any]) -> tuple[bool, bool]:
    """Whether the tool has arguments that the model does not pass, and whether its call's id is one."""
    is_inferred = tool.args_schema is None and not isinstance(tool, StructuredTool | SimpleTool)
    fields = getattr(tool.get_input_schema() if is_inferred else tool.args_schema, "model_fields", {})
    hidden = (fields.keys() | injected_names(tool)) - schema.get("properties", {}).keys()
    marks = [mark for key in hidden & fields.keys() for mark in fields[key].metadata]
    return bool(hidden), any(mark is InjectedToolCallId or isinstance(mark, InjectedToolCallId) for mark in marks)


def _with_runtime(tool: BaseTool, call: dict[str, Any]) -> dict[str, Any]:
    if (task := Task.running()) is None:
        return call
    from langgraph.prebuilt import ToolRuntime

    lent = task.runtime
    runtime = ToolRuntime(
        state=task.state_after(pending()),
        context=lent.context,
        config=task.config,
        stream_writer=lent.stream_writer,
        tool_call_id=call["id"],
        store=lent.store,
        execution_info=lent.execution_info,
        server_info=lent.server_info,
    )
    return with_injected(tool, call, runtime)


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
    return True, has_async_method(tool)


def _returns(tool: BaseTool) -> str:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    returned = getattr(function, "__annotations__", {}).get("return")
    return f" -> {type_name(returned)}" if returned else ""
