"""A resumed run repeats nothing, gets its variables back, and stops rather than go wrong. Models are scripted."""

import asyncio
import re
import threading
import time

import pytest
from langchain_core.tools import tool
from langgraph.types import RetryPolicy

from jaz_adapters import ConfigOverride, ainvoke, invoke, invoke_all, repeatable
from jaz_adapters.exceptions import BudgetPoolExhaustedError, ConfigurationError, DivergenceError, JournalError
from jaz_adapters.hooks import BudgetPool, IterationLimit
from jaz_adapters.llm import LLMResponse

from ..langgraph.graphs import both_ways
from ..scripted import Script, task_of
from .threads import Counted, Crash, Invoking, Thread, approve, one_node, unjournalled


def failing_once(error, then=lambda *args: "done"):
    errors = [error]

    def function(*args):
        if errors:
            raise errors.pop()
        return then(*args)

    return function


def replies(*script):
    """An exception in the script is raised in its turn."""
    waiting = list(script)

    def reply(messages):
        if isinstance(next_one := waiting.pop(0), Exception):
            raise next_one
        return next_one

    return Script(reply)


@both_ways
def test_variables_lambdas_and_skills_come_back_and_nothing_is_called_again(is_async):
    counted = Counted()

    @tool
    def look_up(key: str) -> dict:
        """Look a key up."""
        counted.calls.append(key)
        return {key: (1, 2)}

    class Mail:
        def send(self, to):
            counted.calls.append(to)
            return f"sent to {to}"

    async def fetch(url):
        counted.calls.append(url)
        return url.upper()

    script = {
        "root": [
            "found = look_up('a')\ntwice = lambda x: 2 * x\ndef skill(to): return mail.send(to)",
            "made = invoke(task='child', skill=skill)\npage = fetch('b')",
            "return found, twice(4), made(), page, approve(), len(__history__)",
        ],
        "child": "note = skill('ann')\nreturn lambda: note",
    }
    run = Invoking(script, lambda: {"look_up": look_up, "mail": Mail(), "fetch": fetch}, is_async=is_async)
    assert run.through_a_pause()[:5] == ({"a": (1, 2)}, 8, "sent to ann", "B", "yes")
    assert counted.calls == ["a", "ann", "b"]
    assert len(run.llm.requests) == 4


def test_the_model_is_shown_after_a_resume_what_it_would_have_been_shown():
    script = ["print(pay(1))", "1 / 0", "print(approve())", "return 1"]
    paused = Invoking(script, lambda: {"pay": lambda n: n})
    paused.through_a_pause()
    straight = Invoking(script, lambda: {"pay": lambda n: n, "approve": lambda what="go on?": "yes"})
    straight.start()
    assert paused.llm.requests[-1][2:] == straight.llm.requests[-1][2:]


@both_ways
@pytest.mark.parametrize(
    ("answer", "result", "calls"),
    [("retry", "done", 2), ({"result": ("paid", 7)}, ("paid", 7), 1), ("fail", "UnfinishedCallError", 1)],
)
def test_a_call_with_no_end_is_put_to_a_person(is_async, answer, result, calls):
    counted = Counted()
    pay = counted.tool(failing_once(Crash()))
    code = "try: r = pay('invoice 7')\nexcept Exception as e: r = type(e).__name__\napprove()\nreturn r"
    run = Invoking([code], lambda: {"pay": pay}, is_async=is_async)
    with pytest.raises(Crash):
        run.start()
    for _ in range(2):
        run.resume()
        assert (run.question["type"], run.question["call"]) == ("jaz.unfinished_call", "pay('invoice 7')")
    assert len(counted.calls) == 1
    run.resume(answer)
    run.resume("yes")
    assert (run.result, len(counted.calls)) == (result, calls)


