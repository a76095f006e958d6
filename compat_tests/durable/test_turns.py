"""`prev_history` from turn to turn of a chat. Models are scripted."""

import sqlite3

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from jaz_adapters import ainvoke, invoke
from jaz_adapters.llm import MockLLM
from langgraph_ext import invoke_node, retrofit

from ..langgraph.graphs import asking, both_ways
from ..scripted import Script
from .threads import Thread, approve, one_node

RECALL = "if task == 'wait': approve()\nreturn ' '.join(entry.prompt for entry in prev_history)"


def recalling(kind="invoke_node", is_async=False):
    llm = MockLLM(lambda messages: RECALL)

    def node(state):
        return {"messages": [("ai", invoke())]}

    async def async_node(state):
        return {"messages": [("ai", await ainvoke())]}

    if kind == "retrofit":
        return retrofit(async_node if is_async else node, llm, tools=[approve])
    node = invoke_node(llm, tools=[approve])
    return (
        node
        if kind == "invoke_node"
        else StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner").compile()
    )


def say(thread, text, config=None):
    return thread.run(asking(text), config)["messages"][-1].content


@both_ways
@pytest.mark.parametrize("kind", ["invoke_node", "retrofit", "subgraph"])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_each_thread_recalls_its_own_turns(is_async, kind, durability):
    graph = one_node(recalling(kind, is_async), state=MessagesState)
    ann, bob = (Thread(graph, is_async, name, durability=durability) for name in ("ann", "bob"))
    assert [say(ann, "a"), say(bob, "x"), say(ann, "b"), say(bob, "y")] == ["", "", "a", "x"]
    say(ann, "wait")
    assert ann.resume("yes")["messages"][-1].content == "a b"
    assert say(ann, "c") == "a b wait"
    graph.checkpointer.delete_thread("ann")
    assert [say(ann, "d"), say(bob, "z")] == ["", "x y"]


def test_what_a_tool_saw_many_turns_and_a_restart_ago(tmp_path):
    def restarted(*replies):
        saver = SqliteSaver(sqlite3.connect(tmp_path / "db", check_same_thread=False))
        node = invoke_node(Script(replies), tools=[look_up])
        return Thread(one_node(node, saver, MessagesState))

    def look_up():
        return "the locker code is 4711"

    thread = restarted("print(look_up())\n1 / 0", *["return 'fine'"] * 30)
    for turn in range(30):
        say(thread, f"turn {turn}")
    thread = restarted("return f\"{prev_history.search('locker')} {prev_history[0].repl_exception!r}\"")
    answer = say(thread, "What was the code?")
    assert "4711" in answer
    assert "ZeroDivisionError" in answer


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_fork_recalls_only_its_own_branch(durability):
    thread = Thread(one_node(recalling(), state=MessagesState), durability=durability)
    say(thread, "a")
    after_a = thread.graph.get_state(thread.config).config
    say(thread, "b")
    after_b = thread.graph.get_state(thread.config).config
    assert [say(thread, "other", after_a), say(thread, "next")] == ["a", "a other"]
    assert say(thread, "c", after_b) == "a b"


def test_a_turn_that_is_made_again_does_not_recall_itself():
    thread = Thread(one_node(recalling(), state=MessagesState))
    say(thread, "a")
    say(thread, "b")
    before_b = next(state for state in thread.graph.get_state_history(thread.config) if state.next == ("solve",))
    assert thread.run(None, before_b.config)["messages"][-1].content == "a"
    assert say(thread, "c") == "a b"


def test_two_nodes_keep_their_steps_apart_and_no_checkpointer_keeps_none():
    builder = (
        StateGraph(MessagesState).add_sequence([("one", recalling()), ("two", recalling())]).add_edge(START, "one")
    )
    for saver, recalled in ((InMemorySaver(), "a"), (None, "")):
        thread = Thread(builder.compile(saver))
        say(thread, "a")
        say(thread, "b")
        assert [message.content for message in thread.state["messages"][-2:]] == [recalled] * 2
