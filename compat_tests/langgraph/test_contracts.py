"""What langgraph_ext.private assumes of LangGraph."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, Interrupt, RetryPolicy, interrupt

from jaz_adapters.exceptions import ConfigurationError
from langgraph_ext.private import (
    Task,
    custom_stream_writer,
    has_async_method,
    injected_names,
    passing_results,
    send,
    subgraph_stream_config,
    task_id,
    with_injected,
    with_state_access,
)

from .graphs import asking, both_ways, graph_of, run, stream

THREAD = {"configurable": {"thread_id": 7}}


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


@both_ways
@pytest.mark.parametrize("has_saver", [False, True])
def test_a_task_knows_its_graphs_and_their_saver(is_async, has_saver):
    found, saver = [], InMemorySaver() if has_saver else None

    def node(state, runtime):
        running = Task.running()
        assert running.id == task_id() == runtime.execution_info.task_id
        assert task_id(checkpointed=True) == (running.id if has_saver else None)
        assert running.graph.checkpoint_id == runtime.execution_info.checkpoint_id
        found.extend(running.graph.lineage)

    run(graph_of(graph_of(node), checkpointer=saver), is_async, asking("go"), THREAD)
    assert [graph.namespace.partition(":")[0] for graph in found] == ["solve", ""]
    for graph in found:
        assert (graph.saver, graph.event_loop is not None) == (saver, is_async)
        assert (graph.checkpoint_write is not None) == has_saver
        if has_saver:
            assert (graph.thread_id, graph.stored_checkpoint_id) == ("7", graph.checkpoint_id)
            assert graph.checkpoint_id in saver.storage["7"][graph.namespace]
    assert Task.running() is None


def test_under_exit_durability_no_checkpoint_is_on_its_way():
    found = []
    graph = graph_of(lambda state: found.append(Task.running().graph), checkpointer=InMemorySaver())
    graph.invoke(asking("go"), THREAD, durability="exit")
    last = graph.get_state(THREAD).config["configurable"]["checkpoint_id"]
    graph.invoke(asking("again"), THREAD, durability="exit")
    assert (found[1].checkpoint_write, found[1].stored_checkpoint_id) == (None, last)


def test_each_attempt_keeps_its_id_and_has_its_own_notes_also_with_a_timeout():
    seen = []

    async def node(state):
        running = Task.running()
        seen.append((running.id, running.has_failed_before, dict(running.notes)))
        running.notes["key"] = 1
        assert Task.running().notes == {"key": 1}
        if len(seen) < 3:
            raise ConnectionError

    policy = RetryPolicy(initial_interval=0, jitter=False, max_attempts=2)
    builder = StateGraph(MessagesState).add_node(node, retry_policy=policy, timeout=60).add_edge(START, "node")
    graph = builder.compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        asyncio.run(graph.ainvoke(asking("go"), THREAD))
    asyncio.run(graph.ainvoke(None, THREAD))
    assert seen == [(seen[0][0], failed, {}) for failed in (False, True, True)]


@both_ways
def test_a_task_sees_its_open_question_and_how_it_was_answered(is_async):
    seen = []

    def node(state):
        running = Task.running()
        is_fresh = running.graph.was_given_an_answer
        seen.append((running.shown_interrupts, is_fresh, running.answers_by_id, running.take_lone_answer()))
        raise GraphInterrupt([Interrupt("well?", "a" * 32)])

    graph = graph_of(node, checkpointer=InMemorySaver())
    for given in (asking("go"), Command(resume={"a" * 32: "by id"}), Command(resume="lone"), None):
        run(graph, is_async, given, THREAD)
    shown = ["a" * 32]
    assert seen[:3] == [([], False, {}, None), (shown, True, {shown[0]: "by id"}, None), (shown, True, {}, "lone")]
    assert seen[3][:2] == (shown, False)


def test_code_that_runs_apart_has_its_own_interrupts_subgraphs_and_tasks():
    subgraph = graph_of(lambda state: seen.append(Task.running().graph.namespace.split("|")[-1]))
    seen = []

    def node(state):
        with Task.running().apart(500, ["given"], {}) as has_open_question:
            seen.append(interrupt("first"))
            subgraph.invoke(state)
            seen.append(task(lambda: Task.running()._task.path[2], name="numbered")().result())
            with pytest.raises(GraphInterrupt):
                interrupt("second")
            seen.append(has_open_question())
        seen.append(interrupt("the node's own"))

    graph = graph_of(node, checkpointer=InMemorySaver())
    assert graph.invoke(asking("go"), THREAD)["__interrupt__"][0].value == "the node's own"
    assert seen == ["given", "500", 500, True]
    graph.invoke(Command(resume="own answer"), THREAD)
    assert seen[-1] == "own answer"


def test_a_task_can_write_and_see_a_commands_update():
    def node(state):
        commands = [Command(update={"messages": [("ai", "written")], "unknown": 1})]
        assert len(Task.running().state_after(commands)["messages"]) == 2
        Task.running().write(commands)

    assert graph_of(node).invoke(asking("go"))["messages"][-1].content == "written"


def test_injection_follows_tool_nodes_rules():
    @tool
    def look(word: str, runtime: ToolRuntime, key: Annotated[int, InjectedState("key")]) -> str:
        """Look."""

    runtime = ToolRuntime(state={"key": 1}, context=None, config={}, stream_writer=print, tool_call_id="1", store=None)
    assert injected_names(look) == {"runtime", "key"}
    call = with_injected(look, {"name": "look", "args": {"word": "a", "key": "forged"}}, runtime)
    assert call["args"] == {"word": "a", "key": 1, "runtime": runtime}


def test_a_langgraph_that_has_changed_is_refused_loudly():
    token = var_child_runnable_config.set({"configurable": {"__pregel_call": lambda: None}})
    try:
        with pytest.raises(ConfigurationError, match="cannot work with the installed LangGraph"):
            Task.running()
    finally:
        var_child_runnable_config.reset(token)


def test_a_task_may_send_many_writes_to_one_key():
    def node(state, config):
        send(config, [("messages", [("ai", "one")]), ("messages", [("ai", "two")])])

    assert [message.text for message in graph_of(node).invoke(asking("go"))["messages"]] == ["go", "one", "two"]


def test_direct_reads_and_writes_of_some_keys_can_be_taken_over():
    taken = []

    def node(state, config):
        config = with_state_access(config, ["files"], {"files": "ours"}.get, taken.append)
        read = config["configurable"]["__pregel_read"]
        send(config, [("files", 1), ("messages", [("ai", f"{read('files')} {len(read('messages'))}")])])

    assert graph_of(node).invoke(asking("go"))["messages"][-1].text == "ours 1" and taken == [("files", 1)]


@both_ways
def test_a_tools_value_is_seen_before_it_becomes_a_message_and_it_still_gets_its_config(is_async):
    @tool
    def colours(config: RunnableConfig, callbacks=None) -> list:
        """Colours."""
        return [config["configurable"]["colour"], callbacks is not None]

    seen, config = [], {"configurable": {"colour": "red"}}
    twin = passing_results(colours, lambda value: seen.append(value) or value)
    call = {"type": "tool_call", "name": "colours", "args": {}, "id": "1"}
    message = asyncio.run(twin.ainvoke(call, config)) if is_async else twin.invoke(call, config)
    assert message == colours.invoke(call, config) and seen == [["red", True]]


def test_a_copy_of_a_tool_class_keeps_its_injected_arguments_and_bears_an_unknown_annotation():
    class Injected(BaseTool):
        def _run(self, runtime: "ToolRuntime", config: "RunnableConfig") -> "str":
            return f"{runtime} {config['tags']}"

    class Unknown(BaseTool):
        def _run(self, text: "NeverImported") -> str:  # noqa: F821
            return text

    injected = passing_results(Injected(name="a", description="A."), str.upper)
    assert injected_names(injected) == {"runtime"}
    unknown = Unknown(name="b", description="B.", args_schema={"properties": {"text": {}}})
    assert passing_results(unknown, str.upper).invoke({"text": "hi"}) == "HI"


def test_a_tool_class_shows_whether_it_has_an_async_method():
    class Plain(BaseTool):
        def _run(self):
            return "sync"

    class Both(Plain):
        async def _arun(self):
            return "async"

    tools = [kind(name="tool", description="") for kind in (Plain, Both)]
    assert [(has_async_method(one), asyncio.run(one.ainvoke({}))) for one in tools] == [
        (False, "sync"),
        (True, "async"),
    ]
