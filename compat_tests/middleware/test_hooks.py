import json

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jaz_adapters import scope
from jaz_adapters.exceptions import (
    BudgetPoolExhaustedError,
    ConfigurationError,
    IterationLimitExhaustedError,
    RejectedError,
)
from jaz_adapters.hooks import (
    BudgetForcing,
    BudgetPool,
    CodeActAblation,
    Hook,
    IterationLimit,
    OTelTracing,
    RecursionLimit,
    ReturnType,
    TrajectoryRecorder,
    ValidateREPLCode,
    ValidateReturn,
    defaults,
    effects,
)
from langgraph_ext import JazMiddleware

from .agents import Model, call, obedient, outputs, python, tokens


def test_a_budget_counts_the_agents_calls_and_its_childrens(build):
    pool, model = BudgetPool(), Model(obedient, child="return 1")
    build(model, [], [JazMiddleware(hooks=[pool])], checkpointer=InMemorySaver()).run("invoke_all([{'task': 'a'}] * 3)")
    assert pool.calls == 5
    assert pool.tokens == sum(tokens(request) + 10 for request in model.requests + model.other_requests)


def test_a_budget_stops_an_agent_that_never_runs_code(either, pay):
    model = Model(lambda messages: call("pay", amount=1))
    with pytest.raises(BudgetPoolExhaustedError) as caught:
        either(model, [pay], [JazMiddleware(hooks=[BudgetPool(calls_budget=4)])]).say("Go.")
    assert [entry.llm_response for entry in caught.value.history] == ["pay(amount=1)"] * 4
    assert len(model.requests) == 4 and "nearly spent" in model.requests[-1][-1].text


def test_a_budget_and_a_scope_around_the_run_apply(build):
    chat = build(Model(obedient, child="return rate"), [], [JazMiddleware()])
    with BudgetPool() as pool, scope(rate=3):
        assert chat.run("rate, invoke(task='a')") == "(3, 3)"
    assert pool.calls == 3


def test_each_turn_is_finite_by_default_through_pauses(plain, pay, monkeypatch):
    monkeypatch.setattr(defaults, "_CALLS", 12)
    model = Model(lambda messages: python("invoke(task='a')\npay(1)"), child="return 1")
    middleware = [JazMiddleware(tools=["pay"]), HumanInTheLoopMiddleware({"pay": True})]
    chat = plain(model, [pay], middleware, checkpointer=InMemorySaver())
    for turn in (1, 2):
        chat.say("Go.")
        with pytest.raises(BudgetPoolExhaustedError, match="12 model calls"):
            for _ in range(7):
                chat.decide({"type": "approve"})
        assert len(model.requests + model.other_requests) == 12 * turn


@pytest.mark.parametrize("step", [call("pay", amount=1), python("1")], ids=["tool", "python"])
def test_an_iteration_limit_counts_the_steps_of_a_turn(plain, pay, step):
    model = Model(lambda messages: step)
    chat = plain(model, [pay], [JazMiddleware(hooks=[IterationLimit(8)])], checkpointer=InMemorySaver())
    for turn in (1, 2):
        with pytest.raises(IterationLimitExhaustedError):
            chat.say("Go.")
        assert len(model.requests) == 8 * turn
        assert "Only 2 steps left" in model.requests[-2][-1].text


def test_a_recursion_limit_counts_the_agent_as_the_root(plain):
    def run(depth):
        middleware = JazMiddleware(hooks=[RecursionLimit(max_depth=depth)])
        return plain(Model(obedient, child="return 'invoke' in globals()"), [], [middleware]).run("invoke(task='a')")

    assert "NameError" in run(1)
    assert (run(2), run(3)) == ("False", "True")


def test_refused_code_is_not_run_and_failures_add_up(plain):
    check = ValidateREPLCode(lambda code: "bad" not in code, max_failures=1)
    model = Model([python("bad = 1"), python("'b' + 'ad' in globals()"), python("bad = 2")])
    with pytest.raises(RejectedError):
        plain(model, [], [JazMiddleware(hooks=[check])]).say("Go.")
    assert "was not run" in model.requests[1][-1].text and model.requests[2][-1].text.strip() == "False"


@pytest.mark.parametrize("hook", [ReturnType(int), ValidateReturn(bool), BudgetForcing(1)], ids=type)
def test_a_hook_that_checks_a_result_is_refused(hook):
    with pytest.raises(ConfigurationError, match="response_format"):
        JazMiddleware(hooks=[hook])


def test_the_ablation_takes_the_variables_away(plain):
    chat = plain(Model(obedient), [], [JazMiddleware(hooks=[CodeActAblation()])])
    assert chat.run("{'task', 'messages', 'prev_history', '__history__'} & set(globals())") == "set()"


