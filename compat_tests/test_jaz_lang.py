"""The same scripts through jaz-lang, the paper's own package, wherever the two are meant to agree."""

import importlib

import pytest

pytest.importorskip("jaz", reason="jaz-lang needs Python 3.12 or later")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Package:
    """A program written against this differs between the two only in its imports."""

    def __init__(self, name):
        self.top = importlib.import_module(name)
        for part in ("hooks", "hooks.effects", "llm"):
            setattr(self, part.rpartition(".")[2], importlib.import_module(f"{name}.{part}"))


def message_hook(package):
    class Stopper(package.hooks.Hook):
        def on_llm_query_enter(self, event):
            if event.iteration == 2:
                return [package.effects.Abort(error=TimeoutError("enough"))]
            return [package.effects.AddMessages([{"role": "user", "content": f"reminder {event.depth}"}])]

    return [Stopper()]


def is_even(value):
    if value % 2:
        raise ValueError("odd")


HAND_OVER = (
    'return invoke(task=task, prev_history=globals().get("prev_history", []) + __history__, next_steps="Go on.")'
)

SCRIPTS = {
    "inputs are variables": (["return task, rows, double(base)"], None),
    "by reference": (["rows.append(3)", "return len(rows)"], None),
    "variables last": (["a = 1", "def f():\n    return a + 1", "return f()"], None),
    "history": (["print('a')", "1 + 1", "return [(e.llm_response, e.repl_output) for e in __history__]"], None),
    "errors in history": (["1 / 0", "return type(__history__[0].repl_exception) is ZeroDivisionError"], None),
    "returning step": (["x = 1", "return [__history__]"], None),
    "raise": (["raise KeyError('k')"], None),
    "inner raise": (["def f():\n    raise KeyError('k')\nf()", "return 'went on'"], None),
    "child": (["x = invoke(task='c', n=2)\nreturn x", "return n, base, 'rows' in globals()"], None),
    "child raises": (
        ["try:\n    invoke(task='c')\nexcept KeyError:\n    x = 'caught'\nreturn x", "raise KeyError('k')"],
        None,
    ),
    "skill": (["def f(n):\n    return n + 1\nx = invoke(task='c', f=f)\nreturn x", "return f(1)"], None),
    "scope clash": (["invoke(task='c', base=1)", "return __history__[0].repl_exception is not None"], None),
    "hand-over": (["print('fact')", HAND_OVER, "return prev_history[0].repl_output, next_steps"], None),
    "step limit": (["pass"] * 5, lambda p: [p.hooks.IterationLimit(3)]),
    "call budget": (["pass"] * 5, lambda p: [p.hooks.BudgetPool(calls_budget=2)]),
    "return type": (["return '1'", "return 1"], lambda p: [p.hooks.ReturnType(int)]),
    "return type gives up": (["return '1'"] * 5, lambda p: [p.hooks.ReturnType(int, max_failures=1)]),
    "validator": (["return 1", "return 2"], lambda p: [p.hooks.ValidateReturn(is_even)]),
    "budget forcing": (["return 1", "return 2"], lambda p: [p.hooks.BudgetForcing(1, "Again.")]),
    "custom hook": (["pass"] * 5, message_hook),
}


def outcome(name, replies, hooks):
    package, replies, reminders, rows = Package(name), list(replies), [], [1, 2]

    def reply(messages):
        reminders.append(sum("reminder 1" in message["content"] for message in messages))
        return replies.pop(0)

    with package.top.ConfigOverride(llm=package.llm.MockLLM(reply)), package.top.scope(base=10):
        try:
            result = package.top.invoke(
                *(hooks(package) if hooks else ()), task="go", rows=rows, double=lambda n: 2 * n
            )
        except Exception as error:
            result = type(error).__name__
    if replies == [] and isinstance(result, list) and len(result) == 1:
        result = [entry.llm_response for entry in result[0]]
    return result, reminders, rows


@pytest.mark.parametrize(("replies", "hooks"), SCRIPTS.values(), ids=SCRIPTS)
def test_both_packages_give_the_same_outcome_after_the_same_number_of_calls(replies, hooks):
    ours = outcome("jaz_adapters", replies, hooks)
    assert ours == outcome("jaz", replies, hooks)
    assert ours[1], "The model was never called."


@pytest.mark.parametrize("name", ["jaz_adapters", "jaz"])
def test_at_the_depth_limit_neither_package_binds_invoke(name):
    package = Package(name)
    replies = ["x = invoke(task='c')\nreturn x", "return 'invoke' in globals()"]
    llm = package.llm.MockLLM(lambda messages: replies.pop(0))
    with package.top.ConfigOverride(llm=llm), package.hooks.RecursionLimit(max_depth=2):
        assert package.top.invoke(task="go") is False
