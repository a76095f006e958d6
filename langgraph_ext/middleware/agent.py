"""The agent that the middleware is being built into."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, reduce
from types import FrameType
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelCallLimitMiddleware
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from langgraph.channels import BaseChannel
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode

from jaz_adapters.context import RESERVED_NAMES
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.tools import named

from . import deep_agents, native
from .private import OneCallNode, after_model_node, overrides

_VARIABLES = RESERVED_NAMES | {"task", "messages", "prev_history"}


class Agent:
    """`lent` are the tools that code may call, by their names in the REPL. `own` are those that the model can call."""

    def __init__(self, building: FrameType, ours: AgentMiddleware[Any, Any], wanted: Iterable[str | BaseTool]) -> None:
        given = building.f_locals
        self.model = given["model"]
        self._others = [middleware for middleware in given["middleware"] if middleware is not ours]
        if any(isinstance(middleware, type(ours)) for middleware in self._others):
            raise ConfigurationError("An agent takes one JazMiddleware. Give it all the tools and hooks.")
        self._schemas = [*(middleware.state_schema for middleware in self._others), given["state_schema"]]
        tools = [*(tool for other in self._others for tool in getattr(other, "tools", ())), *(given["tools"] or ())]
        self.own = {tool.name: tool for tool in (to_tool(tool) for tool in tools if not isinstance(tool, dict))}
        lent = [self._find(tool, may_lack=deep_agents.is_subagent(building)) for tool in wanted]
        by_name: Mapping[str, Any] = named(filter(None, lent))
        self.lent: dict[str, BaseTool] = {name + "_" * (name in _VARIABLES): tool for name, tool in by_name.items()}
        self.backend = deep_agents.backend_of(self._others)

    def _find(self, wanted: str | BaseTool, *, may_lack: bool) -> BaseTool | None:
        if isinstance(wanted, BaseTool):
            return self.own.get(wanted.name, wanted)
        if wanted not in self.own and not may_lack:
            raise ConfigurationError(
                f"JazMiddleware(tools=...) names {wanted!r}, which the agent does not have. "
                f"Its tools are: {', '.join(self.own) or 'none'}."
            )
        return self.own.get(wanted)

    @cached_property
    def channels(self) -> dict[str, BaseChannel[Any, Any, Any]]:
        schemas = dict.fromkeys(filter(None, self._schemas))
        return {key: channel for schema in schemas for key, channel in StateGraph(schema).channels.items()}

    @cached_property
    def reviewers(self) -> list[Runnable[Any, Any]]:
        """The `after_model` hooks in the order that the graph runs them. A call from code is not a model call."""
        others = (other for other in reversed(self._others) if not isinstance(other, ModelCallLimitMiddleware))
        return [node for node in map(after_model_node, others) if node is not None]

    @cached_property
    def tool_node(self) -> ToolNode:
        """Like the agent's own, but it notes what each tool returns before that is turned into text."""
        wrapping = [
            deep_agents.keeping_results_whole(other)
            for other in self._others
            if overrides(other, "wrap_tool_call") or overrides(other, "awrap_tool_call")
        ]
        tools = self.own | {tool.name: tool for tool in self.lent.values()}
        return OneCallNode(
            [native.watched(tool) for tool in tools.values()],
            name="tool_call_from_code",
            wrap_tool_call=reduce(_around, [other.wrap_tool_call for other in wrapping[::-1]], native.innermost),
            awrap_tool_call=reduce(_around, [other.awrap_tool_call for other in wrapping[::-1]], native.ainnermost),
        )


def to_tool(tool: Any) -> BaseTool:
    return tool if isinstance(tool, BaseTool) else as_tool(tool)


def _around(inner: Callable[..., Any], outer: Callable[..., Any]) -> Callable[..., Any]:
    return lambda request, execute: outer(request, lambda changed: inner(changed, execute))
