"""Model code that would not end is stopped, and the process is none the worse."""

import asyncio
import sys
import threading

import pytest

from jaz_adapters import ConfigOverride, ainvoke
from jaz_adapters.exceptions import StepTimeoutError
from jaz_adapters.llm import MockLLM
from jaz_adapters.repl import PythonREPL

from .scripted import Script
from .test_python import first_step

pytestmark = pytest.mark.usefixtures("no_collections")


def assert_times_out(code, inputs=None, exec_timeout=0.1):
    entries, before = [], set(threading.enumerate())
    imports = ["threading", "concurrent.futures", "importlib", "slow"]
    options = {"exec_timeout": exec_timeout, "allowed_imports": imports}
    worker = threading.Thread(target=lambda: entries.append(first_step(code, inputs, **options)), daemon=True)
    worker.start()
    worker.join(20)
    assert isinstance(entries[0].repl_exception, StepTimeoutError)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time\ntime.sleep(1000)",
        "import queue\nqueue.Queue().get()",
        "import itertools\nsum(itertools.count())",
        "sum(n for n in range(10**12))",
        "while True: print('spam')",
        "import statistics\nstatistics.mean(range(10**12))",
        "def spin():\n    try: spin()\n    finally: spin()\nspin()",
        "import contextlib\nwhile True:\n    with contextlib.suppress(BaseException):\n        while True: pass",
        "class Slow:\n    def __repr__(self):\n        while True: pass\nSlow()",
        "class Slow(Exception):\n    def __str__(self):\n        while True: pass\n(lambda: fail(Slow()))()",
        "apply(lambda: all(True for _ in range(10**12)))",
        "import threading\ndef spin():\n    while True: pass\nt = threading.Thread(target=spin)\nt.start()\nt.join()",
        "import threading\nthreading.Event().wait()",
        "import concurrent.futures as cf, time\nwith cf.ThreadPoolExecutor() as pool: pool.submit(time.sleep, 999)",
        "while True:\n    try: import importlib.missing\n    except ImportError: pass",
        "import importlib.metadata\nwhile True: importlib.metadata.version('pytest')",
        "import threading\nwhile True: threading.Thread(target=int).start()",
        "import concurrent.futures as cf\nwhile True:\n    with cf.ThreadPoolExecutor() as pool: pool.submit(int)",
        "import concurrent.futures as cf, time\nwith cf.ThreadPoolExecutor() as pool:\n"
        "    future = pool.submit(time.sleep, 999)\n    while not future.done(): pass",
    ],
)
def test_a_runaway_is_stopped_on_any_thread(code):
    def fail(error):
        raise error

    assert_times_out(code, {"apply": lambda function: function(), "fail": fail})


def test_threads_that_fight_over_a_queue_are_stopped():
    code = (
        "import queue, threading\nshared = queue.Queue()\ndef spin():\n    while True: shared.put(1), shared.get()\n"
        "threads = [threading.Thread(target=spin, daemon=True) for _ in range(4)]\n"
        "for thread in threads: thread.start()\nfor thread in threads: thread.join()"
    )
    for _ in range(3):
        assert_times_out(code, exec_timeout=0.3)


def test_a_thread_that_outlives_its_step_ends_with_the_invoke():
    before = set(threading.enumerate())
    code = "import threading\ndef spin():\n    while True: pass\nthreading.Thread(target=spin).start()"
    assert first_step(code, allowed_imports=["threading"]).repl_exception is None
    assert set(threading.enumerate()) <= before


def test_a_thread_that_gets_back_to_model_code_after_the_invoke_is_still_stopped():
    waiting, go_on = threading.Event(), threading.Event()

    def wait():
        waiting.set()
        go_on.wait(20)

    before = set(threading.enumerate())
    code = (
        "import threading\ndef spin():\n    helpers['wait']()\n    for _ in range(10**9): pass\n"
        "threading.Thread(target=spin, daemon=True).start()\nhelpers['is_waiting'](20)"
    )
    first_step(code, {"helpers": {"wait": wait, "is_waiting": waiting.wait}}, allowed_imports=["threading"])
    left = set(threading.enumerate()) - before
    go_on.set()
    for thread in left:
        thread.join(5)
    assert left
    assert set(threading.enumerate()) <= before


