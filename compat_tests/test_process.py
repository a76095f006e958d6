"""Runs leave the process as they found it, and stop when they are told to."""

import asyncio
import contextvars
import gc
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaz_adapters import ConfigOverride, ainvoke, configure, get_config, invoke, invoke_all, scope
from jaz_adapters.exceptions import ConfigurationError, InputError
from jaz_adapters.hooks import RecursionLimit
from jaz_adapters.llm import BaseLLM, LLMResponse, MockLLM
from jaz_adapters.repl import PythonREPL

from .scripted import Script, task_of


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("jaz")]


def test_no_model_is_a_clear_error():
    with pytest.raises(ConfigurationError, match=r"No model is configured.*configure\(llm="):
        invoke("go")


@pytest.mark.parametrize("options", [{"llm": 3}, {"llm": MockLLM}, {"repl": "python"}, {"protocol": PythonREPL()}])
def test_a_wrong_setting_is_refused_at_once(options):
    with pytest.raises(ConfigurationError, match=f"{next(iter(options))}= takes"):
        configure(**options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: invoke("one", "two"),
        lambda: invoke({"task": "go"}),
        lambda: invoke(**{"not a name": 1}),
        lambda: invoke_all({"task": "go"}),
        lambda: invoke_all([{}], max_concurrency=0),
    ],
)
def test_wrong_arguments_are_refused(call):
    with ConfigOverride(llm=MockLLM([])), pytest.raises(InputError):
        call()


def test_configure_sets_the_default_and_overrides_nest():
    default, inner, repl = MockLLM(["return 'default'"]), MockLLM(["return 'inner'"]), PythonREPL()
    configure(llm=default)
    try:
        with ConfigOverride(llm=inner), ConfigOverride(repl=repl):
            assert (get_config().llm, get_config().repl) == (inner, repl)
            assert invoke_all([{"task": "go"}]) == ["inner"]
        assert invoke("go") == "default"
    finally:
        configure(llm=None)
    assert get_config().llm is None


def test_32_runs_at_once_share_nothing(host):
    together = threading.Barrier(32, timeout=60)
    code = "import random\nrandom.seed(n)\nmine = n\nmeet()\nprint(mine, tenant)"

    def one(number):
        llm = Script([code, "return mine, __history__[0].repl_output, random.random()"])
        with scope(tenant=f"t{number}", meet=lambda: together.wait()):
            return host(llm, n=number)

    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(one, range(32)))
    assert results == [(n, f"{n} t{n}\n", random.Random(n).random()) for n in range(32)]


@pytest.mark.parametrize("ending", ["return 0", "invoke('failing')"])
def test_a_run_leaves_no_thread_handler_or_patch_behind(host, ending):
    async def tool():
        pass

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGALRM, signal.SIGTERM)]
        return (
            handlers,
            sys.stdout,
            sys.stderr,
            sys.gettrace(),
            dict(vars(threading.Thread)),
            set(threading.enumerate()),
        )

    def reply(messages):
        if task_of(messages) == "failing":
            raise ConfigurationError("The model is broken.")
        return "return 0" if task_of(messages) == "child" else f"tool()\ninvoke_all([dict(task='child')] * 3)\n{ending}"

    before = state()
    try:
        assert host(Script(reply), tool=tool) == 0
    except ConfigurationError:
        assert ending != "return 0"
    assert state() == before


SWALLOWERS = [
    "try:\n    while True: ready()\nexcept BaseException:\n    act()\nact()",
    "try:\n    invoke_all([dict(task='child')] * 40, max_concurrency=2)\nfinally:\n    act()",
    "import time\nready()\ntry:\n    time.sleep(1000)\nexcept:\n    pass\nact()",
]


def swallowing(code, ready, acts):
    tools = {"ready": lambda: ready.set() or time.sleep(0.01), "act": lambda: acts.append(1)}
    return Script({"root": code, "child": "ready()\nwhile True: pass"}), scope(**tools)


