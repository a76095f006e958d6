import collections
import dataclasses
import datetime
import decimal
import enum
import os
import re
import sqlite3
import subprocess
import sys
import threading
import types
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from jaz_adapters import ConfigOverride, History, HistoryEntry, invoke
from jaz_adapters.fingerprint import Fingerprinter, fingerprint
from jaz_adapters.llm import MockLLM


@dataclasses.dataclass
class Point:
    x: object


class Order(pydantic.BaseModel):
    tags: set[str]


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Bare:
    def __init__(self, held):
        self.held = held


class Slotted:
    __slots__ = ("held",)

    def __init__(self, held):
        self.held = held


class Client(Bare):
    def fetch(self, url): ...


def ring(label):
    first = {"label": label}
    first["next"] = {"next": first}
    return first


def written(code):
    return invoke(ConfigOverride(llm=MockLLM([code])), task="write")


def distinct_values():
    yield from (None, True, 1, 1.0, "1", b"1", 1j, "None", "\ud800", 10**5000, [10**5000] * 9, float("nan"))
    yield from ([], (), {}, set(), ["a", "b"], ["b", "a"], ["ab"], [["a"], "b"], {"a", "b", "c"}, {"a": "b"})
    yield from ({"b": "a"}, {1: [2]}, {frozenset("abc"): 1}, list(range(99)), [*range(98), 0], range(3), range(4))
    yield from (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1), collections.deque("ab"))
    yield from (Point(1), Point({"x", "y"}), Order(tags={"a", "b"}), Order(tags={"a"}), Colour.RED, Colour.BLUE)
    yield from (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), decimal.Decimal(1), decimal.Decimal(2))
    yield from (uuid.UUID(int=1), uuid.UUID(int=2), Path("a"), Path("b"), re.compile("a"), re.compile("b"))
    yield from (Bare(1), Bare(2), Slotted(1), Slotted(2), types.SimpleNamespace(a={"x", "y"}), Client(1), Point, re)
    yield from (np.zeros(5000), np.eye(1, 5000, 2500)[0], np.zeros((2, 2500)), np.array([{"x", "y"}, 1]), np.int8(1))
    yield from (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0]), pd.Series([1]), pd.Series([2]))
    yield from (pd.DataFrame({"a": [1, "x"]}), pd.DataFrame({"a": ["1", "x"]}), pd.DataFrame({"b": [1, "x"]}))
    yield from (pd.DataFrame({"a": [1, "x"]}, index=[5, 6]), ValueError("a"), ValueError("b"), ring(1), ring(2))
    yield from (History(), History([HistoryEntry("a", "b")]), History([HistoryEntry("ab")]), HistoryEntry("a", "b"))
    yield from (object(), threading.Lock(), (n for n in "ab"), HumanMessage("a"), HumanMessage("b"), AIMessage("a"))
    yield from written("return [lambda x: x + 1, lambda x: x - 1, lambda x: lambda: x]")
    yield from written("def make(n):\n    return lambda: n\nreturn make(1), make(2)")
    yield from (written(f"rate = {rate}\ndef f(x):\n    return f(x) * rate\nreturn f") for rate in (1, 2))
    yield from written("class A:\n    def __init__(s, n): s.n = n\n    def go(s): pass\nreturn A(1), A(2), A(1).go")


def test_different_values_differ_and_equal_ones_agree():
    values = list(distinct_values())
    digests = list(map(fingerprint, values))
    assert [value for value, digest in zip(values, digests, strict=True) if digests.count(digest) > 1] == []
    assert digests == list(map(fingerprint, distinct_values()))


def test_another_process_with_another_hash_seed_agrees():
    code = f"from {__name__} import *; print(*map(fingerprint, distinct_values()))"
    root, environment = Path(__file__).parents[2], os.environ | {"PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, env=environment, text=True)
    assert printed.split() == list(map(fingerprint, distinct_values()))


SHARED = [1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": 1, "b": [2]}, {"b": [2], "a": 1}),
        ([SHARED, SHARED], [[1], [1]]),
        (np.arange(6).reshape(2, 3).T, np.array([[0, 3], [1, 4], [2, 5]])),
        (Client("old key"), Client("new key")),
        (HumanMessage("hi", id="1"), HumanMessage("hi", id="2")),
        (HistoryEntry("f", "<function f at 0x7f0000000001>"), HistoryEntry("f", "<function f at 0x7f0000000002>")),
    ],
)
def test_what_makes_no_difference(one, other):
    assert fingerprint(one) == fingerprint(other)


def test_tools_count_by_bound_name_and_signature():
    def first(query: str, key="a"): ...
    def second(query: str, key="b"): ...
    def third(query: int, key="a"): ...

    digests = [Fingerprinter().of_inputs({"search": tool}) for tool in (first, second, third)]
    assert digests[0] == digests[1] != digests[2]
    assert fingerprint([first]) != fingerprint([second])


def test_deep_wide_and_awkward_values_finish():
    deep, doubled, nodes = [], [], [[] for _ in range(50)]
    for _ in range(20_000):
        deep = [deep]
    for _ in range(200):
        doubled = [doubled, doubled]
    for node in nodes:
        node += nodes
    connection, items = sqlite3.connect(":memory:"), iter([1, 2])
    connection.close()
    assert len({fingerprint(value) for value in (deep, deep[0], doubled, nodes, connection, items)}) == 6
    assert list(items) == [1, 2]


def test_a_growing_history_is_read_once(monkeypatch):
    read, history, fingerprinter = [], History(), Fingerprinter()
    monkeypatch.setattr("jaz_adapters.fingerprint.without_addresses", lambda text: read.append(text) or text)
    for number in range(300):
        history += [HistoryEntry("step", str(number))]
        digest = fingerprinter.of(history)
    assert len(read) == 300
    assert digest == fingerprint(history)
    edited = History([history[0], HistoryEntry("other"), *history[2:]])
    assert fingerprinter.of(edited) == fingerprint(edited) != digest
