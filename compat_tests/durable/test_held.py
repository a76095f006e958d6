"""Tools inside inputs, and uses of a tool object that are not written as calls. Models are scripted."""

import operator
import sys
import threading
import types
from collections import ChainMap
from collections.abc import Callable, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

import pydantic
import pytest
from langchain_core.tools import tool

from jaz_adapters import repeatable
from jaz_adapters.exceptions import JournalError

from .threads import Counted, Crash, Invoking


def once(code, inputs):
    """What `got` is after a resume. `inputs` makes them afresh, round a function that notes its calls."""
    calls = []

    def act(*args):
        calls.append(args)
        return len(calls)

    run = Invoking([code, "approve()\nreturn got"], lambda: inputs(act))
    run.start()
    assert run.is_paused and calls, run.llm.shown()
    before = list(calls)
    run.resume("yes")
    assert (run.is_paused, calls) == (False, before)
    return run.result


@dataclass(slots=True)
class Deps:
    send: Callable

    def send_twice(self):
        return self.send(), self.send()


class Settings(pydantic.BaseModel):
    hooks: dict[str, list[Callable]]


def account(act):
    class Account:
        def pop(self):
            return act()

    return Account()


class Private(pydantic.BaseModel):
    _send: Callable

    def send(self):
        return self._send()


def private(act):
    made = Private()
    made._send = act
    return made


def module(act):
    made = types.ModuleType("billing")
    made.pay = act
    return made


def langchain_tool(act):
    @tool
    def pay(amount: int) -> int:
        """Pay."""
        return act(amount)

    return pay


@pytest.mark.parametrize(
    ("code", "given", "result"),
    [
        ("got = x['a'](5)", lambda act: {"a": act}, 1),
        ("got = x.get('a')()", lambda act: {"a": act}, 1),
        ("got = [f() for f in x]", lambda act: [act, lambda: act()], [1, 2]),
        ("got = list(map(x[0], 'ab'))", lambda act: (act,), [1, 2]),
        ("got = sorted('ab', key=x[0])", lambda act: [act], ["a", "b"]),
        ("import functools\nf = functools.partial(*x)\ngot = f()", lambda act: [act, 1], 1),
        ("got = x[700]['do']()", lambda act: [{"do": act if n == 700 else n} for n in range(999)], 1),
        ("got = x['a']()", lambda act: types.MappingProxyType({"a": act}), 1),
        ("got = x['a']()", lambda act: ChainMap({"a": act}), 1),
        ("got = x.pay()", module, 1),
        ("got = x.send()", Deps, 1),
        ("got = x.send_twice()", Deps, (1, 2)),
        ("got = x.send()", private, 1),
        ("got = x.hooks['a'][0]()", lambda act: Settings(hooks={"a": [act]}), 1),
        ("got = x[0].pop() + getattr(x[0], 'pop')()", lambda act: [account(act)], 3),
        ("got = x['pay'].invoke({'amount': 1})", lambda act: {"pay": langchain_tool(act)}, 1),
        ("got = x().pop()", lambda act: repeatable(lambda: account(act)), 1),
    ],
)
def test_a_tool_inside_an_input_is_called_once(code, given, result):
    assert once(code, lambda act: {"x": given(act)}) == result


@pytest.mark.parametrize(
    ("code", "given", "name"),
    [
        ("import operator\nlist(map(operator.call, x))", lambda act: [act], "x[0]"),
        ("x().pop()", lambda act: type(account(act)), "x.pop"),
    ],
)
def test_a_call_that_passed_the_journal_by_is_put_to_a_person(code, given, name):
    counted = Counted()
    run = Invoking([code, "return approve()"], lambda: {"x": given(counted.tool())})
    run.start()
    run.resume("yes")
    assert (run.question["action"], len(counted.calls), sys.getprofile()) == (f"call {name}()", 1, None)
    run.resume("retry")
    assert (run.result, len(counted.calls)) == ("yes", 2)


