"""The host's decoder, on seeded random values and on damaged messages."""

import copy
import datetime as dt
import random
import sys
import warnings
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from jaz_adapters import HistoryEntry
from jaz_adapters.exceptions import BoundaryError
from jaz_adapters.fatal import is_fatal
from jaz_adapters.repl.isolated.host_decoder import HostDecoder
from jaz_adapters.repl.isolated.lending import Loans
from jaz_adapters.repl.isolated.mirrors import Mirrors
from jaz_adapters.repl.isolated.wire import LARGEST_MESSAGE, REPLY, Body, Frame, FrameReader
from jaz_adapters.repl.isolated.worker_values import WorkerEncoder


@dataclass
class Known:
    value: object


@dataclass
class Unknown:
    def __new__(cls):
        raise AssertionError("The host built a class that it never sent.")


def encoded(value):
    mirrors = Mirrors()
    mirrors.numbers[Known] = 1
    encoder = WorkerEncoder(mirrors, {})
    return encoder.outgoing(encoder.encode(value)).body


def decoded(body):
    loans = Loans()
    loans.define(Known, lambda number: None)
    connection = SimpleNamespace(loans=loans, link=SimpleNamespace(freed=[]))
    decoder = HostDecoder(Frame(REPLY, 1, 1, body), SimpleNamespace(connection=connection, shelves={}))
    return decoder.read_list(decoder.parts)


def random_key(rng):
    text = "".join(rng.choices('a"\\[]{}\0é\ud800😀', k=rng.choice([0, 1, 9, 3_000])))
    moment = dt.datetime(2024, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=rng.random() * 1e8)
    number = rng.getrandbits(rng.choice([1, 63, 64, 200])) * rng.choice([1, -1])
    return rng.choice(
        [None, True, number, rng.random(), text, rng.randbytes(5), moment, Decimal(number), (number, text)]
    )


def random_value(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return random_key(rng)
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    keys = [random_key(rng) for _ in items]
    named = {str(key): item for key, item in zip(keys, items, strict=True)}
    return rng.choice([items, tuple(items), set(keys), dict(zip(keys, items, strict=True)), named, Known(items)])


@pytest.mark.parametrize("seed", range(5))
def test_a_value_comes_back_equal_however_the_stream_is_cut(seed):
    rng = random.Random(seed)
    values = [random_value(rng) for _ in range(100)]
    stream = b"".join(Frame(REPLY, 1, 1, encoded(value)).pack() for value in values)
    reader, back, start = FrameReader(is_bounded=True), [], 0
    while start < len(stream):
        reader.feed(stream[start : (start := start + rng.choice([1, 30, 5_000]))])
        while frame := reader.take():
            back += decoded(frame.body)
    assert back == values


FRAME = pd.DataFrame({"a": [1.5], "b": pd.Categorical(["x"]), "c": pd.date_range("2024", periods=1, tz="UTC")})
RICH = [FRAME, np.zeros((2, 2)), np.zeros(1, [("a", "i4")]), OSError(2, "gone"), HistoryEntry("a"), list[int], len]
TAGS = [name.removeprefix("read_") for name in dir(HostDecoder) if name.startswith("read_")]
WORDS = [*TAGS, "Unknown", __name__, "os", "eval", "__class__", "O", "|O8", "KeyboardInterrupt", "FatalError"]


def places(tree):
    for key in range(len(tree)) if isinstance(tree, list) else tree if isinstance(tree, dict) else ():
        yield tree, key
        yield from places(tree[key])


def damage(tree, rng):
    spots = list(places(tree))
    (holder, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
    number = rng.choice([-1, 0, 1, 2, 2**40, 0.5])
    holder[key] = rng.choice([rng.choice(WORDS), number, None, [], {}, copy.deepcopy(other[other_key])])


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_message_gives_values_or_a_boundary_error_and_does_nothing_else(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(600):
        body = encoded([random_value(rng, 2), rng.choice(RICH)])
        tree = body.parse()
        for _ in range(rng.randint(1, 3)):
            damage(tree, rng)
        text = bytearray(Body.of(tree).tree)
        if rng.random() < 0.2:
            text[rng.randrange(len(text))] = rng.randrange(256)
        packages = {name.partition(".")[0] for name in sys.modules}
        try:
            with warnings.catch_warnings(action="ignore"):
                decoded(Body(bytes(text), body.blobs))
        except BoundaryError:
            refused += 1
        assert {name.partition(".")[0] for name in sys.modules} - packages <= sys.stdlib_module_names
    assert 200 < refused < 600


@pytest.mark.parametrize(
    "tree",
    [
        ["record", 2, {}],
        ["defined", "Unknown"],
        ["host", 1, None],
        ["simple", "Unknown", []],
        ["type", "eval"],
        ["generic", ["type", "list"], ["Unknown()"]],
        ["array", "plain", ["tuple", [1]], "|O8", ["bytes", 0, 8]],
        ["array", "series", ["array", "index", ["simple", "range", [0, 2**40, 1]], None, None], None, 1],
        ["list", [["bytes", 0, 8]] * 2],
        ["set", [["int", hex(n * (2**61 - 1))] for n in range(2_000)]],
        ["error", "KeyboardInterrupt", "KeyboardInterrupt", ["tuple", []], "", {}],
    ],
    ids=lambda tree: str(tree)[:40],
)
def test_what_the_host_does_not_know_or_could_not_afford_is_refused(tree):
    with pytest.raises(BoundaryError):
        decoded(Body.of([False, tree], [bytes(8)]))


def test_the_worker_cannot_forge_an_error_that_ends_the_tree():
    tree = ["error", "JazException", "FatalError", ["tuple", []], "", {"__jaz_fatal__": True}]
    (error,) = decoded(Body.of([False, tree]))
    assert not is_fatal(error)


def test_a_record_gets_only_its_fields():
    (known,) = decoded(Body.of([False, ["record", 1, {"value": 1, "__class__": 2, "__eq__": 3}]]))
    assert vars(known) == {"value": 1}


@pytest.mark.parametrize("depth", [150, 1_000_000])
def test_nesting_is_bounded_whatever_the_recursion_limit(depth):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**7)
    try:
        with pytest.raises(BoundaryError, match="nests"):
            decoded(Body(b'[false,"]]\\"]",' + b'["list",[' * depth + b"]]" * depth + b"]"))
    finally:
        sys.setrecursionlimit(limit)


def test_a_frame_that_is_too_large_is_refused_from_its_header():
    reader = FrameReader(is_bounded=True)
    reader.feed(Frame(REPLY, 1, 1, Body(b"")).pack()[:-8] + (LARGEST_MESSAGE + 1).to_bytes(8))
    with pytest.raises(BoundaryError, match="Too much data"):
        reader.take()
