"""`interrupt()` in a tool: each answer reaches its own question. Models are scripted."""

import asyncio
import json
import threading
from contextlib import closing

import pytest
from langgraph.func import task
from langgraph.types import Command, interrupt
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel, ValidationError

from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.hooks import Hook, LangfuseTracing, OTelTracing
from jaz_adapters.llm import LLMResponse

from ..langgraph.graphs import both_ways
from ..observability.conftest import Project
from ..observability.receiver import Receiver
from ..scripted import Script
from .threads import Counted, Invoking, Thread, approve, one_node


def answer_all(thread, by_id=False):
    questions = []
    while thread.is_paused:
        questions.append(thread.question)
        answer = f"answer to {thread.question}"
        thread.resume({thread.interrupt.id: answer} if by_id else answer)
    return questions


def answers(*questions):
    return [f"answer to {question}" for question in questions]


@both_ways
@pytest.mark.parametrize("by_id", [False, True])
def test_in_a_loop_and_three_invokes_deep(is_async, by_id):
    script = {
        "root": "return [approve('top'), *invoke(task='middle', approve=approve)]",
        "middle": "x = invoke(task='bottom', approve=approve)\nreturn x",
        "bottom": "return [approve(n) for n in 'abc']",
    }
    run = Invoking(script, is_async=is_async)
    run.start()
    assert answer_all(run, by_id) == ["top", *"abc"]
    assert (run.result, len(run.llm.requests)) == (answers("top", *"abc"), 3)


@both_ways
@pytest.mark.parametrize("by_id", [False, True])
def test_in_parallel_children(is_async, by_id):
    counted = Counted()

    def pay(name):
        answer = interrupt(name)
        counted.calls.append(name)
        return answer

    script = {
        "root": "return invoke_all([dict(task='child', n=n, pay=pay) for n in 'abcdef'])",
        "child": "return [pay(n + '1'), pay(n + '2')]",
    }
    run = Invoking(script, lambda: {"pay": pay}, is_async=is_async)
    run.start()
    names = [letter + number for letter in "abcdef" for number in "12"]
    assert sorted(answer_all(run, by_id)) == names == sorted(counted.calls)
    assert (run.result, len(run.llm.requests)) == ([answers(n + "1", n + "2") for n in "abcdef"], 7)


def test_in_gathered_invokes_a_pause_waits_for_the_tools_under_way():
    counted, is_running = Counted(), threading.Event()

    def slow():
        is_running.set()
        threading.Event().wait(0.3)
        counted.calls.append("slow")

    def ask():
        assert is_running.wait(30)
        return interrupt("go on?")

    async def node(state):
        calls = ainvoke("asks", ask=ask), ainvoke("works", slow=slow)
        return {"result": await asyncio.gather(*calls)}

    thread = Thread(one_node(node), is_async=True)
    with ConfigOverride(llm=Script({"asks": "return ask()", "works": ["slow()", "return 'worked'"]})):
        thread.start()
        assert counted.calls == ["slow"]
        assert (thread.resume("yes")["result"], counted.calls) == (["yes", "worked"], ["slow"])


@both_ways
def test_several_in_one_async_tool_and_between_the_nodes_own(is_async):
    async def twice():
        return [interrupt("first"), interrupt("second")]

    override = ConfigOverride(llm=Script(["return twice()"]))

    def node(state):
        return {"result": [interrupt("before"), *invoke(override, task="go", twice=twice), interrupt("after")]}

    thread = Thread(one_node(node), is_async)
    thread.start()
    assert answer_all(thread) == ["before", "first", "second", "after"]
    assert thread.state["result"] == answers("before", "first", "second", "after")


def test_an_old_answer_never_reaches_a_later_question():
    counted = Counted()
    run = Invoking(["return [ask('a'), ask('b'), ask('c')]"], lambda: {"ask": counted.tool(approve)})
    run.start()
    first = run.interrupt.id
    run.resume("yes")
    for nothing_new in (None, {first: "yes, twice"}):
        run.resume(nothing_new)
        assert run.question == "b"
    assert counted.calls == ["a", "a", "b"]
    run.resume({run.interrupt.id: "no"})
    assert run.question == "c"
    run.resume(False)
    assert run.result == ["yes", "no", False]


