"""What an application changes on its agent while it works. Where both kinds are run, CodeAgent is the reference."""

from types import SimpleNamespace

import pytest
from smolagents import ActionStep, CodeAgent, FinalAnswerStep, LogLevel, TaskStep, Timing

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.exceptions import BudgetPoolExhaustedError, ConfigurationError
from jaz_adapters.hooks import BudgetPool
from smolagents_ext import JazAgent, retrofit

from .agents import Model, Note, agent_of, member

both = pytest.mark.parametrize("kind", [CodeAgent, JazAgent])


def blocks(*codes):
    return [f"<code>\n{code}\n</code>" for code in codes]


def step_by_hand(agent):
    step = ActionStep(len(agent.memory.steps), Timing(0.0))
    output = agent.step(step)
    agent.memory.steps.append(step)
    return output.output


@both
@pytest.mark.parametrize("last", [FinalAnswerStep, ActionStep])
def test_leaving_a_stream_at_its_answer_keeps_the_turn(kind, last):
    agent = agent_of(blocks("x = 41\nfinal_answer('noted')", "final_answer(x + 1)"), kind=kind)
    stream = agent.run("I am Ada.", stream=True)
    next(event for event in stream if isinstance(event, last))
    assert agent.run("Next.", reset=False) == 42
    assert "Ada" in agent.model.llm.text() and len(agent.memory.steps) == 4
    list(stream)


class Bare(Model):
    def generate(self, messages, stop_sequences=None):
        text = "<code>final_answer(1)</code>" if "final_answer" in str(messages) else "return 1"
        assert isinstance(stop_sequences, list) and stop_sequences
        return SimpleNamespace(content=text, token_usage=None)


@both
def test_a_model_may_count_on_stop_sequences_and_reply_with_the_least(kind):
    assert kind([], Bare([]), planning_interval=1, verbosity_level=LogLevel.OFF).run("Go.") == 1


def test_such_a_model_serves_the_core_too():
    assert invoke(ConfigOverride(llm=Bare([])), task="Go.") == 1


@both
def test_an_error_outlasts_new_observations(kind):
    def browse(step):
        step.observations = "URL: here"

    agent = agent_of(blocks("1 / 0", "final_answer(1)"), kind=kind, step_callbacks=[browse])
    agent.run("Go.")
    assert agent.model.llm.text().count("ZeroDivisionError") == 1 and "URL: here" in agent.model.llm.text()


@pytest.mark.parametrize(
    ("edit", "is_hinted"),
    [
        (lambda step: setattr(step.error, "args", ("A hint.",)), True),
        (lambda step: setattr(step.error, "message", "A hint."), True),
        (lambda step: setattr(step, "error", None), False),
    ],
)
@pytest.mark.parametrize("delay", [0, 1])
def test_an_edited_error_replaces_the_traceback(edit, is_hinted, delay):
    def callback(step, agent):
        if step.step_number == 1 + delay:
            edit([*agent.memory.steps, step][1])

    agent = agent_of(["print(6 * 7)\nraise ValueError('hunter' + '2')", "pass", "return 1"], step_callbacks=[callback])
    agent.run("Go.")
    text = agent.model.llm.text()
    assert "hunter2" not in text and "42" in text and ("A hint." in text) == is_hinted


@pytest.mark.parametrize("kind", [CodeAgent, JazAgent])
@pytest.mark.parametrize("call", ["worker.run('Go.')", "list(worker.run(task='Go.', stream=True))"])
def test_a_members_run_is_within_the_budget(kind, call):
    worker = agent_of(lambda messages: blocks("pass")[0], kind=kind, name="worker", description="Works.")
    with pytest.raises(BudgetPoolExhaustedError):
        agent_of([call], managed_agents=[worker], hooks=[BudgetPool(calls_budget=3)]).run("Go.")
    assert len(worker.model.calls) == 2


def test_a_members_run_gives_its_bare_answer_and_is_counted():
    agent = agent_of(["return worker.run('Go.')"], managed_agents=[member(CodeAgent, "done")])
    assert agent.run("Go.") == "done" and agent.monitor.total_input_token_count == 20


def test_steps_by_hand_obey_the_hooks_of_the_moment():
    agent = agent_of(["x = 1", "x += 1", "x += 1", "x += 1", "return x"])
    agent.memory.steps.append(TaskStep("Count."))
    step_by_hand(agent)
    with BudgetPool() as counted:
        step_by_hand(agent)
    step_by_hand(agent)
    with BudgetPool(calls_budget=1):
        step_by_hand(agent)
        with pytest.raises(BudgetPoolExhaustedError):
            step_by_hand(agent)
    assert [entry.prompt for entry in agent.history] == ["Count.", "", "", ""]
    assert step_by_hand(agent) == 4 and counted.calls == 1


@both
def test_a_callback_may_change_the_model(kind):
    strong = Model(blocks("final_answer(x + 1)"))
    agent = agent_of(blocks("x = 1"), kind=kind, step_callbacks=[lambda step, agent: setattr(agent, "model", strong)])
    assert agent.run("Go.") == 2


def test_a_new_model_serves_children_and_steps_by_hand_with_its_own_window():
    agent = agent_of(["print('x' * 9_000)"])
    agent.memory.steps.append(TaskStep("Go."))
    step_by_hand(agent)
    agent.model = Model(["return [len(prev_history), invoke(task='child')]", "return 'new'"], window=1_500)
    assert step_by_hand(agent) == [1, "new"] and len(agent.model.calls) == 2


