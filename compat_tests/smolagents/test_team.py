"""Managed agents in both directions, and one agent with many callers."""

import re
import threading
from functools import partial

import pytest
from smolagents import ActionStep, AgentError, CodeAgent, FinalAnswerStep, TokenUsage, ToolCallingAgent

from jaz_adapters import ConfigOverride, invoke, scope
from jaz_adapters.exceptions import BudgetPoolExhaustedError
from jaz_adapters.hooks import BudgetPool
from smolagents_ext import JazAgent

from .agents import MEMBER_KINDS, Model, Note, agent_of, in_parallel, member

every_kind = pytest.mark.parametrize("kind", MEMBER_KINDS)


def endless(kind, **options):
    step = '{"name": "note", "arguments": {"text": "a"}}' if kind is ToolCallingAgent else "<code>note('a')</code>"
    return agent_of(lambda messages: step, [Note()], kind=kind, name="worker", description="Works.", **options)


def echo_together(count):
    """Gives back the job that the prompt names, once all the callers are at work."""
    barrier = threading.Barrier(count, timeout=60)
    return lambda prompt: (barrier.wait(), "+".join(sorted(set(re.findall(r"job-\d+", prompt)))))[1]


@every_kind
def test_a_member_is_counted_and_streamed_from_any_depth(kind):
    worker = member(kind, "the report")
    model = worker.model
    agent = agent_of(["return [invoke(task='child')]", "return worker('Work.')"], managed_agents=[worker])
    events = list(agent.run("Go.", stream=True))
    assert [str(event.step_number) for event in events if isinstance(event, ActionStep)] == ["1.1.1", "1.1", "1"]
    assert [event for event in events if isinstance(event, FinalAnswerStep)] == events[-1:]
    assert "the report" in events[-1].output[0]
    assert agent.monitor.get_total_token_counts() == TokenUsage(30, 3)
    assert worker.model is model and len(worker.memory.steps) == 2
    assert worker.monitor.get_total_token_counts() == TokenUsage(10, 1)


@every_kind
@pytest.mark.parametrize("stream_outputs", [False, True])
def test_a_budget_stops_a_member_before_its_call(kind, stream_outputs):
    worker = endless(kind, stream_outputs=stream_outputs, planning_interval=2)
    script = ["try:\n    worker('Work.')\nexcept Exception:\n    return 'swallowed'"]
    with pytest.raises(BudgetPoolExhaustedError):
        agent_of(script, managed_agents=[worker], hooks=[BudgetPool(calls_budget=5)]).run("Go.")
    assert len(worker.model.calls) == 4


@every_kind
def test_a_member_of_a_stock_member_is_in_the_tree_too(kind):
    script = ["<code>final_answer(worker('Work.'))</code>"]
    middle = agent_of(script, kind=CodeAgent, managed_agents=[member(kind, "deep")], name="middle", description="M.")
    agent, pool = agent_of(["return middle('Manage.')"], managed_agents=[middle]), BudgetPool()
    with pool:
        result = agent.run("Go.", return_full_result=True)
    assert "deep" in result.output and result.token_usage == TokenUsage(30, 3) and pool.calls == 3


@every_kind
def test_interrupt_reaches_a_member(kind):
    worker = endless(kind, step_callbacks=[lambda step: manager.interrupt()])
    manager = agent_of(["worker('Work.')"], managed_agents=[worker])
    with pytest.raises(AgentError, match="Agent interrupted"):
        manager.run("Go.")
    assert len(worker.model.calls) == 1


@every_kind
def test_a_member_called_in_parallel_gives_each_caller_its_own(kind):
    worker = member(kind, echo_together(6), provide_run_summary=True)
    script = {
        "Go": "return invoke_all([dict(task='child', n=n) for n in range(6)])",
        "child": "return worker(f'job-{n}')",
    }
    agent = agent_of(script, managed_agents=[worker])
    assert [set(re.findall(r"job-\d+", report)) for report in agent.run("Go.")] == [{f"job-{n}"} for n in range(6)]
    assert agent.monitor.total_input_token_count == 130


def test_a_member_gets_neither_the_tools_nor_the_models_of_its_manager():
    script = ["x = invoke(task='child')\nreturn x", "return ['note' in globals(), 'worker' in globals(), shared]"]
    worker = agent_of(script, name="worker", description="Works.")
    agent = agent_of(["return worker('Work.')"], [Note()], managed_agents=[worker], sub_model=Model([]))
    with scope(shared=7):
        assert "[False, False, 7]" in agent.run("Go.")


def test_a_report_that_is_only_assigned_is_still_shown():
    agent = agent_of(["report = worker('Work.')", "return 1"], managed_agents=[member(CodeAgent, "the findings")])
    agent.run("Go.")
    assert "the findings" in agent.model.llm.shown()


@pytest.mark.parametrize(
    ("kind", "call", "end"),
    [
        (CodeAgent, "<code>print(worker('Work.', additional_args={'n': 2}))</code>", "<code>final_answer(1)</code>"),
        (
            ToolCallingAgent,
            '{"name": "worker", "arguments": {"task": "Work.", "additional_args": {"n": 2}}}',
            '{"name": "final_answer", "arguments": {"answer": "1"}}',
        ),
    ],
)
def test_a_stock_agent_can_manage_a_jaz_agent(kind, call, end):
    worker = agent_of(["return 100 * invoke(task='child', n=n)", "return n + 1"], name="worker", description="Works.")
    manager = agent_of([call, end], kind=kind, managed_agents=[worker])
    manager.run("Go.")
    assert "300" in manager.memory.steps[1].observations


