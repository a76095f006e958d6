"""A worker process that may be killed at any moment, and the scripted run that it works on.

Each model call and tool call is logged to a file, outside the journal, so that a test can see what really happened.
`python -m compat_tests.durable.worker` reads jobs as lines of JSON, and forks a worker for each.
"""

import asyncio
import itertools
import json
import os
import random
import re
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.hooks import BudgetPool, Hook
from jaz_adapters.llm import LLMResponse, MockLLM

from .savers import saver_at

SCRIPTS = {
    "root": [
        "import random, time\nnonce = random.random(), time.time()\nreserve(nonce)\n"
        "regions = {'north', 'south', 'east'}\ndouble = lambda n: 2 * n",
        "totals = invoke_all([dict(task='region ' + r, r=r, double=double, ledger=ledger, pay=pay) for r in regions])\n"
        "print(totals)",
        "verdict = sign_off(sum(totals))\nprint(verdict)",
        "return invoke(task='close', verdict=verdict, totals=totals, ledger=ledger, nonce=nonce, release=release)",
    ],
    "region": [
        "paid = [pay(r + str(n)) for n in range(2)]\nledger.book(r, len(paid))",
        "audited = invoke(task='audit ' + r, r=r, pay=pay)\nreturn double(len(paid)) + audited",
    ],
    "audit": ["return len(pay(r + ' auditor'))"],
    "close": ["return [verdict, totals, release(nonce)]"],
}
RESULT = ["approved", [6, 6, 6], "released"]
MODEL_CALLS, TOOL_CALLS = 14, 15
NO_FSYNC = "PRAGMA synchronous = OFF"  # Only the process dies, not the machine.


class State(TypedDict, total=False):
    result: Any


class World:
    """`kill_at` counts the moments passed: either side of every effect, and of every write to the checkpointer."""

    def __init__(self, log, kill_at=None, kill_after=None):
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._moments, self._kill_at, self._kill_after = itertools.count(), kill_at, kill_after

    def moment(self):
        if next(self._moments) == self._kill_at:
            if self._kill_after is None:
                os.kill(os.getpid(), signal.SIGKILL)
            threading.Timer(self._kill_after, os.kill, (os.getpid(), signal.SIGKILL)).start()

    def log(self, *event):
        self.moment()
        os.write(self._log, json.dumps(event).encode() + b"\n")
        self.moment()

    def watch(self, saver, is_async):
        def watched(write):
            def call(*args, **kwargs):
                self.moment()
                return (write(*args, **kwargs), self.moment())[0]

            async def call_async(*args, **kwargs):
                self.moment()
                return (await write(*args, **kwargs), self.moment())[0]

            return call_async if is_async else call

        for name in ("aput", "aput_writes") if is_async else ("put", "put_writes"):
            setattr(saver, name, watched(getattr(saver, name)))
        return saver


def build(world, saver, is_async):
    def arguments(thread):
        def reply(messages):
            task = re.findall(r"Task: (.*)", messages[1]["content"])[-1]
            step = sum(message["role"] == "assistant" for message in messages)
            world.log(thread, "model", f"{task} {step}")
            return LLMResponse(SCRIPTS[task.split()[0]][step], 10, 1)

        def act(name, call, result):
            world.log(thread, "tool", name, call)
            return result

        class Heard(Hook):
            covers_descendants = True

            def on_llm_query_exit(self, event):
                if event.response:
                    world.log(
                        thread, "reply", f"{event.inputs['task']} {event.iteration * (event.call.hand_overs == 0)}"
                    )

            def on_tool_call_exit(self, event):
                if event.error is None:
                    world.log(thread, "result", event.name, repr(event.enter.args))

        @tool
        def pay(invoice: str) -> tuple:
            """Pay an invoice."""
            return act("pay", repr((invoice,)), ("paid", invoice))

        class Ledger:
            def book(self, region, count):
                return act("ledger.book", repr((region, count)), None)

        def sign_off(total):
            return act("sign_off", repr((total,)), interrupt(total))

        async def release(nonce):
            return act("release", repr((nonce,)), "released")

        budget = BudgetPool(calls_budget=100)
        inputs = {"task": "root", "pay": pay, "ledger": Ledger(), "sign_off": sign_off, "release": release}
        inputs["reserve"] = lambda nonce: act("reserve", repr((nonce,)), None)
        return budget, (ConfigOverride(llm=MockLLM(reply)), budget, Heard()), inputs

    def node(state, config):
        budget, hooks, inputs = arguments(config["configurable"]["thread_id"])
        return {"result": [invoke(*hooks, **inputs), budget.calls]}

    async def async_node(state, config):
        budget, hooks, inputs = arguments(config["configurable"]["thread_id"])
        return {"result": [await ainvoke(*hooks, **inputs), budget.calls]}

    builder = StateGraph(State).add_node("solve", async_node if is_async else node).add_edge(START, "solve")
    return builder.compile(world.watch(saver, is_async))


def operator(world, log, thread, state):
    """What to run next. Asked about a call with no end, it looks in the log, as a person would at the bank."""
    if not state.values:
        return {"result": None}
    if not state.interrupts:
        return None
    (open_one,) = state.interrupts
    question = open_one.value
    if not isinstance(question, dict):
        return Command(resume={open_one.id: "approved"} if random.random() < 0.5 else "approved")
    world.log(thread, "doubt", question["tool"])
    name, shown = question["tool"], question["call"].partition("(")[2][:-1]
    with open(log) as lines:
        done = [event[3] for event in map(json.loads, lines) if event[:3] == [thread, "tool", name]]
    if not any(name in ("reserve", "release") or call.strip("(,)") == shown for call in done):
        return Command(resume="retry")
    results = {"pay": ("paid", shown.strip("'")), "sign_off": "approved", "release": "released"}
    return Command(resume={"result": results.get(name)})


def work(address, log, threads, is_async=False, kill_at=None, kill_after=None):
    world = World(log, kill_at, kill_after)

    def is_over(thread, state):
        if over := state.values.get("result") is not None and not state.tasks:
            world.log(thread, "finished", state.values["result"])
        return over

    def finish(graph, thread):
        config = {"configurable": {"thread_id": thread}}
        while not is_over(thread, state := graph.get_state(config)):
            graph.invoke(operator(world, log, thread, state), config)

    async def finish_async(graph, thread):
        config = {"configurable": {"thread_id": thread}}
        while not is_over(thread, state := await graph.aget_state(config)):
            await graph.ainvoke(operator(world, log, thread, state), config)

    async def finish_all():
        async with saver_at(address, True) as saver:
            if not address.startswith("postgres"):
                await saver.conn.execute(NO_FSYNC)
            graph = build(world, saver, True)
            await asyncio.gather(*(finish_async(graph, thread) for thread in threads))

    if is_async:
        return asyncio.run(finish_all())
    with saver_at(address) as saver, ThreadPoolExecutor(len(threads)) as pool:
        if not address.startswith("postgres"):
            saver.conn.execute(NO_FSYNC)
        graph = build(world, saver, False)
        list(pool.map(lambda thread: finish(graph, thread), threads))


def serve():
    import jaz_adapters.repl.journalled
    import jaz_adapters.repl.watch  # noqa: F401
    import langgraph_ext.durable
    import langgraph_ext.host  # noqa: F401

    for line in sys.stdin:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(200)
                random.seed(time.time_ns())
                work(**json.loads(line))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
