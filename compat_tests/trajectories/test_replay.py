import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from smolagents import LogLevel

from jaz_adapters import ConfigOverride, scope
from jaz_adapters.api import drive
from jaz_adapters.context import current
from jaz_adapters.exceptions import BudgetPoolExhaustedError, IterationLimitExhaustedError, TrajectoryError
from jaz_adapters.hooks import BudgetPool, IterationLimit
from jaz_adapters.hooks.trajectory import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.invocation import Invocation
from jaz_adapters.llm import LLMResponse, MockLLM
from jaz_adapters.request import make_request

from ..scripted import Script, ScriptedChatModel, ScriptedSmolModel, task_of
from .runs import TREE, TREE_CALLS, TREE_RESULT, double, no_model, paid, replies, run, valid


def live():
    return Script(lambda messages: "return 'live'")


def numbered(scripts):
    """Each call with no script of its own gets an answer that no other gets."""
    numbers, scripts = itertools.count(), {task: iter(steps) for task, steps in scripts.items()}
    return Script(lambda m: next(scripts[task_of(m)]) if task_of(m) in scripts else f"return {next(numbers)}")


def test_a_replay_runs_the_tools_again_and_spends_nothing(host, path):
    host(paid(TREE), TrajectoryRecorder(path), double=double)
    called = []

    def counted(number: int) -> int:
        called.append(number)
        return 2 * number

    replay, pool, copy = TrajectoryReplay(path), BudgetPool(max_cost=1), path.with_name("copy.json")
    assert host(no_model(), replay, pool, TrajectoryRecorder(copy), double=counted) == TREE_RESULT
    assert (sorted(called), replay.replayed, replay.went_live) == ([1, 2, 3], TREE_CALLS, [])
    assert (pool.calls, pool.tokens, pool.cost) == (0, 0, 0)
    assert valid(copy)["final_metrics"] == {"total_steps": 7}


def test_a_budget_of_no_calls_allows_a_replay_and_refuses_the_first_live_call(path):
    run(Script(["print(price())", "return 'buy'"]), TrajectoryRecorder(path), price=lambda: 5)
    assert run(live(), BudgetPool(calls_budget=0), TrajectoryReplay(path), price=lambda: 5) == "buy"
    with pytest.raises(BudgetPoolExhaustedError):
        run(live(), BudgetPool(calls_budget=0), TrajectoryReplay(path), price=lambda: 9)


def test_another_output_makes_the_rest_live(host, path, caplog):
    host(Script(["x = 1", "print(price())", "return 'buy at 5'"]), TrajectoryRecorder(path), price=lambda: 5)
    llm, replay = live(), TrajectoryReplay(path)
    assert host(llm, replay, price=lambda: 9) == "live"
    assert "9" in llm.shown()
    assert replay.went_live == ["step 2 of the root invoke: the step before gave another output"]
    assert "another output" in caplog.text


def test_other_inputs_are_named(path):
    with scope(rate=1):
        run(Script(["return 1"]), TrajectoryRecorder(path), rows=list(range(10_000)), other=1)
        with pytest.raises(TrajectoryError, match=r"different: rows\)"):
            run(live(), TrajectoryReplay(path, live=False), rows=[*range(9_999), 0], other=1)
    with scope(rate=2), pytest.raises(TrajectoryError, match="different: the scope"):
        run(live(), TrajectoryReplay(path, live=False), rows=list(range(10_000)), other=1)


def test_a_hand_over_with_other_inputs_goes_live(host, path):
    host(Script(["return invoke(task=ask())", "return 'yes'"]), TrajectoryRecorder(path), ask=lambda: "Is 2 even?")
    assert host(live(), TrajectoryReplay(path), ask=lambda: "Is 3 even?") == "live"


def test_children_are_matched_by_inputs_when_their_order_changes(host, path):
    root = {"root": ["return dict(zip(names(), invoke_all([dict(task='leaf', name=n) for n in names()])))"]}
    first = host(numbered(root), TrajectoryRecorder(path), names=lambda: "abc")
    assert host(live(), TrajectoryReplay(path), names=lambda: "dca") == {"d": "live", "c": first["c"], "a": first["a"]}


def test_parallel_children_with_equal_inputs_keep_their_own_answers(host, path):
    first = host(numbered({"root": ["return invoke_all([dict(task='sample')] * 24)"]}), TrajectoryRecorder(path))
    assert len(set(first)) == 24
    assert host(no_model(), TrajectoryReplay(path)) == first


