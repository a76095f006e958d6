"""What langgraph_ext.private assumes of LangGraph."""

import pytest

from langgraph_ext.private import custom_stream_writer, subgraph_stream_config

from .graphs import asking, both_ways, graph_of, stream


@both_ways
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("mode", ["custom", "updates"])
def test_a_writer_is_found_only_when_the_custom_stream_is_read(is_async, is_nested, mode):
    found = []
    graph = graph_of(lambda state, config: found.append(custom_stream_writer(config)))
    stream(graph_of(graph) if is_nested else graph, is_async, asking("go"), stream_mode=mode, subgraphs=is_nested)
    assert (found[0] is not None) == (mode == "custom")


@both_ways
@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_subgraph_config_is_found_only_when_subgraphs_are_streamed(is_async, subgraphs):
    found = []
    graph = graph_of(lambda state, config: found.append(subgraph_stream_config(config)))
    stream(graph, is_async, asking("go"), subgraphs=subgraphs)
    assert (found[0] is not None) == subgraphs
