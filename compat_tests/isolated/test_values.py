"""What crosses between the host and the worker, and what stays by reference."""

import array
import contextlib
import datetime as dt
import enum
import functools
import json
import math
import re
import sqlite3
import uuid
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque
from dataclasses import InitVar, dataclass, field
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple, TypedDict
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pydantic
import pytest
from langchain_core.messages import AIMessage
from PIL import Image

from jaz_adapters import scope
from jaz_adapters.exceptions import InputError
from jaz_adapters.fingerprint import fingerprint
from jaz_adapters.hooks import Hook, ReturnType, ValidateReturn
from jaz_adapters.repl.isolated.process import WorkerProcess
from jaz_adapters.skills import load_skills, save_skills

from ..scripted import Script
from .running import run

VAT = 0.25


class Colour(enum.Enum):
    RED = "r"

    def loud(self):
        return self.name + "!"


class Pair(NamedTuple):
    left: int
    right: int = 2


class Row(TypedDict):
    name: str


def rounded(number):
    return round(number, 2)


@dataclass(frozen=True)
class Priced:
    price: float

    def total(self):
        return rounded(self.price * (1 + VAT))


@dataclass(frozen=True)
class Item(Priced):
    tags: list = field(default_factory=lambda: ["new"])
    count: InitVar[int] = 1

    def __post_init__(self, count):
        if count < 1:
            raise ValueError("count must be positive")

    @property
    def label(self):
        return json.dumps(self.tags)

    def total(self):
        return super().total() + 1


class Order(pydantic.BaseModel):
    number: int = pydantic.Field(alias="id")
    colour: Colour = Colour.RED
    items: list[Item] = []

    @pydantic.field_validator("number")
    @classmethod
    def not_the_same_twice(cls, number):
        return number + 100

    def summary(self):
        return f"{self.number}: {len(self.items)}"


PLAIN = [
    *(None, True, -0.0, float("inf"), 2**200, 1 + 2j, "caf\udce9\ud83d\ude00", "é" * 9_000, b"\0", bytearray(b"a")),
    *((1, [2, {3}]), frozenset({1}), {1: 2, (3,): 4}, {"list": ["tuple"]}, range(1, 9, 2), deque([1], 3)),
    *(Counter("aab"), OrderedDict(a=1), defaultdict(list, a=[1]), Decimal("1.10"), Fraction(1, 3), Path("/a/b")),
    *(dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), dt.date(2024, 2, 29)),
    *(dt.time(1, 2, tzinfo=dt.UTC), dt.timedelta(-1, 5), uuid.UUID(int=7), re.compile("a+", re.I), list[int | None]),
    *(Colour.RED, Pair(1), Item(2.0), Order(id=1, items=[Item(1.0)]), AIMessage("hi", id="1"), Order, int),
]
ARRAYS = [
    *(np.arange(6, dtype=">i2").reshape(2, 3).T, np.array(["a", "bc"]), np.array([[1], None], dtype=object)),
    *(np.float32(1.5), np.array(["2024-01-01"], "M8[D]"), np.zeros(2, [("a", "i4"), ("b", "f8", 2)]), np.empty((0, 3))),
    np.ma.array([1, 2], mask=[0, 1]),
]
FRAME = pd.DataFrame(
    {
        "number": [1.5, np.nan],
        "text": ["a", None],
        "mixed": pd.Series([[1], "b"], dtype=object),
        "nullable": pd.array([1, None], "Int64"),
        "kind": pd.Categorical(["x", "y"], ordered=True),
        "when": pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
        "span": pd.to_timedelta([1, 2], "s"),
        "month": pd.period_range("2024-01", periods=2, freq="M"),
        "bin": pd.cut([1, 5], [0, 2, 9]),
    }
)
FRAMES = [
    FRAME,
    FRAME.set_index(["kind", "month"]),
    FRAME.set_index("when")[["span", "span"]],
    FRAME[:0],
    pd.DataFrame(),
]


def test_values_cross_in_both_directions_as_they_were():
    series = pd.Series([1, 2], pd.date_range("2024-01-01", periods=2), name="daily")
    image, moment = Image.new("RGB", (2, 3), "red"), pd.Timestamp("2024-01-01 00:00:00.000000001", tz="UTC")
    values = {"plain": PLAIN, "arrays": ARRAYS, "frames": FRAMES, "rest": [series, image, moment]}
    back = run(["return echo(values)"], inputs={"values": values, "echo": lambda value: value}, exec_timeout=100)
    assert [(type(v), repr(v)) for v in back["plain"]] == [(type(v), repr(v)) for v in PLAIN]
    assert [(v.dtype, repr(v)) for v in back["arrays"]] == [(v.dtype, repr(v)) for v in ARRAYS]
    for got, sent in zip(back["frames"], FRAMES, strict=True):
        pd.testing.assert_frame_equal(got, sent)
    pd.testing.assert_series_equal(back["rest"][0], series)
    assert back["rest"][1:] == [image, moment]


