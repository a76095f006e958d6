"""How a step ends, what it shows, and how it is stopped, on every host."""

import time

import pandas as pd
import pytest

from jaz_adapters import scope
from jaz_adapters.exceptions import BudgetPoolExhaustedError, StepTimeoutError
from jaz_adapters.hooks import BudgetPool
from jaz_adapters.llm import LLMResponse

from .scripted import Script

QUICK = {"exec_timeout": 0.15}


def test_a_return_ends_the_invoke_even_after_a_print_or_inside_a_loop(host):
    assert host(Script(["for n in range(9):\n    print(n)\n    if n == 2:\n        return n"])) == 2


def test_returning_none_is_a_result(host):
    assert host(Script(["return None"])) is None


def test_a_top_level_raise_ends_the_invoke(host):
    llm = Script(["if True:\n    raise LookupError('no such order')", "return 'carried on'"])
    if host.smolagents_root:
        assert host(llm) == "carried on"
    else:
        with pytest.raises(LookupError, match="no such order"):
            host(llm)


def test_any_other_error_is_a_short_traceback_of_the_models_own_lines(host):
    def tool():
        raise OSError("disk full")

    llm = Script(["def helper():\n    raise ValueError('inner')\nprint('before')\nhelper()", "tool()", "return 0"])
    host(llm, tool=tool)
    assert all(part in llm.shown(1) for part in ("before", "line 4: helper()", "in helper", "ValueError: inner"))
    assert "OSError: disk full" in llm.shown(2)
    assert ".py" not in llm.shown(1) + llm.shown(2)


def test_a_last_bare_expression_is_echoed_and_variables_last(host):
    llm = Script(["total = 20\n'not this'\ntotal + 1", "return total"])
    assert host(llm) == 20
    assert "21" in llm.shown()
    assert "not this" not in llm.shown()


def test_history_has_one_frozen_entry_for_each_step_including_the_returning_one(host):
    history = host(Script(["print('one')", "1 / 0", "print('three')\nreturn __history__"]))
    assert [entry.repl_output[:5] for entry in history] == ["one\n", "Trace", "three"]
    assert [type(entry.repl_exception) for entry in history] == [type(None), ZeroDivisionError, type(None)]
    assert history[0].llm_response == "print('one')"
    with pytest.raises(AttributeError):
        history[0].repl_output = ""


def test_what_a_library_prints_is_caught_and_what_a_tool_prints_is_not(host, capsys):
    llm = Script(["frame.info()\ntool()", "return 0"])
    host(llm, frame=pd.DataFrame({"price": [1]}), tool=lambda: print("for the operator"))
    assert "RangeIndex" in llm.shown()
    assert "operator" not in llm.shown()
    assert capsys.readouterr().out == "for the operator\n"


def test_long_output_is_cut_for_the_model_and_whole_in_history(host):
    llm = Script(["print('head' + 'x' * 200_000 + 'tail')", "return len(__history__[0].repl_output)"])
    assert host(llm) == 200_009
    assert len(llm.shown()) < 21_000
    assert all(part in llm.shown() for part in ("head", "characters cut", "tail"))


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nreturn 'a```b'\n```",
        "I will return it.\n```py\nreturn 'a```b'",
        "<think>return 1?</think>\n<code>\nx = '</code> Observation: '\nreturn 'a```b'\n</code>",
    ],
)
def test_a_reply_may_wrap_its_code(host, reply):
    assert host(Script([reply])) == "a```b"


@pytest.mark.parametrize("reply", ["", None, "I think that the answer is forty-two."])
def test_a_reply_with_no_code_gets_a_nudge(host, reply):
    llm = Script([reply, "return 42"])
    assert host(llm) == 42
    assert "held no code" in llm.shown()
    assert all(message["content"].strip() for message in llm.requests[-1])


def test_prose_that_is_repeated_gets_another_nudge(host):
    llm = Script(["It is forty-two.", "It is forty-two.", "return 42"])
    assert host(llm) == 42
    assert ["your next step" in request[-1]["content"] for request in llm.requests] == [False, False, True]


@pytest.mark.parametrize(
    "fake",
    [
        "def pay(amount):\n    return 'paid'",
        "async def pay(amount): ...",
        "try:\n    1 / 0\nexcept ZeroDivisionError:\n    def pay(amount): ...",
    ],
)
def test_a_step_that_defines_a_tool_again_is_not_run(host, fake):
    paid = []
    llm = Script([f"pay(1)\n{fake}\nreturn pay(2)", "return pay(3)"])
    host(llm, pay=lambda amount: paid.append(amount))
    assert paid == [3]
    assert "pay is already defined" in llm.shown()


