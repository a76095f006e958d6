"""The user already has Langfuse's CallbackHandler or OpenInference on. These also pin the private API that we use."""

import asyncio
from typing import Any, TypedDict

import pytest
from langchain_core.tools import tool
from langfuse.langchain import CallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from opentelemetry import context
from opentelemetry.sdk.trace import TracerProvider
from smolagents import CodeAgent, LogLevel, OpenAIModel

import smolagents_ext
from jaz_adapters.hooks import JaegerTracing, LangfuseTracing, OTelTracing, TrajectoryRecorder, TrajectoryReplay
from langgraph_ext import invoke_node

from ..scripted import Script, ScriptedChatModel
from ..server import KEY
from .receiver import Receiver
from .trees import OUTLINE, double, reply, tree

both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


class State(TypedDict):
    result: Any


def run_graph(project, is_async, llm, *, hooks=(), tools=(double,), handler=True, stream=False):
    node = invoke_node(llm, task="root", tools=tools, hooks=hooks, output_key="result")
    graph = StateGraph(State).add_node("solve", node).add_edge(START, "solve").compile(InMemorySaver())
    config = {
        "callbacks": [CallbackHandler(public_key=project.public_key)] if handler else [],
        "metadata": {"langfuse_session_id": "chat-1"},
        "configurable": {"thread_id": "1"},
    }
    state = {"result": None}
    if stream:
        return list(graph.stream(state, config, stream_mode=["custom", "messages"]))
    return asyncio.run(graph.ainvoke(state, config)) if is_async else graph.invoke(state, config)


def in_the_node(outline):
    return f"LangGraph(solve(invoke_node({outline})))"


def tokens_in(trace):
    return [span.json("usage_details")["input"] for span in trace.generations]


@both_ways
@pytest.mark.parametrize("model", [ScriptedChatModel, lambda llm: llm], ids=["chat-model", "core-model"])
def test_the_handler_alone_sees_the_whole_tree(project, is_async, model):
    assert run_graph(project, is_async, model(tree()))["result"] == 42
    trace = project.trace()
    assert trace.outline() == in_the_node("invoke(LLM step(double invoke(LLM step)) LLM step)")
    assert tokens_in(trace) == [100] * 3


@both_ways
@pytest.mark.parametrize("as_tool", [tool, lambda function: function], ids=["langchain-tool", "function"])
@pytest.mark.parametrize(
    "model",
    [ScriptedChatModel, lambda llm: llm, lambda llm: ScriptedChatModel(llm).with_fallbacks([ScriptedChatModel(llm)])],
    ids=["chat-model", "core-model", "fallbacks"],
)
def test_with_the_handler_too_each_thing_is_exported_once(project, is_async, model, as_tool):
    hooks = [LangfuseTracing(project.client)]
    assert run_graph(project, is_async, model(tree()), hooks=hooks, tools=[as_tool(double)])["result"] == 42
    trace = project.trace()
    assert trace.outline() == in_the_node(OUTLINE)
    assert tokens_in(trace) == [100] * 3
    assert {span["session.id"] for span in trace} == {"chat-1"}


@pytest.mark.parametrize("model", [ScriptedChatModel, lambda llm: llm], ids=["chat-model", "core-model"])
def test_the_handler_alone_sees_no_generation_for_a_replayed_call(project, model, tmp_path):
    run_graph(project, False, model(tree()), hooks=[TrajectoryRecorder(tmp_path / "run.json")], handler=False)
    assert run_graph(project, False, model(Script([])), hooks=[TrajectoryReplay(tmp_path / "run.json")])["result"] == 42
    assert project.trace().outline() == in_the_node("invoke(step(double invoke(step)) step)")


def test_streaming_tokens_does_not_bring_the_handler_back(project):
    assert run_graph(project, False, ScriptedChatModel(tree()), hooks=[LangfuseTracing(project.client)], stream=True)
    assert project.trace().outline() == in_the_node(OUTLINE)


@both_ways
@pytest.mark.parametrize("as_tool", [tool, lambda function: function], ids=["langchain-tool", "function"])
def test_the_handler_still_sees_a_model_that_a_tool_calls(project, is_async, as_tool):
    def summarise() -> str:
        """Ask another model."""
        return ScriptedChatModel(Script([reply("short")])).invoke("Summarise.").content

    llm, hooks = ScriptedChatModel(Script([reply("return summarise()")])), [LangfuseTracing(project.client)]
    assert run_graph(project, is_async, llm, hooks=hooks, tools=[as_tool(summarise)])["result"] == "short"
    assert project.trace().outline() == in_the_node("jaz(invoke(LLM step(summarise(LLM))))")