def test_starting_a_thread_leaves_a_redirected_stream_alone():
    code = (
        "import contextlib, io, pprint, threading\nwith contextlib.redirect_stdout(io.StringIO()) as caught:\n"
        "    (thread := threading.Thread(target=int)).start()\n    thread.join()\n    pprint.pprint(1)\n"
        "caught.getvalue()"
    )
    assert first_step(code, allowed_imports=["io", "threading"]).repl_output == "'1\\n'\n"


SLOW = """
import logging, threading, time

started, finished = threading.Event(), threading.Event()

def linger(seconds=0.6):
    started.set()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(0.02)
    finished.set()

class Entering:
    def __enter__(self): linger()
    def __exit__(self, *error): pass

class Leaving:
    def __enter__(self): pass
    def __exit__(self, *error): linger()

class NeverFree(Entering):
    def __enter__(self):
        while True: time.sleep(0.02)

class Dropped:
    def __del__(self): linger()

class Starting(threading.Thread):
    ident = property(lambda self: 1 / 0)  # As in a subclass that skips __init__. The watchdog must outlive it.

    def __hash__(self):
        if hasattr(self, "made") and not started.is_set():
            linger()
        return 0

def start_a_thread():
    thread = Starting()
    thread.made = True
    thread.start()

class Name:
    def __str__(self):
        linger()
        return "name"

class Lock:
    def acquire(self): linger()

def take_a_handlers_lock():
    handler = logging.Handler()
    handler.lock = Lock()
    handler.acquire()

class Handler(logging.Handler):
    def emit(self, record): linger(10)

def log():
    Handler().handle(logging.makeLogRecord({}))
"""


@pytest.fixture
def slow(tmp_path, monkeypatch):
    """An installed library that lingers over whatever it does."""
    (package := tmp_path / "site-packages" / "slow").mkdir(parents=True)
    (package / "__init__.py").write_text(SLOW)
    (package / "part.py").write_text("from . import linger\nlinger()")
    monkeypatch.syspath_prepend(package.parent)
    yield __import__("slow")
    for name in ("slow", "slow.part"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("code", "finishes"),
    [
        ("import slow.part", True),
        ("with slow.Entering(): pass", True),
        ("with slow.Leaving(): pass", True),
        ("slow.Dropped()\npass", True),
        ("slow.start_a_thread()", True),
        ("import concurrent.futures as cf\ncf.ThreadPoolExecutor(1, slow.Name()).submit(int)", True),
        ("slow.take_a_handlers_lock()", True),
        ("slow.log()", False),
        ("slow.linger(10)", False),
    ],
)
def test_a_stop_waits_for_library_code_that_would_leave_the_process_damaged(slow, code, finishes):
    assert_times_out(f"import slow\n{code}\nwhile True: pass", exec_timeout=0.3)
    assert (slow.started.is_set(), slow.finished.is_set()) == (True, finishes)


def test_a_timeout_does_not_leave_a_package_half_imported(host, slow):
    if host.is_isolated:
        pytest.skip("The sandbox imports into a process of its own.")
    llm = Script(["import slow.part\nwhile True: pass", "return __history__[0].repl_output"])
    assert "timed out" in host(llm, repl={"exec_timeout": 0.3, "allowed_imports": ["slow"]})
    assert slow.finished.is_set()


def test_a_stop_does_not_wait_long_for_a_lock_that_is_never_free(slow):
    assert_times_out("import slow\nwith slow.NeverFree(): pass")


def test_a_pool_is_shut_down_although_the_invoke_ends_during_its_first_submit(slow):
    before, pools = set(threading.enumerate()), []
    code = (
        "import concurrent.futures as cf, slow, threading\npools.append(cf.ThreadPoolExecutor(1, slow.Name()))\n"
        "threading.Thread(target=pools[0].submit, args=[int]).start()\nslow.started.wait(20)"
    )
    first_step(code, {"pools": pools}, allowed_imports=["threading", "concurrent.futures", "slow"])
    assert slow.finished.is_set()
    assert set(threading.enumerate()) <= before


def test_a_cancellation_does_not_leave_a_package_half_imported(slow):
    override = ConfigOverride(llm=MockLLM(["import slow.part"]), repl=PythonREPL(allowed_imports=["slow"]))

    async def main():
        task = asyncio.create_task(ainvoke(override, "go"))
        await asyncio.to_thread(slow.started.wait, 20)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert slow.finished.wait(5)
