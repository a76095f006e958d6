"""Long runs, and conversations that go on with `reset=False`."""

import gc
import random
import tracemalloc
import weakref

import pytest
from smolagents import ActionStep, LogLevel, TokenUsage

from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.llm import LLMResponse, MockLLM
from smolagents_ext import JazAgent

from ..scripted import Script, ScriptedSmolModel
from .agents import agent_of

HAND_OVER = 'return invoke(task=task, prev_history=globals().get("prev_history", []) + __history__)'
RECALL = "return str((prev_history + __history__).search('zebra'))"


def quiet(llm, **options):
    return JazAgent([], ScriptedSmolModel(llm), verbosity_level=LogLevel.OFF, **options)


def test_a_chat_keeps_its_variables_and_extends_its_prompt():
    agent = agent_of(["x = 6 * 7\nreturn x", "return x, task, len(__history__)", "return len(__history__)"])
    agent.run("One.")
    assert agent.run("Two.", reset=False) == (42, "Two.", 1)
    first, second = agent.model.llm.requests
    assert second[:2] == first and "42" in second[3]["content"]
    assert [entry.prompt for entry in agent.history] == ["One.", "Two."] and agent.history.search("42")
    assert agent.run("Three.") == 0 and len(agent.history) == 1 and "One." not in agent.model.llm.text()


def test_a_chat_of_thousands_of_turns_stays_in_the_window_and_finds_its_first():
    sizes = []

    def reply(messages):
        sizes.append(sum(len(message["content"]) for message in messages))
        return RECALL if "first animal" in messages[-1]["content"] else "return 'Noted.'"

    agent = quiet(MockLLM(reply, max_input_tokens=2_000))
    agent.run("My zebra is called Zed.")
    for turn in range(2_000):
        agent.run(f"Small talk, part {turn}.", reset=False)
    assert "called Zed" in agent.run("What was the first animal?", reset=False)
    assert len(sizes) == len(agent.history) == 2_002 and max(sizes) < 4 * 2_000


