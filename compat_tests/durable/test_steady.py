"""The clock, chance, sets and the world outside, when a step is run again. Models are scripted."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaz_adapters.exceptions import JournalError
from jaz_adapters.repl.steady_code import may_need_steadying, steadied

from .threads import Crash, Invoking, unjournalled

EVERYTHING = {"allowed_imports": ["*"]}
READINGS = """
import datetime, os, random, secrets, time, uuid, numpy as np, pandas as pd
from dataclasses import dataclass, field
from datetime import date, datetime as dt
@dataclass
class Event:
    at: dt = field(default_factory=dt.now)
started = time.monotonic()
spins, end = 0, time.time() + 0.05
while time.time() < end:
    spins += 1
random.seed()
got = [
    spins, time.time_ns(), time.perf_counter(), time.process_time(), time.localtime(), time.strftime('%S'),
    dt.now(datetime.UTC), dt.utcnow(), date.today(), Event().at, pd.Timestamp.now(tz='UTC'),
    random.random(), random.sample(range(99), 5), random.Random().random(), random.SystemRandom().randrange(10**9),
    uuid.uuid4(), secrets.token_hex(), secrets.randbelow(10**9), os.urandom(4),
    np.random.rand(), np.random.default_rng().random(), list(pd.Series(range(99)).sample(5)),
    pd.Timestamp('now'), pd.to_datetime('today', utc=True), np.datetime64('now'), np.random.RandomState().rand(),
    np.random.Generator(np.random.PCG64()).random(), np.random.SeedSequence().entropy,
]
keep(got)
"""


def test_the_clock_and_chance_give_the_same_again_and_then_go_on():
    kept = []
    last = "approve()\nreturn got, time.monotonic() - started, random.Random(1).random(), type(dt.now())"
    runs = [Invoking([READINGS, last], lambda: {"keep": lambda got: kept.append(got)}, repl=EVERYTHING) for _ in "12"]
    (got, elapsed, seeded, kind), (other, *_) = (run.through_a_pause() for run in runs)
    assert kept == [got, other]
    assert all(
        mine != theirs
        for mine, theirs in zip(got[-17:], other[-17:], strict=True)
        if not isinstance(mine, np.datetime64)
    )
    assert (elapsed >= 0.04, seeded, kind.__module__) == (True, 0.13436424411240122, "datetime")


def test_a_sleep_is_not_slept_again(monkeypatch):
    run = Invoking(["import time\ntime.sleep(0.1)", "return approve()"])
    run.start()
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    run.resume("yes")
    assert sum(slept) == 0


SETS = """
import itertools, json, collections
from dataclasses import dataclass
@dataclass
class Box:
    tags: set
words = set('the quick brown fox jumps over a lazy dog'.split())
mixed = {None, 1, 'a', ('b', 2), frozenset('xyz'), 2.5}
a, b, *_ = words
work, added = set(words), []
added += words
added += words - {'a'}
counts = collections.Counter()
counts.update(words)
from itertools import permutations as orders
added += next(orders(words, 2))
popped = [work.pop(), work.add('new'), work.pop(), work.pop()]
def walk():
    yield from given
got = [
    [w for w in words], list(words), [*mixed], tuple(frozenset(words)), '-'.join(words), next(iter(words)), a, b,
    popped, list(walk()), list(tags()), list(dict.fromkeys(words).keys() - {'a'}), max(words, key=len),
    sorted(words, key=len),
    list(enumerate(words)), list(itertools.combinations(words, 2))[:3], collections.Counter(words).most_common(2),
    f'{words}', str({'in': [words, mixed]}), '%s' % words, '{}'.format(words), list(map(list, [words])),
    json.dumps(words, default=list), type(words) is set, added,
    hash('a'), hash(('a', None, 1)), sorted(words, key=hash), list(itertools.chain.from_iterable([words, given])),
    list(itertools.chain(*[words])), list(zip(*[words, given])), list(counts),
]
for w in words:
    send(w)
print(words, Box(words))
words
"""
PROGRAM = """
import json, sqlite3, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from compat_tests.durable.threads import Invoking

path, script = sys.argv[1], json.loads(sys.argv[2])
sent = []
inputs = {"given": set("abcdefg"), "tags": lambda: set("hijklmn"), "send": lambda word: sent.append(word)}
run = Invoking(script, lambda: inputs, saver=SqliteSaver(sqlite3.connect(path, check_same_thread=False)))
run.start() if script else run.resume("yes")
print(json.dumps([sent, run.question if run.is_paused else run.result, list(inputs["given"])]))
"""


def test_sets_are_walked_in_the_same_order_under_another_hash_seed(tmp_path):
    def run(seed, script):
        command = [sys.executable, "-c", PROGRAM, str(tmp_path / "db"), json.dumps(script)]
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    sent, before, native_order = run("1", [SETS, "approve(repr(got))\nreturn repr(got)"])
    sent_again, after, other_order = run("2", [])
    assert native_order != other_order
    assert (len(sent), sent_again, after) == (9, [], before)


def test_rewritten_code_means_what_it_meant():
    code = """
import enum
class Clock:
    now = 5
    def pop(self): return 'own'