@pytest.mark.parametrize("outlives", [False, True])
def test_held_objects_get_their_memory_back(outlives):
    counters = [Countdown(), Countdown()]
    steps = ["before = x[1].left\nnext(x[1])", "approve()\nreturn before, x[0].left, x[1].left"]
    assert Invoking(steps, lambda: {"x": counters if outlives else [Countdown(), Countdown()]}).through_a_pause() == (
        3,
        3,
        2,
    )


def test_a_function_that_a_child_wrote_calls_the_callers_tools_once():
    counted = Counted()
    script = {
        "root": ["use = invoke(task='child')\nuse(held, bank)", "return approve()"],
        "child": "return lambda held, bank: (held[0]('held'), bank.pop())",
    }
    Invoking(script, lambda: {"held": [counted.tool()], "bank": account(counted.tool())}).through_a_pause()
    assert counted.calls == ["held", ()]


def test_the_container_stays_the_users_own_and_pure_functions_are_no_tools():
    given = {"act": print, "own": lambda: 1, "size": len, "add": operator.add}
    code = "x['alias'] = x['own']\nreturn sum(x['add'](x['size']('ab'), 1) for _ in range(20))"
    run = Invoking([code], lambda: {"x": given}, repl={"max_tool_calls": 5})
    run.start()
    assert (run.result, given["alias"]) == (60, given["own"])


def remote(act, **more):
    def __iter__(self):
        yield act("first")
        yield act("second")

    members = {
        "other": lambda self: 0,
        "__len__": lambda self: act("len"),
        "__contains__": lambda self, item: act("in"),
        "__iter__": __iter__,
        "__getitem__": lambda self, key: act(key),
        "__delitem__": lambda self, key: act(key),
        "__enter__": lambda self: act("enter") and self,
        "__exit__": lambda self, kind, error, traceback: act("exit") and kind is KeyError,
    }
    return type("Remote", (), members | more)()


@pytest.mark.parametrize("kind", ["object", "callable"])
@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("got = len(x)", 1),
        ("got = 5 in x", True),
        ("got = 'full' if x else 'empty'", "full"),
        ("got = [n for n in x]", [1, 2]),
        ("a, b = x\ngot = b, sum(x)", (2, 7)),
        ("for got in x: break", 1),
        ("got = x['k']\ndel x['k']", 1),
        ("with x as inner: got = inner[0]", 2),
        ("with x:\n    got = 0\n    {}['swallowed']", 0),
    ],
)
def test_a_special_method_is_called_once(code, result, kind):
    more = {"__call__": lambda self: 0} if kind == "callable" else {}
    assert once(code, lambda act: {"x": remote(act, **more)}) == result


def test_what_a_mapping_inherits_reads_it_once():
    def store(act):
        class Store(MutableMapping):
            def __getitem__(self, *args):
                return act(*args)

            __setitem__ = __delitem__ = fetch = __getitem__

            def __len__(self):
                return 1

            def __iter__(self):
                return iter([act()])

        return {"x": Store()}

    assert once("got = [pair for pair in x.items()]\nx.update(a=1)", store) == [(1, 2)]


def test_a_container_with_only_special_methods_is_written_to_once():
    def store(act):
        return {"x": type("Store", (dict,), {"__setitem__": lambda self, key, value: act(key)})()}

    assert once("x['a'] = got = 5", store) == 5


class Rows:
    def __init__(self, *rows):
        self._rows = list(rows)

    def __iter__(self):
        yield from self._rows


class Countdown:
    def __init__(self):
        self.left = 3

    def is_over(self):
        return not self.left

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if not self.left:
            raise StopIteration
        return self.left


def test_objects_that_a_walk_gives_are_tools():
    assert once("got = [one.pop() for one in x]", lambda act: {"x": Rows(account(act), account(act))}) == [1, 2]


LOOP = "got = []\nfor n in x:\n    got.append(n)\n    if len(got) == 1: approve()\nreturn got"


