"""Tail calls and the window, on every host."""

import gc
import random
import re
import traceback
import tracemalloc
import weakref

import pytest

from jaz_adapters import ConfigOverride, History, invoke, scope
from jaz_adapters.exceptions import ContextOverflowError, WindowTooSmallError
from jaz_adapters.hooks import ContextWindowWarning, Hook, IterationLimit, RecursionLimit, ReturnType
from jaz_adapters.llm import LLMResponse, MockLLM

from .scripted import Script

RECIPE = """return invoke(
    task=task,
    prev_history=globals().get("prev_history", []) + __history__,
    prev_progress_summary="Orders 1 to 80 are filed.",
    next_steps="Go on from order 81.",
)"""
WHOLE = "return prev_history + __history__"
WARNING = "nearly full"


def tokens(request):
    return sum(len(message["content"]) for message in request) // 4


def test_the_papers_hand_over_works_as_written_and_loses_nothing(host):
    llm = Script(["print('the door code is 4711')", f"print('last words')\n{RECIPE}", RECIPE, WHOLE])
    history = host(llm)
    assert [entry.repl_output for entry in history] == ["the door code is 4711\n", "last words\n", ""]
    assert "door code is 4711" in history.search("DOOR CODE")
    callee = llm.text(2)
    assert all(
        part in callee for part in ("last words", "Go on from order 81.", "2 earlier steps", "prev_history.search")
    )
    assert "4711" not in callee


def test_prev_history_adds_under_500_characters_to_the_prompt(host):
    llm = Script(["print('x' * 9_000)"] * 20 + [RECIPE, "return 0"])
    host(llm)
    assert len(llm.text()) - len(llm.text(0)) < 500


def test_a_filtered_history_or_a_summary_is_the_models_choice(host):
    keep = "return invoke(task=task, prev_history=[e for e in __history__ if 'keep' in e.repl_output])"
    kept = host(Script(["print('keep')", "print('drop')", keep, "return prev_history"]))
    assert isinstance(kept, History)
    assert [entry.repl_output for entry in kept] == ["keep\n"]
    assert host(Script(["print(1)", "return invoke(task='So far: 1.')", "return len(prev_history)"])) == 0


def test_a_tail_call_keeps_the_stack_and_the_depth_flat(host):
    stacks = []
    llm = Script([f"look()\n{RECIPE}"] * 150 + ["return len(prev_history)"])
    with scope(look=lambda: stacks.append(sum(1 for _ in traceback.walk_stack(None)))):
        assert host(llm, IterationLimit(200), RecursionLimit(max_depth=2)) == 150
    assert len(set(stacks)) == 1


def test_a_tail_call_frees_its_caller(host):
    class Big:
        pass

    made = []

    def make():
        made.append(weakref.ref(big := Big()))
        return big

    def is_alive():
        gc.collect()
        return made[0]() is not None

    with scope(make=make, is_alive=is_alive):
        assert host(Script(["big = make()\nbig.missing", RECIPE, "return is_alive()"])) is False


def test_the_callee_takes_over_the_hooks_the_model_and_the_return_checks(host):
    class Iterations(Hook):
        seen = ()

        def on_llm_query_enter(self, event):
            self.seen += ((event.iteration, event.depth, event.call.hand_overs),)

    hook, sub_llm = Iterations(), Script([])
    assert host(Script([RECIPE, "return 'two'", "return 2"]), hook, ReturnType(int), sub_llm=sub_llm) == 2
    assert hook.seen == ((0, 1, 0), (1, 1, 1), (2, 1, 1))


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    return invoke('child')\nexcept KeyError:\n    return 'caught'",
        "import contextlib\nwith contextlib.suppress(KeyError):\n    return invoke('child')\nreturn 'caught'",
    ],
)
def test_a_call_with_something_left_to_do_is_no_tail_call(host, code):
    assert host(Script({"root": code, "child": "raise KeyError"})) == "caught"


def test_a_tail_call_takes_its_scope_along(host):
    llm = Script(["with scope(unit='kg'):\n    return invoke('next')", "return unit, 'invoke' in globals()"])
    assert host(llm, RecursionLimit(max_depth=2)) == ("kg", True)


def follow_the_warning(steps):
    """Prints until it has taken `steps` steps, and runs the recipe in the warning whenever it gets one."""
    numbers = iter(range(steps))

    def reply(messages):
        if WARNING in (last := messages[-1]["content"]):
            return last[last.index("return invoke(") :]
        number = next(numbers, None)
        return WHOLE if number is None else f"print('fact {number};', 'x' * 400, len(orders))"

    return reply


def facts_in(history):
    return [int(number) for entry in history for number in re.findall(r"fact (\d+);", entry.repl_output)]


def test_at_70_percent_the_model_is_shown_the_recipe_with_its_own_input_names(host):
    llm = Script(follow_the_warning(60), window=3_000)
    assert facts_in(host(llm, orders=[1, 2])) == list(range(60))
    warned = [request for request in llm.requests if WARNING in request[-1]["content"]]
    assert len(warned) >= 3
    assert all(2_050 <= tokens(request) < 2_450 for request in warned)
    assert "orders=orders" in warned[0][-1]["content"]


