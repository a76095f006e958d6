"""A graph's thread that a test can start, break off and resume."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.exceptions import FatalError
from jaz_adapters.repl import BaseREPL, PythonREPL

from ..scripted import Script


class Crash(FatalError):
    """Ends a run where it stands, as far as that can be done without ending the process. test_kills.py does that."""


class State(TypedDict, total=False):
    result: Any


def approve(what="go on?"):
    return interrupt(what)


def in_another_worker(function):
    """With none of this one's context."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function).result()
    return True


class Thread:
    def __init__(self, graph, is_async=False, name="1", **options):
        self.graph, self.is_async, self.options = graph, is_async, options
        self.config = {"configurable": {"thread_id": name}}

    def run(self, given, config=None):
        config = config or self.config
        if self.is_async:
            self.state = asyncio.run(self.graph.ainvoke(given, config, **self.options))
        else:
            self.state = self.graph.invoke(given, config, **self.options)
        return self.state

    def start(self):
        return self.run({"result": None})

    def resume(self, answer=None):
        return self.run(None if answer is None else Command(resume=answer))

    @property
    def interrupt(self):
        (only,) = self.state["__interrupt__"]
        return only

    @property
    def question(self):
        return self.interrupt.value

    @property
    def is_paused(self):
        return "__interrupt__" in self.state


def one_node(node, saver=None, state=State, **node_options):
    builder = StateGraph(state).add_node("solve", node, **node_options).add_edge(START, "solve")
    return builder.compile(InMemorySaver() if saver is None else saver)


class Invoking(Thread):
    """One node with one invoke of a scripted model. `inputs` is called for each attempt, as a new process would."""

    def __init__(self, script, inputs=dict, *, is_async=False, hooks=tuple, repl=None, saver=None, **node_options):
        self.llm = script if isinstance(script, Script) else Script(script)
        override = ConfigOverride(llm=self.llm, repl=repl if isinstance(repl, BaseREPL) else PythonREPL(**repl or {}))

        def node(state):
            self.result = invoke(override, *hooks(), **{"task": "root", "approve": approve, **inputs()})

        async def async_node(state):
            self.result = await ainvoke(override, *hooks(), **{"task": "root", "approve": approve, **inputs()})

        super().__init__(one_node(async_node if is_async else node, saver, **node_options), is_async)

    def through_a_pause(self):
        self.start()
        assert self.is_paused, self.llm.shown()
        self.resume("yes")
        assert not self.is_paused, self.question
        return self.result


def unjournalled(function):
    """Something whose `call()` runs again on a resume, as a method of data does."""
    return make_dataclass("Data", [], namespace={"call": lambda self: function()})()


class Counted:
    """Makes tools that note their calls, in a closure that the journal does not look into."""

    def __init__(self):
        self.calls = []

    def tool(self, function=lambda *args: args[0] if args else None):
        def tool(*args):
            self.calls.append(args[0] if len(args) == 1 else args)
            return function(*args)

        return tool