def test_an_answer_that_fails_its_schema_leaves_the_question_open():
    class Decision(BaseModel):
        amount: int

    run = Invoking(["return ask().amount"], lambda: {"ask": lambda: interrupt("how much?", response_schema=Decision)})
    run.start()
    assert run.interrupt.response_schema == Decision.model_json_schema()
    with pytest.raises(ValidationError):
        run.resume({"amount": "lots"})
    run.resume({"amount": 5})
    assert run.result == 5


def test_in_an_invoke_that_a_tool_makes():
    counted = Counted()

    def delegate(name):
        try:
            return invoke(task="child", name=name, approve=approve, work=counted.tool())
        except Exception as error:
            return f"swallowed {error!r}"

    script = {"root": "return [delegate('a'), delegate('b')]", "child": "work(name)\nreturn approve(name)"}
    run = Invoking(script, lambda: {"delegate": delegate})
    run.start()
    assert answer_all(run) == ["a", "b"] == counted.calls
    assert (run.result, len(run.llm.requests)) == (answers("a", "b"), 3)


@both_ways
@pytest.mark.parametrize("inner", ["subgraph", "subgraph with an invoke", "task"])
def test_in_a_subgraph_or_task_that_a_tool_runs(is_async, inner):
    def invoking(state):
        return {"result": invoke(task="child", name=state["result"], approve=approve)}

    subgraph = one_node(invoking if "invoke" in inner else lambda state: {"result": approve(state["result"])})
    subgraph.checkpointer = None

    async def ask_async(name):
        return await task(approve)(name)

    def ask(name):
        if inner == "task":
            return ask_async(name) if is_async else task(approve)(name).result()
        return subgraph.invoke({"result": name})["result"]

    script = {"root": "return [ask(n) for n in 'abc']", "child": "return approve(name)"}
    run = Invoking(script, lambda: {"ask": ask}, is_async=is_async)
    run.start()
    assert answer_all(run) == [*"abc"]
    assert run.result == answers(*"abc")


def test_a_tool_whose_task_has_finished_does_not_lend_its_result_to_the_next():
    def shout(word):
        return task(str.upper)(word).result()

    run = Invoking(["return [shout('a'), approve(), shout('b')]"], lambda: {"shout": shout})
    assert run.through_a_pause() == ["A", "yes", "B"]


def test_hooks_can_tell_a_replayed_step_and_the_stream_leaves_it_out():
    seen = []

    class Watch(Hook):
        def on_repl_exec_exit(self, event):
            seen.append((event.iteration, event.replayed, event.call.state["run_id"]))

    run = Invoking(["a = 1", "approve()", "return a"], hooks=lambda: [Watch()])
    streams = [
        [(event["type"], event["step"]) for event in run.graph.stream(given, run.config, stream_mode="custom")]
        for given in ({"result": None}, Command(resume="yes"))
    ]
    assert streams == [
        [("jaz.code_token", 0), ("jaz.step", 0), ("jaz.code_token", 1)],
        [("jaz.step", 1), ("jaz.code_token", 2), ("jaz.step", 2)],
    ]
    assert [entry[:2] for entry in seen[2:]] == [(0, True), (1, False), (2, False)]
    assert len({entry[2] for entry in seen}) == 1


@both_ways
def test_a_pause_is_no_error_in_a_trace_and_the_resume_continues_it(is_async):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    script = {
        "root": [LLMResponse("x = invoke(task='child', approve=approve)", 100, 1), LLMResponse("return x", 20, 1)],
        "child": [LLMResponse("return approve()", 3, 1)],
    }
    Invoking(script, is_async=is_async, hooks=lambda: [OTelTracing(tracer_provider=provider)]).through_a_pause()
    spans = exporter.get_finished_spans()
    assert len({span.context.trace_id for span in spans}) == 1
    assert all(span.status.is_ok for span in spans)
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans) == 123


def test_the_same_in_langfuse():
    script = [LLMResponse("x = 1", 100, 1), LLMResponse("approve()", 20, 1), LLMResponse("return x", 3, 1)]
    with Receiver() as receiver, closing(Project(receiver)) as project:
        Invoking(script, hooks=lambda: [LangfuseTracing(project.client)]).through_a_pause()
        trace = project.trace()
    assert len({span.trace_id for span in trace}) == 1
    assert not any(span.is_error for span in trace)
    usage = [json.loads(span.attributes.get("langfuse.observation.usage_details", "{}")) for span in trace]
    assert sum(tokens.get("input", 0) for tokens in usage) == 123
