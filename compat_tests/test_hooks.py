"""A hook written once works on every host."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
import pydantic
import pytest

from jaz_adapters import ConfigOverride, invoke, scope
from jaz_adapters.exceptions import (
    BudgetPoolExhaustedError,
    ConfigurationError,
    ModelPricingUnavailableError,
    RejectedError,
    ReturnTypeError,
)
from jaz_adapters.hooks import (
    BudgetForcing,
    BudgetPool,
    CodeActAblation,
    Hook,
    ReturnType,
    ValidateREPLCode,
    ValidateReturn,
)
from jaz_adapters.hooks.dispatch import POINTS
from jaz_adapters.hooks.effects import Abort, AddMessages
from jaz_adapters.llm import LLMResponse

from .scripted import Script


class Recorder(Hook):
    def __init__(self):
        self.seen = []


for _point in POINTS:
    setattr(Recorder, _point, lambda self, event, point=_point[3:]: self.seen.append((point, event)))

TREE = {"root": "answer = invoke('child')\nreturn answer", "child": "return double(2)"}


def test_a_hook_entered_by_with_sees_every_event_of_the_tree_in_order(host):
    with Recorder() as hook, scope(double=lambda n: 2 * n):
        host(Script(TREE))
    start = ["invoke_enter", "llm_query_enter", "llm_call", "llm_query_exit", "repl_exec_enter"]
    end = ["return", "repl_exec_exit", "invoke_exit"]
    expected = [(start, 1), ([*start, "tool_call_enter", "tool_call_exit", *end], 2), (end, 1)]
    assert [(point, event.depth) for point, event in hook.seen] == [(p, d) for points, d in expected for p in points]
    events = dict(hook.seen[:12])
    assert (events["tool_call_enter"].args, events["tool_call_exit"].result) == ((2,), 4)
    assert events["invoke_enter"].parent_invoke_id == hook.seen[0][1].invoke_id
    with pytest.raises(AttributeError):
        events["repl_exec_enter"].code = "pass"


def test_a_positional_hook_sees_that_call_alone(host):
    hook = Recorder()
    with scope(double=lambda n: 2 * n):
        host(Script(TREE), hook)
    assert {event.depth for _, event in hook.seen} == {1}


def test_hooks_run_in_order_and_can_add_messages(host):
    class Say(Hook):
        def __init__(self, text):
            self.text = text

        def on_llm_query_enter(self, event):
            return [AddMessages([{"role": "user", "content": f"{self.text} at step {event.iteration}"}])]

    llm = Script(["pass", "return 0"])
    host(llm, Say("first"), Say("second"))
    assert llm.text().endswith("first at step 1\nsecond at step 1")
    assert "at step 0" not in llm.text()


def test_abort_ends_the_run_before_the_call_that_it_refuses(host):
    class NoPayments(Hook):
        def on_tool_call_enter(self, event):
            return [Abort(error=PermissionError("no payments"))] if event.name == "pay" else []

    paid = []
    with pytest.raises(PermissionError, match="no payments"):
        host(Script(["try:\n    pay()\nexcept Exception:\n    return 0"]), NoPayments(), pay=lambda: paid.append(1))
    assert not paid


@pytest.mark.parametrize("point", POINTS)
def test_an_exception_in_a_childs_hook_stops_the_run_and_every_enter_gets_its_exit(host, point):
    def fail(self, event):
        if event.depth == 2:
            raise ZeroDivisionError("bug in a hook")

    script = TREE | {"root": "try:\n    invoke('child')\nexcept Exception:\n    pass\nreturn 'swallowed'"}
    with type("Buggy", (Hook,), {point: fail})(), Recorder() as hook, scope(double=lambda n: 2 * n):  # noqa: SIM117
        with pytest.raises(ZeroDivisionError, match="bug in a hook"):
            host(Script(script))
    points = [point for point, _ in hook.seen]
    assert all(points.count(p) == points.count(p.replace("enter", "exit")) for p in points)


def test_a_hook_that_could_never_work_is_refused():
    class Misspelt(Hook):
        def on_llm_query_send(self, event):
            pass

    class WrongEffect(Hook):
        def on_invoke_enter(self, event):
            return [AddMessages([])]

    for hook, message in ((Misspelt(), "would never be called"), (WrongEffect(), "no effect for it")):
        with pytest.raises(ConfigurationError, match=message):
            invoke(ConfigOverride(llm=Script(["return 0"])), hook)


class Line(pydantic.BaseModel):
    sku: str
    count: int = pydantic.Field(gt=0, description="How many were ordered.")


@dataclass
class Invoice:
    number: int
    lines: list[Line]


class Stop(TypedDict):
    town: str


def test_return_type_tells_the_model_binds_the_classes_and_retries(host):
    llm = Script(["return Invoice('7', [])", "return Invoice(7, [Line(sku='a', count=2)])"])
    assert host(llm, ReturnType(Invoice)) == Invoice(7, [Line(sku="a", count=2)])
    assert all(part in llm.text(0) for part in ("type Invoice", "lines: list[Line]", "How many were ordered."))
    assert "number: Input should be a valid integer" in llm.shown()


def test_model_code_can_ask_a_child_for_a_type(host):
    root = "answer = invoke(ReturnType(list[int]), task='child')\nreturn answer"
    assert host(Script({"root": root, "child": ["return [1, '2']", "return [1, 2]"]})) == [1, 2]


def test_return_type_gives_up_after_max_failures(host):
    llm = Script(lambda messages: "return 'three'")
    with pytest.raises(ReturnTypeError, match="Expected int, but got str 'three'"):
        host(llm, ReturnType(int, max_failures=2))
    assert len(llm.requests) == 3


@pytest.mark.parametrize(
    ("annotation", "wrong", "right", "result"),
    [
        (float, "'3'", "3", 3.0),
        (int, "True", "1", 1),
        (int, "2.0", "2", 2),
        (dict[str, list[float]], "{'a': [1.5] * 500 + [None]}", "{'a': [1]}", {"a": [1.0]}),
        (Literal["yes", "no"] | None, "'maybe'", "None", None),
        (tuple[int, str], "[1, 'a']", "(1, 'a')", (1, "a")),
        (list[Line], "[{'sku': 'a', 'count': 0}]", "[{'sku': 'a', 'count': 1}]", [Line(sku="a", count=1)]),
        (Iterable[int], "['a']", "[1]", [1]),
        (list[Stop] | None, "[{'town': 1}]", "[{'town': 'Ayr'}]", [{"town": "Ayr"}]),
        (Line, "Line.model_construct(sku=1, count=1)", "Line(sku='a', count=1)", Line(sku="a", count=1)),
        (Invoice, "{'number': '1', 'lines': []}", "{'number': 1, 'lines': []}", Invoice(1, [])),
    ],
    ids=str,
)
def test_return_type_checks_every_element_and_coerces_nothing(annotation, wrong, right, result):
    llm = Script([f"return {wrong}", f"return {right}"])
    returned = invoke(ConfigOverride(llm=llm), ReturnType(annotation))
    assert (returned, type(returned), len(llm.requests)) == (result, type(result), 2)


@pytest.mark.parametrize("value", [[Invoice(1, [])], [np.zeros(2)]], ids=["dataclass", "array"])
def test_return_type_keeps_the_live_object(value):
    check = ReturnType(list[type(value[0])])
    assert invoke(ConfigOverride(llm=Script(["return value"])), check, value=value) is value


def test_validators_reject_by_raising_or_by_returning_false(host):
    def all_filed(count):
        """All three orders must be filed."""
        if count == 1:
            raise ValueError("two orders are still open")
        return np.int64(count) == 3

    acts = []
    llm = Script(["wipe()", "return 1", "return 2", "return 3"])
    checks = ValidateReturn(all_filed), ValidateREPLCode(lambda code: "wipe" not in code)
    assert host(llm, *checks, wipe=lambda: acts.append(1)) == 3
    assert not acts
    assert "not run" in llm.shown(1)
    assert "two orders are still open" in llm.shown(2)
    assert "All three orders must be filed." in llm.shown(3)


def test_a_validator_gives_up_after_max_failures(host):
    with pytest.raises(RejectedError):
        host(Script(["return 1"]), ValidateReturn(lambda value: False, max_failures=0))


def test_budget_forcing_refuses_the_first_attempts_of_each_run(host):
    hook = BudgetForcing(2, "Look again.")
    for _ in range(2):
        llm = Script(["return 1", "return 2", "return 3"])
        assert host(llm, hook) == 3
        assert "Look again." in llm.shown()


def test_the_ablation_shows_the_prompt_but_binds_neither_it_nor_the_history(host):
    llm = Script(["return sorted({'task', '__history__', 'prev_history', 'rows', 'invoke'} & set(globals()))"])
    assert host(llm, CodeActAblation(), task="Count the rows.", rows=[1]) == ["invoke", "rows"]
    assert "Count the rows." in llm.text()
    assert "__history__" not in llm.text()


def test_64_threads_cannot_overrun_a_budget_of_10_calls(host):
    root = """
