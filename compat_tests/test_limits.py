"""Every run is finite, and says how to raise the limit that it met."""

import threading

import pytest

from jaz_adapters import ConfigOverride, invoke, scope
from jaz_adapters.exceptions import BudgetPoolExhaustedError, IterationLimitExhaustedError, RecursionLimitError
from jaz_adapters.hooks import BudgetPool, Hook, IterationLimit, RecursionLimit
from jaz_adapters.llm import LLMResponse, MockLLM

from .scripted import Script


@pytest.mark.parametrize("step", ["pass", "return invoke(task=task)"])
def test_an_invoke_and_its_tail_calls_get_100_steps(host, step):
    llm = Script(lambda messages: step)
    if host.smolagents_root:
        host(llm)
        assert len(llm.requests) == 101  # smolagents asks once more, for an answer in prose.
        return
    with pytest.raises(IterationLimitExhaustedError, match=r"100 steps.*IterationLimit") as caught:
        host(llm)
    assert len(llm.requests) == len(caught.value.history) == 100


def test_the_step_limit_can_be_raised_and_the_last_step_may_return(host):
    llm = Script(["pass"] * 119 + ["return 'just in time'"])
    assert host(llm, IterationLimit(120)) == "just in time"
    assert "Only 3 steps left" in llm.shown(-3)


def test_a_child_that_runs_out_of_steps_is_an_ordinary_exception(host):
    parent = (
        "try:\n    invoke('child')\nexcept Exception as error:\n    return type(error).__name__, len(error.history)"
    )
    with IterationLimit(3):
        assert host(Script({"root": parent, "child": "pass"})) == ("IterationLimitExhaustedError", 3)


def test_a_parent_is_not_left_to_raise_its_childs_limit(host):
    parent = ["invoke('child')", "return __history__[0].repl_output"]
    with IterationLimit(3):
        assert "Do this part yourself." in host(Script({"root": parent, "child": "pass"}))


def test_a_positional_step_limit_is_for_that_call_alone(host):
    llm = Script({"root": "answer = invoke('child')\nreturn answer", "child": ["pass"] * 5 + ["return 1"]})
    assert host(llm, IterationLimit(2)) == 1


DIVE = "if 'invoke' not in globals():\n    return 1\nbelow = invoke('deeper')\nreturn below + 1"


def test_invokes_nest_8_deep_and_at_the_cap_invoke_leaves_the_prompt(host):
    llm = Script(lambda messages: DIVE)
    assert host(llm) == 8
    assert "invoke" in llm.text(6)
    assert "invoke" not in llm.text(7)


@pytest.mark.parametrize("depth", [1, 3, 12])
def test_a_positional_depth_limit_covers_the_descendants(host, depth):
    assert host(Script(lambda messages: DIVE), RecursionLimit(max_depth=depth)) == depth


def test_a_smuggled_invoke_does_not_get_past_the_depth_limit(host):
    child = "try:\n    again('leaf')\nexcept Exception as error:\n    return error"
    llm = Script({"root": "error = invoke('child', again=lambda task: invoke(task))\nreturn [error]", "child": child})
    (error,) = host(llm, RecursionLimit(max_depth=2))
    assert isinstance(error, RecursionLimitError)


def test_endless_self_delegation_meets_the_default_budget(host):
    llm = Script(lambda messages: "answer = invoke(task=task)\nreturn answer")
    with pytest.raises(BudgetPoolExhaustedError, match=r"1,000 model calls.*BudgetPool\(calls_budget") as caught:
        host(llm)
    assert len(llm.requests) == 1_000
    assert len(caught.value.history) == 1


def test_an_endless_loop_of_tool_calls_ends_the_step(host):
    calls = []
    llm = Script(["while True:\n    try:\n        ping()\n    except Exception:\n        pass", "return 0"])
    host(llm, ping=lambda: calls.append(1))
    assert len(calls) == 10_000
    assert "max_tool_calls" in llm.shown()


@pytest.mark.parametrize(
    "attempt",
    [
        "import jaz_adapters",
        "from jaz_adapters.hooks import IterationLimit",
        "invoke(limit, task='child')",
        "invoke(override, task='child')",
    ],
)
def test_model_code_cannot_loosen_a_limit_or_change_the_configuration(host, attempt):
    llm = Script([attempt, "return __history__[0].repl_exception is not None"])
    with scope(limit=IterationLimit(10**6), override=ConfigOverride(llm=MockLLM(["return 0"]))):
        assert host(llm, repl={"allowed_imports": ["*"]}) is True


def test_the_default_call_budget_grows_with_the_roots_step_limit():
    llm = Script({"root": "while True:\n    invoke('child')", "child": "return 0"})
    with ConfigOverride(llm=llm), pytest.raises(BudgetPoolExhaustedError, match="1,500 model calls"):
        invoke(IterationLimit(150), "root")


@pytest.mark.parametrize("hooks", [(), (BudgetPool(),)], ids=["no pool", "a pool that only counts"])
def test_the_default_budget_is_ten_dollars_where_prices_are_known(hooks):
    llm = Script(lambda messages: LLMResponse("pass", cost_usd=4))
    with pytest.raises(BudgetPoolExhaustedError, match=r"\$10 .*max_cost"):
        invoke(ConfigOverride(llm=llm), *hooks, "go")
    assert len(llm.requests) == 3


def test_a_budget_replaces_the_default_one():
    llm = Script([LLMResponse("pass", cost_usd=4)] * 5 + [LLMResponse("return 1", cost_usd=4)])
    assert invoke(ConfigOverride(llm=llm), BudgetPool(max_cost=50), "go") == 1


def test_a_method_that_is_reached_by_getattr_counts_as_a_tool_call(host):
    class Api:
        calls = 0

        def fetch(self):
            self.calls += 1

    class Names(Hook):
        seen = ()

        def on_tool_call_enter(self, event):
            self.seen += (event.name,)

    hook = Names()
    with scope(api=(api := Api())):
        assert host(Script(["getattr(api, 'fet' + 'ch')()\nreturn getattr(api, 'missing', 7)"]), hook) == 7
    assert (api.calls, hook.seen) == (1, ("api.fetch",))


def test_a_callable_object_is_still_a_container(host):
    class Index:
        def __call__(self):
            return "called"

        def __len__(self):
            return 2

        def __getitem__(self, number):
            return "ab"[number]

    code = "return index(), len(index), index[1], list(index), 'a' in index, bool(plain)"
    with scope(index=Index(), plain=lambda: 0):
        assert host(Script([code])) == ("called", 2, "b", ["a", "b"], True, True)


def test_nested_batches_share_one_allowance_of_threads():
    counts = []

    def reply(messages):
        counts.append(threading.active_count())
        return "return invoke_all([dict(task='x')] * 16)"

    before = threading.active_count()
    with pytest.raises(BudgetPoolExhaustedError):
        invoke(ConfigOverride(llm=MockLLM(reply)), "x")
    assert 16 < max(counts) - before < 300
