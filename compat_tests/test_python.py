"""Ordinary Python gives CPython's answer, and the guard stops the rest."""

import contextlib
import decimal
import io
import random
import textwrap
import tracemalloc

import pytest

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.exceptions import ForbiddenError
from jaz_adapters.llm import MockLLM
from jaz_adapters.repl import PythonREPL

ORDINARY = """
def twice(f):
    import functools
    @functools.wraps(f)
    def inner(*a): return f(f(*a))
    return inner
@twice
def inc(x):
    "Add one."
    return x + 1
print(inc(1), inc.__name__, inc.__doc__, inc.__qualname__)
---
for n in range(3):
    pass
else:
    print("else", n)
while n: n -= 1
else: print("done")
---
from dataclasses import dataclass, field, asdict
@dataclass(order=True, frozen=True)
class P:
    x: int
    tags: list = field(default_factory=list)
print(sorted([P(2), P(1)]), asdict(P(3)), P(1).__dict__, vars(P(1)), P.__annotations__)
---
from __future__ import annotations
import dataclasses
@dataclasses.dataclass
class Node:
    next: Node | None = None
print(Node(Node()))
---
class A:
    __slots__ = ("__hidden",)
    def __init__(self): self.__hidden = 1
    def __repr__(self): return f"{self.__class__.__name__}({self.__hidden})"
class B(A):
    def __init__(self): super().__init__()
    @property
    def two(self): return 2
    @classmethod
    def make(cls): return cls()
print(B.make(), B().two, type(B()).__name__)
---
match {"kind": "box", "size": [1, 2, 3]}:
    case {"kind": "box", "size": [first, *rest]} if first: print(first, rest)
    case _: print("no")
---
def gen():
    got = yield 1
    yield from range(got)
g = gen(); print(next(g), g.send(2), list(g))
---
count = 0
def bump():
    global count
    count += 1
def counter():
    n = 0
    def step():
        nonlocal n
        n += 1
        return n
    return step
bump(); s = counter(); s(); print(count, s())
---
x = 10
squares = [y := x * k for k in range(3)]
print(squares, y, [x for x in range(2)], x, "k" in globals(), {k: v for k, v in zip("ab", squares)})
---
total: int = 5
later: str
first, *middle, last = range(5)
del total
print(middle, "total" in globals(), "later" in locals(), "first" in dir())
---
try:
    try: 1 / 0
    except ZeroDivisionError as error: raise ValueError("wrapped") from error
except Exception as outer: print(repr(outer.__cause__))
else: print("no")
finally: print("finally")
---
try: raise ExceptionGroup("both", [KeyError(1), OSError(2)])
except* KeyError: print("key")
except* Exception: print("rest")
---
import contextlib
@contextlib.contextmanager
def transaction():
    try: yield "tx"
    except KeyError: print("rolled back")
    else: print("committed")
with transaction() as tx: print(tx)
with transaction(): {}["k"]
---
import datetime, time
print(datetime.datetime.strptime("2024-02-29", "%Y-%m-%d").strftime("%A"), time.strptime("2024", "%Y").tm_year)
---
from math import *
from collections import Counter, namedtuple, defaultdict
import collections.abc as abc
print(floor(pi), factorial(20), Counter("aab").most_common(1), namedtuple("T", "a")(1), isinstance([], abc.Sequence))
---
import itertools, operator, random
random.seed(4)
print(list(zip(itertools.count(5, 2), itertools.cycle("ab"), itertools.repeat(0, 3))), random.sample(range(99), 3))
print(operator.attrgetter("real")(3), operator.methodcaller("upper")("a"))
---
n = 3; n **= 40; cells = [2]; cells[0] **= n % 7
print(n, cells, 2 ** -n.bit_length(), 2 ** 0.5, (-1) ** 10 ** 30, pow(3, 10 ** 30, 7), f"{2 ** 70:,}")
---
import enum, json, re, typing, decimal, fractions
class Colour(enum.Enum): RED = 1
class Row(typing.NamedTuple): a: int
print(Colour(1), Row(1), json.dumps({"a": [1]}), re.sub(r"(a)", r"<\\1>", "cat"), decimal.Decimal("1.10") + 1)
print(fractions.Fraction(1, 3) ** 20)
---
try: import nothing_of_that_name
except ImportError: print("fell back")
---
größe, संख्या = 1, 2
def local_view(a): return locals()
print(größe + संख्या, local_view(1), getattr(1, "missing", "default"), hasattr([], "__len__"), sep="|", end="!")
if __name__ == "__main__": print("main")
---
import queue
q = queue.PriorityQueue(); q.put(2); q.put(1)
print(q.get(), q.get(timeout=0.01), isinstance(q, queue.Queue))
try: q.get(timeout=0.03)
except queue.Empty: print("empty")
---
import numpy as np, pandas as pd
print(np.linalg.norm(np.arange(3) ** 2), np.random.default_rng(1).integers(9), np.arange(3).mean())
print(pd.DataFrame({"k": list("aab"), "v": [1, 2, 3]}).groupby("k").v.sum().to_dict())
""".split("---\n")


def first_step(code, inputs=None, **options):
    llm = MockLLM([code, "return __history__[0]"])
    return invoke(ConfigOverride(llm=llm, repl=PythonREPL(**options)), **(inputs or {}))