def test_the_users_classes_work_in_the_worker():
    code = """
made = Item(8.0)
order.items.append(made)
try: Item(1.0, count=0)
except ValueError as error: refusal = str(error)
match order.colour:
    case Colour.RED: loud = order.colour.loud()
dumped = Order(id='5').model_dump(by_alias=True)
return made, made.total(), made.label, refusal, loud, order.summary(), dumped['id'], Row(name='a')
"""
    inputs = {"order": Order(id=1), "Item": Item, "Order": Order, "Colour": Colour, "Row": Row}
    expected = (Item(8.0), 11.0, '["new"]', "count must be positive", "RED!", "101: 1", 105, {"name": "a"})
    assert run([code], inputs=inputs) == expected
    assert inputs["order"].items == []


def test_a_tools_error_can_be_caught_by_its_class_and_comes_back_as_itself():
    class Declined(LookupError):
        def __init__(self, card):
            super().__init__(f"card {card} was declined")
            self.status = 402

    declined = Declined(7)

    def pay():
        raise declined

    catch = "import json\ntry: parse('{')\nexcept json.JSONDecodeError as e: print('at', e.pos)\n"
    llm = Script(
        [catch + "try: pay()\nexcept Declined as e: print(e, e.status)", "try: pay()\nexcept LookupError: raise"]
    )
    with pytest.raises(Declined) as caught:
        run(llm, inputs={"pay": pay, "Declined": Declined, "parse": json.loads})
    assert caught.value is declined
    assert llm.printed() == "at 1\ncard 7 was declined 402\n"


def test_an_error_of_model_codes_own_class_keeps_its_name_and_base():
    with pytest.raises(KeyError, match="gone") as caught:
        run(["class Missing(KeyError): pass\nraise Missing('gone')"])
    assert type(caught.value).__name__ == "Missing"


def test_a_tools_generator_and_context_manager_work():
    seen = []

    @contextlib.contextmanager
    def transaction():
        try:
            yield "tx"
        except KeyError:
            seen.append("rolled back")

    code = "with transaction() as tx:\n    {}['k']\nreturn tx, list(pages())"
    assert run([code], inputs={"transaction": transaction, "pages": lambda: (n for n in (1, 2))}) == ("tx", [1, 2])
    assert seen == ["rolled back"]


class Price(pydantic.BaseModel):
    cents: int
    note: str = ""
    link: pydantic.HttpUrl | None = None
    _cache: int = 0

    @pydantic.field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return 100 * euros


def test_a_changed_model_keeps_its_other_fields_and_its_private_state():
    price = Price(cents=1, link="http://shop.test/tea")
    price._cache = 5
    code = "return price.model_copy(update={'note': f'{price.link}'}), price.model_dump(mode='json')['link']"
    back, link = run([code], inputs={"price": price})
    assert (back.cents, back.note, back._cache, link) == (100, "http://shop.test/tea", 5, "http://shop.test/tea")


def test_attributes_that_are_not_fields_cross_too():
    @dataclass
    class Square:
        side: int

        def __post_init__(self):
            self._area = self.side**2

    class Planet(enum.Enum):
        EARTH = (1, 2)

        def __init__(self, moons, poles):
            self.moons = moons

    inputs = {"square": Square(2), "Square": Square, "planet": Planet.EARTH}
    area, made, moons = run(["return square._area, Square(3), planet.moons"], inputs=inputs)
    assert (area, made._area, moons) == (4, 9, 1)


def test_what_a_library_gives_is_readable_or_says_that_it_is_not():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        row = database.execute("select 1 as n").fetchone()
    values = [row, re.match("(a)b", "ab"), ChainMap({"k": 1}), array.array("i", [7]), ip_address("127.0.0.1"), object()]
    code = "row, match, chain, numbers, address, odd = get()\nprint(dict(row), match[1], chain, numbers[0], address)\n"
    llm = Script([code + "f'{odd}'", "return 0"])
    run(llm, inputs={"get": lambda: values})
    assert "{'n': 1} a {'k': 1} 7 127.0.0.1" in llm.shown()
    assert "can only be passed to a tool" in llm.shown()


def test_a_tool_can_take_a_generator_a_named_tuple_and_a_skill_from_another_sandbox():
    code = (
        "import collections\nP = collections.namedtuple('P', 'x')\nreturn add(n for n in range(4)), x_of(P(2)), skill()"
    )
    inputs = {"add": lambda numbers: sum(numbers), "x_of": lambda point: point.x, "skill": run(["return lambda: 1"])}
    assert run([code], inputs=inputs) == (6, 2, 1)