def test_a_custom_hooks_effects_apply(plain):
    class Tutor(Hook):
        def on_invoke_enter(self, event):
            return [effects.AddInstructions("Use `rate`."), effects.AddVariables({"rate": 3})]

        def on_llm_query_enter(self, event):
            return [effects.AddMessages([{"role": "user", "content": f"Step {event.iteration}."}])]

    model = Model([python("rate"), "Done."])
    state = plain(model, [], [JazMiddleware(hooks=[Tutor()])], system_prompt="Be brief.").say("Go.")
    assert outputs(state) == ["3"] and len(state["messages"]) == 4
    assert [(r[0].text, r[-1].text) for r in model.requests] == [
        ("Be brief.\n\nUse `rate`.", f"Step {number}.") for number in (0, 1)
    ]


def test_the_custom_stream_has_steps_at_every_depth_and_none_of_the_agents_prose(build):
    chat = build(Model(obedient, child="return 7"), [], [JazMiddleware()])
    events = chat.stream("run:invoke(task='a')", "custom")
    assert [(e["depth"], e["code"]) for e in events if e["type"] == "jaz.step"] == [
        (2, "return 7"),
        (1, "invoke(task='a')"),
    ]
    assert "".join(e["text"] for e in events if e["type"] == "jaz.code_token") == "return 7"


def test_callbacks_see_each_model_call_and_tool_call_once(build, pay):
    def paths(run, above=()):
        yield (here := (*above, run.name))
        for child in run.child_runs:
            yield from paths(child, here)

    collector = RunCollectorCallbackHandler()
    chat = build(Model(obedient, child="return pay(1)"), [pay], [JazMiddleware(tools=["pay"])])
    chat.run("invoke(task='a')", callbacks=[collector])
    (root,) = collector.traced_runs
    found = [path[1:] for path in paths(root)]
    assert sum(path[-1:] == ("Model",) for path in found) == 3
    assert [path for path in found if "pay" in path] == [("tools", "python", "invoke", "step", "invoke", "step", "pay")]


def test_a_turn_is_one_trace_through_a_pause(either, pay):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    middleware = [
        JazMiddleware(tools=["pay"], hooks=[OTelTracing(tracer_provider=provider)]),
        HumanInTheLoopMiddleware({"pay": True}),
    ]
    chat = either(Model(obedient, child="return 1"), [pay], middleware, checkpointer=InMemorySaver())
    chat.say("run:invoke(task='a')\npay(1)")
    chat.decide({"type": "approve"})
    spans = exporter.get_finished_spans()
    assert len({span.context.trace_id for span in spans}) == 1
    assert sum("gen_ai.usage.input_tokens" in span.attributes for span in spans) == 3
    assert all(span.status.is_ok for span in spans)
    chat.say("Thanks.")
    assert len({span.context.trace_id for span in exporter.get_finished_spans()}) == 2


def test_a_recording_has_the_agents_replies_its_steps_and_their_children(plain, tmp_path):
    recorder = TrajectoryRecorder(tmp_path / "run.json")
    model = Model([python("print(invoke(task='Add.') + 1)"), AIMessage("It is 42.")], child="return 41")
    plain(model, [], [JazMiddleware(hooks=[recorder])]).say("Go.")
    first, step, last = json.loads(recorder.path.read_text())["subagent_trajectories"]
    assert "invoke(task='Add.')" in first["steps"][-1]["message"] and last["steps"][-1]["message"] == "It is 42."
    assert step["steps"][-1]["observation"]["results"][0]["content"] == "42\n"
    assert step["subagent_trajectories"][0]["steps"][-1]["message"] == "return 41"


@pytest.mark.parametrize("saver", [None, InMemorySaver()], ids=["unsaved", "saved"])
def test_middleware_that_handles_tool_errors_cannot_renew_the_default_budget(plain, monkeypatch, saver):
    monkeypatch.setattr(defaults, "_CALLS", 10)
    model = Model([*[python("[invoke(task='a') for _ in range(50)]")] * 3, "Done."], child="return 1")
    chat = plain(model, [], [JazMiddleware(), ToolRetryMiddleware(initial_delay=0)], checkpointer=saver)
    with pytest.raises(BudgetPoolExhaustedError):
        chat.say("Go.")
    assert len(model.requests) + len(model.other_requests) == 10


def test_the_agents_own_loop_is_not_held_to_an_invokes_hundred_steps(plain, pay, paid):
    model = Model([*(call("pay", amount=n) for n in range(101)), "Done."])
    assert plain(model, [pay], [JazMiddleware()]).say("Go.")["messages"][-1].text == "Done." and len(paid) == 101
