"""LangfuseTracing, as its bytes arrive."""

import os
import shutil
import subprocess
import sys
import threading

import pytest
from langfuse import Langfuse, propagate_attributes
from opentelemetry import context

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.exceptions import BudgetPoolExhaustedError, ConfigurationError
from jaz_adapters.hooks import BudgetPool, Hook, LangfuseTracing
from jaz_adapters.hooks.effects import SupplyResponse
from jaz_adapters.llm import LLMResponse, MockLLM
from jaz_adapters.protocol.prompt import AFTER_FIRST_OUTPUT
from jaz_adapters.repl import IsolatedREPL

from ..durable.threads import Invoking
from ..scripted import Script
from .trees import OUTLINE, double, reply, run, tree


def test_a_tree_is_one_trace_on_every_host(host, project):
    before = context.get_current()
    assert host(tree(), LangfuseTracing(project.client), double=double) == 42
    assert context.get_current() == before
    trace = project.trace()
    assert trace.outline() == OUTLINE
    assert [span["type"] for span in trace[:5]] == ["chain", "agent", "generation", "span", "tool"]
    assert [span.json("usage_details") for span in trace.generations] == [{"input": 100, "output": 10}] * 3
    assert (trace.root.json("input")["task"], trace.root["output"]) == ("root", "42")
    assert (trace.one("double").json("input")["args"], trace.one("double")["output"]) == ([20], "40")
    assert trace.named("step")[0]["output"] == "sum 42\n"
    assert not any(span.is_error or span["level"] for span in trace)


def test_hand_overs_are_siblings(host, project):
    hops = ["return invoke(task='root', prev_history=prev_history + __history__)"] * 70
    assert host(Script([*hops, "return 1"]), LangfuseTracing(project.client)) == 1
    trace = project.trace()
    invokes = trace.children(trace.root)
    assert [span.json("metadata.hand_overs") for span in invokes] == list(range(71))
    assert max(len(trace.ancestors(span)) for span in trace) == 2
    assert trace.root["output"] == "1"


def test_parallel_children_and_their_hand_overs_are_under_the_step(host, project):
    script = {
        "root": "return sum(invoke_all([dict(task='child')] * 16))",
        "child": "return invoke(task='successor')",
        "successor": "return 1",
    }
    assert host(Script(script), LangfuseTracing(project.client)) == 16
    trace = project.trace()
    assert trace.root.name == "jaz"
    assert [trace.outline(span) for span in trace.children(trace.named("step")[0])] == ["invoke(LLM step)"] * 32


def test_a_child_on_a_bare_thread_keeps_its_parent(project):
    def on_a_thread(function):
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()

    script = Script({"root": "on_a_thread(lambda: invoke(task='child'))\nreturn 1", "child": "return 2"})
    run(script, LangfuseTracing(project.client), on_a_thread=on_a_thread)
    trace = project.trace()
    assert trace.root.name == "jaz"
    assert trace.ancestors(trace.named("invoke")[1])[-3:] == ["step", "invoke", "jaz"]


def test_the_users_own_observations_nest_around_and_inside(project):
    def ask():
        with project.client.start_as_current_observation(name="lookup"):
            pass
        return invoke(task="child")

    with project.client.start_as_current_observation(name="request"), propagate_attributes(user_id="ada"):
        run(Script({"root": "return ask()", "child": "return 1"}), LangfuseTracing(project.client), ask=ask)
    trace = project.trace()
    assert trace.outline() == "request(jaz(invoke(LLM step(ask(lookup invoke(LLM step))))))"
    assert {span["user.id"] for span in trace} == {"ada"}
    assert [span.name for span in trace if span["langfuse.internal.is_app_root"]] == ["request"]


def test_session_user_tags_and_environment_are_on_every_observation(make_project):
    project = make_project(environment="staging", release="r7")
    hook = LangfuseTracing(project.client, name="orders", session_id="s1", user_id=17, tags=["nightly"])
    run(tree(), hook, double=double)
    trace = project.trace()
    names = "session.id", "user.id", "langfuse.trace.tags", "langfuse.environment", "langfuse.release"
    assert trace.root.name == "orders"
    assert [[span[name] for name in names] for span in trace] == [["s1", "17", ["nightly"], "staging", "r7"]] * 10