def test_children_of_threads_that_start_in_another_order(host, path):
    code = """
import threading
found = {}
def work(name, kind):
    found[name, kind] = invoke(ReturnType(kind), task='leaf', name=name)
for name, kind in order():
    thread = threading.Thread(target=work, args=(name, kind))
    thread.start()
    thread.join()
return found
"""
    calls = [("a", int), ("a", float), ("b", int), ("c", int)]
    repl = {"allowed_imports": ["threading"]}
    first = host(numbered({"root": [code]}), TrajectoryRecorder(path), repl=repl, order=lambda: calls)
    assert len(set(first.values())) == 4
    assert host(no_model(), TrajectoryReplay(path), repl=repl, order=lambda: calls[1:] + calls[:1]) == first


def test_equal_calls_at_other_places_are_not_mixed_up(path):
    scripts = {"root": ["a = invoke('leaf') if go() else None", "return a, invoke('leaf')"]}
    assert run(numbered(scripts), TrajectoryRecorder(path), go=lambda: True) == (0, 1)
    assert run(no_model(), TrajectoryReplay(path), go=lambda: False) == (None, 1)


def test_the_children_of_a_live_step_are_live(path):
    steps = ["print(tool())", "return [invoke('leaf')]"]
    run(Script([*steps, "return 'recorded'"]), TrajectoryRecorder(path), tool=lambda: 1)
    assert run(Script([steps[1], "return 'live'"]), TrajectoryReplay(path), tool=lambda: 2) == ["live"]


def test_a_recorded_invoke_is_given_out_once(path):
    run(Script(["return 1"]), TrajectoryRecorder(path))
    with TrajectoryReplay(path):
        assert [run(live()), run(live())] == [1, "live"]


def test_empty_and_cut_off_replies_and_addresses_replay(host, path):
    script = ["", LLMResponse("return 'cut'", truncated=True), "print(lambda: 0, object())", "return len(__history__)"]
    first = host(Script(script), TrajectoryRecorder(path))
    assert host(no_model(), TrajectoryReplay(path)) == first != "cut"


def test_the_harness_hands_over_where_it_did_although_the_model_has_no_window(host, path):
    script = ["print('x' * 1500)"] * 20 + ["print(len(prev_history), len(__history__))", "return len(prev_history)"]
    first = host(Script(script, window=3000), TrajectoryRecorder(path))
    assert first > 0
    assert host(no_model(), TrajectoryReplay(path)) == first


def test_a_smaller_window_does_not_end_the_replay(path):
    run(Script(["print('x' * 1500)"] * 20 + ["return 'done'"]), TrajectoryRecorder(path))
    assert run(MockLLM([], max_input_tokens=3000), TrajectoryReplay(path)) == "done"


