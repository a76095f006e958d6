"""Inputs, scope, children and tools mean the same on every host."""

import asyncio
import threading
from dataclasses import dataclass

import pytest
from langchain_core.tools import tool as langchain_tool
from smolagents import tool

from jaz_adapters import History, scope
from jaz_adapters.exceptions import InputError

from .scripted import Script, task_of


def test_the_task_and_every_input_are_variables(host):
    assert host(Script(["return task, rows[0] + 1"]), task="Add one.", rows=[41]) == ("Add one.", 42)


def test_inputs_and_results_are_the_live_objects(host):
    rows = [1]
    result = host(Script(["rows.append(2)\nreturn rows"]), rows=rows)
    assert result == [1, 2]
    assert (result is rows) != host.copies_inputs


def test_a_returned_tool_is_the_users_own_function(host):
    def lookup():
        pass

    assert host(Script(["return lookup"]), lookup=lookup) is lookup


def test_a_returned_function_still_works_afterwards(host):
    double_it = host(Script(["factor = 2\nreturn lambda x: times(x, factor)"]), times=lambda a, b: a * b)
    assert double_it(21) == 42


def test_a_child_gets_what_it_is_passed_and_the_scope_but_not_its_parents_inputs(host):
    names = "return sorted(set(globals()) & {'secret', 'passed', 'shared', 'local'})"
    llm = Script({"root": "local = 1\nseen = invoke('child', passed=2)\nreturn seen", "child": names})
    with scope(shared=3):
        assert host(llm, secret="hunter2") == ["passed", "shared"]
    assert "hunter2" not in llm.text(1)


def test_model_code_can_scope_a_value_for_all_its_descendants(host):
    llm = Script(
        {
            "root": "with scope(unit='kg'):\n    inner = invoke('child')\nouter = invoke('leaf')\nreturn inner, outer",
            "child": "found = invoke('leaf')\nreturn found",
            "leaf": "return globals().get('unit')",
        }
    )
    assert host(llm) == ("kg", None)


def test_a_name_both_in_scope_and_in_the_inputs_is_an_error(host):
    llm = Script(["return 1"])
    with scope(rate=1), pytest.raises(InputError, match="rate: both in scope"):
        host(llm, rate=2)
    assert not llm.requests


@pytest.mark.parametrize("name", ["invoke", "__history__"])
def test_an_input_cannot_hide_the_repls_own_names(host, name):
    with pytest.raises(InputError, match=f"would hide the REPL's own {name}"):
        host(Script(["return 1"]), **{name: 1})


def test_a_mistaken_call_is_the_models_to_mend(host):
    llm = Script(["return invoke('child', [1, 2])", "return invoke(task='child', invoke=1)", "return 'mended'"])
    assert host(llm) == "mended"
    assert "takes its inputs by name" in llm.shown(1)
    assert "would hide" in llm.shown(2)


def test_model_code_has_the_promised_names(host):
    code = "return all(map(callable, [invoke, invoke_all, scope, ReturnType])), prev_history, list(__history__)"
    assert host(Script([code])) == (True, History(), [])


def test_children_use_the_cheaper_model(host):
    llm = Script(["answer = invoke('child')\nreturn answer"])
    sub_llm = Script({"child": "answer = invoke('leaf')\nreturn answer + 1", "leaf": "return 1"})
    assert host(llm, sub_llm=sub_llm) == 2
    assert (len(llm.requests), len(sub_llm.requests)) == (1, 2)


def test_a_childs_raise_is_an_ordinary_exception_for_its_parent(host):
    parent = "try:\n    invoke('child')\nexcept KeyError as error:\n    return error.args[0], len(error.history)"
    assert host(Script({"root": parent, "child": ["print(1)", "raise KeyError('sku')"]})) == ("sku", 2)


def test_the_papers_meta_agent_recipe_runs_unchanged(host):
    teach = '''
def all_pages(fetch):
    """Join every page of a listing."""
    return fetch(1) + fetch(2)

answer, trajectory = invoke(task=next_task(), instructions="Return (answer, __history__).", all_pages=all_pages)
print(grade(answer))
print(trajectory)
'''
    solve = ["pages = all_pages(lambda n: [n])\nprint('got', pages)", "return pages, __history__"]
    llm = Script({"root": [teach, "return len(trajectory)"], "listing": solve})
    assert host(llm, next_task=lambda: "listing", grade=lambda answer: f"graded {answer}") == 2
    assert "def all_pages(fetch)" in llm.text(1)
    assert "Join every page of a listing." in llm.text(1)
    assert all(part in llm.shown() for part in ("graded [1, 2]", "got [1, 2]", "return pages, __history__"))