def test_a_function_inside_data_can_be_called():
    table = {"root": math.sqrt, "own": functools.partial(rounded, 1.234)}
    assert run(["return table['root'](4), table['own']()"], inputs={"table": table}) == (2.0, 1.23)


def test_a_value_that_holds_itself_is_refused_by_name():
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match=r"input loop.*holds itself"):
        run(["return 0"], inputs={"loop": loop})
    llm = Script(["loop = []\nloop.append(loop)\nreturn loop", "return 0"])
    run(llm)
    assert "cannot leave the REPL" in llm.shown()


def test_an_object_of_model_codes_own_class_arrives_with_its_attributes():
    point = run(["import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int\nreturn Point(3)"])
    assert (point.x, repr(point)) == (3, "Point(x=3)")


def test_a_skill_is_saved_with_its_helpers_and_with_its_tools_by_name(tmp_path):
    steps = ["RATE = 2\ndef helper(n): return fetch(n) * RATE", "return {'skill': lambda n: helper(n) + 1}"]
    skills = run(steps, inputs={"fetch": lambda n: 0})
    assert save_skills(tmp_path / "skills.py", instructions="Be brief.", skills=skills) == ["fetch"]
    loaded = load_skills(tmp_path / "skills.py", fetch=lambda n: n)
    assert (loaded["instructions"], loaded["skills"]["skill"](3)) == ("Be brief.", 7)


def test_inside_the_tree_objects_pass_by_reference():
    root = """
class Tally:
    "Counts things."
    def bump(self): self.n = 1
tally, rows, loop, large = Tally(), [1], [], list(range(10**6))
loop.append(loop)
back = invoke('child', tally=tally, rows=rows, loop=loop, large=large)
return tally.n, rows, shared, [a is b for a, b in zip(back, (tally, rows, loop, large))]
"""
    llm = Script(
        {"root": root, "child": "tally.bump()\nrows.append(2)\nshared.append(3)\nreturn tally, rows, loop, large"}
    )
    with scope(shared=[]):
        assert run(llm) == (1, [1, 2], [3], [True] * 4)
    assert all(
        part in llm.text() for part in ("tally.bump()", "Counts things", "rows: list of 1 item", "1,000,000 items")
    )


def test_hooks_see_a_childs_inputs_and_check_its_result():
    class Inputs(Hook):
        seen = ()

        def on_invoke_enter(self, event):
            self.seen += ((event.inputs.get("rows"), fingerprint(event.inputs.get("skill"))),)

    root = (
        "a = invoke('child', rows=[1], skill=lambda: 1)\nb = invoke('child', rows=[1], skill=lambda: 2)\nreturn [a, b]"
    )
    script = {"root": root, "child": ["return 'x' * 2_000_000", "return rows"]}
    with Inputs() as hook, ValidateReturn(lambda value: not isinstance(value, str)):
        assert run(script) == [[1], [1]]
    (_, _), (rows, first), (_, second) = hook.seen
    assert rows == [1]
    assert first != second


def test_a_child_can_be_asked_for_a_class_that_model_code_wrote():
    root = """
import dataclasses
@dataclasses.dataclass
class Point:
    x: int
points = invoke(ReturnType(list[Point]), task='child')
return [point.x for point in points if isinstance(point, Point)]
"""
    llm = Script({"root": root, "child": ["return [Point('a')]", "return [Point(1), Point(2)]"]})
    assert run(llm, ReturnType(list[int]), exec_timeout=100) == [1, 2]
    assert "class Point" in llm.text(1)
    assert "not accepted" in llm.shown()


@pytest.mark.parametrize("earlier", ["prev_history + __history__", "[e for e in [*prev_history, *__history__][1:]]"])
def test_a_history_and_a_large_input_cross_once_however_many_hand_overs(monkeypatch, earlier):
    crossed = []
    send, receive = WorkerProcess.send, WorkerProcess.receive
    monkeypatch.setattr(WorkerProcess, "send", lambda self, data: send(self, crossed.append(data) or data))
    monkeypatch.setattr(WorkerProcess, "receive", lambda *args: crossed.append(data := receive(*args)) or data)
    hand_over = f"return invoke(task=task, log=log, prev_history={earlier})"
    steps = ["pass"] * 20 + ["print('x' * 4_000_000)"] + [hand_over] * 20
    last = "return len(log), sum(len(entry.repl_output) for entry in prev_history)"
    assert run([*steps, last], inputs={"log": "y" * 4_000_000}) == (4_000_000, 4_000_001)
    # The input goes in, and the output comes out and goes back in as history.
    assert 12_000_000 < sum(map(len, filter(None, crossed))) < 12_500_000