def test_a_second_crash_asks_again_and_a_meaningless_answer_is_refused():
    counted = Counted()
    pay = counted.tool(failing_once(Crash(), failing_once(Crash())))
    run = Invoking(["return pay(1)"], lambda: {"pay": pay})
    with pytest.raises(Crash):
        run.start()
    run.resume()
    with pytest.raises(JournalError, match="'yes' does not answer the question"):
        run.resume("yes")
    with pytest.raises(Crash):
        run.resume("retry")
    for _ in range(2):
        run.resume()
        assert run.question["tool"] == "pay"
    assert len(counted.calls) == 2
    run.resume("retry")
    assert run.result == "done"


@pytest.mark.parametrize("form", ["function", "tool over mark", "mark over tool", "method", "class"])
def test_a_repeatable_call_with_no_end_just_runs_again(form):
    act = failing_once(Crash())

    def read() -> str:
        """Read."""
        return act()

    class Method:
        @repeatable
        def read(self):
            return act()

    @repeatable
    class Whole:
        def read(self):
            return act()

    reader = {
        "function": lambda: repeatable(read),
        "tool over mark": lambda: tool(repeatable(read)),
        "mark over tool": lambda: repeatable(tool(read)),
        "method": Method,
        "class": Whole,
    }[form]()
    run = Invoking(
        ["return reader.read()" if form in ("method", "class") else "return reader()"], lambda: {"reader": reader}
    )
    with pytest.raises(Crash):
        run.start()
    run.resume()
    assert run.result == "done"


def test_what_cannot_be_marked_repeatable_says_so():
    with pytest.raises(ConfigurationError, match="Wrap it in a function"):
        repeatable(len)


def test_a_result_that_cannot_be_stored_stops_only_a_resume():
    def inputs():
        return {"connect": lambda: threading.Lock()}

    live = Invoking(["return connect().acquire()"], inputs)
    live.start()
    assert live.result is True
    with pytest.raises(JournalError, match="result of the call of connect in step 0 could not be stored"):
        Invoking(["lock = connect()", "approve()"], inputs).through_a_pause()
    again = Invoking(
        ["lock = connect()", "approve()\nreturn lock.acquire()"], lambda: {"connect": repeatable(inputs()["connect"])}
    )
    assert again.through_a_pause() is True


@pytest.mark.parametrize(
    "later",
    [{"rows": [1, 3]}, {"pay": lambda amount, currency: 1}, {"extra": 1}],
    ids=["data", "signature", "one more"],
)
def test_changed_inputs_stop_the_resume(later):
    attempts = iter([{}, later])
    run = Invoking(["approve()"], lambda: {"rows": [1, 2], "pay": lambda amount: 1, **next(attempts)})
    with pytest.raises(DivergenceError, match=rf"step 0 has other inputs than before \({next(iter(later))}\)"):
        run.through_a_pause()


class Attempt:
    """A source of divergence that the journal cannot see: a method of data is no tool."""

    def __init__(self):
        self.number = 0

    def inputs(self, **more):
        self.number += 1
        return {"hidden": unjournalled(lambda: self.number), **more}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print(n)", "step 1 printed, returned or called something other"),
        ("pay(n)", "step 1 called pay with other arguments"),
        ("(pay if n == 1 else refund)(5)", "step 1 called refund where it had called pay"),
        ("if n == 2: pay(5)", "step 1 called pay where it did not before"),
        ("if n == 1: pay(5)", "step 1 printed, returned or called something other"),
        ("invoke(task='child', n=n)", r"step 0 of an invoke made in step 1 has other inputs than before \(n\)"),
        ("if n == 1: pay(5)\ninvoke(task='child')\napprove()", "took the place of another call"),
        ("if n == 1: invoke(task='child')\npay(5)\napprove()", "step 1 called pay where it did not before"),
        ("if n == 1:\n    pay(5)\n    approve()", "step 1 ended without a call that it made before"),
        ("import time\nif n == 2: time.time()", "step 1 read the clock where it did not before"),
    ],
)
def test_a_divergence_stops_the_resume_and_names_the_step(code, message):
    attempt, counted = Attempt(), Counted()
    script = {"root": ["pass", re.sub(r"\bn\b(?!=)", "hidden.call()", code), "approve()"], "child": "return 1"}
    run = Invoking(script, lambda: attempt.inputs(pay=counted.tool(), refund=counted.tool()))
    run.start()
    calls, requests = list(counted.calls), len(run.llm.requests)
    with pytest.raises(DivergenceError, match=message):
        run.resume("yes")
    assert (counted.calls, len(run.llm.requests)) == (calls, requests)