def test_usage_buckets_are_disjoint_and_cost_is_the_budgets(project):
    llm = MockLLM([LLMResponse("return 1", 1_000, 10, cached_tokens=600, cache_write_tokens=300)])
    llm.model, budget = "openai/gpt-4o", BudgetPool()
    run(llm, LangfuseTracing(project.client), budget)
    (generation,) = project.trace().generations
    assert generation["model.name"] == "openai/gpt-4o"
    usage = {"input": 100, "input_cache_read": 600, "input_cache_creation": 300, "output": 10}
    assert generation.json("usage_details") == usage
    assert generation.json("cost_details") == {"total": budget.cost}
    assert budget.cost > 0


def test_a_refused_call_is_no_generation(host, project):
    with pytest.raises(BudgetPoolExhaustedError):
        host(Script([reply("x = 1")] * 5), LangfuseTracing(project.client), BudgetPool(calls_budget=2))
    trace = project.trace()
    assert len(trace.generations) == 2
    assert trace.one("refused call")["usage_details"] is None
    assert trace.root.is_error
    assert "BudgetPoolExhaustedError" in trace.root["status_message"]


def test_a_supplied_reply_reports_no_usage(host, project):
    class Supply(Hook):
        def on_llm_query_enter(self, event):
            return [SupplyResponse(reply("return 1", cost=0.5))]

    assert host(Script([]), LangfuseTracing(project.client), Supply()) == 1
    trace = project.trace()
    assert trace.outline() == "jaz(invoke(supplied reply step))"
    assert not any(span["usage_details"] or span["cost_details"] for span in trace)


def test_errors_have_the_level_that_they_deserve(project):
    def broken():
        raise OSError("no disk")

    with pytest.raises(ValueError, match="give up"):
        run(["broken()", "raise ValueError('give up')"], LangfuseTracing(project.client), broken=broken)
    assert [(span.name, span["level"], span["status_message"]) for span in project.trace() if span["level"]] == [
        ("jaz", "ERROR", "ValueError: give up"),
        ("invoke", "ERROR", "ValueError: give up"),
        ("step", "WARNING", "OSError: no disk"),
        ("broken", "ERROR", "OSError: no disk"),
        ("step", "ERROR", "ValueError: give up"),
    ]


def test_a_failed_model_call_is_a_generation_with_an_error(project):
    def down(messages):
        raise ConnectionError("provider is down")

    with pytest.raises(ConnectionError):
        run(down, LangfuseTracing(project.client))
    (generation,) = project.trace().generations
    assert (generation.status, generation["usage_details"]) == ("ConnectionError: provider is down", None)


def test_each_generation_holds_only_what_is_new(host, project):
    steps = [f"print('output {number:03}', 'x' * 500)" for number in range(30)]
    host(Script([*steps, "return 1"]), LangfuseTracing(project.client))
    first, *later = project.trace().generations
    assert [message["role"] for message in first.json("input")] == ["system", "user"]
    assert len(later) == 30
    assert len({len(span["input"].replace(rf"\n\n{AFTER_FIRST_OUTPUT}", "")) for span in later}) == 1
    assert "output 029" in later[-1]["input"]
    assert later[-1].json("metadata.earlier_messages") == 61


def test_a_run_id_seeds_the_trace_unless_one_is_current(project):
    class Resumable(Hook):
        def on_invoke_enter(self, event):
            event.call.state["run_id"] = "thread-7"

    for _ in range(2):
        run(["return 1"], Resumable(), LangfuseTracing(project.client))
    with project.client.start_as_current_observation(name="request") as request:
        run(["return 1"], Resumable(), LangfuseTracing(project.client))
    seeded = Langfuse.create_trace_id(seed="thread-7")
    roots = project.trace().named("jaz")
    assert [span.trace_id for span in roots] == [seeded, seeded, request.trace_id]
    assert [bool(span["langfuse.internal.as_root"]) for span in roots] == [True, True, False]


