"""What a skipped call had changed in memory is restored, or the resume stops. Models are scripted."""

import random
import sqlite3
import threading
from collections import OrderedDict, deque
from unittest.mock import MagicMock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import BaseTool

from jaz_adapters import invoke, repeatable
from jaz_adapters.exceptions import JournalError
from jaz_adapters.journal.patches import apply, follow
from jaz_adapters.journal.snapshot import Snapshot

from .threads import Counted, Invoking


class Cart:
    def __init__(self):
        self.items = []
        self._totals = {"count": 0}
        self._lock = threading.Lock()

    def add(self, item):
        with self._lock:
            self.items.append(item)
            self._totals["count"] += 1
        return self

    def count(self):
        return self._totals["count"]


def fresh(make, made):
    def inputs():
        made.append(make())
        return {"cart": made[-1]}

    return inputs


def test_an_object_built_afresh_gets_its_changes_in_order():
    made = []
    script = [
        "print(cart.add('a') is cart, cart.items)",
        "cart.add('b')\nprint(cart.items)",
        "approve()\ncart.add('c')\nreturn cart.count()",
    ]
    assert Invoking(script, fresh(Cart, made)).through_a_pause() == 3
    assert [cart.items for cart in made] == [["a", "b"], ["a", "b", "c"]]


@pytest.mark.parametrize("look", ["pass", "print(cart.items)", "cart.items.append('direct')"])
def test_an_object_that_outlives_the_attempt_gets_nothing_twice(look):
    cart = Cart()
    run = Invoking(
        [f"{look}\ncart.add('a')", "cart.add('b')\napprove()\napprove()\ncart.add('c')\nreturn cart.count()"],
        lambda: {"cart": cart},
    )
    run.start()
    run.resume("yes")
    run.resume("yes")
    assert (run.result, cart.items) == (3, ["direct"] * ("direct" in look) + ["a", "b", "c"])


def test_what_others_did_to_a_shared_object_meanwhile_is_kept():
    cart = Cart()
    run = Invoking(["cart.add('a')\nprint(cart.items[0])", "approve()\nreturn cart.count()"], lambda: {"cart": cart})
    run.start()
    cart.add("another customer's")
    run.resume("yes")
    assert (run.result, cart.items) == (2, ["a", "another customer's"])


def test_changes_by_parallel_children_and_by_a_tools_own_invoke():
    made = []
    script = {
        "root": [
            "invoke_all([dict(task='child', cart=cart, n=n) for n in range(12)])\ndelegate(cart)",
            "approve()\nreturn cart.count()",
        ],
        "child": "cart.add(n)\ncart.add(n)\nreturn 1",
    }
    inputs = fresh(Cart, made)
    run = Invoking(script, lambda: {**inputs(), "delegate": lambda cart: invoke(task="child", cart=cart, n=-1)})
    assert run.through_a_pause() == 26
    assert made[0].items == made[1].items


def test_an_object_that_loads_its_own_state_is_left_as_it_is():
    disk, made = [], []

    class Saved(Cart):
        def __init__(self):
            super().__init__()
            self.items, self._totals["count"] = list(disk), len(disk)

        def add(self, item):
            disk.append(item)
            super().add(item)

    run = Invoking(["cart.add('a')\ncart.add('b')", "approve()\nreturn cart.count()"], fresh(Saved, made))
    assert (run.through_a_pause(), made[1].items) == (2, ["a", "b"])


def test_an_object_in_some_other_state_stops_the_resume():
    carts = iter([Cart(), Cart().add("x").add("y")])
    with pytest.raises(JournalError, match=r"the call of cart\.add in step 0 made to a Cart in memory cannot be made"):
        Invoking(["cart.add('a')", "approve()"], lambda: {"cart": next(carts)}).through_a_pause()


def test_the_fields_of_a_langchain_tool():
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Count."
        so_far: int = 0

        def _run(self) -> int:
            self.so_far += 1
            return self.so_far

    assert (
        Invoking(["count()\ncount()", "approve()\nreturn count()"], lambda: {"count": Counter()}).through_a_pause() == 3
    )


class Database:
    connection = None

    def connect(self):
        self.connection = self.connection or sqlite3.connect(":memory:")

    def is_connected(self):
        return self.connection is not None


def test_a_change_that_cannot_be_stored_stops_the_resume_until_it_is_excused(monkeypatch):
    def paused():
        run = Invoking(["db.connect()", "approve()\nreturn db.is_connected()"], lambda: {"db": Database()})
        run.start()
        with pytest.raises(JournalError, match=r"db\.connect in step 0 .* a Connection is not plain data"):
            run.resume("yes")
        return run

    first, second = paused(), paused()
    monkeypatch.setitem(vars(Database.connect), "__jaz_repeatable__", False)
    repeatable(Database.connect)
    first.resume()
    assert first.result is True
    monkeypatch.undo()
    monkeypatch.setattr(Database, "__getstate__", lambda self: {}, raising=False)
    second.resume()
    assert second.result is False


