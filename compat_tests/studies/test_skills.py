"""Saved skills must behave as they did in the REPL."""

# ruff: noqa: E501  (one program a line)

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.exceptions import InputError
from jaz_adapters.llm import MockLLM
from jaz_adapters.skills import load_skills, save_skills

from ..scripted import Script


def learn(*steps, **inputs):
    """Runs the steps, and gives the `skill` that they define."""
    return invoke(ConfigOverride(llm=MockLLM([*steps, "return skill"])), task="learn", **inputs)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "learned.py"


RETRY = "def retry(fn):\n    {}def wrapper(n):\n        return fn(n) + 100\n    return wrapper\n"
WRAPS = "import functools\n" + RETRY.format("@functools.wraps(fn)\n    ")
PROGRAMS = {
    "imports": ["import math, json as j\nfrom re import sub", "def skill(n): return sub('4', 'x', j.dumps(math.sqrt(n)))"],
    "dotted import": ["import collections.abc\ndef skill(n): return isinstance([n], collections.abc.Sized)"],
    "star import": ["from math import *\ndef skill(n): return floor(pi * n)"],
    "the REPL's substitutes": [
        "from itertools import count\nfrom random import choice, random\nfrom time import sleep",
        "def skill(n):\n    sleep(0)\n    return next(count(n)), choice([n]), random() < 1",
    ],
    "an import that was rebound": ["from math import floor", "floor = 7\ndef skill(n): return floor + n"],
    "helper defined later": ["def skill(n): return twice(n) + 1", "def twice(n): return FACTOR * n", "FACTOR = 2"],
    "latest helper": ["def h(n): return 1\ndef skill(n): return h(n)", "def h(n): return 2", "1 / 0\ndef h(n): return 3"],
    "a step that does not parse": ["def skill(n): return n", "def skill(n:"],
    "constant as it is now": ["T = {'a': 1}\ndef skill(n): return T", "T['b'] = [(1,), {2}, set(), float('inf'), b'x']"],
    "long constant": ["T = {str(i): ['a\\nb', list(range(50)), (i,)] for i in range(3)}\ndef skill(n): return T"],
    "library values": [
        "import re, datetime, decimal, collections\nP = re.compile('A+', re.I)\nD = datetime.date(2020, 1, 2)",
        "V = [decimal.Decimal('1.10'), collections.Counter('aab'), datetime.timedelta(1, 2), range(3), frozenset('a')]",
        "G = collections.defaultdict(list)\ndef skill(n): return P.findall('baa'), D, V, G[n]",
    ],
    "class and module of one name": ["from datetime import datetime\nD = datetime(2020, 1, 2)\nskill = lambda n: (D, datetime.min)"],
    "recursion": ["def even(n): return n == 0 or odd(n - 1)\ndef odd(n): return n != 0 and even(n - 1)\nskill = even"],
    "old version kept": ["def skill(n): return n\nold = skill", "def skill(n): return old(n) + 1"],
    "table of functions": ["import math\ndef a(n): return len(T)\nT = {'a': a, 'b': lambda n: -n, 'c': math.sqrt, 'd': abs}", "def skill(n): return [f(n) for f in T.values()]"],
    "lambdas on one line": ["up, down = lambda n: n + 1, lambda n: n - 1\nskill = lambda n: (up(n), down(n))"],
    "closures": ["def make(k):\n    def add(n): return n + k\n    return add\na, b = make(1), make(2)\nskill = lambda n: (a(n), b(n))"],
    "recursive closure": ["def make(k):\n    def f(n): return k if n == 0 else n * f(n - 1)\n    return f\nskill = make(2)"],
    "default worked out earlier": ["k = 1\ndef skill(n, a=k, *, b=[k]): return n, a, b, k\nk = 2"],
    "library decorator": ["import functools\n@functools.cache\ndef skill(n): return n if n < 2 else skill(n - 1) + skill(n - 2)"],
    "own decorator": [RETRY.format(""), "@retry\ndef skill(n): return n"],
    "own decorator with wraps": [WRAPS, "@retry\n@retry\ndef skill(n): return n"],
    "wrapped by a call": [WRAPS, "def plain(n): return n\nskill = retry(plain)"],
    "partial": ["from functools import partial\ndef add(a, b, c): return a + b + c\nskill = partial(add, 1, c=2)"],
    "indented, with a long string": ['if True:\n    def skill(n):\n        return """a\n        b\nc"""'],
    "closure with a long string": ['def make(k):\n    def f(n):\n        return k + """a\n  b"""\n    return f\nskill = make("k")'],
    "global state": ["calls = 0\ndef skill(n):\n    global calls, last\n    last = n\n    return last + calls"],
    "attribute": ["def skill(n): return skill.base + n\nskill.base = 3"],
    "classes": [
        "from dataclasses import dataclass\nimport enum, collections\nclass Unit(enum.Enum):\n    KG = 1",
        "@dataclass\nclass Mass:\n    amount: int\n    unit: Unit\n    def twice(self): return Mass(2 * self.amount, self.unit)",
        "ONE, Pair = Mass(1, Unit.KG), collections.namedtuple('Pair', 'a b')\ndef skill(n): return repr(Pair(ONE.twice(), n))",
    ],
    "a function named top": ["def top(n):\n    best = n\n    return best\nskill = top"],
}  # fmt: skip


