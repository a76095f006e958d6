"""invoke_node, retrofit, and invoke in a plain node."""

import operator
import threading
from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.exceptions import ConfigurationError, InputError
from jaz_adapters.hooks import IterationLimit, ReturnType
from jaz_adapters.llm import MockLLM
from langgraph_ext import invoke_node, retrofit

from ..scripted import Script, ScriptedChatModel
from ..server import KEY
from ..test_long_runs import RECIPE
from .graphs import asking, both_ways, graph_of, run, stream


@tool("look-up")
def look_up(item: str) -> dict:
    """Find an item."""
    return {item: 3}


class State(MessagesState):
    api_key: str
    rows: Annotated[list, operator.add]
    answer: object


def model(*replies, **options):
    return ScriptedChatModel(Script(replies[0] if isinstance(replies[0], dict) else list(replies), **options))


@both_ways
def test_invoke_works_in_a_plain_node(is_async):
    chat = model("return look_up('tea')")

    def node(state):
        return {"answer": invoke(ConfigOverride(llm=chat), "go", look_up=look_up)}

    async def async_node(state):
        return {"answer": await ainvoke(ConfigOverride(llm=chat), "go", look_up=look_up)}

    assert run(graph_of(async_node if is_async else node, state=State), is_async, asking("hi"))["answer"] == {"tea": 3}


@both_ways
def test_the_last_user_message_is_the_task_and_the_answer_is_an_ai_message(is_async):
    chat = model(
        {
            "second": "found = invoke('child')\nreturn [task, messages[1].content, found]",
            "child": "return look_up('tea')",
        }
    )
    earlier = [("system", "Answer in French."), ("user", "first"), ("ai", "noted"), ("user", "second")]
    *_, answer = run(graph_of(invoke_node(chat, tools=[look_up])), is_async, {"messages": earlier})["messages"]
    assert isinstance(answer, AIMessage)
    assert answer.content == '["second","first",{"tea":3}]'
    assert all(text in chat.llm.text(0) for text in ("Answer in French.", "first", "noted"))


def test_only_the_named_keys_become_variables_and_changing_them_bypasses_no_reducer():
    edits = "rows[0].append(9)\nrows.append(9)\nmessages[0].content = 'edited'\nmessages.clear()"
    chat = model(edits, "return 'api_key' in globals() or __history__[0].repl_output")
    graph = graph_of(invoke_node(chat, input_keys=["rows"], output_key="answer"), state=State)
    final = graph.invoke(asking("go") | {"api_key": "sk-secret", "rows": [[1]]})
    assert (final["answer"], final["rows"], [m.content for m in final["messages"]]) == ("", [[1]], ["go"])
    assert "sk-secret" not in chat.llm.text()


@pytest.mark.parametrize("base", [pydantic.BaseModel, object], ids=["pydantic", "dataclass"])
def test_the_state_may_be_a_class_and_the_task_a_function_of_it(base):
    class Ticket(base):
        topic: str
        answer: int = 0

    node = invoke_node(
        model("return len(task + topic)"), task=lambda s: s.topic * 2, input_keys=["topic"], output_key="answer"
    )
    assert graph_of(node, state=dataclass(Ticket) if base is object else Ticket).invoke({"topic": "ab"})["answer"] == 6


@pytest.mark.parametrize(
    ("options", "state", "message"),
    [
        ({}, {"messages": []}, "has no task"),
        ({"input_keys": ["rowz"]}, asking("go"), "'rowz'"),
        ({"input_keys": ["answer"]}, asking("go") | {"answer": threading.Lock()}, "'answer' cannot be copied"),
    ],
)
def test_a_state_that_cannot_be_used_gets_a_clear_error(options, state, message):
    with pytest.raises(InputError, match=message):
        graph_of(invoke_node(model("return 0"), **options), state=State).invoke(state)


def test_mistakes_in_the_set_up_are_refused_at_once():
    for options in (
        {"input_keys": "rows"},
        {"tools": [lambda: 0]},
        {"tools": look_up},
        {"hooks": [print]},
        {"sub_llm": 7},
    ):
        with pytest.raises(ConfigurationError):
            invoke_node(model("return 0"), **options)
    with pytest.raises(ConfigurationError, match="bind_tools"):
        invoke_node(ChatOpenAI(api_key="unused").bind_tools([look_up]))


@both_ways
def test_an_output_key_that_the_state_lacks_is_refused_before_any_call(is_async):
    chat = model("return 0")
    with pytest.raises(ConfigurationError, match="no key 'answer'"):
        run(graph_of(invoke_node(chat, output_key="answer")), is_async, asking("go"))
    assert not chat.llm.requests


def test_a_tool_refuses_an_unknown_argument_and_keeps_its_artifact():
    @tool(response_format="content_and_artifact")
    def fetch(page: int = 1):
        """Fetch a page."""
        return f"page {page}", {"rows": (page,)}

    chat = model("fetch(pgae=2)", "return fetch(2)")
    final = graph_of(invoke_node(chat, tools=[fetch], output_key="answer"), state=State).invoke(asking("go"))
    assert final["answer"] == ("page 2", {"rows": (2,)})
    assert "unexpected keyword argument 'pgae'" in chat.llm.shown()


