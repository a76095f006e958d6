"""`invoke_node` beside `create_agent`, with no checkpointer."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from jaz_adapters.hooks import IterationLimit
from langgraph_ext import invoke_node

from .contenders import NO_LIMIT, TASK
from .harness import Row, fetch, step_code, turn_about


class Playing(BaseChatModel):
    replies: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=next(self.replies))])

    async def _agenerate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return self._generate()

    def bind_tools(self, *args: Any, **kwargs: Any) -> Playing:
        return self


def code_replies(count: int) -> Iterator[AIMessage]:
    return map(AIMessage, [*map(step_code, range(count)), "return 'done'"])


def tool_call_replies(count: int) -> Iterator[AIMessage]:
    for number in range(count):
        yield AIMessage("", tool_calls=[{"name": "fetch", "args": {"number": number}, "id": f"call_{number}"}])
    yield AIMessage("done")


def rows(scale: float) -> Iterator[Row]:
    count, model, tools = int(100 * scale), Playing(replies=None), [tool(fetch)]
    node = invoke_node(model, tools=tools, hooks=[IterationLimit(NO_LIMIT)])
    graphs = {
        "invoke_node": (
            StateGraph(MessagesState).add_node("solve", node).add_edge(START, "solve").compile(),
            code_replies,
        ),
        "create_agent": (create_agent(model, tools), tool_call_replies),
    }

    def run(name: str, is_async: bool) -> None:
        graph, replies = graphs[name]
        model.replies = replies(count)
        arguments = {"messages": TASK}, {"recursion_limit": NO_LIMIT}
        state = asyncio.run(graph.ainvoke(*arguments)) if is_async else graph.invoke(*arguments)
        if state["messages"][-1].content != "done":
            raise RuntimeError("The script did not run to its end.")

    for is_async, interface in ((False, "invoke_node"), (True, "invoke_node, async")):
        contenders = {name: lambda name=name, is_async=is_async: run(name, is_async) for name in graphs}
        ours, theirs = (seconds * 1e3 / count for seconds in turn_about(contenders, 5 if scale <= 1 else 1).values())
        yield Row(f"A step, in a run of {count:,}", interface, ours, "ms", "create_agent", theirs, 5)
