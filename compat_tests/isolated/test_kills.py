"""A step that has to be killed ends that step, and nothing else."""

import asyncio
import contextlib
import os
import random
import subprocess
import sys
import threading
import time

import pytest

from jaz_adapters import ConfigOverride, ainvoke, scope
from jaz_adapters.exceptions import StepKilledError, StepTimeoutError, WorkerLostError
from jaz_adapters.repl import IsolatedREPL

from ..scripted import Script, task_of
from .running import CRASH, STUCK, descendants, error_of, eventually, is_alive, run

# None of it would come out the same if it were run again.
REMEMBER = "import os\nluck = os.urandom(8)\nskill = lambda: luck\nnumbers = (n for n in range(9))\nnext(numbers)\n"


@pytest.mark.parametrize(
    ("code", "kind", "told"),
    [
        (STUCK, StepTimeoutError, "exec_timeout"),
        ("import re\nre.match(r'(a+)+$', 'a' * 99 + 'b')", StepTimeoutError, "exec_timeout"),
        (CRASH, StepKilledError, "crashed"),
        ("import ctypes\nctypes.string_at(0)", StepKilledError, "crashed"),
        ("hoard = bytearray(1 << 30)", MemoryError, "MemoryError"),
        ("hoard = []\nwhile True:\n    hoard.append(str(len(hoard)) * 50)", Exception, "emory"),
    ],
    ids=["C call", "regex", "abort", "segfault", "one allocation", "many allocations"],
)
def test_the_model_is_told_its_variables_survive_and_no_tool_runs_again(code, kind, told):
    paid = []
    last = "return skill(), next(numbers), __history__[1].repl_exception"
    llm = Script([REMEMBER + "pay(luck)", f"pay('again')\n{code}", last])
    timeout = 0.5 if kind is StepTimeoutError else 60
    luck, number, error = run(
        llm, inputs={"pay": lambda what: paid.append(what)}, exec_timeout=timeout, memory_limit_mb=128
    )
    assert (paid, number) == ([luck, "again"], 1)
    assert isinstance(error, kind)
    assert told in llm.shown()


@pytest.mark.parametrize(
    "code",
    [
        "import mmap\nshared = mmap.mmap(-1, 400 << 20)\nfor _ in range(400): shared.write(bytes(1 << 20))",
        "import os\nos.fork(), os.fork(), os.fork()\nhoard = b'x' * (50 << 20)",
    ],
    ids=["shared memory", "several processes"],
)
def test_memory_that_no_one_process_owns_is_capped_too(code):
    llm = Script(["kept = 1", code + "\nimport time\ntime.sleep(30)", "return kept"])
    assert run(llm, memory_limit_mb=128, exec_timeout=None) == 1
    assert "too much memory" in llm.shown()


def test_crash_after_crash_is_survived():
    assert run(["n = 0", *["n += 1", CRASH, CRASH] * 5, "return n"]) == 5


def test_a_parent_in_the_middle_of_a_step_carries_on_without_running_again():
    seen = []
    root = REMEMBER + "note(luck)\nanswer = invoke('child', skill=skill)\nreturn answer, luck"
    script = {"root": root, "child": ["mine = skill()", CRASH, "return mine"]}
    answer, luck = run(script, inputs={"note": lambda value: seen.append(value)})
    assert seen == [answer] == [luck]


def test_a_parent_that_crashes_after_its_child_keeps_its_earlier_variables():
    llm = Script({"root": ["kept = 1", "invoke('child')\n" + CRASH, "return kept"], "child": "return 2"})
    assert run(llm) == 1
    assert len(llm.requests) == 4


