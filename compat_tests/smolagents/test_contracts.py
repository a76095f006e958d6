"""What `smolagents_ext.internals` assumes of smolagents and its instrumentation."""

import threading
from contextvars import ContextVar

import pytest
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from smolagents import ActionStep, CodeAgent, LocalPythonExecutor, LogLevel, Monitor, OpenAIModel, PlanningStep, Timing

from jaz_adapters import scope
from jaz_adapters.context import current
from smolagents_ext import internals

from ..scripted import Script
from ..server import KEY
from .agents import Model

ANSWER = "<code>final_answer(1)</code>"
HELLO = [{"role": "user", "content": "Hello."}]


def stock(script=(), **options):
    return CodeAgent([], Model(list(script)), verbosity_level=LogLevel.OFF, **options)


def action_step():
    return ActionStep(step_number=1, timing=Timing(0, 1))


def test_a_fork_runs_without_touching_the_memory_or_monitor_of_its_original():
    seen = []
    agent = stock([ANSWER], step_callbacks=[lambda step, agent: seen.append(agent)])
    twin = internals.fork(agent)
    assert twin.run("Go.") == 1 and seen == [twin]
    assert (len(twin.memory.steps), twin.monitor.total_input_token_count) == (2, 10)
    assert (agent.memory.steps, agent.monitor.total_input_token_count) == ([], 0)


def test_a_method_set_on_an_agent_is_bound_to_its_fork():
    agent = stock()
    agent.itself = (lambda self: self).__get__(agent)
    twin = internals.fork(agent)
    assert twin.itself() is twin and agent.itself() is agent


def test_copied_callbacks_keep_their_kinds_and_report_to_the_new_monitor():
    actions, plans = [], []
    agent = stock(step_callbacks={ActionStep: actions.append, PlanningStep: plans.append})
    monitor, step = Monitor(agent.model, agent.logger), action_step()
    internals.copy_callbacks(agent, monitor).callback(step, agent=agent)
    assert (actions, plans) == ([step], [])
    assert (monitor.step_durations, agent.monitor.step_durations) == ([1], [])


def test_stock_code_runs_on_another_thread_with_our_context_and_no_other():
    other = ContextVar("other", default="unset")
    other.set("set")
    executor = LocalPythonExecutor([])
    executor.send_tools({"look": lambda: (threading.current_thread(), current(), other.get())})
    with scope(colour="red"):
        thread, context, value = executor("look()").output
        assert thread is not threading.current_thread() and context is current() and value == "unset"


@pytest.mark.parametrize("is_structured", [False, True])
def test_an_agent_says_whether_its_outputs_are_structured(is_structured):
    assert internals.is_structured(stock(use_structured_outputs_internally=is_structured)) is is_structured


def test_a_step_gets_the_span_that_openinference_gives_the_stock_one():
    def step(memory_step):
        yield memory_step.step_number

    provider, exporter, agent = TracerProvider(), InMemorySpanExporter(), stock()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    agent.step_number = 1
    assert internals.instrumented(agent, step) is step
    SmolagentsInstrumentor().instrument(tracer_provider=provider)
    try:
        assert list(internals.instrumented(agent, step)(action_step())) == [1]
    finally:
        SmolagentsInstrumentor().uninstrument()
    assert [span.name for span in exporter.get_finished_spans()] == ["Step 1"]


def test_the_providers_events_are_heard_for_the_last_stream_that_was_opened_inside(server):
    server.llm, events = Script(["one", "two", "whole", "outside"]), []
    model = OpenAIModel("scripted", api_base=server.url, api_key=KEY)
    with internals.hearing_streams(events):
        list(model.generate_stream(HELLO))
        list(model.generate_stream(HELLO))
        assert model.generate(HELLO).content == "whole"
    list(model.generate_stream(HELLO))
    choices = [choice for event in events for choice in event.choices]
    assert [(choice.delta.content, choice.finish_reason) for choice in choices] == [("two", None), (None, "stop")]


def test_a_stream_that_is_heard_can_still_be_entered_and_asked_about(server):
    server.llm, events = Script(["one"]), []
    model = OpenAIModel("scripted", api_base=server.url, api_key=KEY)
    create = model.client.chat.completions.create
    with internals.hearing_streams(events), model.retryer(create, model="m", messages=HELLO, stream=True) as stream:
        assert [next(stream)] == events
    assert stream.response.is_closed