@both_ways
def test_retrofit_lends_each_invoke_the_model_tools_hooks_and_conversation(is_async):
    def node(state: State, config: RunnableConfig, runtime: Runtime) -> Command[Literal["after"]]:
        assert config["configurable"]["tenant"] == "acme"
        assert isinstance(runtime, Runtime)
        return Command(update={"answer": [invoke(), invoke("its own")]}, goto="after")

    async def async_node(state: State, config: RunnableConfig, runtime: Runtime):
        assert config["configurable"]["tenant"] == "acme"
        return {"answer": [await ainvoke(), await ainvoke(task="its own")]}

    chat = model("return 0", *["return f'{task}, {len(messages)}, {look_up(\"tea\")}'"] * 2)
    wrapped = retrofit(async_node if is_async else node, chat, tools=[look_up], hooks=[ReturnType(str)])
    final = run(
        graph_of(wrapped, lambda state: {}, state=State), is_async, asking("hi"), {"configurable": {"tenant": "acme"}}
    )
    assert final["answer"] == ["hi, 1, {'tea': 3}", "its own, 1, {'tea': 3}"]
    assert wrapped.__name__.endswith("node")
    with pytest.raises(ConfigurationError, match="No model is configured"):
        invoke("outside the node")


@both_ways
def test_model_code_cannot_swallow_an_interrupt(is_async):
    acts = []

    def approve():
        return interrupt("May I?")

    def act():
        acts.append(1)

    chat = model(
        {
            "go": "try:\n    invoke('child')\nexcept Exception:\n    pass\nact()",
            "child": "try:\n    approve()\nfinally:\n    act()",
        }
    )
    graph = graph_of(invoke_node(chat, tools=[approve, act]), checkpointer=InMemorySaver())
    final = run(graph, is_async, asking("go"), {"configurable": {"thread_id": "1"}})
    assert [pause.value for pause in final["__interrupt__"]] == ["May I?"]
    assert (acts, len(chat.llm.requests)) == ([], 2)


@both_ways
def test_each_hand_over_is_a_step_of_a_subgraph_and_the_successor_fires_once(is_async):
    node = invoke_node(model(*[RECIPE] * 40, "return len(prev_history)"), hooks=[IterationLimit(50)])
    graph = graph_of(node, lambda state: {})
    updates = stream(graph, is_async, asking("go"), {"recursion_limit": 3}, subgraphs=True, stream_mode="updates")
    inner = [update["hand_over"] for namespace, update in updates if namespace]
    outer = [update for namespace, update in updates if not namespace]
    assert [step["hand_overs"] for step in inner] == list(range(1, 41))
    assert [next(iter(update)) for update in outer] == ["solve", "after"]
    assert outer[0]["solve"]["messages"][0].content == "40"


def test_an_inherited_recursion_limit_does_not_cut_the_chain_short():
    graph = graph_of(invoke_node(model(*[RECIPE] * 40, "return 'done'")))
    assert RunnableLambda(graph.invoke).invoke(asking("go"))["messages"][-1].content == "done"


def test_a_conversation_larger_than_the_window_is_searchable():
    turns = [(role, f"Turn {n}. " + "chat " * 50) for n in range(1_000) for role in ("user", "ai")]
    turns = [("user", "My locker code is 4711."), *turns, ("user", "What is my locker code?")]
    chat = model("print(messages.search('locker'))", "return 0", window=4_000)
    graph_of(invoke_node(chat)).invoke({"messages": turns})
    assert "Turn 999." in chat.llm.text(0)
    assert "4711" not in chat.llm.text(0)
    assert "[#0 human] My locker code is 4711." in chat.llm.shown()


@pytest.mark.parametrize("task", [None, "Classify it."])
def test_the_last_message_is_shown_once_whatever_the_task(task):
    llm = Script(["x = invoke(task='Sort it.', messages=messages)", "return 1", "return 1"])
    graph_of(invoke_node(llm, task=task)).invoke(asking("My parcel is late."))
    assert [request[1]["content"].count("My parcel is late.") for request in llm.requests] == [1, 1, 1]


def test_the_model_is_told_of_an_image_that_it_is_not_shown():
    llm = Script(["return 1"])
    content = [{"type": "text", "text": "What is this?"}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
    graph_of(invoke_node(llm)).invoke({"messages": [("user", content)]})
    assert "(not shown, but in its .content: image)" in llm.text()


def test_retrofit_leaves_alone_messages_that_are_no_chat():
    node = retrofit(lambda state: {"seen": invoke("go")}, Script(["return 'messages' in globals()"]))
    assert graph_of(node, state=dict).invoke({"messages": [{"queue": 1}, 2]}) == {"seen": False}


def test_a_keyword_that_langchain_would_drop_is_refused():
    @tool
    def loose(a: str, **kwargs) -> str:
        """Take anything."""

    llm = Script(["loose('a', z=1)", "import json\nreturn json.decoder.JSONDecodeError.__name__"])
    assert graph_of(invoke_node(llm, tools=[loose])).invoke(asking("go"))["messages"][-1].content == "JSONDecodeError"
    assert "unexpected keyword argument 'z'" in llm.shown()


def test_a_node_takes_a_model_id_in_langchains_form(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    server.llm = MockLLM(["answer = invoke(task='Part.')\nreturn answer", "return 'done'"])
    node = invoke_node("openai:gpt-4o", sub_llm="openai:gpt-4o-mini")
    graph = StateGraph(MessagesState).add_node("solve", node).add_edge(START, "solve").compile()
    assert graph.invoke({"messages": "Go."})["messages"][-1].content == "done"
    assert [body["model"] for body in server.bodies] == ["gpt-4o", "gpt-4o-mini"]


def test_a_callback_handler_among_the_hooks_is_told_where_it_goes():
    with pytest.raises(ConfigurationError, match="callbacks="):
        invoke_node(MockLLM([]), hooks=[BaseCallbackHandler()])
