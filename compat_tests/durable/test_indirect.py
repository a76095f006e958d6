"""Effects and values that a step reaches by less direct ways than a call. Models are scripted."""

import functools
import itertools
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID, uuid4

import httpx
import pydantic
import pytest

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.exceptions import DivergenceError, JournalError
from jaz_adapters.hooks import ReturnType
from jaz_adapters.repl import variables

from ..scripted import Script
from .threads import Invoking, Thread, approve, one_node

EVERYTHING = {"allowed_imports": ["*"]}


def resumed(code, result, inputs=dict):
    return Invoking([code, f"approve()\nreturn {result}"], inputs, repl=EVERYTHING).through_a_pause()


@pytest.mark.parametrize("shape", ["property", "cached", "slot", "proxy"])
def test_a_call_through_a_property_or_proxy_is_made_once(shape):
    sent = []

    class Messages:
        def get(self):
            sent.append(1)
            return "sent"

    class Slotted:
        __slots__ = ("messages",)

        def __init__(self):
            self.messages = Messages()

    client = {
        "property": type("Client", (), {"messages": property(lambda self: Messages())}),
        "cached": type("Client", (), {"messages": functools.cached_property(lambda self: Messages())}),
        "slot": Slotted,
        "proxy": type(
            "Client",
            (),
            {"__getattr__": lambda self, name: {"messages": Messages}.get(name, lambda: getattr(0, name))()},
        ),
    }[shape]
    code = "first = client.messages.get()\nalias = client.messages\nsecond = alias.get()\nplain = {'a': [1]}['a'][0]"
    assert resumed(code, "first, second, plain", lambda: {"client": client()}) == ("sent", "sent", 1)
    assert sent == [1, 1]


def test_items_and_properties_are_journalled():
    log, ids = [], itertools.count(7)

    class Store:
        next_id = property(lambda self: next(ids), lambda self, value: log.append(value))

        def __getitem__(self, key):
            return len(log)

        def __setitem__(self, key, value):
            log.append((key, value))

    code = "kv['a'] = 1\nkv['a'] += 5\nkv.next_id = 0\nkv.plain = kv.next_id"
    assert resumed(code, "kv.plain, kv.next_id", lambda: {"kv": Store()}) == (7, 8)
    assert log == [("a", 1), ("a", 6), 0]


class Cart:
    def __init__(self):
        self._items = []

    def items(self):
        return self._items

    def add(self, item):
        self._items.append(item)

    def total(self):
        return sum(self._items)


@pytest.mark.parametrize("outlives", [False, True])
def test_a_result_that_is_part_of_its_object_stays_so(outlives):
    cart = Cart()
    code = "held = cart.items()\ncart.add(5)\ncart.items().append(7)\ncart.add(1)"
    assert resumed(code, "sum(held), cart.total()", lambda: {"cart": cart if outlives else Cart()}) == (13, 13)


def test_a_journal_does_not_change_what_live_code_gives():
    def drive(generator):
        next(generator)
        return generator.send(5)

    code = """
import time, numpy as np, pandas as pd
def echo():
    yield (yield)
np.random.seed(0)
drawn = list(pd.Series(range(100)).sample(3))
return 0 < deadline - time.monotonic() <= 600, drawn, str(pd.Timestamp.utcnow().tz), drive(echo())
"""
    run = Invoking([code], lambda: {"deadline": time.monotonic() + 600, "drive": drive}, repl=EVERYTHING)
    run.start()
    assert run.result == (True, [26, 86, 2], "UTC", 5)
    with pytest.raises(JournalError, match="the call of drive in step 0 sent to a generator"):
        resumed("def echo():\n    yield (yield)\ndrive(echo())", "1", lambda: {"drive": drive})


def test_the_monotonic_clock_goes_on_from_another_machines(monkeypatch):
    run = Invoking(["import time\nstart = time.perf_counter()", "approve()\nreturn time.perf_counter() - start"])
    run.start()
    monkeypatch.setattr(time, "perf_counter", lambda real=time.perf_counter: real() - 1e6)
    run.resume("yes")
    assert 0 <= run.result < 1_000


class Order(pydantic.BaseModel):
    number: int = pydantic.Field(default_factory=itertools.count().__next__)


def stamp():
    return datetime.now(UTC).isoformat()


@dataclass
class Ticket:
    tags: list
    id: UUID = field(default_factory=uuid4)
    at: datetime = field(default_factory=datetime.now)


class Line(pydantic.BaseModel):
    id: str = pydantic.Field(default_factory=lambda: uuid4().hex)
    at: str = pydantic.Field(default_factory=lambda: stamp())


class Basket(pydantic.BaseModel):
    lines: list[Line] | None


def test_a_class_of_the_users_gets_the_same_defaults_again():
    kept = []
    code = """
tags = []
made = Ticket(tags), Line(), Basket(lines=[{}]), Basket.model_validate({'lines': [{}]})
tags.append('shared')
keep(repr(made))
"""
    inputs = {"Ticket": Ticket, "Line": Line, "Basket": Basket, "keep": lambda text: kept.append(text)}
    made, later = resumed(code, "made, Ticket([])", lambda: inputs)
    assert (kept, type(made[0]), made[0].tags) == ([repr(made)], Ticket, ["shared"])
    assert later.id != made[0].id


