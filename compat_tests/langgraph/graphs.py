"""Building and running small graphs, sync or async."""

import asyncio

import pytest
from langgraph.graph import START, MessagesState, StateGraph

both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def graph_of(*nodes, state=MessagesState, **options):
    names = ["solve", "after"][: len(nodes)]
    return (
        StateGraph(state).add_sequence(list(zip(names, nodes, strict=True))).add_edge(START, "solve").compile(**options)
    )


def run(graph, is_async, state, config=None):
    return asyncio.run(graph.ainvoke(state, config)) if is_async else graph.invoke(state, config)


def stream(graph, is_async, state, config=None, **options):
    async def collect():
        return [item async for item in graph.astream(state, config, **options)]

    return asyncio.run(collect()) if is_async else list(graph.stream(state, config, **options))


def asking(text):
    return {"messages": [("user", text)]}
