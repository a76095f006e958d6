"""Results come back as they were."""

import array
import enum
import io
import json
import re
import sqlite3
import subprocess
import sys
import threading
import uuid
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from time import gmtime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import pandas as pd
import pydantic
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, Overwrite, Send

from jaz_adapters import History, HistoryEntry
from jaz_adapters.journal.codec import CodecError, decode, encode
from jaz_adapters.journal.records import from_batch, to_batch

from .threads import Counted, Invoking

Point = namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = (1, 0, 0)


@dataclass(frozen=True, slots=True)
class Line:
    points: tuple
    length: int = field(init=False, default=0)

    def __post_init__(self):
        object.__setattr__(self, "length", len(self.points))


class Order(pydantic.BaseModel):
    model_config = {"extra": "allow"}
    number: int
    when: datetime | None = None
    link: pydantic.HttpUrl | None = None
    _secret: str = "kept"

    @pydantic.field_validator("number")
    @classmethod
    def doubled(cls, number):
        return 2 * number


class Declined(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code = code


def stored_and_read(value):
    return decode(from_batch(to_batch(0, 0, [[encode(value)]]))[2][0][0])


VALUES = [
    *[None, True, -0.0, float("inf"), 2**70, 1 + 2j, "\ud83d\ude00 \0 é", b"\xff", bytearray(b"a"), range(1, 9, 2)],
    *[(1, [2, (3,)]), {1, 2}, frozenset({(1, 2)}), {(1, 2): {3: None}}, ["list", 1], Point(1, (2,)), Colour.RED],
    *[Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1]), deque([1], 3), array.array("d", [1.5])],
    *[datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")), datetime(2026, 1, 1, tzinfo=UTC)],
    *[date(2026, 1, 2), time(1, 2, tzinfo=timezone(timedelta(hours=2), "x")), timedelta(-1, 2, 3)],
    *[datetime(2026, 1, 1, tzinfo=zone) for zone in (tz.tzutc(), tz.tzlocal(), tz.tzoffset("x", 7200))],
    *[Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), Path("a/b"), re.compile("a", re.I), SimpleNamespace(a=(1,))],
    *[Line((Point(1, 2),)), Order(number=2, when="2026-01-01T00:00:00+02:00", link="https://example.com", more={1})],
    *[AIMessage("hi", id="1"), Document("text", metadata={"page": (1, 2)}), History([HistoryEntry("a", "b")])],
    *[Command(update={"a": Overwrite([1])}, goto=[Send("node", {"b": 1})]), np.float32(1.5), np.str_("a"), pd.NA],
    *[pd.Timestamp("2026-01-01 00:00:00.000000001", tz="Europe/Paris"), pd.Timedelta(1, "ns")],
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was(value):
    back = stored_and_read(value)
    assert (type(back), repr(back)) == (type(value), repr(value))
    assert back is pd.NA or back == value


def test_an_int_too_long_to_print():
    assert stored_and_read(-(10**5000)) == -(10**5000)


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.datetimes()
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        scalars | st.frozensets(st.integers(0, 7)),
        lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(scalars, inner),
        max_leaves=10,
    )
)
def test_any_nesting_of_plain_values(value):
    assert stored_and_read(value) == value


def test_arrays_and_tables():
    for cells in (
        np.arange(6).reshape(2, 3).T,
        np.array([[1], "a", None], object),
        np.zeros(2, [("a", "i2"), ("b", "f8")]),
    ):
        np.testing.assert_array_equal(stored_and_read(cells), cells, strict=True)
    frame = pd.DataFrame(
        {
            "text": ["a", None],
            "kind": pd.Categorical(["x", "y"], ["y", "x", "z"], ordered=True),
            "count": pd.array([1, None], "Int64"),
            "when": pd.date_range("2026-01-01", periods=2, tz="Europe/Paris"),
            "any": pd.Series([(1,), "b"], dtype=object),
            "month": pd.period_range("2026-01", periods=2, freq="M"),
            "band": pd.cut([1, 9], 2),
            3: [1.5, np.nan],
        }
    )
    by_day = frame.set_axis(pd.date_range("2026-01-01", periods=2, name="day"))
    for table in (
        frame,
        frame.set_index(["text", "kind"]),
        by_day,
        frame.set_index("month"),
        frame.iloc[:0],
        frame[[]],
    ):
        pd.testing.assert_frame_equal(stored_and_read(table), table)
    pd.testing.assert_series_equal(stored_and_read(by_day["kind"]), by_day["kind"])