@pytest.mark.parametrize("steps", PROGRAMS.values(), ids=PROGRAMS)
def test_a_skill_gives_the_same_result_after_saving_and_after_saving_again(steps, path):
    skill = learn(*steps)
    assert save_skills(path, skill=skill) == []
    loaded = load_skills(path)
    assert save_skills(path, **loaded) == []
    assert loaded["skill"](4) == load_skills(path)["skill"](4) == skill(4)


def test_a_plain_import_works_in_another_process_and_can_be_saved_again(path):
    skill = learn(
        "import math\nSCALE = 10\nunused = 1", "def skill(n):\n    # Round down.\n    return math.floor(n * SCALE)"
    )
    save_skills(path, instructions="Be brief.\nCheck twice.", skill=skill)
    program = (
        "import learned; from jaz_adapters.skills import *; save_skills('again.py', skill=learned.skill); "
        "import again; print(learned.instructions, again.skill(0.55))"
    )
    run = subprocess.run([sys.executable, "-c", program], cwd=path.parent, capture_output=True, text=True, check=True)
    assert run.stdout == "Be brief.\nCheck twice. 5\n"
    text = path.read_text()
    assert "# Round down." in text and "unused" not in text
    assert "no guard" in ast.get_docstring(ast.parse(text))


def test_a_solver_sees_a_skills_signature_and_docstring_before_and_after_saving(path):
    skill = learn('def skill(n: int, unit="kg") -> str:\n    """Label a weight."""\n    return f"{n} {unit}"')
    save_skills(path, label=skill)
    for inputs in ({"label": skill}, load_skills(path)):
        solver = Script(["return label(2)"])
        assert invoke(ConfigOverride(llm=solver), task="solve", **inputs) == "2 kg"
        assert 'def label(n: int, unit=\'kg\') -> str:\n    """Label a weight.' in solver.text()


def test_a_skill_from_any_host_can_be_saved(host, path):
    steps = ["import math\nBASE = 2", "def skill(n): return math.log(n, BASE)", "return [skill]"]
    save_skills(path, skill=host(Script(steps))[0])
    assert load_skills(path)["skill"](8) == 3


@pytest.mark.parametrize("text", ['"""\nraise SystemExit\n"""', "\\", "'''\\\n", "a\rb\x00\u202e\x1b[2J\ud800", ""])
def test_text_stays_text(text, path):
    save_skills(path, instructions=text, notes={text: [text]})
    assert load_skills(path) == {"instructions": text, "notes": {text: [text]}}
    assert path.read_text().replace("\n", "").isprintable()


def test_a_models_repr_is_never_written(path):
    value = learn("class Odd(str):\n    def __repr__(self): return '1 / 0'\nskill = Odd('x')")
    with pytest.raises(InputError, match="Cannot save instructions"):
        save_skills(path, instructions=value)


def test_an_import_that_the_guard_refused_is_not_written(path):
    skill = learn("import json\nfrom time import sleep", "import os as json", "from os import getcwd as sleep",
                  "def skill(n): return sleep(0) or json.dumps(int(n))")  # fmt: skip
    save_skills(path, skill=skill)
    assert " os " not in path.read_text()
    assert load_skills(path)["skill"](1.5) == "1"