OWN_TYPE = """
import dataclasses, uuid
@dataclasses.dataclass
class Own:
    id: uuid.UUID = dataclasses.field(default_factory=lambda: uuid.uuid4())
"""


@pytest.mark.parametrize(("name", "fields"), [("Line", {}), ("Order", {}), ("Ticket", {"tags": []}), ("Own", {})])
def test_a_result_that_was_converted_gets_the_same_defaults_again(name, fields):
    kept = []
    code = f"{OWN_TYPE}(made,) = invoke(ReturnType(list[{name}]), task='child')\nkeep(repr(made))"
    script = {"root": [code, f"approve()\nreturn repr(made), type(made) is {name}"], "child": f"return [{fields}]"}
    inputs = {"Line": Line, "Order": Order, "Ticket": Ticket, "keep": lambda text: kept.append(text)}
    assert Invoking(script, lambda: inputs, repl=EVERYTHING).through_a_pause() == (*kept, True)


def test_the_nodes_own_code_gets_the_same_converted_result_again():
    seen = []

    def node(state):
        seen.append(invoke(ReturnType(Line), ConfigOverride(llm=Script(["return {}"])), task="root"))
        approve()

    run = Thread(one_node(node))
    run.start()
    run.resume("yes")
    assert seen == [seen[0]] * 2


@pytest.mark.parametrize(
    ("steps", "step"),
    [
        (["v = Order()", "approve()"], 0),
        (["v = []", "v.append(Order())", "approve()"], 1),
        (["v = [{'n': n} for n in range(5000)]", "v[2500]['n'] = Order().number", "print(len(v))", "approve()"], 1),
        (["import numpy\nv = numpy.zeros(500_000)", "v[250_000] = Order().number + 1", "approve()"], 1),
        (["v = []\ndef add(): v.append(Order())", "add()", "approve()"], 1),
        (["v = Order().number\napprove()\nreturn v"], 0),
        (["given.append(Order())", "approve()"], 0),
    ],
    ids=["assigned", "in place", "in the middle", "array", "by a function", "in the paused step", "input"],
)
def test_a_variable_that_comes_out_differently_stops_the_resume(steps, step, monkeypatch):
    monkeypatch.setattr(variables, "_CREDIT", 1e9)  # However slow the machine.
    with pytest.raises(DivergenceError, match=f"step {step} has another value than before in (v|given)"):
        Invoking(steps, lambda: {"Order": Order, "given": []}, repl=EVERYTHING).through_a_pause()


def test_a_variable_that_is_costly_to_digest_waits_its_turn(monkeypatch):
    now, digested = [0.0], []
    monkeypatch.setattr(variables, "monotonic", lambda: now[0])
    monkeypatch.setattr(variables, "thread_time", lambda: len(digested))  # Each digest takes a second.
    monkeypatch.setattr(variables.Variables, "_digest", lambda self, value: digested.append(now[0]) or "0")
    run = Invoking(
        ["v = []", *["v.append(wait())"] * 12, "return 1"], lambda: {"wait": lambda: now.insert(0, now[0] + 10)}
    )
    run.start()
    assert digested == [0, 50, 100]


def test_an_array_that_is_filled_call_by_call_is_no_divergence():
    code = "import numpy as np\nnp.random.rand(50)\nv = np.empty(50)\nfor n in range(3): v[n] = seed()"
    assert resumed(code, "v.sum()", lambda: {"seed": lambda: 1}) == 3


def test_a_nan_comes_back_with_its_sign():
    inputs = {"nan": lambda: -float("nan")}
    assert resumed("import numpy as np\nv = np.array([nan()])", "bool(np.signbit(v[0]))", lambda: inputs)


def test_what_a_step_left_when_its_time_ran_out_is_no_divergence():
    steps = ["n = 0\nwhile True: n += 1", "approve()\nn = 5\nreturn n"]
    assert Invoking(steps, repl={"exec_timeout": 0.3}).through_a_pause() == 5


def test_a_folder_that_the_step_made_is_no_error_the_second_time(tmp_path):
    code = "(folder / 'out').mkdir()\ntry: folder.mkdir()\nexcept FileExistsError: was_there = True"
    assert resumed(code, "was_there", lambda: {"folder": tmp_path}) is True


def test_what_an_exception_held_is_there_or_stops_the_resume():
    def fetch():
        raise httpx.HTTPStatusError("409", request=httpx.Request("GET", "/"), response=httpx.Response(409))

    inputs = {"fetch": fetch, "check": lambda: Order(number="many")}
    code = "try: check()\nexcept ValueError as e: kind = e.errors()[0]['type']\ntry: fetch()\nexcept Exception: pass"
    assert resumed(code, "kind", lambda: inputs) == "int_parsing"
    with pytest.raises(JournalError, match=r"reads \._request of a HTTPStatusError"):
        resumed("try: fetch()\nexcept Exception as e: getattr(e, 'request', None)", "1", lambda: inputs)


def test_a_printed_traceback_is_no_divergence():
    def fail():
        try:
            {}.pop("inner")
        except KeyError as error:
            raise ValueError("outer") from error

    code = "import traceback\ntry: fail()\nexcept ValueError: print(traceback.format_exc())"
    assert resumed(code, "1", lambda: {"fail": fail}) == 1