def test_a_resumed_run_is_one_trace_with_each_generation_once(project):
    script = [reply(code) for code in ("x = [invoke('child')]", "return 1", "approve()", "return x")]
    assert Invoking(script, hooks=lambda: [LangfuseTracing(project.client)]).through_a_pause() == [1]
    trace = project.trace()
    assert len({span.trace_id for span in trace}) == 1
    assert (len(trace.generations), len(trace.named("supplied reply"))) == (4, 3)
    assert not any(span.is_error for span in trace)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="IsolatedREPL needs bubblewrap")
def test_code_in_a_worker_gives_the_same_trace(project):
    with ConfigOverride(repl=IsolatedREPL()):
        assert run(tree(), LangfuseTracing(project.client), double=double) == 42
    assert project.trace().outline() == OUTLINE


def test_two_hooks_for_one_project_export_once(project):
    with LangfuseTracing(project.client):
        run(tree(), LangfuseTracing(project.client), double=double)
    assert project.trace().outline() == OUTLINE


def test_each_root_is_a_trace_and_a_shared_hook_keeps_nothing(project):
    with LangfuseTracing(project.client) as hook:
        run(["return 1"])
        run(["return 2"])
    assert len({span.trace_id for span in project.trace()}) == 2
    assert not hook._open


def test_an_endpoint_that_never_answers_does_not_hold_the_run_up(make_project, receiver):
    project = make_project(flush_at=1, timeout=600)
    receiver.may_answer.clear()
    hook = LangfuseTracing(project.client)
    assert run(["x = 1", "assert is_stuck(60)", "return x"], hook, is_stuck=receiver.asked.wait) == 1
    assert receiver.asked.is_set()
    assert not receiver.requests


def test_an_endpoint_that_refuses_does_not_fail_the_run(make_project, receiver):
    receiver.status = 401
    hook = LangfuseTracing(make_project(flush_at=1).client)
    assert run(tree(), hook, double=double) == 42
    hook.flush()
    assert receiver.requests


def test_with_keys_in_the_environment_the_trace_is_sent_by_exit(receiver):
    program = """if True:
        import sys
        from jaz_adapters import ConfigOverride, invoke
        from jaz_adapters.hooks import *
        from jaz_adapters.llm import MockLLM
        assert not {"rich", "opentelemetry", "langfuse"} & set(sys.modules)
        invoke(ConfigOverride(llm=MockLLM(["return 1"])), LangfuseTracing(), task="root")
    """
    keys = {"LANGFUSE_PUBLIC_KEY": "pk-lf-1", "LANGFUSE_SECRET_KEY": "sk-lf-1", "LANGFUSE_BASE_URL": receiver.url}
    subprocess.run([sys.executable, "-c", program], env=os.environ | keys, check=True)
    assert receiver.trace().outline() == "jaz(invoke(LLM step))"
    path, headers = receiver.requests[0]
    assert (path, headers["x-langfuse-public-key"]) == ("/api/public/otel/v1/traces", "pk-lf-1")


def test_bad_settings_are_named(project, receiver):
    for options, cause in [
        ({"base_url": receiver.url}, "no keys"),
        ({"base_url": "127.0.0.1:3000"}, "base_url must be a URL"),
        ({"client": "pk-lf-1"}, "must be a Langfuse client"),
        ({"client": project.client, "base_url": receiver.url}, "not both"),
        ({"client": project.client, "mask": "***"}, "mask must be a function"),
        ({"client": project.client, "max_attribute_length": 5}, "max_attribute_length"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            LangfuseTracing(**options)


def test_the_sdks_switch_turns_tracing_off(monkeypatch, receiver):
    monkeypatch.setenv("LANGFUSE_TRACING_ENABLED", "false")
    hook = LangfuseTracing(base_url=receiver.url)
    assert run(tree(), hook, double=double) == 42
    hook.flush()
    assert not receiver.requests