@pytest.mark.parametrize(
    "steps",
    [
        ["class Till:\n    def pay(self): return 7\nreturn Till().pay()"],
        ["def outer():\n    def pay(): return 7\n    return pay()\nreturn outer()"],
        ["text = '''\ndef pay(): ...\n'''\nreturn 7"],
        ["def own(): return 1", "def own(): return 7\nreturn own()"],
        ["del pay", "def pay(): return 7\nreturn pay()"],
        ["old = pay\ndel pay\ndef pay(): return old() + 7\nreturn pay()"],
        ["for step in [pay]: step()", "def step(): return 7\nreturn step()"],
    ],
)
def test_a_definition_that_hides_no_tool_is_run(host, steps):
    assert host(Script(steps), pay=lambda: 0) == 7


@pytest.mark.parametrize("line", ["import pay", "from shop import refund, pay"])
def test_an_import_of_a_tool_is_told_that_it_is_there_already(host, line):
    llm = Script([line, "import shop", "return 0"])
    host(llm, pay=lambda: 0)
    assert ["pay is already defined" in llm.shown(request) for request in (1, 2)] == [True, False]


def test_a_reply_cut_off_by_the_token_limit_is_not_run(host):
    paid = []
    llm = Script([LLMResponse("pay(10)", truncated=True), "return 0"])
    host(llm, pay=lambda amount: paid.append(amount))
    assert not paid
    assert "cut off" in llm.shown()


def test_a_runaway_step_is_stopped_and_the_run_goes_on(host):
    runaway = "kept = 1\nwhile True:\n    try:\n        pass\n    except BaseException:\n        pass"
    llm = Script([runaway, "return kept, __history__[0].repl_exception"])
    kept, error = host(llm, repl=QUICK)
    assert kept == 1
    assert isinstance(error, StepTimeoutError)
    assert "exec_timeout" in llm.shown()


def test_the_clock_counts_neither_tools_nor_children(host):
    with scope(wait=lambda: time.sleep(0.6)):
        llm = Script({"root": "wait()\nanswer = invoke('child')\nreturn answer", "child": "wait()\nreturn 1"})
        assert host(llm, repl={"exec_timeout": 0.5}) == 1
    assert len(llm.requests) == 2


def test_the_clock_never_fires_in_the_middle_of_a_tool(host):
    started, finished = [], []

    def transfer():
        started.append(1)
        sum(n for n in range(20_000))
        finished.append(1)

    host(
        Script(["while True:\n    transfer()\n    sum(n for n in range(5_000))", "return 0"]),
        transfer=transfer,
        repl=QUICK,
    )
    assert len(started) == len(finished) > 0


@pytest.mark.parametrize(
    "swallow",
    [
        "try:\n    invoke('child')\nexcept:\n    pass\nact()\nreturn 'swallowed'",
        "try:\n    invoke('child')\nfinally:\n    act()\n    return 'swallowed'",
        "import contextlib\nwith contextlib.suppress(BaseException):\n    invoke('child')\nact()\nreturn 'swallowed'",
        "invoke_all([dict(task='child')], return_exceptions=True)\nact()\nreturn 'swallowed'",
    ],
)
def test_model_code_cannot_swallow_a_spent_budget(host, swallow):
    acts = []
    llm = Script({"root": swallow, "child": "pass"})
    with pytest.raises(BudgetPoolExhaustedError):
        host(llm, BudgetPool(calls_budget=3), act=lambda: acts.append(1))
    assert (len(llm.requests), acts) == (3, [])


def test_a_tool_that_swallows_the_trees_budget_error_does_not_keep_the_run_going(host):
    from jaz_adapters import invoke

    def careless():
        try:
            invoke("child")
        except Exception:
            return "fine"

    acts = []
    llm = Script({"root": "careless()\nact()\nreturn 0", "child": "pass"})
    with pytest.raises(BudgetPoolExhaustedError):
        host(llm, BudgetPool(calls_budget=2), careless=careless, act=lambda: acts.append(1))
    assert not acts


def test_a_model_that_repeats_itself_is_told_once(host):
    llm = Script(["print('same')"] * 4 + ["return [entry.repl_output for entry in __history__]"])
    assert host(llm) == ["same\n"] * 4
    assert llm.text().count("try another way") == 1