def test_a_chat_learns_how_dense_its_text_is():
    def reply(messages):
        tokens.append(sum(len(message["content"]) for message in messages) // 2)
        return LLMResponse("return 1", tokens[-1], 1)

    tokens, agent = [], quiet(MockLLM(reply, max_input_tokens=3_000))
    for _ in range(60):
        agent.run("x" * 200, reset=False)
    assert 2_000 < max(tokens) < 3_000


def test_an_unknown_window_is_learned_once():
    llm = Script(lambda messages: "return 1", window=1_500)
    agent = quiet(llm)
    agent.model.max_input_tokens = None
    for _ in range(100):
        agent.run("x" * 300, reset=False)
    assert len(llm.requests) == 101


def test_hand_overs_share_one_run_its_steps_and_its_totals():
    agent = agent_of(lambda messages: HAND_OVER, max_steps=6)
    result = agent.run("Go.", return_full_result=True)
    assert (result.state, result.token_usage, len(agent.history)) == ("max_steps_error", TokenUsage(70, 7), 6)
    assert [step.step_number for step in agent.memory.steps[1:]] == [*range(1, 8)]


def test_history_keeps_a_last_resort_answer_and_a_message_that_got_no_reply():
    agent = agent_of(["print(1)", "Perhaps a zebra."], max_steps=1)
    agent.run("Guess.")
    with pytest.raises(ConfigurationError, match="no reply left"):
        agent.run("Are you there?", reset=False)
    assert "answer was given: Perhaps a zebra." in agent.model.llm.text()
    assert "Perhaps a zebra." in agent.history[0].repl_output and agent.history[1].prompt == "Are you there?"


def test_planning_and_the_last_resort_answer_fit_the_window():
    agent = agent_of(lambda messages: "print('x' * 2000)", window=2_500, planning_interval=2, max_steps=30)
    assert agent.run("Go. " + "y" * 50_000) == "print('x' * 2000)"
    assert len(agent.model.calls) == 30 + 15 + 1


def test_a_cleared_memory_takes_what_a_hand_over_showed_with_it():
    agent = agent_of([HAND_OVER, "return 1", "return 2"])
    agent.run("A secret.")
    agent.memory.reset()
    agent.run("Next.", reset=False)
    assert "secret" not in agent.model.llm.text()


def test_steps_put_in_memory_by_the_user_are_shown_and_can_be_searched():
    earlier, agent = agent_of(["print('a ' + 'zeb' + 'ra')", "return 1"]), agent_of([RECALL])
    earlier.run("One.")
    agent.memory.steps = list(earlier.memory.steps)
    assert "a zebra" in agent.run("Two.", reset=False)
    assert "a zebra" in agent.model.llm.text()


@pytest.mark.parametrize("seed", range(8))
def test_each_step_of_a_chat_is_kept_once_and_in_order(seed):
    chance, written = random.Random(seed), []

    def reply(messages):
        code = chance.choice([f"print('x' * {chance.randrange(3_000)})"] * 4 + [HAND_OVER, "return 1"])
        written.append(f"# {len(written)}\n{code}")
        return written[-1]

    def prune(step, agent):
        if chance.random() < 0.1 and agent.memory.steps:
            del agent.memory.steps[chance.randrange(len(agent.memory.steps))]

    llm = MockLLM(reply, max_input_tokens=chance.randrange(1_500, 5_000))
    agent = quiet(llm, max_steps=500, step_callbacks=[prune])
    for turn in range(20):
        agent.run(f"Turn {turn}.", reset=False)
    assert [entry.llm_response for entry in agent.history] == written
    agent.model = ScriptedSmolModel(MockLLM(["return prev_history + __history__"]))
    assert [entry.llm_response for entry in agent.run("All.", reset=False)] == written


def test_a_thousand_steps_take_under_30_megabytes():
    script = [*(f"print({n}, 'x' * 500)" for n in range(1_000)), "return 'done'"]
    agent = JazAgent([], MockLLM(script), max_steps=2_000, verbosity_level=LogLevel.OFF)
    tracemalloc.start()
    try:
        result = agent.run("Go.", return_full_result=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.output == "done" and sum(isinstance(step, ActionStep) for step in agent.memory.steps) == 1_001
    assert peak < 30e6


def test_a_turn_that_ends_in_a_tail_call_leaves_the_conversation_as_it_was():
    script = ["df = [1, 2]\nreturn 'loaded'", "n += 1\nfinal_answer(invoke(task='Sum.', xs=df))"]
    script += ["print('scratch' + 'work')\nreturn invoke(task='On.', xs=xs)", "return sum(xs), 'df' in globals()"]
    agent = agent_of([*script, "return df, n, 'xs' in globals(), len(__history__)"])
    agent.python_executor.send_variables({"n": 0})
    agent.run("I am Ada.")
    assert agent.run("Add.", reset=False) == (3, False) and "Ada" not in agent.model.llm.text()
    assert agent.python_executor.state["df"] == [1, 2]
    assert agent.run("And now?", reset=False) == ([1, 2], 1, False, 4)
    text = agent.model.llm.text()
    assert "Ada" in text and "(3, False)" in text and "scratch" not in text


def test_a_hand_over_for_room_keeps_both_sets_of_variables_and_the_fresh_window():
    def reply(messages):
        if "nearly full" in messages[-1]["content"]:
            return "return invoke(task='Carry on.', n=n)"
        if "Carry on." in messages[-1]["content"]:
            return "n += 1\nreturn n"
        if "Keep." in messages[-1]["content"]:
            return "kept = 1\nreturn kept"
        return "return kept, n" if "Tell." in messages[-1]["content"] else "n = 1\nprint('x' * 500)"

    agent = agent_of(reply, window=2_500)
    agent.run("Keep.")
    assert agent.run("I am Ada.", reset=False) == 2
    assert agent.run("Tell.", reset=False) == (1, 2) and "xxxx" not in agent.model.llm.text()


def test_every_caller_is_freed():
    def make():
        made.append(weakref.ref(big := set()))
        return big

    def alive():
        gc.collect()
        return [held() is not None for held in made]

    made = []
    agent = agent_of([*[f"big = make()\n{HAND_OVER}"] * 3, "return alive()"], [make, alive])
    assert agent.run("Go.") == [False, False, False]
