"""A user with only LangChain's callbacks and LangGraph's streams sees the whole tree."""

import asyncio
from collections import Counter, defaultdict

import pytest
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from jaz_adapters.llm import LLMResponse
from langgraph_ext import invoke_node

from ..scripted import Script, ScriptedChatModel
from .graphs import asking, both_ways, graph_of, run, stream

ROOT = "parts = invoke_all([dict(task='child', n=n) for n in (1, 2)])\nreturn f'Total: {sum(parts)}'"
CHILD = "print('adding')\nreturn double(n) + half(n * 2)"


@tool
def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def half(number):
    return number // 2


def tree(is_langchain_model=True):
    llm = Script({"go": [LLMResponse(ROOT, 100, 10)], "child": [LLMResponse(CHILD, 50, 5)]})
    return graph_of(invoke_node(ScriptedChatModel(llm) if is_langchain_model else llm, tools=[double, half]))


def outline(run):
    return ("model" if run.run_type == "llm" else run.name, *map(outline, run.child_runs))


@both_ways
@pytest.mark.parametrize("is_langchain_model", [True, False])
def test_each_invoke_model_call_step_and_tool_call_is_a_run_under_its_parent(is_async, is_langchain_model):
    collector = RunCollectorCallbackHandler()
    run(tree(is_langchain_model), is_async, asking("go"), {"callbacks": [collector]})
    (root,) = collector.traced_runs
    child = ("invoke", ("model",), ("step", ("double",), ("half",)))
    assert outline(root) == ("LangGraph", ("solve", ("invoke_node", ("invoke", ("model",), ("step", child, child)))))


def test_astream_events_has_the_tree_with_true_parents():
    async def collect():
        return [event async for event in tree().astream_events(asking("go"))]

    events = asyncio.run(collect())
    names = {event["run_id"]: event["name"] for event in events}
    paths = Counter(
        (*(names[parent] for parent in event["parent_ids"][3:]), event["name"])
        for event in events
        if event["event"] in ("on_tool_end", "on_chat_model_end")
    )
    assert paths == {
        ("invoke", "ScriptedChatModel"): 1,
        ("invoke", "step", "invoke", "ScriptedChatModel"): 2,
        ("invoke", "step", "invoke", "step", "double"): 2,
        ("invoke", "step", "invoke", "step", "half"): 2,
    }


def test_langchains_usage_callback_counts_a_model_that_is_not_its_own():
    llm = Script(
        {"go": [LLMResponse("return invoke('child') + 1", 100, 10)], "child": [LLMResponse("return 1", 50, 5)]}
    )
    llm.model = "scripted"
    with get_usage_metadata_callback() as usage:
        graph_of(invoke_node(llm)).invoke(asking("go"))
    assert usage.usage_metadata["scripted"]["total_tokens"] == 165


@both_ways
@pytest.mark.parametrize("is_langchain_model", [True, False])
def test_a_chat_client_gets_the_answer_and_no_code(is_async, is_langchain_model):
    chunks = stream(tree(is_langchain_model), is_async, asking("go"), stream_mode="messages")
    assert [message.content for message, _ in chunks] == ["Total: 9"]


@both_ways
@pytest.mark.parametrize("is_langchain_model", [True, False])
def test_the_custom_stream_has_tokens_and_steps_tagged_with_their_invoke(is_async, is_langchain_model):
    events = stream(tree(is_langchain_model), is_async, asking("go"), stream_mode="custom")
    tokens = defaultdict(list)
    for event in events:
        if event["type"] == "jaz.code_token":
            tokens[event["invoke_id"]].append(event["text"])
    *children, root = [event for event in events if event["type"] == "jaz.step"]
    assert [(step["depth"], step["parent_invoke_id"], step["output"]) for step in children] == [
        (2, root["invoke_id"], "adding\n")
    ] * 2
    assert ["".join(tokens[step["invoke_id"]]) for step in (root, *children)] == [ROOT, CHILD, CHILD]
    assert (len(tokens[root["invoke_id"]]) > 1) == is_langchain_model