@pytest.mark.parametrize("code", SWALLOWERS)
def test_after_ctrl_c_no_later_call_starts(host, code):
    ready, acts = threading.Event(), []
    llm, tools = swallowing(code, ready, acts)

    def press():
        ready.wait(30)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    presser = threading.Thread(target=press)
    presser.start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with tools, pytest.raises(KeyboardInterrupt):
            host(llm)
    finally:
        presser.join()
        signal.signal(signal.SIGINT, previous)
    for thread in our_threads():
        thread.join(10)
    assert (acts, our_threads()) == ([], [])
    assert len(llm.requests) <= 3


@pytest.mark.parametrize("code", SWALLOWERS)
def test_after_task_cancellation_no_later_call_starts(code):
    ready, acts = threading.Event(), []
    llm, tools = swallowing(code, ready, acts)

    async def main():
        task = asyncio.create_task(ainvoke("root"))
        await asyncio.to_thread(ready.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with tools, ConfigOverride(llm=llm):
        asyncio.run(main())
    for thread in our_threads():
        thread.join(10)
    assert (acts, our_threads()) == ([], [])
    assert len(llm.requests) <= 3


def test_async_calls_run_on_the_callers_loop_in_its_context_and_are_cancelled_with_it():
    tenant, seen = contextvars.ContextVar("tenant"), []

    class AsyncLLM(BaseLLM):
        def complete(self, messages):
            raise AssertionError("ainvoke made a blocking call.")

        async def acomplete(self, messages):
            seen.append((asyncio.get_running_loop(), tenant.get()))
            return LLMResponse("hang()")

    async def main():
        hanging = asyncio.Event()

        async def hang():
            hanging.set()
            try:
                await asyncio.sleep(1000)
            finally:
                seen.append("cancelled")

        tenant.set("acme")
        task = asyncio.create_task(ainvoke(ConfigOverride(llm=AsyncLLM()), hang=hang))
        await hanging.wait()
        task.cancel()
        await asyncio.wait([task])
        assert seen == [(asyncio.get_running_loop(), "acme"), "cancelled"]

    asyncio.run(main())


def test_deep_async_nesting_does_not_deadlock_even_through_a_blocking_invoke():
    async def one():
        return 1

    async def deeper(level):
        if level == 12:
            return invoke("leaf")
        return await ainvoke("branch", level=level + 1)

    llm = Script({"branch": "return deeper(level) + 1", "leaf": "return one()"})
    with ConfigOverride(llm=llm), scope(deeper=deeper, one=one), RecursionLimit(max_depth=20):
        assert asyncio.run(ainvoke("branch", level=1)) == 13


def test_a_signal_handlers_exit_is_not_taken_for_the_models():
    program = """
import signal, sys
from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.llm import MockLLM
signal.signal(signal.SIGALRM, lambda *_: sys.exit(7))
code = "arm()\\ntry:\\n    while True: pass\\nexcept BaseException:\\n    pass\\nreturn 0"
invoke(ConfigOverride(llm=MockLLM([code, "return 0"])), arm=lambda: signal.setitimer(signal.ITIMER_REAL, 0.05))
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 7


def test_the_core_imports_nothing_heavy_to_give_an_answer():
    program = """
import sys
from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.hooks import ReturnType
from jaz_adapters.llm import MockLLM
invoke(ConfigOverride(llm=MockLLM(["return len(task)"])), ReturnType(int), "go", tool=print)
heavy = "asyncio genai_prices langchain_core langfuse litellm numpy opentelemetry pydantic rich smolagents".split()
print([name for name in heavy if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_no_collection_can_start_while_the_watchdog_reads_the_threads_frames(monkeypatch):
    collecting, read_frames = [], sys._current_frames
    monkeypatch.setattr(sys, "_current_frames", lambda: collecting.append(gc.isenabled()) or read_frames())
    invoke(ConfigOverride(llm=MockLLM(["while True: pass", "return 0"]), repl=PythonREPL(exec_timeout=0.05)))
    assert set(collecting) == {False}
    assert gc.isenabled()
