"""What the middleware assumes beyond the public API of LangChain and LangGraph.

Each point has a contract test in compat_tests/middleware/test_contracts.py.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._runnable import RunnableCallable
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import _configs_for_tool_calls
from langgraph.runtime import Runtime

from ..private import Write

EDITS_KEY = "hitl_edited_tool_calls"
"""Where `HumanInTheLoopMiddleware` keeps a reviewer's edits to the calls of the last AI message."""

_SEND = "__pregel_send"
_READ = "__pregel_read"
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


def send(config: RunnableConfig, writes: Iterable[Write]) -> None:
    """Add to the running task's writes. Unlike a `Command`'s dict, these may name a key many times."""
    config["configurable"][_SEND](list(writes))


def with_state_access(
    config: RunnableConfig, keys: Iterable[str], read: Callable[[str], Any], write: Callable[[Write], None]
) -> RunnableConfig:
    """A config whose direct reads and writes of those keys, such as Deep Agents makes for its files, come to us."""
    configurable, ours = config["configurable"], frozenset(keys)

    def sending(writes: Sequence[Write]) -> None:
        for key, value in writes:
            if key in ours:
                write((key, value))
            else:
                configurable[_SEND]([(key, value)])

    def reading(select: str | list[str], fresh: bool = False) -> Any:
        return read(select) if isinstance(select, str) and select in ours else configurable[_READ](select, fresh)

    return {**config, "configurable": {**configurable, _SEND: sending, _READ: reading}}
