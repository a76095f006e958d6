"""What the middleware assumes of `create_agent` and its nodes. Tasks, models and tools are in `..private`.

Each point has a contract test in compat_tests/middleware/test_contracts.py.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._runnable import RunnableCallable
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import _configs_for_tool_calls
from langgraph.runtime import Runtime

EDITS_KEY = "hitl_edited_tool_calls"
"""Where `HumanInTheLoopMiddleware` keeps a reviewer's edits to the calls of the last AI message."""

_LENT_BY_RUNTIME = ("context", "store", "stream_writer", "execution_info", "server_info")


def callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def create_agent_frame() -> FrameType | None:
    """The `create_agent` call under way. Nothing else shows a middleware its neighbours or the agent's model."""
    code = inspect.unwrap(create_agent).__code__
    return next((frame for frame in callers() if frame.f_code is code), None)


def overrides(middleware: AgentMiddleware[Any, Any], name: str) -> bool:
    return getattr(type(middleware), name) is not getattr(AgentMiddleware, name)


def after_model_node(middleware: AgentMiddleware[Any, Any]) -> Runnable[Any, Any] | None:
    """The hook as `create_agent` runs it: sync or async, and given whatever its signature asks for."""
    sync, async_ = (
        getattr(middleware, name) if overrides(middleware, name) else None for name in ("after_model", "aafter_model")
    )
    return RunnableCallable(sync, async_, trace=False) if sync or async_ else None


class OneCallNode(ToolNode):
    """For one call at a time, which it runs on the caller's thread. `ToolNode` starts a pool of threads each time."""

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        (call,), kind = self._parse_input(input)
        (config,) = _configs_for_tool_calls(config, [call])
        lent = ToolRuntime(
            state=input,
            tool_call_id=call["id"],
            config=config,
            tools=list(self.tools_by_name.values()),
            **{name: getattr(runtime, name) for name in _LENT_BY_RUNTIME},
        )
        return self._combine_tool_outputs([self._run_one(call, kind, lent)], kind)