def test_what_getstate_leaves_out_is_not_stored():
    class Client:
        def __init__(self):
            self.token, self.calls = "", 0

        def __getstate__(self):
            return {"calls": self.calls}

        def get(self):
            self.token, self.calls = "a refreshed token", self.calls + 1
            return self.calls

    run = Invoking(["client.get()", "approve()\nreturn client.get()"], lambda: {"client": Client()})
    assert run.through_a_pause() == 2
    assert "refreshed" not in repr(run.graph.checkpointer.writes)


@pytest.mark.parametrize(
    ("make", "change", "after"),
    [
        ("[3, 1, 2]", list.sort, "[1, 2, 3]"),
        ("{'a': {'b': [1]}}", lambda value: value["a"]["b"].append((2,)), "{'a': {'b': [1, (2,)]}}"),
        ("{1, 2}", lambda value: value.symmetric_difference_update({2, 3}), "{1, 3}"),
        ("np.zeros(2)", lambda value: value.fill(7), "array([7., 7.])"),
        ("pd.DataFrame({'a': [1]})", lambda frame: frame.insert(1, "b", 2), repr(pd.DataFrame({"a": [1], "b": [2]}))),
        ("bytearray(b'a')", lambda value: value.extend(b"b"), "bytearray(b'ab')"),
    ],
)
def test_a_change_to_an_argument_is_made_again(make, change, after):
    counted = Counted()
    script = [f"import numpy as np, pandas as pd\nvalue = {make}\nchange(value)", "approve()\nreturn repr(value)"]
    run = Invoking(script, lambda: {"change": counted.tool(change)}, repl={"allowed_imports": ["numpy", "pandas"]})
    assert (run.through_a_pause(), len(counted.calls)) == (after, 1)


def test_callbacks_iterators_and_results_that_are_parts_of_an_argument():
    code = """
found, total = [], 0
def note(n):
    global total
    total += n
walk(found.append); walk(note); walk(lambda n: found.append(-n))
numbers = (n for n in range(5))
first(numbers)
rows = [{'n': 1}, {'n': 2}]
last(rows)['n'] = 9
"""
    inputs = {
        "walk": lambda visit: [visit(n) for n in (1, 2)],
        "first": lambda items: next(items),
        "last": lambda rows: rows[-1],
    }
    run = Invoking([code, "approve()\nreturn found, total, list(numbers), rows"], lambda: inputs)
    assert run.through_a_pause() == ([1, 2, -1, -2], 3, [1, 2, 3, 4], [{"n": 1}, {"n": 9}])


def test_a_change_to_an_argument_that_cannot_be_stored_stops_the_resume():
    run = Invoking(["box = []\nfill(box)", "approve()"], lambda: {"fill": lambda box: box.append(threading.Lock())})
    with pytest.raises(JournalError, match="the call of fill in step 0 made to its arguments"):
        run.through_a_pause()


def a_world(size):
    shared = [0]
    return {
        "rows": [{"n": n} for n in range(size)],
        "queue": deque([shared]),
        "seen": {1},
        "lru": OrderedDict(a=shared, b=2),
    }


def change_somehow(world, chance):
    rows, queue, lru = world["rows"], world["queue"], world["lru"]
    chance.choice(
        [
            lambda: rows.insert(chance.randint(0, len(rows)), {"n": chance.random()}),
            lambda: rows and queue.append(rows.pop(chance.randrange(len(rows)))),
            lambda: rows and chance.choice(rows).update(m=chance.random()),
            lambda: chance.shuffle(rows),
            lambda: queue.rotate(),
            lambda: world["seen"].symmetric_difference_update({chance.randrange(4)}),
            lambda: lru.move_to_end(chance.choice("ab")),
            lambda: lru["a"].append(chance.random()),
        ]
    )()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**9), st.sampled_from([4, 300]))
def test_patches_bring_an_equal_object_through_the_same_states(seed, size):
    chance, live, rebuilt = random.Random(seed), a_world(size), a_world(size)
    before = Snapshot(live)
    for _ in range(12):
        for _ in range(chance.randint(0, 3)):
            change_somehow(live, chance)
        apply(rebuilt, before.advance(before.path_to), lambda path: follow(rebuilt, path))
        assert rebuilt == live
    assert any(item is rebuilt["lru"]["a"] for item in rebuilt["queue"])


def test_mocks_and_proxies_can_be_tools_and_their_parts():
    class Unbound:
        @property
        def __dict__(self):
            raise RuntimeError("outside a request")

    cart, pay = Cart(), MagicMock(return_value="paid")
    cart._request = Unbound()
    run = Invoking(["cart.add(pay(1))", "approve()\nreturn cart.count()"], lambda: {"cart": cart, "pay": pay})
    assert (run.through_a_pause(), pay.call_count) == (1, 1)


def test_a_large_argument_that_call_after_call_changes():
    def mark(rows, number):
        rows[number]["marked"] = rows[number - 1].get("note")
        return rows[number]

    code = """
rows = [{'n': n} for n in range(600)]
for n in (5, 300, 599):
    rows[n - 1]['note'] = n
    rows.insert(0, rows.pop(n - 1)) if n == 300 else None
    assert mark(rows, n) is rows[n]
"""
    last = (
        "approve()\nreturn [(row['n'], row['marked']) for row in rows if 'marked' in row], __history__[0].repl_output"
    )
    assert Invoking([code, last], lambda: {"mark": mark}).through_a_pause() == ([(5, 5), (300, None), (599, 599)], "")