@both
def test_tools_may_be_sent_and_withdrawn_between_steps(kind):
    def swap(step, agent):
        agent.python_executor.send_tools(agent.tools | ({"five": lambda: 5} if step.step_number == 1 else {}))

    agent = agent_of(
        blocks("pass", "x = five()", "x = five() + 1", "final_answer(x)"), kind=kind, step_callbacks=[swap]
    )
    assert agent.run("Go.") == 5


@pytest.mark.parametrize("call", ["return [invoke(task='child')][0]", "return invoke(task='child')"])
def test_a_tool_that_a_callback_adds_reaches_children(call):
    note = Note()
    agent = agent_of(
        ["pass", call, "return note('hi')"], step_callbacks=[lambda step, agent: agent.tools.update(note=note)]
    )
    assert agent.run("Go.") == "noted" and note.texts == ["hi"]


@both
def test_the_executors_settings_may_be_changed(kind):
    codes = "import os\nx = five()", "import random\nx = 0", "print('hello')\nfinal_answer(x)"
    agent = agent_of(blocks(*codes, "final_answer(five())", "final_answer('gone')"), kind=kind)
    executor = agent.python_executor
    executor.authorized_imports.append("os")
    executor.authorized_imports.remove("random")
    executor.additional_functions["five"] = lambda: 5
    assert agent.run("Go.") == 5 and str(executor.state["_print_outputs"]) == "hello\n"
    executor.additional_functions = {}
    assert agent.run("Again.") == "gone"


@both
def test_the_state_may_be_put_aside_and_back(kind):
    agent = agent_of(
        blocks("x = 1\nfinal_answer(x)", "final_answer(x)", "final_answer(0)", "final_answer(x)"), kind=kind
    )
    agent.run("Go.")
    kept, agent.python_executor.state = agent.python_executor.state, {}
    assert agent.run("Go.") == 0
    agent.python_executor.state = kept
    assert agent.run("Go.") == 1


def test_a_second_caller_has_the_users_variables_and_not_the_models():
    def ask():
        return agent.run("Inner.")

    agent = agent_of(["made = 1\nreturn 1", "return ask()", "return base, 'made' in globals()"], [ask])
    agent.run("One.")
    agent.python_executor.state["base"] = 7
    assert agent.run("Two.") == (7, False)


def test_what_a_callback_redacts_stays_out_of_a_second_callers_prompt_and_turn():
    def ask():
        return agent.run("Inner.", reset=False)

    def redact(step):
        step.observations = "[redacted]"

    tell = "print('hunter' + '2')\nreturn 1"
    agent = agent_of([tell, "return ask()", tell, "return 1"], [ask], step_callbacks=[redact])
    for task in ("One.", "Two.", "Three."):
        agent.run(task, reset=False)
    assert "One." in agent.model.llm.text(2) and "Inner." in agent.model.llm.text(3)
    assert not any("hunter2" in agent.model.llm.text(n) for n in range(4))


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("is_new", [False, True])
def test_another_conversation_in_memory_brings_its_own_history(by_hand, is_new):
    agent = agent_of(["return 1", "return 2", "return [entry.prompt for entry in prev_history + __history__]"])
    agent.run("Alice.")
    alices = [] if is_new else list(agent.memory.steps)
    agent.run("Bob's secret.")
    agent.memory.steps = alices + [TaskStep("Again.")] * by_hand
    assert (step_by_hand(agent) if by_hand else agent.run("Again.", reset=False)) == ["Alice."] * (not is_new)
    agent.memory.reset()
    assert not agent.history


def test_pruning_between_runs_keeps_the_history():
    agent = agent_of(["return 1", "return 2", "return len(__history__)"])
    agent.run("One.")
    agent.run("Two.", reset=False)
    agent.memory.steps = [TaskStep("A summary."), *agent.memory.steps[-1:]]
    assert agent.run("Three.", reset=False) == 2


def test_functions_from_before_a_retrofit_see_todays_variables_and_can_print():
    first = "k = 1\ndef add(x):\n    print('adding')\n    return x + k\nfinal_answer(1)"
    agent = agent_of(blocks(first, "k = 10\nfinal_answer(add(1))"), kind=CodeAgent)
    agent.run("One.")
    assert retrofit(agent).run("Two.", reset=False) == 11 and "adding" in agent.history[-1].repl_output


@both
def test_a_function_that_was_passed_in_comes_back_as_itself(kind):
    def given():
        pass

    rows = [[1]]
    rows.append(rows)
    agent = agent_of(blocks("final_answer((f, {'in': [f]}, rows))"), kind=kind)
    bare, nested, same = agent.run("Go.", additional_args={"f": given, "rows": rows})
    assert bare is given and nested["in"][0] is given and same is rows


def test_the_console_marks_a_child_and_tells_an_error_once(capsys):
    script = ["print(6 * 7)\n1 / 0", "return [invoke(task='child')]", "return 1"]
    agent_of(script, verbosity_level=LogLevel.INFO).run("Go.")
    shown = capsys.readouterr().out
    assert [shown.count(text) for text in ("New run", "Final answer:", "ZeroDivisionError")] == [1, 1, 1]
    assert "Step 2.1" in shown and "The invoke in step 2 returned: 1" in shown and "42" in shown


def test_the_cores_name_for_the_sub_model_is_pointed_out():
    with pytest.raises(ConfigurationError, match="sub_model"):
        agent_of([], sub_llm=Model([]))