@pytest.mark.parametrize("fault", [CRASH, STUCK], ids=["crash", "C call"])
def test_siblings_in_the_middle_of_their_steps_carry_on(fault):
    calls, has_recovered, together = [], threading.Event(), threading.Barrier(3, timeout=60)

    def note(what):
        calls.append(what)
        if what == "recovered":
            has_recovered.set()
        elif what in ("waiter", "sleeper", "culprit"):
            together.wait()
        elif what == "wait":
            assert has_recovered.wait(60)
        return len(calls) * [what]

    script = {
        "root": "return invoke_all([dict(task=name) for name in ('waiter', 'sleeper', 'culprit')])",
        "waiter": "first = note(task)\nnote('wait')\nreturn first[0]",
        "sleeper": "first = note(task)\nimport time\ntime.sleep(0.2)\nreturn first[0]",
        "culprit": ["kept = 'culprit'", f"note(task)\n{fault}", "note('recovered')\nreturn kept"],
    }
    llm = Script(script)
    with scope(note=note):
        assert run(llm, exec_timeout=1.5) == ["waiter", "sleeper", "culprit"]
    assert sorted(calls) == ["culprit", "recovered", "sleeper", "wait", "waiter"]
    assert len(llm.requests) == 6


def test_a_sibling_that_would_not_come_out_the_same_is_ended_and_never_given_anothers_result():
    calls, is_waiting, has_recovered = [], threading.Event(), threading.Event()

    def wait(luck):
        calls.append(luck)
        is_waiting.set()
        assert has_recovered.wait(60)

    script = {
        "root": "return invoke_all([dict(task='lucky'), dict(task='culprit')])",
        "lucky": ["import os\nready()\nwait(os.urandom(8))\nreturn 'went on'", "return __history__[0].repl_output"],
        "culprit": ["ready()\nuntil_waiting()\n" + CRASH, "recovered()\nreturn 0"],
    }
    together = threading.Barrier(2, timeout=60)
    tools = {"ready": lambda: together.wait() * 0, "until_waiting": lambda: is_waiting.wait(60)}
    with scope(wait=wait, recovered=lambda: has_recovered.set(), **tools):
        assert "did not come out the same" in run(script)[0]
    assert len(calls) == 1


@pytest.mark.parametrize("seed", [0, 9, 11, 40, 44, 48, 56])
def test_a_random_tree_with_random_crashes_loses_nothing_and_repeats_nothing(seed):
    rng, script, planned, calls = random.Random(seed), {}, [], []

    def plan(name, depth):
        """Write one invoke's steps, and give the result that it should return."""
        steps, result = ["import os\ngot = []\nskill = lambda: len(got)"], []
        for number in range(rng.randint(1, 4)):
            choice, key = rng.random(), f"{name}.{number}"
            if 0.3 <= choice < 0.7 and depth:
                children = [f"{key}-{n}" for n in range(rng.randint(1, 3))]
                result += [item for child in children for item in plan(child, depth - 1)]
                steps.append(f"got += sum(invoke_all([dict(task=t, given=skill) for t in {children}]), [])")
            else:
                planned.append(key)
                result += [] if choice < 0.3 else [key]
                steps.append(f"note({key!r})\nos.abort()" if choice < 0.3 else f"got += note({key!r})")
        script[name] = [*steps, "globals().get('given', int)()\nreturn got"]
        return result

    def note(key):
        calls.append(key)
        time.sleep(rng.random() / 100)
        return [key]

    expected = plan("root", 2)
    with scope(note=note):
        assert run(lambda messages: script[task_of(messages)].pop(0)) == expected
    assert sorted(calls) == sorted(planned)