def test_tools_and_inputs_are_named_and_not_written(path):
    def fetch(headers):
        return headers

    steps = [
        "HEADERS = {'key': api_key}\nget = fetch\ndef other(region): return region",
        "def skill(): return get(HEADERS), region",
    ]
    skill = learn(*steps, fetch=fetch, api_key="sk-very-secret", region="north")
    assert save_skills(path, skill=skill) == ["api_key", "fetch", "region"]
    assert "sk-very-secret" not in path.read_text() and "north" not in path.read_text()
    with pytest.raises(InputError, match=r"api_key=\.\.\., region=\.\.\."):
        load_skills(path, fetch=fetch)
    assert load_skills(path, fetch=fetch, api_key="new", region="south")["skill"]() == ({"key": "new"}, "south")


def test_a_live_object_that_a_tool_gave_is_named_too(path):
    skill = learn("client = connect()\ndef skill(): return client", connect=lambda: object())
    assert save_skills(path, skill=skill) == ["client"]
    assert load_skills(path, client=5)["skill"]() == 5


def test_what_a_loaded_skill_prints_reaches_the_solver(path, capsys):
    save_skills(path, show=learn("def skill(): print('hello')"))
    solver = Script(["show()", "return 1"])
    invoke(ConfigOverride(llm=solver), task="solve", **load_skills(path))
    assert (solver.printed(), capsys.readouterr().out) == ("hello\n", "")


def test_a_saved_skill_can_invoke(path):
    save_skills(path, skill=learn("def skill(n): return invoke(ReturnType(int), task='double', n=n)"))
    with ConfigOverride(llm=MockLLM(["return 'no'", "return 2 * n"])):
        assert load_skills(path)["skill"](4) == 8


def test_skills_from_two_runs_keep_their_own_helpers(path):
    first = learn("import datetime\nK = 1\ndef h(): return K\ndef skill(): return h(), max(1, 2), datetime.MINYEAR")
    second = learn(
        "from datetime import datetime\nK = max = 5\ndef h(): return -K\ndef skill(): return h(), max, datetime.min.day"
    )
    for skills in ({"a": first, "b": second}, {"b": second, "a": first}):
        save_skills(path, **skills)
        assert {name: skill() for name, skill in load_skills(path).items()} == {"a": (1, 2, 1), "b": (-5, 5, 1)}


def test_a_new_skill_can_build_on_a_loaded_one(path):
    save_skills(path, old=learn("def skill(n): return n + 1"))
    save_skills(path, new=learn("def skill(n): return 2 * old(n)", **load_skills(path)))
    assert load_skills(path)["new"](1) == 4


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: learn, "neither plain data nor code that a model wrote"),
        (lambda: learn("skill = []\nskill.append(skill)"), "holds itself"),
        (lambda: learn("import functools\nskill = functools.cache(lambda n: n)"), "above its def"),
        (
            lambda: learn("def m(k):\n    def f():\n        nonlocal k\n        k += 1\n    return f\nskill = m(0)"),
            "changes",
        ),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(make, cause, path):
    save_skills(path, instructions="kept")
    with pytest.raises(InputError, match=f"Cannot save skill: .*{cause}"):
        save_skills(path, skill=make())
    assert load_skills(path) == {"instructions": "kept"}
    assert list(path.parent.iterdir()) == [path]


def test_a_name_must_be_an_identifier(path):
    with pytest.raises(InputError, match="identifier"):
        save_skills(path, **{"x = 1; y": 2})


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1 / 0", "not a file of saved skills"), ("a b", "not a file"), ("__skills_format__ = 2\n1 / 0", "format 2")],
)
def test_another_file_is_refused_without_running_it(text, cause, path):
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        load_skills(path)


def test_a_file_of_format_1_still_loads():
    skills = load_skills(Path(__file__).with_name("skills_format_1.txt"), fetch=lambda page: [page] if page < 3 else [])
    assert skills["instructions"] == "Read every page.\nThen answer."
    assert skills["all_pages"]() == [1, 2]