for attempt in range(3):
    try:
        invoke_all([dict(task='child')] * 64, max_concurrency=64, return_exceptions=True)
    except BaseException:
        continue
return 'caught it'
"""

    def reply(messages):
        time.sleep(0.02)
        return root if messages[1]["content"].endswith("root") else "pass"

    llm, pool = Script(reply), BudgetPool(calls_budget=10)
    with pytest.raises(BudgetPoolExhaustedError, match="10 model calls"):
        host(llm, pool)
    assert len(llm.requests) == pool.calls <= 10
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("jaz")]


def test_a_budget_counts_the_trees_tokens_and_warns_near_the_end(host):
    llm = Script({"root": [LLMResponse("invoke('child')", 90, 10)], "child": [LLMResponse("pass", 90, 10)]})
    pool = BudgetPool(max_tokens=1_000)
    with pytest.raises(BudgetPoolExhaustedError, match="max_tokens"):
        host(llm, pool)
    assert (pool.calls, pool.tokens) == (10, 1_000)
    assert llm.text().count("budget is nearly spent") == 1
    assert "10 calls, 1,000 tokens" in repr(pool)


def test_a_cost_budget_allows_a_model_with_no_price_one_call(host):
    llm = Script(lambda messages: "pass")
    with pytest.raises(ModelPricingUnavailableError, match="calls_budget"):
        host(llm, BudgetPool(cost_budget=1))
    assert len(llm.requests) == 1


def test_parallel_calls_wait_to_learn_whether_the_model_reports_its_cost():
    from jaz_adapters import invoke_all

    llm = Script(lambda messages: time.sleep(0.05) or "return 0")
    with ConfigOverride(llm=llm), BudgetPool(max_cost=1), pytest.raises(ModelPricingUnavailableError):
        invoke_all([{"task": "go"}] * 16)
    assert len(llm.requests) == 1


def test_a_tool_may_catch_the_error_of_a_budget_of_its_own(host):
    def research():
        try:
            return invoke(BudgetPool(calls_budget=2), "child")
        except BudgetPoolExhaustedError:
            return "gave up"

    assert host(Script({"root": "return research()", "child": "pass"}), research=research) == "gave up"