@both_ways
def test_a_hook_for_another_backend_leaves_the_handler_alone(project, is_async):
    with Receiver() as other:
        jaeger = JaegerTracing(f"{other.url}/v1/traces")
        run_graph(project, is_async, ScriptedChatModel(tree()), hooks=[jaeger])
        jaeger.flush()
        assert other.trace().outline() == OUTLINE
    assert project.trace().outline() == in_the_node("invoke(LLM step(double invoke(LLM step)) LLM step)")


@both_ways
def test_otel_tracing_takes_the_handlers_place_only_on_the_global_provider(project, is_async, monkeypatch):
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: project.provider)
    for hook, outline in [
        (OTelTracing(), OUTLINE),
        (OTelTracing(tracer_provider=TracerProvider()), "invoke(LLM step(double invoke(LLM step)) LLM step)"),
    ]:
        project.receiver.bodies.clear()
        run_graph(project, is_async, ScriptedChatModel(tree()), hooks=[hook])
        assert project.trace().outline() == in_the_node(outline)


@both_ways
@pytest.mark.parametrize(("hook", "handler"), [(True, False), (True, True), (False, True)])
def test_an_interrupt_is_not_an_error(project, is_async, hook, handler):
    def approve() -> bool:
        """Ask a person."""
        return interrupt("Go on?")

    llm, hooks = ScriptedChatModel(Script(["return approve()"])), [LangfuseTracing(project.client)] * hook
    assert run_graph(project, is_async, llm, hooks=hooks, tools=[approve], handler=handler)["__interrupt__"]
    trace = project.trace()
    assert "invoke(LLM step(approve))" in trace.outline()
    assert [span.name for span in trace if span.is_error or span["level"] in ("ERROR", "WARNING")] == []
    assert not hook or trace.one("jaz").json("metadata.interrupted") == "GraphInterrupt"


@pytest.fixture
def make_agent(project, server):
    def make(script, kind=None, **options):
        server.llm = script
        model = OpenAIModel("scripted", api_base=server.url, api_key=KEY)
        return (kind or smolagents_ext.JazAgent)(tools=[], model=model, verbosity_level=LogLevel.OFF, **options)

    instrumentor = SmolagentsInstrumentor()
    instrumentor.instrument(tracer_provider=project.provider)
    yield make
    instrumentor.uninstrument()


def test_openinference_alone_sees_the_whole_tree(project, make_agent):
    assert make_agent(tree()).run("root", additional_args={"double": double}) == 42
    trace = project.trace()
    assert trace.outline() == "JazAgent.run(Step 1(LLM JazAgent.run(Step 1(LLM))) Step 2(LLM))"


@pytest.mark.parametrize("stream_outputs", [False, True])
def test_with_openinference_too_each_generation_is_exported_once(project, make_agent, stream_outputs):
    agent = make_agent(tree(), hooks=[LangfuseTracing(project.client)], stream_outputs=stream_outputs)
    assert agent.run("root", additional_args={"double": double}) == 42
    trace = project.trace()
    assert trace.outline() == f"JazAgent.run({OUTLINE})"
    assert tokens_in(trace) == [100] * 3


def test_a_streamed_run_does_not_switch_instrumentation_off_for_its_reader(project, make_agent):
    agent = make_agent(tree(), hooks=[LangfuseTracing(project.client)])
    events = agent.run("root", stream=True, additional_args={"double": double})
    assert not any([context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY) for _ in events])  # noqa: C419
    assert project.trace().outline() == f"JazAgent.run({OUTLINE})"


def test_planning_and_a_managed_agent_are_each_exported_once(project, make_agent):
    script = Script([reply(text) for text in ("A plan.", "return helper('go')", "<code>final_answer(7)</code>")])
    helper = make_agent(script, CodeAgent, name="helper", description="Helps.")
    hooks = [LangfuseTracing(project.client)]
    assert "7" in str(make_agent(script, hooks=hooks, managed_agents=[helper], planning_interval=5).run("root"))
    trace = project.trace()
    assert trace.root.name == "JazAgent.run"
    assert len(trace.generations) == len(script.requests) == 3
    assert "helper" in trace.ancestors(trace.generations[-1])