def test_a_columns_own_array():
    for cells in (pd.Series(["a", "b", "a"]).unique(), pd.Categorical(["x"], ["y", "x"]), pd.array([1, None], "Int64")):
        pd.testing.assert_series_equal(pd.Series(back := stored_and_read(cells)), pd.Series(cells))
        assert type(back) is type(cells)


def test_a_finished_process():
    assert vars(stored_and_read(done := subprocess.CompletedProcess(["ls"], 0, b"a"))) == vars(done)


def test_tuples_with_hidden_fields(tmp_path):
    moment, status = stored_and_read(given := (gmtime(0), tmp_path.stat()))
    assert ((moment, status), moment.tm_zone, status.st_mtime_ns) == (given, given[0].tm_zone, given[1].st_mtime_ns)


def test_a_date_in_pytzs_utc():
    zone = pytest.importorskip("pytz").UTC
    assert stored_and_read(datetime(2026, 1, 1, tzinfo=zone)).tzinfo is zone


def test_a_row_of_sqlites():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        row = connection.execute("""SELECT 1 AS id, 'a' AS 'say "x"', count(*)""").fetchone()
    back = stored_and_read(row)
    assert (back, back["ID"], back.keys()) == (row, 1, row.keys())


def test_shared_and_circular_parts_stay_so():
    shared = [1]
    node = SimpleNamespace(a=shared, b=(shared,))
    node.itself = node
    back = stored_and_read(node)
    assert back.a is back.b[0]
    assert back.itself is back


def raised(function):
    with pytest.raises(Exception) as caught:
        function()
    return caught.value


REQUEST = httpx.Request("GET", "http://localhost/")


@pytest.mark.parametrize(
    "error",
    [
        KeyError("a"),
        FileNotFoundError(2, "No such file", "a.txt"),
        Declined("visa", code=51),
        ValueError(threading.Lock()),
        ExceptionGroup("two", [KeyError(1), ValueError(2)]),
        httpx.HTTPStatusError("503", request=REQUEST, response=httpx.Response(503)),
        raised(lambda: json.loads("{")),
        raised(lambda: b"\xff".decode()),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_keeps_its_class_and_text(error):
    back = stored_and_read(error)
    assert isinstance(back, type(error))
    assert (type(back).__name__, str(back)) == (type(error).__name__, str(error))
    assert [getattr(back, name, 0) for name in ("code", "filename", "pos")] == [
        getattr(error, name, 0) for name in ("code", "filename", "pos")
    ]


def test_an_exception_whose_class_cannot_be_made_gets_a_look_alike():
    error = raised(lambda: Order(number="many"))
    back = stored_and_read(error)
    assert isinstance(back, ValueError)
    assert (type(back).__name__, str(back)) == ("ValidationError", str(error))


@pytest.mark.parametrize(
    "value",
    [len, lambda: 1, iter([1]), io.StringIO(), threading.Lock(), Counted(), object(), re.match("a", "a"), {}.keys()],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_data_is_refused(value):
    with pytest.raises(CodecError):
        encode([value])


def test_a_stored_class_name_imports_nothing():
    with pytest.raises(CodecError, match="this:Thing, is not loaded"):
        decode(["object", "this:Thing", None, None, ["dict"]])
    assert "this" not in sys.modules


def test_a_resumed_step_gets_them_from_an_encrypted_saver(tmp_path):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 32)
    connection = sqlite3.connect(tmp_path / "db", check_same_thread=False)
    counted, values = Counted(), [(1, 2), {3}, 2**70, Order(number=1), "a very private result"]
    script = ["got = get()  # a very private reply", "approve()\nreturn got"]
    run = Invoking(script, lambda: {"get": counted.tool(lambda: values)}, saver=SqliteSaver(connection, serde=serde))
    assert (run.through_a_pause(), len(counted.calls)) == (values, 1)
    connection.close()
    assert b"very private" not in (tmp_path / "db").read_bytes()


def test_classes_made_in_a_function_or_a_step_are_found():
    @dataclass
    class Local:
        number: int

    code = "from dataclasses import dataclass\n@dataclass\nclass Own:\n    n: int\nown, local = copy_of(Own(1)), make()"
    inputs = {"make": lambda: Local(2), "copy_of": lambda value: type(value)(value.n)}
    run = Invoking([code, "approve()\nreturn own == Own(1), local"], lambda: inputs)
    assert run.through_a_pause() == (True, Local(2))
