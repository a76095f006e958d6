"""Model code that would not end is stopped, and the process is none the worse."""

import threading

import pytest

from jaz_adapters.exceptions import StepTimeoutError

from .test_python import first_step

pytestmark = pytest.mark.usefixtures("no_collections")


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
    ],
)
def test_a_runaway_is_stopped_on_any_thread(code):
    def fail(error):
        raise error

    inputs, entries = {"apply": lambda function: function(), "fail": fail}, []
    options = {"exec_timeout": 0.1, "allowed_imports": ["threading", "concurrent.futures"]}
    before = set(threading.enumerate())
    worker = threading.Thread(target=lambda: entries.append(first_step(code, inputs, **options)), daemon=True)
    worker.start()
    worker.join(30)
    assert isinstance(entries[0].repl_exception, StepTimeoutError)
    assert set(threading.enumerate()) <= before


def test_a_thread_that_outlives_its_step_ends_with_the_invoke():
    before = set(threading.enumerate())
    code = "import threading\ndef spin():\n    while True: pass\nthreading.Thread(target=spin).start()"
    assert first_step(code, allowed_imports=["threading"]).repl_exception is None
    assert set(threading.enumerate()) <= before
