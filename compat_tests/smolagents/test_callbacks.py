"""Step callbacks, and what they may do to the memory."""

import threading
import time

import PIL.Image
import pytest
from smolagents import ActionStep, AgentError, FinalAnswerStep, TaskStep

from smolagents_ext import JazAgent

from .agents import Note, agent_of, our_threads

NESTED = {"Go": "return [invoke(task='child')]", "child": "return [invoke(task='leaf')]", "leaf": "return 1"}


def test_steps_come_from_every_depth_with_their_own_agent():
    seen, answers = [], []
    callbacks = {ActionStep: lambda step, agent: seen.append((step, agent)), FinalAnswerStep: answers.append}
    root = agent_of(NESTED, step_callbacks=callbacks)
    root.run("Go.")
    assert [agent.task for _, agent in seen] == ["leaf", "child", "Go."]
    assert [agent is root for _, agent in seen] == [False, False, True]
    assert all(agent.memory.steps == [TaskStep(agent.task), step] for step, agent in seen)
    assert [agent.monitor.total_input_token_count for _, agent in seen] == [10, 20, 30]
    assert [step.action_output for step, _ in seen] == [1, [1], [[1]]]
    assert [step.output for step in answers] == [[[1]]]


def test_callbacks_of_parallel_children_take_turns():
    count = [0]

    def careless(step):
        before = count[0]
        time.sleep(0.001)
        count[0] = before + 1

    agent = agent_of(
        {"Go": "return invoke_all([dict(task='leaf')] * 32)", "leaf": "return 1"}, step_callbacks=[careless]
    )
    agent.run("Go.")
    assert count == [33] and agent.monitor.total_input_token_count == 330


def test_a_callback_that_fails_in_a_child_ends_the_run():
    def stop(step, agent):
        if agent.task == "leaf":
            raise TimeoutError("enough")

    script = {"Go": "try:\n    invoke(task='leaf')\nexcept Exception:\n    return 'swallowed'", "leaf": "print(1)"}
    with pytest.raises(TimeoutError, match="enough"):
        agent_of(script, step_callbacks=[stop]).run("Go.")


@pytest.mark.parametrize("in_child", [False, True])
def test_pruning_shapes_the_prompt_but_not_the_history(in_child):
    def keep_two(step, agent):
        agent.memory.steps[1:] = agent.memory.steps[1:][-1:]

    script = [*(f"print('fact', {n} * 11)" for n in range(1, 6)), "return [__history__[0].repl_output]"]
    agent = agent_of(["return [*invoke(task='child')]"] * in_child + script, step_callbacks=[keep_two])
    assert agent.run("Go.") == ["fact 11\n"]
    assert [f"fact {n * 11}" in agent.model.llm.text() for n in range(1, 6)] == [False, False, False, True, True]


def test_edits_and_screenshots_reach_the_model():
    def browse(step, agent):
        for earlier in agent.memory.steps[1:]:
            earlier.observations_images = None
        step.observations = step.observations.replace("hunter2", "***") + "URL: here"
        step.observations_images = [PIL.Image.new("RGB", (step.step_number, 1))]

    agent = agent_of(["print('hunter' + '2')", "1 / 0", "return 1"], step_callbacks=[browse])
    agent.run("Go.")
    text = agent.model.llm.text()
    assert "hunter2" not in text and text.count("URL: here") == 2 and text.count("ZeroDivisionError") == 1
    assert [part["image"].width for m in agent.model.calls[-1] for part in m.content if "image" in part] == [2]


def test_an_edit_outlasts_a_hand_over():
    def redact(step):
        step.observations = step.observations.replace("hunter2", "***")

    script = [*["print('hunter' + '2', 'x' * 900)"] * 19, "return len(prev_history)"]
    agent = agent_of(script, window=2_500, step_callbacks=[redact])
    assert agent.run("Go.") > 0
    assert not any("hunter2" in agent.model.llm.text(n) for n in range(20))


@pytest.mark.parametrize("ending", ["return 1", "return invoke(task='leaf')"])
def test_what_a_hand_over_quotes_is_the_edited_version(ending):
    def redact(step):
        step.observations = step.observations.replace("hunter2", "***")

    def reply(messages):
        return "return 1" if "Task: leaf" in messages[-1]["content"] else f"print('x' * 900, 'hunter' + '2')\n{ending}"

    agent = agent_of(reply, window=2_500, step_callbacks=[redact])
    for _ in range(15):
        agent.run("Go.", reset=False)
    texts = [agent.model.llm.text(n) for n in range(len(agent.model.calls))]
    assert any("***" in request[1]["content"] for request in agent.model.llm.requests)
    assert not any("hunter2" in text for text in texts)


def test_each_step_keeps_the_messages_that_it_was_sent():
    agent = agent_of(["print(1)", "print(2)", "return 3"])
    agent.run("Go.")
    assert [step.model_input_messages for step in agent.memory.steps[1:]] == agent.model.calls
    assert agent.memory.steps[3].model_input_messages[-1].content[0]["text"] == "2\n"


def test_a_subclass_may_write_the_messages():
    class Terse(JazAgent):
        def write_memory_to_messages(self, summary_mode=False):
            messages = super().write_memory_to_messages(summary_mode)
            messages[0].content[0]["text"] += " Be terse."
            return messages

    agent = agent_of(["print(1)", "return [invoke(task='child')]", "return 1"], kind=Terse)
    agent.run("Go.")
    assert [agent.model.llm.text(n).count("Be terse.") for n in range(3)] == [1, 1, 1]


def test_interrupt_stops_a_childs_running_code():
    running, note = threading.Event(), Note()
    script = {
        "Go": "try:\n    invoke(task='child')\nexcept BaseException:\n    note('caught')",
        "child": "started()\nwhile True: pass",
    }
    agent = agent_of(script, [note], executor_kwargs={"additional_functions": {"started": running.set}})
    stopper = threading.Thread(target=lambda: running.wait(30) and agent.interrupt())
    stopper.start()
    with pytest.raises(AgentError, match="Agent interrupted"):
        agent.run("Go.")
    stopper.join()
    assert note.texts == [] and len(agent.model.calls) == 2 and our_threads() == []


def test_a_childs_callback_can_interrupt_the_run_and_the_agent_runs_again():
    script = {"Go": "invoke(task='child')", "child": "print(1)", "Again": "return 1"}
    agent = agent_of(script, step_callbacks=[lambda step, agent: agent.interrupt()])
    with pytest.raises(AgentError, match="Agent interrupted"):
        agent.run("Go.")
    assert len(agent.model.calls) == 2
    assert agent.run("Again.") == 1  # As with CodeAgent, an interrupt after the final step comes too late.
