"""`invoke_node` beside `create_agent`, both on LangGraph's SQLite checkpointer."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from jaz_adapters.hooks import IterationLimit
from langgraph_ext import invoke_node

from .contenders import NO_LIMIT, TASK
from .harness import Row, fetch, step_code
from .langgraph_rows import Playing, code_replies, tool_call_replies

_CONFIG = {"configurable": {"thread_id": "1"}, "recursion_limit": NO_LIMIT}


class Measured(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def approve() -> str:
    """Ask a person."""
    return interrupt("Go on?")


def _graph(saver: SqliteSaver, replies: Iterable[AIMessage], is_ours: bool) -> Any:
    model, tools = Playing(replies=iter(replies)), [tool(fetch)]
    if not is_ours:
        return create_agent(model, tools, checkpointer=saver)
    node = invoke_node(model, tools=[*tools, approve], hooks=[IterationLimit(NO_LIMIT)])
    return StateGraph(MessagesState).add_node("solve", node).add_edge(START, "solve").compile(saver)


def _run(
    path: Path, given: object, replies: Iterable[AIMessage], *, is_ours: bool = True, ends: bool = True
) -> Measured:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph = _graph(saver, replies, is_ours)
        cpu, wall = time.process_time(), time.perf_counter()
        state = graph.invoke(given, _CONFIG)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if (state["messages"][-1].content == "done") != ends:
        raise RuntimeError("The script did not stop where it should.")
    return Measured(cpu, wall, path.stat().st_size / 1e6)


def rows(scale: float) -> Iterator[Row]:
    count, asked = int(500 * scale), {"messages": TASK}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        before = _run(folder / "before", asked, code_replies(count))
        # At 5,000 steps create_agent would write about 25 GB.
        theirs = _run(folder / "theirs", asked, tool_call_replies(count), is_ours=False) if scale <= 1 else None
        after = _run(folder / "after", asked, code_replies(count))
        # One run of the peer is long enough. Ours stands on either side of it.
        cpu, wall, megabytes = ((first + second) / 2 for first, second in zip(before, after, strict=True))
        step, each = f"A durable step on SQLite, in a run of {count:,}", 1e3 / count
        yield Row(step, "invoke_node", cpu * each, "ms", "create_agent", theirs and theirs.cpu * each, 5)
        yield Row(
            f"{step}, wall clock", "invoke_node", wall * each, "ms", "create_agent", theirs and theirs.wall * each, 5
        )
        stored = f"Stored after {count:,} durable steps"
        yield Row(
            stored, "invoke_node", megabytes, "MB", "create_agent", theirs and theirs.megabytes, at_most=2.4 * scale
        )

        if scale > 1:  # The scripted model has no window, so 50,000 steps would end on requests of 100,000 messages.
            return
        count *= 10
        script = [*map(step_code, range(count)), "approve()\nreturn 'done'"]
        _run(folder / "long", asked, map(AIMessage, script), ends=False)
        resumed = _run(folder / "long", Command(resume="yes"), [])
        yield Row(f"Stored after {count:,} durable steps", "invoke_node", resumed.megabytes, "MB", at_most=24 * scale)
        yield Row(f"Resuming after {count:,} steps", "invoke_node", resumed.cpu, "s", at_most=5 * scale)