@pytest.mark.parametrize("is_same_pool", [False, True])
def test_budgets_remember_what_was_spent_and_count_it_once(is_same_pool):
    pools = []

    def hooks():
        pools.append(pools[0] if pools and is_same_pool else BudgetPool(calls_budget=5))
        return [pools[-1]]

    def paid(code):
        return LLMResponse(code, 100, 10, cost_usd=0.25)

    script = {
        "root": [paid("invoke(task='child')\ndelegate()"), paid("approve()"), paid("print(1)")],
        "child": [paid("return 1")],
    }
    run = Invoking(script, lambda: {"delegate": lambda: invoke(task="child")}, hooks=hooks)
    with pytest.raises(BudgetPoolExhaustedError):
        run.through_a_pause()
    assert (pools[-1].calls, pools[-1].tokens, pools[-1].cost, len(run.llm.requests)) == (5, 550, 1.25, 5)


def test_a_run_that_spent_its_budget_goes_on_under_a_larger_one():
    budgets = iter([2, 3])
    run = Invoking(["a = 1", "b = 2", "return a + b"], hooks=lambda: [BudgetPool(calls_budget=next(budgets))])
    with pytest.raises(BudgetPoolExhaustedError):
        run.start()
    run.resume()
    assert run.result == 3


@both_ways
def test_a_retry_makes_only_the_model_call_that_failed(is_async):
    counted = Counted()
    llm = replies("paid = pay(1)", ConnectionError("down"), "return paid")
    policy = RetryPolicy(initial_interval=0, jitter=False)
    run = Invoking(llm, lambda: {"pay": counted.tool()}, is_async=is_async, retry_policy=policy)
    run.start()
    assert (run.result, counted.calls) == (1, [1])


def test_failures_that_the_code_went_past_recur():
    counted = Counted()
    llm = replies(
        "try: invoke(task='child')\nexcept ConnectionError as e: first = str(e)",
        ConnectionError("down"),
        "try: pay(1)\nexcept KeyError as e: second = repr(e)",
        "approve()\nreturn first, second",
    )
    run = Invoking(llm, lambda: {"pay": counted.tool(failing_once(KeyError("card")))})
    assert (run.through_a_pause(), counted.calls) == (("down", "KeyError('card')"), [1])


def test_a_failure_that_the_node_went_past_recurs():
    llm = replies(ConnectionError("down"), "return approve()")

    def node(state):
        with ConfigOverride(llm=llm):
            try:
                return {"result": invoke(task="first")}
            except ConnectionError:
                return {"result": "second: " + invoke(task="second", approve=approve)}

    thread = Thread(one_node(node))
    thread.start()
    assert thread.resume("yes")["result"] == "second: yes"


def test_children_that_a_failure_kept_from_starting_do_not_start_on_a_resume():
    script = {
        "root": [
            "try: invoke_all([dict(task=t) for t in ['slow', 'bad', *['more'] * 30]], max_concurrency=2)\n"
            "except ValueError as e: print(e)",
            "approve()\nreturn 1",
        ],
        "slow": "import time\ntime.sleep(0.2)\nreturn 1",
        "bad": "for _ in range(300_000): pass\nraise ValueError('bad')",
        "more": "return 2",
    }
    run = Invoking(script)
    run.start()
    before = len(run.llm.requests)
    run.resume("yes")
    assert (run.result, len(run.llm.requests)) == (1, before)