def test_another_process_with_another_hash_seed_replays(path):
    code = """
import sys
from jaz_adapters import configure, invoke
from jaz_adapters.hooks.trajectory import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.llm import MockLLM
ask = "return sorted((w, invoke('leaf', w=w, all=words, f=lambda: 1)) for w in words)"
is_first = sys.argv[2] == "1"
configure(llm=MockLLM([ask, *(f"return {n}" for n in range(6))] if is_first else []))
print(invoke((TrajectoryRecorder if is_first else TrajectoryReplay)(sys.argv[1]), words=set("abcdef")))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", code, path, seed], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert first.startswith(b"[('a', ")


def test_the_stored_first_format_still_replays():
    replay = TrajectoryReplay(Path(__file__).with_name("format_1.json"), live=False)
    assert run(no_model(), replay, double=double) == TREE_RESULT


def test_a_langgraph_chat_replays_although_its_messages_get_new_ids(path):
    from langgraph_ext import invoke_node

    def answer(llm, hook):
        node = invoke_node(ScriptedChatModel(llm), hooks=[hook])
        graph = StateGraph(MessagesState).add_node("solve", node).add_edge(START, "solve").compile()
        state = graph.invoke({"messages": [HumanMessage("Hello")]})
        return graph.invoke({"messages": [*state["messages"], HumanMessage("Again")]})["messages"][-1].text

    answer(Script(["return 'one'", "return 'two'"]), TrajectoryRecorder(path))
    assert answer(no_model(), TrajectoryReplay(path)) == "two"


def agent(llm, hook, **options):
    from smolagents_ext import JazAgent

    return JazAgent(tools=[], model=ScriptedSmolModel(llm), hooks=[hook], verbosity_level=LogLevel.OFF, **options)


def test_smolagents_plans_and_its_last_resort_answer_replay_with_no_usage(path):
    options = {"planning_interval": 1, "max_steps": 2, "return_full_result": True}
    script = [LLMResponse(text, 100, 10) for text in ("Plan A", "x = 1", "Plan B", "x = 2", "It is two.")]
    assert agent(Script(script), TrajectoryRecorder(path), **options).run("root").output == "It is two."
    assert len(replies(valid(path))) == 5
    result = agent(no_model(), TrajectoryReplay(path), **options).run("root")
    assert result.output == "It is two."
    assert result.token_usage is None or result.token_usage.total_tokens == 0


def test_a_follow_up_in_another_conversation_is_another_call(path):
    def chat(llm, hook, topic):
        chatting = agent(llm, hook)
        chatting.run(topic)
        return chatting.run("Say more.", reset=False)

    chat(Script(["return 'cats'", "return 'more on cats'"]), TrajectoryRecorder(path), "Cats?")
    assert chat(no_model(), TrajectoryReplay(path), "Cats?") == "more on cats"
    assert chat(live(), TrajectoryReplay(path), "Dogs?") == "live"


def two_turns(llm, hook):
    chatting = agent(llm, hook)
    chatting.run("Add them up.", additional_args={"numbers": [1, 2, 3]})
    return chatting.run("Double it.", reset=False)


def test_a_stored_chat_still_replays():
    """A later turn is known by the earlier messages, so new wording in those needs a migration, not a new fixture."""
    replay = TrajectoryReplay(Path(__file__).with_name("format_1_chat.json"), live=False)
    assert two_turns(no_model(), replay) == 12


@pytest.fixture(params=[1, -1], ids=["replay first", "recorder first"])
def both(request, path):
    return lambda: [TrajectoryReplay(path, missing_ok=True), TrajectoryRecorder(path)][:: request.param]


def test_recording_over_a_replay_leaves_the_file_as_it_was(host, path, both):
    host(paid(TREE), *both(), double=double)
    before = path.read_bytes()
    assert host(no_model(), *both(), double=double) == TREE_RESULT
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_stopped_run_is_carried_on_in_its_own_file(path, both):
    llm = paid(TREE)
    for limit in (3, 1):  # The second stops while it is still replaying.
        with pytest.raises(IterationLimitExhaustedError):
            run(llm, *both(), IterationLimit(limit), double=double)
    assert run(llm, *both(), double=double) == TREE_RESULT
    assert len(llm.requests) == TREE_CALLS
    assert valid(path)["final_metrics"]["total_cost_usd"] == 0.25 * TREE_CALLS
    assert run(no_model(), TrajectoryReplay(path), double=double) == TREE_RESULT
    assert list(path.parent.iterdir()) == [path]


def test_steps_that_a_changed_run_drops_are_kept_in_a_copy(path, both):
    run(Script(["print(price())", "return [invoke('leaf')]", "return 'old'"]), *both(), price=lambda: 5)
    before = valid(path)
    assert run(live(), *both(), price=lambda: 9) == "live"
    assert valid(path.with_name("run.1.json")) == before
    assert "subagent_trajectories" not in valid(path)
    assert run(no_model(), TrajectoryReplay(path), price=lambda: 9) == "live"


def test_a_new_root_joins_the_recording_that_is_being_replayed(path, both):
    for n in range(4):
        run(Script([f"return {n}"]), *both(), n=n)
    assert len(valid(path)["subagent_trajectories"]) == 4
    with TrajectoryReplay(path):
        assert [run(no_model(), n=n) for n in range(4)] == [0, 1, 2, 3]


def test_a_step_that_the_host_brings_keeps_its_children(path, both):
    def step(llm, code):
        with ConfigOverride(llm=llm), Invocation(make_request(both(), {}, current()), drive) as invocation:
            invocation.step(LLMResponse(code))
        return invocation.result

    code = "return [invoke('leaf')]"
    assert step(Script(["return 1"]), code) == step(no_model(), code) == [1]
    assert (replies(valid(path))[0]["message"], len(valid(path)["subagent_trajectories"])) == (code, 1)
    assert step(live(), f"x = 1\n{code}") == ["live"]


def test_the_middleware_records_its_code_with_the_children_below_it(path):
    from langchain.agents import create_agent

    from langgraph_ext import JazMiddleware

    class CallsTheREPL(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    middleware = JazMiddleware(hooks=[TrajectoryRecorder(path)], sub_llm=ScriptedChatModel(Script(["return 41"])))
    call = {"id": "1", "name": "python", "args": {"code": "print(invoke('leaf'))"}}
    model = CallsTheREPL(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
    create_agent(model, middleware=[middleware]).invoke({"messages": ["Go."]})
    _asked, ran, _answered = valid(path)["subagent_trajectories"]
    (observed,) = replies(ran)[0]["observation"]["results"]
    assert (observed["content"], len(observed["subagent_trajectory_ref"])) == ("41\n", 1)
