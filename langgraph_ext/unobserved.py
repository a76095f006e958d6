"""Calling a chat model or a tool without opening a LangChain run, when nothing would see the run.

Opening and closing the two runs costs twice as much as all the rest of a step. Anything that could tell the difference
gets LangChain's own `invoke`: a callback handler, a tracer, a subclass's override or a patched method.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManager, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.uuid import uuid7
from pydantic import BaseModel

Run = TypeVar("Run", CallbackManagerForLLMRun, AsyncCallbackManagerForLLMRun)

_MODEL_METHODS = ("invoke", "ainvoke", "generate_prompt", "agenerate_prompt", "generate", "agenerate", "_convert_input")
_TOOL_METHODS = ("invoke", "ainvoke", "run", "arun", "_run", "_arun", "_parse_input")
_LANGCHAINS_OWN = {id(vars(sys.modules[kind.__module__])) for kind in (BaseChatModel, BaseTool, StructuredTool)}
_LANGCHAIN_FILLS_IN = frozenset({"args", "kwargs", "callbacks", "config", "run_manager"})


def unobserved_run(model: object, kind: type[Run]) -> Run | None:
    """What the model is handed in place of a run, if it may be called without one."""
    if not isinstance(model, BaseChatModel) or not _is_stock(model, _MODEL_METHODS):
        return None
    config = var_child_runnable_config.get() or {}
    # LangChain's own word on who listens, which covers its environment variables and context managers.
    manager = CallbackManager.configure(
        config.get("callbacks"),
        model.callbacks,
        model.verbose,
        config.get("tags"),
        model.tags,
        config.get("metadata"),
        model.metadata,
    )
    if _has_listeners(manager):
        return None
    return kind(
        run_id=uuid7(),
        handlers=[],
        inheritable_handlers=[],
        parent_run_id=manager.parent_run_id,
        tags=manager.tags,
        inheritable_tags=manager.inheritable_tags,
        metadata=manager.metadata,
        inheritable_metadata=manager.inheritable_metadata,
    )


def is_plain(tool: BaseTool) -> bool:
    """Whether all that LangChain does for this tool is to validate its arguments and pass every one on."""
    schema = tool.args_schema
    if type(tool) is not StructuredTool or not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return False
    fields = schema.model_fields
    return (
        tool.response_format == "content"
        and schema.model_config.get("extra") != "allow"
        and not schema.model_computed_fields
        and not schema.__pydantic_decorators__.model_serializers
        and _LANGCHAIN_FILLS_IN.isdisjoint(fields)
        and not any(field.exclude or field.exclude_if or field.serialization_alias for field in fields.values())
        and all(_parameters(function) == fields.keys() for function in (tool.func, tool.coroutine) if function)
    )


def unobserved_arguments(tool: Any, given: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments for a plain tool's function, if it may be called without a run."""
    handles_errors = tool.handle_tool_error or tool.handle_validation_error
    if handles_errors or not _is_stock(tool, _TOOL_METHODS):
        return None
    config = var_child_runnable_config.get() or {}
    if _has_listeners(CallbackManager.configure(config.get("callbacks"), tool.callbacks, tool.verbose)):
        return None
    return dict(vars(tool.args_schema.model_validate(given)))


def _has_listeners(manager: CallbackManager) -> bool:
    """A handler that is only inheritable hears of the runs inside this one."""
    return bool(manager.handlers or manager.inheritable_handlers)


def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def _is_stock(value: object, methods: tuple[str, ...]) -> bool:
    kind = type(value)
    for name in methods:
        method = getattr(kind, name)
        if type(method) is not FunctionType or id(method.__globals__) not in _LANGCHAINS_OWN:
            return False
    return vars(value).keys().isdisjoint(methods)
