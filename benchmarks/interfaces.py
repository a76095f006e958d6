"""Every interface behind one signature, with and without a checkpointer, tracing and isolation."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from smolagents import LogLevel

from jaz_adapters import ConfigOverride, scope
from jaz_adapters.hooks import BudgetPool, Hook, IterationLimit, OTelTracing
from jaz_adapters.repl import IsolatedREPL
from langgraph_ext import JazMiddleware, invoke_node
from smolagents_ext import JazAgent
from smolagents_ext.llm import text_of

from .contenders import NO_LIMIT, TASK, Reply, ours
from .harness import fetch
from .smolagents_rows import Fetch, Scripted

_CONFIG = {"configurable": {"thread_id": "1"}, "recursion_limit": NO_LIMIT}


class _Chat(BaseChatModel):
    """With tools bound it sends each reply as a `python` call, and passes on what the code has returned."""

    reply: Any
    is_read: bool = False

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self.bind(tools=tools)

    def _generate(self, messages: list[BaseMessage], *args: Any, tools: Any = (), **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages, tools))])

    def _answer(self, messages: list[Any], tools: Any) -> AIMessage:
        if isinstance(messages[-1], ToolMessage) and "return " in messages[-2].tool_calls[0]["args"]["code"]:
            return AIMessage(messages[-1].text)
        code = self.reply(self._as_dicts(messages, tools) if self.is_read else messages)
        if not tools:
            return AIMessage(code)
        return AIMessage("", tool_calls=[{"name": "python", "args": {"code": code}, "id": uuid4().hex}])

    def _as_dicts(self, messages: list[Any], tools: Any) -> list[dict[str, str]]:
        calls = [call["args"] for message in messages for call in getattr(message, "tool_calls", ())]
        parts = [*map(convert_to_openai_tool, tools), *calls, *(message.text for message in messages)]
        return [{"content": str(part)} for part in parts]


def _core(reply: Reply, hooks: list[Hook], saver: None, is_read: bool, *, is_async: bool = False) -> Any:
    return ours(reply, *hooks, is_async=is_async)


def _jaz_agent(reply: Reply, hooks: list[Hook], saver: None, is_read: bool) -> Any:
    model = Scripted((lambda sent: reply([{"content": text_of(one)} for one in sent])) if is_read else reply)
    hooks = [BudgetPool(calls_budget=NO_LIMIT), *hooks]
    return JazAgent([Fetch()], model, hooks=hooks, max_steps=NO_LIMIT, verbosity_level=LogLevel.OFF).run(TASK)


def _node(reply: Reply, hooks: list[Hook], saver: SqliteSaver | None, is_read: bool) -> Any:
    node = invoke_node(_Chat(reply=reply, is_read=is_read), tools=[fetch], hooks=[IterationLimit(NO_LIMIT), *hooks])
    graph = StateGraph(MessagesState).add_node("solve", node).add_edge(START, "solve").compile(saver)
    return graph.invoke({"messages": TASK}, _CONFIG)["messages"][-1].text


def _middleware(reply: Reply, hooks: list[Hook], saver: SqliteSaver | None, is_read: bool) -> Any:
    hooks = [BudgetPool(calls_budget=NO_LIMIT), *hooks]
    middleware = [JazMiddleware(tools=["fetch"], hooks=hooks)]
    agent = create_agent(_Chat(reply=reply, is_read=is_read), [fetch], middleware=middleware, checkpointer=saver)
    with IterationLimit(NO_LIMIT):  # What the `python` tool hands over to is a child, which `hooks=` would miss.
        return agent.invoke({"messages": TASK}, _CONFIG)["messages"][-1].text


_INTERFACES: dict[str, Callable[..., Any]] = {
    "invoke": _core,
    "ainvoke": partial(_core, is_async=True),
    "JazAgent": _jaz_agent,
    "invoke_node": _node,
    "JazMiddleware": _middleware,
}
_TAKE_A_SAVER = ("invoke_node", "JazMiddleware")


@dataclass(frozen=True)
class Setup:
    interface: str
    is_saved: bool = False
    trace_url: str | None = None
    is_isolated: bool = False

    @property
    def name(self) -> str:
        extras = {"SQLite": self.is_saved, "traced": self.trace_url, "isolated": self.is_isolated}
        return ", ".join([self.interface, *(name for name, is_on in extras.items() if is_on)])

    def run(self, reply: Reply, *, is_read: bool = False, **variables: Any) -> float:
        """Gives the number that the script returns. With `is_read`, `reply` gets dicts that hold all that was sent."""
        with ExitStack() as stack:
            stack.enter_context(scope(**variables))
            saver, hooks = None, []
            if self.is_saved:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                saver = stack.enter_context(SqliteSaver.from_conn_string(str(folder / "saver.db")))
            if self.trace_url:
                hooks.append(tracing := OTelTracing(endpoint=f"{self.trace_url}/v1/traces"))
                stack.callback(tracing.flush)
            if self.is_isolated:
                stack.enter_context(ConfigOverride(repl=IsolatedREPL()))
            return float(_INTERFACES[self.interface](reply, hooks, saver, is_read))


def setups(trace_url: str) -> Iterator[Setup]:
    for interface in _INTERFACES:
        yield from (Setup(interface), Setup(interface, trace_url=trace_url), Setup(interface, is_isolated=True))
        if interface in _TAKE_A_SAVER:
            yield from (Setup(interface, is_saved=True), Setup(interface, True, trace_url, True))
