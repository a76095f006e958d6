"""The middleware itself, which only connects the agent's hook points to the rest of this package."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from jaz_adapters import ConfigOverride
from jaz_adapters.aio import on_own_thread
from jaz_adapters.context import current
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.hooks import Hook

from ..llm import resolved
from ..private import send
from . import deep_agents
from .agent import Agent, to_tool
from .changes import abandoned
from .model_call import ModelCalls
from .private import create_agent_frame
from .python_tool import PythonTool
from .recent import Recent
from .state import LIVE, MEMORY, JazState, Live, memory_of, step_of
from .steps import PYTHON, next_python_call, not_run
from .turn import TurnHooks, new_turn

_SETTLED = {"is_waiting": False, "ending": None, "ticket": None}


class JazMiddleware(AgentMiddleware[JazState, Any]):
    """Gives an agent a `python` tool with `invoke` in it, and a context that loses nothing and needs no summary.

    `tools` are those that code may call: the names of the agent's own, or tools for code alone. `sub_llm` is the
    model of the invokes that code makes, in place of the agent's.
    """

    state_schema = JazState

    def __init__(
        self,
        *,
        tools: Iterable[str | BaseTool | Callable[..., Any]] = (),
        hooks: Iterable[Hook] = (),
        sub_llm: object = None,
    ) -> None:
        if isinstance(tools, str | BaseTool) or not isinstance(tools, Iterable):
            name = tools if isinstance(tools, str) else getattr(tools, "name", getattr(tools, "__name__", "search"))
            raise ConfigurationError(f"tools= takes a list of names or tools, such as [{name!r}].")
        self._lent = [tool if isinstance(tool, str) else to_tool(tool) for tool in tools]
        self._hooks = TurnHooks(hooks)
        self._model_calls = ModelCalls(self._hooks)
        # What stopped a `python` call. It ends the run, even if other middleware makes a tool's message of it.
        self._failures: Recent[Exception] = Recent(256)
        self._for_children = None if sub_llm is None else ConfigOverride(llm=resolved(sub_llm))

    @property
    def name(self) -> str:
        if deep_agents.takes_summarisers_place(sys._getframe(1), self):
            return deep_agents.SUMMARISER
        return type(self).__name__

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """Each agent that is built with this middleware gets a `python` tool of its own."""
        if (building := create_agent_frame()) is None:
            return []
        agent = Agent(building, self, self._lent)
        if PYTHON in agent.own:
            raise ConfigurationError(f"JazMiddleware adds a tool named {PYTHON!r}, and the agent has one. Rename it.")
        for_children = self._for_children or ConfigOverride(llm=self._model_calls.llm_for(agent.model))
        return [PythonTool(agent, self._hooks, for_children, self._failures).as_tool()]

    @hook_config(can_jump_to=["tools", "end"])
    def before_model(self, state: JazState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        memory, messages = memory_of(state), state["messages"]
        is_new_run = LIVE not in state
        if is_new_run and not (messages and isinstance(messages[-1], ToolMessage) and "turn" in memory):
            return _begin_run(state) | {MEMORY: {**_SETTLED, "turn": new_turn()}}
        if (failure := self._failures.take(step_of(memory))) is not None:
            raise failure
        update: dict[str, Any] = {}
        if is_new_run:  # A call that is waiting has not been abandoned.
            update = {LIVE: Live()} if memory.get("is_waiting") else _begin_run(state) | {MEMORY: {"ticket": None}}
        if ending := memory.get("ending"):
            return update | {MEMORY: dict(_SETTLED), "messages": [AIMessage(ending)], "jump_to": "end"}
        if memory.get("is_waiting"):
            return update | {MEMORY: {"is_waiting": False}, "jump_to": "tools"}
        return update or None

    @hook_config(can_jump_to=["tools", "end"])
    async def abefore_model(self, state: JazState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        if LIVE not in state and memory_of(state).get("ticket"):  # It may wait for the checkpointer.
            return await on_own_thread(lambda: self.before_model(state, runtime))
        return self.before_model(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return self._model_calls.make(request, handler)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        def make() -> ExtendedModelResponse[Any]:
            run = current().run
            assert run is not None
            return self._model_calls.make(request, lambda fitted: run.wait_for(handler(fitted)))

        return await on_own_thread(make)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
    ) -> ToolMessage | Command[Any]:
        return _put_off(request) or handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]]
    ) -> ToolMessage | Command[Any]:
        return _put_off(request) or await handler(request)


def _begin_run(state: JazState) -> dict[str, Any]:
    merged, replaced = abandoned(state)
    send(get_config(), merged)
    return {**replaced, LIVE: Live()}


def _put_off(request: ToolCallRequest) -> ToolMessage | Command[Any] | None:
    """The `python` calls of one message share a REPL, so they run in order: `before_model` sends the next one back."""
    if request.tool_call["name"] != PYTHON:
        return None
    first = next_python_call(request.state["messages"])
    if first is None or first["id"] == request.tool_call["id"]:
        return None
    if request.state.get("structured_response") is not None:  # The graph ends after this round of tools.
        return not_run(request.tool_call)
    return Command(update={MEMORY: {"is_waiting": True}})