def test_invoke_all_runs_in_parallel_and_keeps_the_order(host):
    together = threading.Barrier(8, timeout=20)
    llm = Script(
        {"root": "return invoke_all([dict(task='child', n=n) for n in range(8)])", "child": "meet()\nreturn n"}
    )
    with scope(meet=lambda: together.wait()):
        assert host(llm) == list(range(8))


def test_invoke_all_keeps_to_its_concurrency(host):
    threads = set()
    root = "return invoke_all([dict(task='child')] * 12, max_concurrency=3)"
    with scope(note=lambda: threads.add(threading.get_ident())):
        assert host(Script({"root": root, "child": "note()\nreturn 1"})) == [1] * 12
    assert len(threads) <= 3


def test_invoke_all_raises_or_returns_a_failure(host):
    calls = "[dict(task='child', n=n) for n in (1, 0, 2)]"
    root = [f"invoke_all({calls})", f"return list(map(repr, invoke_all({calls}, return_exceptions=True)))"]
    llm = Script({"root": root, "child": "if not n:\n    raise ValueError('zero')\nreturn n"})
    assert host(llm) == ["1", "ValueError('zero')", "2"]
    assert any("ValueError: zero" in request[-1]["content"] for request in llm.requests)


def test_invoke_keeps_its_context_on_the_models_own_threads(host):
    root = """
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
ask = lambda n: invoke('child', n=n)
with ThreadPoolExecutor(2) as pool, ThreadPool(2) as raw:
    answers = list(pool.map(ask, [1, 2])) + raw.map(ask, [3])
return answers
"""
    with scope(base=10):
        llm = Script({"root": root, "child": "return base + n"})
        assert host(llm, repl={"allowed_imports": ["concurrent.futures", "multiprocessing"]}) == [11, 12, 13]


def test_each_kind_of_tool_is_a_plain_function_with_a_native_result(host):
    async def fetch(key):
        await asyncio.sleep(0)
        return {key: (1, 2)}

    @tool
    def split(text: str) -> list:
        """Split text.

        Args:
            text: What to split.
        """
        return text.split()

    @langchain_tool
    def pair(left: int, right: int = 5) -> dict:
        """Pair two numbers."""
        return {"pair": (left, right)}

    @langchain_tool
    async def later(number: int) -> set:
        """Wrap a number."""
        return {number}

    llm = Script(["return fetch('k'), split('a b'), pair(1), pair(1, right=2), later(7)"])
    with scope(fetch=fetch, split=split, pair=pair, later=later):
        assert host(llm) == ({"k": (1, 2)}, ["a", "b"], {"pair": (1, 5)}, {"pair": (1, 2)}, {7})
    assert "- pair(left: int, right: int = 5) -> dict" in llm.text()
    assert "What to split." in llm.text()


def test_async_tools_share_one_event_loop_for_the_whole_tree(host):
    loops = []

    async def note():
        loops.append(asyncio.get_running_loop())

    with scope(note=note):
        host(Script({"root": "note()\ninvoke_all([dict(task='child')] * 2)\nreturn 0", "child": "note()\nreturn 0"}))
    assert len(loops) == 3
    assert len(set(loops)) == 1


def test_an_object_with_methods_is_the_object_itself_and_its_async_methods_are_awaited(host):
    @dataclass
    class Cart:
        items: list

        async def add(self, item):
            self.items.append(item)
            return len(self.items)

    class Shop:
        def __init__(self):
            self.cart = Cart([])

    shop = Shop()
    with scope(shop=shop):
        count, returned = host(Script(["return shop.cart.add('tea'), [shop]"]))
    assert (count, shop.cart.items) == (1, ["tea"])
    assert returned[0] is shop


def test_a_tool_can_invoke_and_that_is_a_child(host):
    from jaz_adapters import invoke

    @dataclass
    class Order:
        number: int

    def summarise(order):
        return invoke(task="child", order=order)

    llm = Script({"root": "return summarise(Order(7))", "child": "return order.number"})
    assert host(llm, summarise=summarise, Order=Order) == 7
    assert [task_of(request) for request in llm.requests] == ["root", "child"]