@pytest.mark.parametrize("code", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_python_gives_cpythons_answer(code):
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        exec(compile(code, "<snippet>", "exec"), {"__name__": "__main__"})
    assert first_step(code, allowed_imports=["numpy", "pandas"]).repl_output == expected.getvalue()


def test_a_return_inside_with_is_a_real_return():
    seen = []

    @contextlib.contextmanager
    def transaction():
        yield
        seen.append("committed")

    assert invoke(ConfigOverride(llm=MockLLM(["with transaction():\n    return 1"])), transaction=transaction) == 1
    assert seen == ["committed"]


@pytest.mark.parametrize(
    "code",
    [
        "import os",
        "import os.path",
        "from subprocess import run",
        "import sys\nsys.exit()",
        "from . import anything",
        "eval('1')",
        "exec('x = 1')",
        "compile('1', '', 'eval')",
        "open('notes.txt', 'w')",
        "input()",
        "exit()",
        "__import__('os')",
        "__builtins__",
        "import random\nrandom._os",
        "from random import _os",
        "import queue\nqueue.threading",
        "import json\ngetattr(json, 'codecs')",
        "import enum\nenum.bltns",
        "().__class__.__bases__[0].__subclasses__()",
        "tool.__globals__",
        "(lambda: 0).__code__",
        "len.__self__",
        "(lambda: 0).__\uff47lobals__",
        "getattr(lambda: 0, '__glob' + 'als__')",
        "setattr(lambda: 0, '__code__', None)",
        "(x for x in ()).gi_frame",
        "try:\n    1 / 0\nexcept Exception as e:\n    e.__traceback__.tb_frame",
        "import operator\noperator.attrgetter('a.__globals__')",
        "import json\n'{0.__globals__}'.format(json.dumps)",
        "match tool:\n    case object(__globals__=found): pass",
    ],
)
def test_the_guard_refuses_and_says_so(code):
    entry = first_step(code, {"tool": lambda: 0})
    assert isinstance(entry.repl_exception, ForbiddenError)
    assert "not allowed" in entry.repl_output


@pytest.mark.parametrize(
    "code",
    [
        "type.__dict__['__subclasses__']",
        "globals()['__builtins__']['__import__']('os')",
        "globals()['__builtins__']['__import__']('os', None, None, []).getcwd()",
        "import random\nvars(random)['_os']",
    ],
)
def test_the_side_doors_are_shut_too(code):
    assert first_step(code).repl_exception is not None


def test_allowed_imports_add_packages_and_a_star_allows_all():
    assert first_step("import os.path, json\nos.path.basename('a/b')", allowed_imports=["os"]).repl_output == "'b'\n"
    assert first_step("import sys, io\nprint(1, file=sys.stdout)", allowed_imports=["*"]).repl_output == "1\n"
    for refused in ("import os\nos.system('true')", "import os\nos.sys", "import urllib.request"):
        error = first_step(refused, allowed_imports=["os", "urllib.parse"]).repl_exception
        assert isinstance(error, ForbiddenError)


def test_one_run_cannot_change_a_module_or_the_random_state_of_another():
    state = random.getstate()
    first_step("import math, random\nmath.pi = 3\nrandom.seed(1)")
    assert first_step("import math\nround(math.pi, 2)").repl_output == "3.14\n"
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("9**9**9", "too large"),
        ("n = 9\nn **= 10**9", "too large"),
        ("pow(7, 10**9)", "too large"),
        ("import math\nmath.factorial(10**8)", "too large"),
        ("def down(): return down()\ndown()", "RecursionError"),
        ("import sys\nsys.exit(3)", "use `return value`"),
        ("raise SystemExit", "use `return value`"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("raise Undefined('x')", "NameError"),
        ("assert 1 == 2, 'no'", "AssertionError: no"),
        ("x = (1,\n2", "line 1"),
        ("x = 1\nyield x", "'yield' outside function"),
        ("x = await tool()", "without await"),
        ("x = " + "(" * 500 + ")" * 500, "Error"),
        ("x = '\0'", "null bytes"),
        ("total = 1\ntotl", "Did you mean: 'total'"),
        ("json.dumps(1)", "import json"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_code_gets_a_short_clear_message(code, message, no_collections):
    output = first_step(code, allowed_imports=["sys"]).repl_output
    assert message in output
    assert len(output) < 700


def test_with_allow_raise_off_a_raise_is_only_the_steps_output():
    assert "ValueError: no" in first_step("raise ValueError('no')", allow_raise=False).repl_output


def test_a_bare_raise_at_the_top_ends_the_invoke():
    with pytest.raises(ZeroDivisionError):
        first_step("try:\n    1 / 0\nexcept Exception:\n    raise")


def test_printing_500_mb_keeps_memory_bounded():
    code = textwrap.dedent("""
        print("start")
        line = "x" * 100_000
        for _ in range(5_000):
            print(line)
        print("end")
    """)
    tracemalloc.start()
    output = first_step(code).repl_output
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000_000
    assert output.startswith("start")
    assert output.endswith("end\n")
    assert f"{5_000 * 100_001 + 10 - 5_000_000:,} characters cut" in output


def test_a_sessions_decimal_context_lasts_and_reaches_neither_the_caller_nor_a_tool():
    def third():
        return decimal.Decimal(1) / 3

    llm = MockLLM(["import decimal\ndecimal.getcontext().prec = 3", "return third(), decimal.Decimal(1) / 3"])
    before = third()
    assert invoke(ConfigOverride(llm=llm), third=third) == (before, decimal.Decimal("0.333"))
    assert third() == before