def test_the_warning_can_be_moved_and_reworded(host):
    llm = Script(["print('x' * 1_000)"] * 8 + ["return 0"], window=4_000)
    host(llm, ContextWindowWarning(0.4, "Wrap up now."))
    (warned,) = [request for request in llm.requests if "Wrap up now." in request[-1]["content"]]
    assert 1_600 <= tokens(warned) < 1_900
    assert WARNING not in llm.text()


def test_the_providers_own_count_moves_the_warning(host):
    llm = Script([LLMResponse("print('short')", prompt_tokens=7_200, completion_tokens=5), "return 0"], window=10_000)
    host(llm)
    assert WARNING in llm.shown()


def test_a_model_that_ignores_the_warning_is_handed_over_with_all_its_variables(host):
    steps = [f"print('fact {n};', 'x' * 400)" for n in range(60)]
    llm = Script(
        ["tally = 7\norders.append(3)", *steps, "return tally, orders, prev_history + __history__"], window=3_000
    )
    tally, orders, history = host(llm, orders=[1, 2])
    assert (tally, orders, facts_in(history)) == (7, [1, 2, 3], list(range(60)))
    assert len(llm.requests) == 62
    fresh = next(n for n in range(1, 62) if len(llm.requests[n]) < len(llm.requests[n - 1]))
    assert f"fact {fresh - 2};" in llm.shown(fresh)
    assert "tally" in llm.text(fresh)


def test_at_the_depth_cap_the_harness_hands_over_with_no_warning(host):
    llm = Script([f"print('fact {n};', 'x' * 400)" for n in range(40)] + [WHOLE], window=3_000)
    assert facts_in(host(llm, RecursionLimit(max_depth=1))) == list(range(40))
    assert not any(WARNING in request[-1]["content"] for request in llm.requests)


def with_secret_window(window, replies, message):
    refused = []

    def reply(messages):
        if tokens(messages) > window:
            refused.append(tokens(messages))
            raise ContextOverflowError(message)
        return replies.pop(0)

    return Script(reply), refused


@pytest.mark.parametrize("message", ["Too long.", "This model's maximum context length is 3,000 tokens."])
def test_an_unknown_window_is_learned_from_the_first_overflow(host, message):
    llm, refused = with_secret_window(3_000, [f"print('fact {n};', 'x' * 400)" for n in range(90)] + [WHOLE], message)
    assert facts_in(host(llm)) == list(range(90))
    assert len(refused) == 1


def test_an_input_that_overflows_an_unknown_window_is_shown_as_a_preview_instead(host):
    llm, refused = with_secret_window(2_000, ["return len(report)"], "Too long.")
    assert host(llm, report="word " * 6_000) == 30_000
    assert 1 <= len(refused) <= 3


@pytest.mark.parametrize("is_known", [True, False])
def test_a_window_too_small_for_the_prompt_is_a_clear_error(host, is_known):
    llm = Script(["return 0"], window=100) if is_known else with_secret_window(100, [], "Too long.")[0]
    with pytest.raises(WindowTooSmallError, match="larger window"):
        host(llm)
    assert len(llm.requests) <= 1


@pytest.mark.parametrize("seed", range(8))
def test_each_step_is_in_the_final_history_once_and_in_order(host, seed):
    rng = random.Random(f"{seed} {host.name}")
    window, largest = rng.choice([1_200, 2_000, 5_000, 20_000]), rng.choice([10, 2_000, 60_000])
    hand_overs = [RECIPE, "return invoke(task=task, prev_history=[*prev_history, *__history__])"]
    replies = []
    for number in range(rng.randrange(20, 70)):
        ending = rng.choices(["", "1 / 0", rng.choice(hand_overs)], [10, 1, rng.choice([0, 3])])[0]
        replies.append(f"print('fact {number};', {rng.choice('xé字')!r} * {rng.randrange(largest)})\n{ending}")
    script = [*replies, WHOLE]
    llm = Script(script, window=window) if rng.random() < 0.5 else with_secret_window(window, script, "Too long.")[0]
    history = host(llm)
    assert [entry.llm_response for entry in history] == replies
    assert facts_in(history) == list(range(len(replies)))


def test_a_long_chain_of_hand_overs_takes_memory_in_proportion():
    def peak(count):
        replies = (RECIPE if number < count else "return len(prev_history)" for number in range(count + 1))
        tracemalloc.start()
        assert invoke(ConfigOverride(llm=MockLLM(lambda _: next(replies))), IterationLimit(count + 1), "go") == count
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2_000) - peak(200) < 1_800 * 500


def test_a_tail_call_cannot_ask_for_a_type_that_its_caller_may_not_return(host):
    assert host(Script(["return invoke(ReturnType(str), task='next')", "return 1"]), ReturnType(int)) == 1