@pytest.mark.parametrize("given", [lambda: Rows(2, 1), Countdown, lambda: remote(int, __iter__=lambda x: iter([2, 1]))])
def test_a_loop_goes_on_from_where_it_paused(given):
    assert Invoking([LOOP], lambda: {"x": given()}).through_a_pause() == [2, 1]


def test_a_generator_that_would_have_to_start_again_is_put_to_a_person():
    counted = Counted()
    run = Invoking([LOOP], lambda: {"x": remote(counted.tool())})
    run.start()
    run.resume("yes")
    assert (run.question["action"], counted.calls) == ("start x.__iter__()", ["first"])
    run.resume("retry")
    assert run.result == ["first", "second"]


def test_one_that_starts_with_other_items_stops_the_resume():
    numbers = iter(range(9))
    run = Invoking([LOOP], lambda: {"x": remote(lambda what: next(numbers))})
    run.start()
    run.resume("yes")
    with pytest.raises(JournalError, match=r"part way through x\.__iter__"):
        run.resume("retry")


@pytest.mark.parametrize("is_repeatable", [False, True])
def test_a_pause_leaves_a_with_block_and_entering_it_again_needs_leave(is_repeatable):
    counted = Counted()
    given = remote(counted.tool())
    if is_repeatable:
        repeatable(type(given))
    run = Invoking(["with x: approve()", "return approve()"], lambda: {"x": given})
    run.start()
    run.resume("yes")
    if not is_repeatable:
        assert (run.question["action"], counted.calls) == ("call x.__enter__()", ["enter", "exit"])
        run.resume("retry")
    run.resume("yes")
    assert (run.result, counted.calls) == ("yes", ["enter", "exit"] * 2)


def test_a_context_manager_that_a_repeatable_tool_gives_is_entered_once():
    def transaction(act):
        @contextmanager
        def begin():
            yield act("begin")
            act("commit")

        return {"begin": repeatable(begin)}

    assert once("with begin() as got: pass", transaction) == 1


class Invoice:
    def __init__(self, net, send=None):
        self.net, self._send = net, send

    @property
    def gross(self):
        return 2 * self.net

    def to_dict(self):
        return {name: Decimal(self.net) for name in ["net"]}


def test_many_objects_that_only_read_themselves_are_data():
    inputs = {"rows": [Invoice(1) for _ in range(60)], "fetch": lambda: Invoice(4)}
    steps = ["got = sum(row.to_dict()['net'] for row in rows), fetch()", "approve()\nreturn got[0], got[1].gross"]
    assert Invoking(steps, lambda: inputs, repl={"max_tool_calls": 5}).through_a_pause() == (60, 8)


def test_many_objects_that_act_are_still_tools():
    class Payable(Invoice):
        def pay(self):
            return self._send()

    assert once("got = x[7].pay()", lambda act: {"x": [Payable(1, act) for _ in range(60)]}) == 1
    assert once("got = x[7].pop()", lambda act: {"x": [account(act) for _ in range(60)]}) == 1


def test_a_lock_is_not_left_held_by_a_crash():
    lock = threading.Lock()

    def crash():
        raise Crash

    with pytest.raises(Crash):
        Invoking(["with lock: crash()"], lambda: {"lock": lock, "crash": crash}).start()
    assert not lock.locked()


def test_watched_code_means_what_it_meant():
    code = """
class Base:
    def __init__(self): self.seen = [x]
class Own(Base):
    def __init__(self): super().__init__()
match {'k': 1}:
    case {'k': number} if number: pass
try: len(rows)
except TypeError as error: message = str(error)
with scope(kept=Own().seen[0] is x, same=(x or 0) is x, told=filter(x)):
    return invoke(task='child', f=held[0], message=message)
"""
    script = {"root": code, "child": "return kept, same, told, f(), message"}
    given = remote(lambda what: 1)
    inputs = {"x": given, "held": [lambda: 7], "rows": Rows(), "filter": lambda value: value is given}
    run = Invoking(script, lambda: inputs)
    run.start()
    assert run.result == (True, True, True, 7, "object of type 'Rows' has no len()")