def test_a_siblings_finished_step_keeps_its_variables_and_is_told_that_it_ran_again():
    has_begun, has_stepped, has_recovered = threading.Event(), threading.Event(), threading.Event()
    script = {
        "root": ["return invoke_all([dict(task='lucky'), dict(task='culprit')])"],
        "lucky": [
            "import os\nluck = os.urandom(8)\nprint(luck)",
            "pass",
            "return len(luck), __history__[1].repl_output",
        ],
        "culprit": ["wait()\n" + CRASH, "return 0"],
    }

    def reply(messages):
        steps = script[task := task_of(messages)]
        if (task, len(steps)) == ("culprit", 1):
            has_recovered.set()
        elif (task, len(steps)) == ("lucky", 3):
            assert has_begun.wait(60)
        elif (task, len(steps)) == ("lucky", 2):
            has_stepped.set()
            assert has_recovered.wait(60)
        return steps.pop(0)

    with scope(wait=lambda: has_begun.set() or has_stepped.wait(60)):
        (size, told), _ = run(reply)
    assert size == 8
    assert "run again" in told


def test_the_hosts_iterators_are_on_the_clock_and_its_context_managers_are_left():
    seen = []

    def pages():
        while True:
            yield time.sleep(0.05)

    @contextlib.contextmanager
    def transaction():
        try:
            yield
        except StepTimeoutError:
            seen.append("rolled back")

    inputs = {"pages": pages, "transaction": transaction}
    error = error_of("with transaction():\n    for page in pages(): pass", inputs=inputs, exec_timeout=1)
    assert isinstance(error, StepTimeoutError)
    assert seen == ["rolled back"]


def test_a_callback_that_crashes_is_an_error_in_the_tool_that_called_it():
    def apply(function):
        try:
            return function()
        except StepKilledError:
            return "it crashed"

    assert run(["import os\nreturn apply(lambda: os.abort())"], inputs={"apply": apply}) == "it crashed"


def test_a_callback_is_on_the_clock():
    error = error_of(
        "def spin():\n    while True: pass\napply(spin)", inputs={"apply": lambda f: f()}, exec_timeout=0.2
    )
    assert isinstance(error, StepTimeoutError)


def test_a_worker_that_destroys_its_snapshot_ends_the_run():
    with pytest.raises(WorkerLostError):
        run(["import os, socket\nassert socket.gethostname() == 'sandbox'\nos.kill(-1, 9)\nos.abort()", "return 0"])


@pytest.mark.parametrize("code", ["while True: pass", STUCK], ids=["loop", "C call"])
def test_cancelling_ends_the_worker(code):
    before = descendants()

    async def main():
        started = asyncio.Event()

        async def begin():
            started.set()

        override = ConfigOverride(llm=Script([f"begin()\n{code}"]), repl=IsolatedREPL(exec_timeout=None))
        task = asyncio.create_task(ainvoke(override, begin=begin))
        await started.wait()
        await asyncio.sleep(0.1)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert eventually(lambda: descendants() <= before)


def test_the_worker_ends_with_the_invoke_unless_a_function_was_returned():
    before = descendants()
    with pytest.raises(KeyError):
        run(["raise KeyError"])
    assert descendants() <= before
    function = run(["return lambda: 7"])
    assert function() == 7
    del function
    assert descendants() <= before


HOST = f"""
import os, time
from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.llm import MockLLM
from jaz_adapters.repl import IsolatedREPL

def begin():
    if not (fork := os.fork()):
        time.sleep(60)
        os._exit(0)
    print(fork, flush=True)

step = "import os\\nbegin()\\nos.fork() or os.setsid()\\n{STUCK}"
invoke(ConfigOverride(llm=MockLLM([step]), repl=IsolatedREPL(exec_timeout=None, allowed_imports=["*"])), begin=begin)
"""


def test_no_worker_outlives_a_host_that_is_killed_even_if_a_fork_of_the_host_does():
    with subprocess.Popen([sys.executable, "-c", HOST], stdout=subprocess.PIPE) as host:
        fork = int(host.stdout.readline())
        try:
            assert eventually(lambda: len(descendants(host.pid) - {fork}) >= 5)
            workers = descendants(host.pid) - {fork}
            host.kill()
            assert eventually(lambda: not any(map(is_alive, workers)))
            assert is_alive(fork)
        finally:
            host.kill()
            os.kill(fork, 9)