def test_an_agent_is_a_tool_for_a_plain_invoke():
    pool, config = BudgetPool(), ConfigOverride(llm=Model(["return worker('Work.')"]))
    assert "done" in invoke(config, pool, task="Go.", worker=member(ToolCallingAgent, "done"))
    assert pool.calls == 2


def test_callers_on_many_threads_each_get_their_own():
    barrier = threading.Barrier(8, timeout=60)
    script = "mine = n\nmeet()\nreturn task, mine, n, [name for name in globals() if name.startswith('secret')]"
    agent = agent_of(lambda messages: script, executor_kwargs={"additional_functions": {"meet": barrier.wait}})
    calls = [
        partial(agent.run, f"job-{n}", additional_args={"n": n, f"secret{n}": 1}, return_full_result=True)
        for n in range(8)
    ]
    results = in_parallel(*calls)
    assert [result.output for result in results] == [(f"job-{n}", n, n, [f"secret{n}"]) for n in range(8)]
    assert [result.token_usage for result in results] == [TokenUsage(10, 1)] * 8


def test_interrupt_stops_every_caller_from_outside_and_one_from_inside():
    barrier = threading.Barrier(3, timeout=60)

    def stop_mine():
        agent.interrupt()

    def attempt(task):
        try:
            return agent.run(task, additional_args={"meet": barrier.wait})
        except AgentError as error:
            return str(error)

    script = {"quit": "meet()\nstop_mine()", "stay": "meet()\nimport time\ntime.sleep(0.2)\nreturn 'stayed'"}
    agent = agent_of(script | {"spin": "meet()\nwhile True: pass"}, [stop_mine])
    stopped = "Agent interrupted."
    assert in_parallel(*(partial(attempt, task) for task in ("quit", "stay", "quit"))) == [stopped, "stayed", stopped]
    spin = partial(attempt, "spin")
    assert in_parallel(spin, spin, lambda: (barrier.wait(), agent.interrupt())[1]) == [stopped, stopped, None]


def test_turns_that_overlap_all_join_the_conversation():
    barrier = threading.Barrier(4, timeout=60)
    agent = agent_of(["return 0", *["meet()\nreturn len(__history__)"] * 4], [], kind=JazAgent)
    agent.run("first", additional_args={"meet": barrier.wait})
    assert in_parallel(*(partial(agent.run, f"job-{n}", reset=False) for n in range(4))) == [1] * 4
    assert sorted(entry.prompt for entry in agent.history) == ["first", "job-0", "job-1", "job-2", "job-3"]
    assert len(agent.memory.steps) == 10


def test_a_tool_may_run_the_agent_that_called_it():
    def again():
        return agent.run("inner")

    agent = agent_of({"outer": "return [again(), task]", "inner": "return task"}, [again])
    assert agent.run("outer") == ["inner", "outer"]
    assert agent.monitor.total_input_token_count == 20


WAYS_TO_A_MEMBERS_MODEL = [
    "worker.model.generate(ask)",
    "getattr(worker, 'model')(ask)",
    "worker.monitor.tracked_model.generate(ask)",
    "worker._agent.model.generate(ask)",
    "worker.provide_final_answer('Work.')",
    "worker.run.func('provide_final_answer', 'Work.')",
]


def trying_each_way(answer):
    attempts = "".join(f"try:\n    {way}\nexcept Exception:\n    pass\n" for way in WAYS_TO_A_MEMBERS_MODEL)
    return f"<code>\nask = []\n{attempts}final_answer({answer})\n</code>"


@every_kind
def test_code_cannot_reach_a_members_model(kind):
    worker = member(kind, "done")
    code = trying_each_way("worker.name + ': ' + worker.description")
    assert agent_of([code], managed_agents=[worker]).run("Go.") == "worker: Does a part of the work."
    assert worker.model.calls == []


@every_kind
def test_a_stock_members_code_cannot_reach_its_own_members_model(kind):
    worker = member(kind, "done")
    middle = agent_of([trying_each_way(4711)], kind=CodeAgent, managed_agents=[worker], name="middle", description="M.")
    assert "4711" in agent_of(["return middle('Manage.')"], managed_agents=[middle]).run("Go.")
    assert worker.model.calls == []


def test_code_cannot_loosen_a_members_limits_and_is_told_what_it_can_do():
    worker = member(JazAgent, "done", max_steps=3, hooks=[BudgetPool(calls_budget=2)])
    agent = agent_of(["worker.max_steps = 99", "worker.hooks.clear()", "return worker"], managed_agents=[worker])
    assert agent.run("Go.") is worker and worker.max_steps == 3 and len(worker.hooks) == 1
    assert all("worker(task)" in entry.repl_output for entry in agent.history[:2])


def test_what_is_entered_around_a_stock_manager_reaches_its_jaz_member():
    worker = agent_of(["return rate"], name="worker", description="Works.")
    manager = agent_of(["<code>final_answer(worker('Work.'))</code>"], kind=CodeAgent, managed_agents=[worker])
    with BudgetPool() as pool, scope(rate=4711):
        assert "4711" in manager.run("Go.")
    assert pool.calls == 1
