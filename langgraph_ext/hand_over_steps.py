"""Showing each hand-over as a step of a subgraph.

The chain itself runs inside the one node. So its history never enters a channel, no recursion limit counts it,
the node's successor fires once, and a tool's `interrupt()` belongs to the user's own node.
"""

from __future__ import annotations

from contextvars import Context
from functools import cache
from typing import Any, TypedDict

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph import START, StateGraph

from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import InvokeExit

from .private import subgraph_stream_config


class HandOver(TypedDict):
    hand_overs: int
    """How many there have been, with this one."""
    steps: int
    """The steps of the invoke that is handing over."""
    invoke_id: str


class HandOverSteps(Hook):
    def on_invoke_exit(self, event: InvokeExit) -> None:
        if event.handed_over and (config := subgraph_stream_config(var_child_runnable_config.get() or {})):
            step = HandOver(hand_overs=event.call.hand_overs + 1, steps=len(event.history), invoke_id=event.invoke_id)
            # In an empty context, or it would take up the node's checkpointer and its count of subgraphs.
            Context().run(_graph().invoke, step, config)


@cache
def _graph() -> Any:
    def hand_over(state: HandOver) -> HandOver:
        return state

    return StateGraph(HandOver).add_node(hand_over).add_edge(START, "hand_over").compile(checkpointer=False)