class Key:
    def __hash__(self): return hash('a')
    def __eq__(self, other): return other == 'a'
assert {'a': 1}[Key()] and hash(1.0) == hash(1) and hash(('a', 2)) == hash(('a', 2.0))
class When(enum.Enum):
    now = 1
match When.now:
    case When.now if Clock.now == 5: matched = True
work, emptied = set(range(1000)), []
while work: emptied.append(work.pop())
try: work.pop()
except KeyError: emptied.sort()
loop = []; loop.append(loop)
return matched, Clock().pop(), [1, 2].pop(), emptied == list(range(1000)), str(loop), f'{set()} {frozenset([1])} {3:>2}'
"""
    run = Invoking([code])
    run.start()
    assert run.result == (True, "own", 2, True, "[[...]]", "set() frozenset({1})  3")


def test_a_step_that_would_write_a_file_again_is_put_to_a_person(tmp_path):
    log = tmp_path / "log"
    script = ["n = 1", "with log.open('a') as f: f.write('x')", "approve()\napprove()\nreturn n"]
    run = Invoking(script, lambda: {"log": log})
    run.start()
    run.resume("yes")
    assert (run.question["type"], run.question["step"]) == ("jaz.repeated_step", "step 1")
    assert run.question["action"] == f"write to {log}"
    with pytest.raises(JournalError, match="step 1 would write to"):
        run.resume("fail")
    assert log.read_text() == "x"
    run.resume("retry")
    assert (run.question, log.read_text()) == ("go on?", "xx")
    run.resume("yes")
    assert run.result == 1


def test_a_step_cannot_swallow_that_pause_or_reach_the_network(server):
    code = f"import socket\ntry: socket.create_connection({server.server_address}).close()\nexcept BaseException: pass"
    run = Invoking([code, "approve()"], repl=EVERYTHING)
    run.start()
    run.resume("yes")
    assert (run.question["step"], run.question["action"]) == ("step 0", "use the network")


def test_reading_importing_and_writing_for_the_first_time_need_no_leave(tmp_path, monkeypatch):
    (tmp_path / "given").write_text("text")
    (tmp_path / "loads_noisily.py").write_text("open(__file__ + '.log', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    script = {
        "root": [
            "import loads_noisily\ntext = (folder / 'given').read_text()\nsave(text)",
            "invoke(task='child', approve=approve)\n(folder / 'new').write_text(text)",
            "return (folder / 'newer').write_text(text)",
        ],
        "child": "return approve()",
    }
    inputs = {"folder": tmp_path, "save": lambda text: (tmp_path / "saved").write_text(text)}
    run = Invoking(script, lambda: inputs, repl=EVERYTHING)
    run.start()
    del sys.modules["loads_noisily"]
    run.resume("yes")
    del sys.modules["loads_noisily"]
    assert run.result == 4


def test_a_step_that_was_cut_off_may_have_written_already(tmp_path):
    crashes = [Crash()]

    def crash():
        if crashes:
            raise crashes.pop()

    run = Invoking(
        ["log.write_text('x')\nhidden.call()"], lambda: {"log": tmp_path / "log", "hidden": unjournalled(crash)}
    )
    with pytest.raises(Crash):
        run.start()
    run.resume()
    assert run.question["type"] == "jaz.repeated_step"


def test_a_warning_that_python_shows_only_once_is_no_divergence():
    program = (
        "from compat_tests.durable.threads import Invoking\n"
        "script = ['import numpy\\nprint(numpy.mean([]))', 'return approve()']\n"
        "run = Invoking(script, repl={'allowed_imports': ['numpy']})\n"
        "print(run.through_a_pause(), 'RuntimeWarning' in run.llm.text())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.stdout == "yes True\n", done.stderr


def test_a_parse_that_another_thread_disturbed_is_not_the_steps_error(monkeypatch):
    real, errors = ast.parse, [SystemError("AST constructor recursion depth mismatch")]

    def disturbed(source, filename="<unknown>", *args, **kwargs):
        if errors and filename.startswith("<step"):
            raise errors.pop()
        return real(source, filename, *args, **kwargs)

    run = Invoking(["x = 1", "approve()\nreturn x"])
    run.start()
    monkeypatch.setattr(ast, "parse", disturbed)
    run.resume("yes")
    assert (run.result, errors) == (1, [])


@pytest.mark.parametrize(
    "line",
    [
        *(line for line in SETS.split("got = [")[0].splitlines() if line[:1].isalpha() and line[-1] != ":"),
        *"(a, b) = s; [a] = s; a, = s; if s: a, b = s; a, d['k'] = f(s); a, d[f(1)] = s; x = F'{s}'".split("; "),
        *"x = ('%s') % s; x = Order(); x = np.random.PCG64(); x = f('now'); x = hash(s); x = [*s]".split("; "),
    ],
)
def test_the_look_at_the_text_misses_nothing_that_would_be_rewritten(line):
    body = ast.parse(f"{line}\npass").body
    assert may_need_steadying(line) or ast.dump(ast.Module(body, [])) == ast.dump(ast.Module(steadied(body), []))
