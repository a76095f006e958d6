"""What LangChain and LangGraph lend the core."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from langchain_core.runnables import Runnable
from langchain_core.runnables.config import get_callback_manager_for_config, var_child_runnable_config
from langchain_core.tools import BaseTool

from jaz_adapters.hooks import Hook
from jaz_adapters.hosts import Host
from jaz_adapters.llm import BaseLLM
from jaz_adapters.tools import Tool

from .callbacks import CallbackBridge
from .langfuse_handler import langfuse_context
from .llm import LangChainLLM
from .private import custom_stream_writer
from .stream import CustomStream
from .tools import adapt_tool

if TYPE_CHECKING:
    from opentelemetry.context import Context as TraceContext


class LangChainHost(Host):
    def as_llm(self, model: object) -> BaseLLM | None:
        return LangChainLLM(model) if isinstance(model, Runnable) and not isinstance(model, BaseTool) else None

    def as_tool(self, name: str, value: object) -> Tool | None:
        return adapt_tool(name, value) if isinstance(value, BaseTool) else None

    def is_control_flow(self, error: BaseException) -> bool:
        errors = sys.modules.get("langgraph.errors")
        return errors is not None and isinstance(error, errors.GraphBubbleUp)

    def trace_context(self) -> TraceContext | None:
        config = var_child_runnable_config.get()
        return langfuse_context(get_callback_manager_for_config(config)) if config else None

    def ambient_hooks(self) -> Sequence[Hook]:
        config = var_child_runnable_config.get()
        if not config:
            return ()
        hooks: list[Hook] = []
        if writer := custom_stream_writer(config):
            hooks.append(CustomStream(writer))
        callbacks = config.get("callbacks")
        if callbacks if isinstance(callbacks, list) else callbacks and callbacks.inheritable_handlers:
            hooks.append(CallbackBridge())
        return hooks
