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
from .control import is_control_flow
from .langfuse_handler import langfuse_context
from .llm import LangChainLLM
from .private import custom_stream_writer, task_id
from .stream import CustomStream
from .tools import adapt_tool
from .updates import StateUpdates, take_command

if TYPE_CHECKING:
    from opentelemetry.context import Context as TraceContext

    from jaz_adapters.journal.lane import Lane

_STATE_UPDATES = StateUpdates()


class LangChainHost(Host):
    def as_llm(self, model: object) -> BaseLLM | None:
        return LangChainLLM(model) if isinstance(model, Runnable) and not isinstance(model, BaseTool) else None

    def as_tool(self, name: str, value: object) -> Tool | None:
        return adapt_tool(name, value) if isinstance(value, BaseTool) else None

    def is_control_flow(self, error: BaseException) -> bool:
        return is_control_flow(error)

    def lane(self, inherited: Lane | None) -> Lane | None:
        if (task := task_id(checkpointed=True)) is None:
            return inherited
        from .durable import lane_in

        return lane_in(task, inherited)

    def take_result(self, result: object) -> object:
        types = sys.modules.get("langgraph.types")
        return take_command(result) if types is not None and isinstance(result, types.Command) else result

    def trace_context(self) -> TraceContext | None:
        config = var_child_runnable_config.get()
        return langfuse_context(get_callback_manager_for_config(config)) if config else None

    def ambient_hooks(self) -> Sequence[Hook]:
        config = var_child_runnable_config.get()
        if not config:
            return ()
        hooks: list[Hook] = [_STATE_UPDATES] if task_id() else []
        if writer := custom_stream_writer(config):
            hooks.append(CustomStream(writer))
        callbacks = config.get("callbacks")
        if callbacks if isinstance(callbacks, list) else callbacks and callbacks.inheritable_handlers:
            hooks.append(CallbackBridge())
        return hooks
