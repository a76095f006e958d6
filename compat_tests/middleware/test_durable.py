"""The REPL lasts for the thread. A second agent on the same saver stands for another worker."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from jaz_adapters import ConfigOverride, repeatable
from jaz_adapters.exceptions import BudgetPoolExhaustedError, ConfigurationError
from jaz_adapters.hooks import BudgetPool, ValidateREPLCode
from jaz_adapters.repl import IsolatedREPL
from langgraph_ext import JazMiddleware
from langgraph_ext.middleware import python_tool

from ..durable.savers import postgres_server
from .agents import KINDS, Chat, Model, asked, obedient, outputs, python

APPROVE = {"type": "approve"}
APPROVAL = Command(resume={"decisions": [APPROVE]})
CONFIG = {"configurable": {"thread_id": "one"}}


@pytest.fixture
def model():
    return Model(obedient, child="return pay(n)")


@pytest.fixture
def workers(model, pay):
    saver = InMemorySaver()

    def start(kind, *others, tools=(), **options):
        middleware = [JazMiddleware(tools=["pay", *tools], **options), *others]
        return kind(model, [pay], middleware, checkpointer=saver)

    return start


def test_another_worker_has_the_variables_and_repeats_nothing(build, workers, model, paid):
    first = workers(build)
    first.run("import random, time\nluck, now = random.random(), time.time()\nfirst, count = task, len(messages)")
    first.run("receipts = [pay(1), *invoke_all([dict(task='a', n=n) for n in (2, 3)])]\nagain = lambda n: pay(n)")
    first.run("half = 1\n1 / 0")
    first.run("return invoke(task='a', n=4)")
    everything = "luck, now, first, count, receipts, half"
    before = first.run(everything)
    assert "'paid': (3,)" in before and workers(build).run(everything) == before
    assert workers(build).run("again(5)") == "{'paid': (5,)}"
    assert sorted(paid) == [1, 2, 3, 4, 5] and len(model.other_requests) == 3


def test_workers_can_take_turns(plain, workers):
    pair = [workers(plain), workers(plain)]
    pair[0].run("seen = []")
    for number in range(5):
        pair[number % 2].run(f"seen.append({number})")
    assert pair[1].run("seen") == "[0, 1, 2, 3, 4]"


def test_a_paused_step_does_not_change_a_variable_twice(either, workers, paid):
    review = HumanInTheLoopMiddleware({"pay": True})
    chat = workers(either, review)
    chat.run("total = 10")
    assert asked(chat.say("run:total += 1\npay(total)\ntotal += 1\npay(total)\ntotal"))
    chat.decide(APPROVE)
    assert outputs(workers(either, review).decide(APPROVE))[-1] == "12"
    assert paid == [11, 12]


def test_a_pause_between_the_python_calls_of_one_message(either, pay, paid):
    calls = [python("seen = [pay(1)]"), python("seen.append(pay(2))"), python("len(seen)")]
    middleware = [JazMiddleware(tools=["pay"]), HumanInTheLoopMiddleware({"pay": True})]
    chat = either(Model([calls, "Done."]), [pay], middleware, checkpointer=InMemorySaver())
    assert asked(chat.say("Go.")) == [("pay", {"amount": 1})]
    assert asked(chat.decide(APPROVE)) == [("pay", {"amount": 2})]
    assert outputs(chat.decide(APPROVE))[-1] == "2" and paid == [1, 2]


def test_the_user_may_speak_instead_of_answering(either, workers, paid):
    chat = workers(either, HumanInTheLoopMiddleware({"pay": True}))
    chat.run("total = 1")
    chat.say("run:total = 2\npay(total)")
    assert chat.run("total") == "1" and paid == []


def test_a_fork_has_the_variables_of_its_checkpoint(build, workers):
    chat = workers(build)
    chat.run("items = ['a']")
    fork = chat.graph.get_state(CONFIG).config
    chat.run("items.append('b')")
    tip = chat.graph.get_state(CONFIG).config
    assert chat.run("items.append('c')\nitems", **fork) == "['a', 'c']"
    assert chat.run("items", **tip) == "['a', 'b']"


def test_threads_share_nothing_and_few_stay_in_memory(plain, workers, paid, monkeypatch):
    monkeypatch.setattr(python_tool, "MOST_LIVE_REPLS", 2)
    rebuilt, rebuild = [], python_tool.rebuild
    monkeypatch.setattr(python_tool, "rebuild", lambda *given: rebuilt.append(1) or rebuild(*given))
    chat = workers(plain)
    for number in range(4):
        assert "NameError" in chat.run("mine", str(number))
        chat.run(f"mine = pay({number})['paid'][0]", str(number))
    assert not rebuilt
    assert [chat.run("mine", thread) for thread in "3210"] == list("3210")
    assert len(rebuilt) == 2 and paid == [0, 1, 2, 3]


def test_a_deleted_thread_starts_empty(plain, workers):
    chat = workers(plain)
    chat.run("secret = 1")
    chat.graph.checkpointer.delete_thread("one")
    assert "NameError" in chat.run("secret")


def test_refused_code_is_not_run_by_a_rebuild(plain, workers):
    chat = workers(plain, hooks=[ValidateREPLCode(lambda code: "2" not in code)])
    chat.run("total = 1")
    chat.run("total = 2")
    assert workers(plain).run("total") == "1"


def test_variables_that_cannot_be_rebuilt_are_said_to_be_lost(plain, workers):
    made = []

    def connect() -> object:
        """Open a connection."""
        made.append(1)
        return threading.Lock()

    workers(plain, tools=[connect]).run("total = 1\nconnection = connect()")
    output = workers(plain, tools=[connect]).run("fresh = 2\ntotal")
    assert "could not be restored" in output and "connect" in output and "NameError" in output
    assert workers(plain, tools=[connect]).run("fresh") == "2" and made == [1]


def test_a_variable_is_never_rebuilt_from_different_messages(plain, workers):
    def trimmed_after(code):
        thread = {"configurable": {"thread_id": code}}
        chat = workers(plain)
        first = chat.say("Hello.", code)["messages"][0]
        chat.run(code, code)
        chat.graph.update_state(thread, {"messages": [RemoveMessage(id=first.id)]})
        return workers(plain).run("value", code)

    assert trimmed_after("value = 5") == "5"
    assert "could not be restored" in trimmed_after("value = messages[0].text")


def test_a_budget_remembers_the_turn_on_another_worker(either, workers):
    review = HumanInTheLoopMiddleware({"pay": True})
    here, there = BudgetPool(), BudgetPool(calls_budget=3)
    chat = workers(either, review, hooks=[here])
    chat.say("run:invoke(task='a', n=1)\ninvoke(task='a', n=2)")
    chat.decide(APPROVE)
    with pytest.raises(BudgetPoolExhaustedError):
        workers(either, review, hooks=[there]).decide(APPROVE)
    assert (here.calls, here.tokens) == (there.calls, there.tokens) and here.calls == 3


def test_an_agent_that_is_a_node_of_a_larger_graph(plain, model, pay, paid):
    middleware = [JazMiddleware(tools=["pay"]), HumanInTheLoopMiddleware({"pay": True})]
    builder = StateGraph(MessagesState).add_node("agent", plain(model, [pay], middleware, checkpointer=True).graph)
    chat = Chat(builder.add_edge(START, "agent").compile(checkpointer=InMemorySaver()), is_async=False)
    chat.run("total = 3")
    chat.say("run:pay(total)")
    assert outputs(chat.decide(APPROVE))[-1] == "{'paid': (3,)}" and paid == [3]


@pytest.mark.parametrize("is_repeatable", [False, True])
def test_a_tool_that_never_ended_runs_again_only_if_repeatable(plain, workers, is_repeatable):
    started = []

    def send() -> str:
        """Send."""
        started.append(1)
        if len(started) == 1:
            raise KeyboardInterrupt
        return "sent"

    tools = [repeatable(send) if is_repeatable else send]
    with pytest.raises(KeyboardInterrupt):
        workers(plain, tools=tools).run("send()")
    state = workers(plain, tools=tools).invoke(None)
    assert len(started) == 1 + is_repeatable
    assert outputs(state) == ["'sent'"] if is_repeatable else "send" in str(state["__interrupt__"])


def test_a_thread_from_a_later_release_is_refused(plain, workers):
    chat = workers(plain)
    chat.run("1")
    chat.graph.update_state(CONFIG, {"jaz": {"format": 2}})
    with pytest.raises(ConfigurationError, match="Upgrade"):
        chat.run("1")


@pytest.fixture
def address(request, tmp_path):
    with postgres_server() if request.param == "postgres" else nullcontext(str(tmp_path / "threads.db")) as address:
        yield address


@pytest.mark.parametrize(("kind", "address"), [("agent", "postgres"), ("deep-async", "sqlite")], indirect=["address"])
def test_a_thread_outlives_a_kill_and_a_restart(kind, address, tmp_path):
    def process(*requests):
        command = [sys.executable, "-m", "compat_tests.middleware.worker", str(tmp_path), address, kind, *requests]
        done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    fatal = "total += invoke(task='a', item='rice')\ntotal += invoke(task='fatal', item='honey')\npay(total)"
    assert process("total = price('tea')[1]\ntotal", fatal) == ["3"]
    assert process("continue", "approve", "total") == ["paused", "'paid'", "12"]
    effects = ["price tea", "child", "price rice", "child", "price honey", "pay 12"]
    assert (tmp_path / "effects").read_text().splitlines() == effects


def test_an_isolated_repl_lasts_for_the_thread_too(plain, workers, paid):
    review = HumanInTheLoopMiddleware({"pay": True})
    with ConfigOverride(repl=IsolatedREPL()):
        chat = workers(plain, review)
        chat.run("n = len(messages)")
        assert asked(chat.say("run:invoke(task='a', n=n), bool(messages.search('len'))"))
        assert outputs(workers(plain, review).decide(APPROVE))[-1] == "({'paid': (2,)}, True)"
    assert paid == [2]


def test_pauses_under_durability_exit(plain, workers, paid):
    review = HumanInTheLoopMiddleware({"pay": True})
    for given in ({"messages": "run:n = 4"}, {"messages": "run:pay(n), pay(n + 1)"}, APPROVAL, APPROVAL):
        state = workers(plain, review).graph.invoke(given, CONFIG, durability="exit")
    assert paid == [4, 5] and outputs(state)[-1] == "({'paid': (4,)}, {'paid': (5,)})"


def test_a_cancelled_step_stops_and_leaves_no_mark_on_the_repl(workers, paid):
    graph = workers(KINDS[1]).graph

    async def cancel_and_go_on():
        await graph.ainvoke({"messages": "run:n = 1"}, CONFIG)
        running = asyncio.create_task(graph.ainvoke({"messages": "run:n = 2\npay(n)\nwhile True: pass"}, CONFIG))
        while not paid and not running.done():
            await asyncio.sleep(0.01)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return await graph.ainvoke({"messages": "run:n"}, CONFIG)

    assert outputs(asyncio.run(cancel_and_go_on()))[-1] == "1" and paid == [2]


@pytest.mark.parametrize("code", ["first = task", "first = messages[0].text"])
def test_a_variable_is_never_rebuilt_from_an_edited_message(plain, workers, code):
    chat = workers(plain)
    asked_for = chat.say(f"run:{code}")["messages"][0]
    chat.graph.update_state(CONFIG, {"messages": [asked_for.model_copy(update={"content": "Edited."})]})
    output = workers(plain).run("first")
    assert "removed or edited" in output and "NameError" in output