@pytest.mark.parametrize(
    "code", ["import time\ntime.sleep(60)\npay(1)", "import time\nwhile True: time.sleep(0.01)", "while True: pass"]
)
def test_a_step_that_timed_out_times_out_again(code):
    counted = Counted()
    script = [f"kept = 1\n{code}", "approve()\nreturn kept, type(__history__[0].repl_exception).__name__"]
    run = Invoking(script, lambda: {"pay": counted.tool()}, repl={"exec_timeout": 0.3})
    assert (run.through_a_pause(), counted.calls) == ((1, "StepTimeoutError"), [])


def test_hand_overs_recur_at_the_same_steps_after_the_window_is_learned():
    steps = iter(range(30))

    def reply(messages):
        if next(steps, None) is None:
            return "approve()\nreturn len(prev_history), len(__history__) > 0"
        return "print(len(__history__), 'x' * 600)"

    llm = Script(reply, window=2_000)
    llm.__class__ = type("Unknown", (Script,), {"window": property(lambda self: self.learned_window)})
    run = Invoking(llm)
    assert run.through_a_pause()[0] > 10
    assert llm.learned_window


def test_a_chain_of_tail_calls_resumes():
    code = "return approve() and len(prev_history) if n == 20 else invoke(task=task, n=n, approve=approve)"
    hand_over = "return invoke(task=task, n=n + 1, approve=approve, prev_history=prev_history + __history__)"
    run = Invoking([hand_over] * 20 + [code], lambda: {"n": 0}, hooks=lambda: [IterationLimit(30)])
    assert run.through_a_pause() == 20


def test_threads_in_model_code_find_their_own_calls():
    tickets = iter(range(100))
    delays = iter([0.1, 0.05, 0.0])
    code = (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def work(_): hidden.call(); return take()\n"
        "with ThreadPoolExecutor(3) as pool: got = list(pool.map(work, range(3)))\nprint(got)"
    )
    run = Invoking(
        [code, "approve()\nreturn sorted(got)"],
        lambda: {"take": lambda: next(tickets), "hidden": unjournalled(lambda: time.sleep(next(delays, 0)))},
        repl={"allowed_imports": ["concurrent"]},
    )
    assert run.through_a_pause() == [0, 1, 2]


def ticket_model():
    tickets = iter(range(100))
    return Script(lambda messages: "return approve()" if "ask" in task_of(messages) else f"return {next(tickets)}")


@pytest.mark.parametrize("how", ["in turn", "invoke_all", "gather"])
def test_equal_invokes_in_one_node_each_find_their_own_records(how):
    llm, seen = ticket_model(), []

    def node(state):
        seen.append(invoke_all([{"task": "same"}] * 8) if how == "invoke_all" else [invoke("same") for _ in range(8)])
        invoke("ask", approve=approve)

    async def gathering(state):
        seen.append(await asyncio.gather(*(ainvoke("same") for _ in range(8))))
        await ainvoke("ask", approve=approve)

    thread = Thread(one_node(gathering if how == "gather" else node), how == "gather")
    with ConfigOverride(llm=llm):
        thread.start()
        thread.resume("yes")
    assert seen[0] == seen[1]
    assert (sorted(seen[0]), len(llm.requests)) == (list(range(8)), 9)


def test_invokes_that_start_in_another_order_are_known_by_their_inputs():
    llm, seen, orders = ticket_model(), [], iter(["abc", "cab"])

    async def node(state):
        order = next(orders)
        seen.append(dict(zip(order, await asyncio.gather(*map(ainvoke, order)), strict=True)))
        await ainvoke("ask", approve=approve)

    thread = Thread(one_node(node), is_async=True)
    with ConfigOverride(llm=llm):
        thread.start()
        thread.resume("yes")
    assert (seen[0], len(llm.requests)) == (seen[1], 4)


def test_a_blocking_invoke_on_the_graphs_loop_is_refused():
    async def node(state):
        invoke(ConfigOverride(llm=Script(["return 1"])), task="go")

    with pytest.raises(ConfigurationError, match="await ainvoke"):
        Thread(one_node(node), is_async=True).start()
