"""`run(stream=True)`."""

import gc
import threading

import pytest
from smolagents import ActionStep, ChatMessageStreamDelta, FinalAnswerStep

from jaz_adapters import get_config, invoke_all, scope
from jaz_adapters.context import current
from jaz_adapters.exceptions import BudgetPoolExhaustedError, RunCancelledError
from jaz_adapters.hooks import BudgetPool, Hook

from .agents import Note, agent_of, in_parallel, our_threads

NESTED = ["print(0)", "x = invoke(task='child')\nreturn x", "note('a')", "return [invoke(task='leaf')]", "return 1"]


def steps_of(events):
    return [event for event in events if isinstance(event, ActionStep)]


def test_childrens_steps_arrive_live_and_only_the_root_ends_the_stream():
    agent, arrivals, events = agent_of(NESTED, [Note()]), [], []
    for event in agent.run("Go.", stream=True):
        events.append(event)
        if isinstance(event, ActionStep):
            arrivals.append((f"{event.step_number}", len(agent.model.calls), event.is_final_answer))
    assert arrivals == [("1", 1, False), ("2.1", 3, False), ("2.2.1", 5, False), ("2.2", 5, False), ("2", 5, True)]
    assert [event.output for event in events if isinstance(event, FinalAnswerStep)] == [[1]] == [events[-1].output]
    assert [(step.depth, step.agent.task) for step in steps_of(events)[1:3]] == [(2, "child"), (3, "leaf")]


def test_tokens_are_streamed_from_every_depth():
    agent = agent_of(NESTED, [Note()], stream_outputs=True)
    events = list(agent.run("Go.", stream=True))
    assert "".join(e.content for e in events if isinstance(e, ChatMessageStreamDelta)) == "".join(NESTED)
    assert agent.monitor.total_input_token_count == 50


def test_parallel_children_give_steps_but_no_tangle_of_tokens():
    script = {"Go": "return invoke_all([dict(task='leaf')] * 20)", "leaf": "return 1"}
    events = list(agent_of(script, stream_outputs=True).run("Go.", stream=True))
    assert len(steps_of(events)) == 21
    assert "".join(e.content for e in events if isinstance(e, ChatMessageStreamDelta)) == script["Go"]


def test_a_child_that_the_step_does_not_name_is_still_streamed():
    script = ["def ask():\n    return [invoke(task='leaf')]", "return ask()", "return 1"]
    assert [str(step.step_number) for step in steps_of(agent_of(script).run("Go.", stream=True))] == ["1", "2.1", "2"]


def test_a_tool_may_fan_out_during_a_streamed_step():
    def survey():
        return invoke_all([{"task": "leaf"}] * 3)

    script = {"Go": "return [invoke(task='child')]", "child": "return survey()", "leaf": "return 1"}
    events = list(agent_of(script, [survey]).run("Go.", stream=True))
    assert len(steps_of(events)) == 5 and events[-1].output == [[1, 1, 1]]


def test_tools_and_callbacks_stay_on_the_consumers_thread():
    note, threads = Note(), set()
    agent = agent_of(NESTED, [note], step_callbacks=[lambda step: threads.add(threading.current_thread())])
    list(agent.run("Go.", stream=True))
    assert threads == {*note.threads} == {threading.current_thread()}


def test_the_context_is_the_one_at_the_call_and_never_leaks():
    with BudgetPool(calls_budget=4), scope(note=Note()):
        events = agent_of(NESTED, stream_outputs=True).run("Go.", stream=True)

    def resume():
        next(events)
        return current().run, get_config().llm

    with pytest.raises(BudgetPoolExhaustedError):
        while True:
            assert in_parallel(resume) == [resume()] == [(None, None)]
    assert our_threads() == []


@pytest.mark.parametrize("taken", range(1, 30, 2))
def test_an_abandoned_stream_leaves_nothing_behind(taken):
    class Ends(Hook):
        covers_descendants = True

        def on_invoke_enter(self, event):
            still_open.add(event.invoke_id)

        def on_invoke_exit(self, event):
            still_open.remove(event.invoke_id)
            errors.append(type(event.error))

    still_open, errors = set(), []
    script = {"Go": ["invoke(task='child')"], "child": "print('on and on')", "Again": "return 1"}
    agent = agent_of(script, stream_outputs=True, hooks=[Ends()])
    events = agent.run("Go.", stream=True)
    for _ in range(taken):
        next(events)
    calls = len(agent.model.calls)
    if taken % 4 == 1:
        events.close()
    else:
        del events
    assert (our_threads(), still_open, set(errors)) == ([], set(), {RunCancelledError})
    assert len(agent.model.calls) == calls
    assert agent.run("Again.") == 1 and agent.task == "Again."


def test_a_stream_that_is_never_read_does_nothing():
    agent = agent_of(["return 1"])
    unread = agent.run("One.", stream=True)
    assert agent.run("Two.") == 1 and agent.task == "Two."
    del unread
    gc.collect()
    assert our_threads() == []
