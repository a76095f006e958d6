"""Managed agents as part of the tree: budgeted, counted, streamed, stopped with it, and safe to call in parallel."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import wraps
from operator import methodcaller
from typing import Any

from smolagents import LocalPythonExecutor, MultiStepAgent
from smolagents.memory import MemoryStep

from jaz_adapters import ConfigOverride
from jaz_adapters.api import drive
from jaz_adapters.context import Scope, current
from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import InvokeEnter
from jaz_adapters.invocation import Invocation
from jaz_adapters.repl import PythonREPL
from jaz_adapters.request import make_request
from jaz_adapters.run import Run
from jaz_adapters.tools import Tool

from .branch import Branch
from .internals import copy_callbacks, fork
from .llm import llm_of
from .metered import MeteredModel

_OFFERED = ("name", "description", "inputs", "output_type", "memory", "interrupt")
_SIGNATURE = "(task: str, *, additional_args: dict | None = None) -> str"
_HOW_TO_CALL = "This is another agent. Say in `task` all that it must know, and pass it data in `additional_args`."
_SWAPPED = ("model", "managed_agents", "step_callbacks")

_borrowing = threading.Lock()
_as_they_were: dict[int, MultiStepAgent] = {}
"""For each agent that is at work, a copy from before it began."""


class Member:
    """A managed agent, as its manager's code sees it. That code must not reach its model, tools or limits.

    `context` is for a manager whose interpreter loses context.
    """

    # Both interpreters refuse a name of this form.
    __slots__ = ("__jaz_member__",)

    def __init__(self, agent: Any, context: Context | None = None) -> None:
        object.__setattr__(self, "__jaz_member__", (agent, context))

    def __getattr__(self, name: str) -> Any:
        agent, context = object.__getattribute__(self, "__jaz_member__")
        if name == "run":
            return in_the_tree(agent, name, context)
        if name not in _OFFERED:
            raise AttributeError(f"{agent.name} is an agent, and its {name} is its own. Call it: {agent.name}(task).")
        return getattr(agent, name)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{self.name} is an agent, and cannot be changed. Call it: {self.name}(task).")

    def __call__(self, task: str, **options: Any) -> Any:
        agent, context = self.__jaz_member__
        return in_the_tree(agent, "__call__", context)(task, **options)


def in_the_tree(agent: Any, method: str, context: Context | None = None) -> Callable[..., Any]:
    """One of the agent's methods that call its model, made part of the tree in which it is called."""

    @wraps(getattr(agent, method))
    def called(*args: Any, **kwargs: Any) -> Any:
        call, inside = methodcaller(method, *args, **kwargs), (context or copy_context()).copy()
        # A JazAgent joins the tree by itself, and an agent of no known kind cannot.
        if hasattr(agent, "jaz") or not isinstance(agent, MultiStepAgent):
            return inside.run(_to_its_end, call, agent)
        task = args[0] if args and isinstance(args[0], str) else kwargs.get("task", agent.task)
        return inside.run(_call_stock_agent, agent, task, call)

    return called


class _Entry(Hook):
    """Keeps the context that an invoke's own code would run in."""

    context: Context

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        self.context = copy_context()


def member_as_tool(name: str, agent: Any) -> Tool:
    doc = f"{agent.description or ''}\n{_HOW_TO_CALL}".strip()
    member = Member(agent)
    return Tool(name, member, original=agent, face=member, signature=_SIGNATURE, doc=doc)


def _to_its_end(call: Callable[[Any], Any], agent: Any) -> Any:
    """A stream would run after the call had left the tree."""
    result = call(agent)
    return iter(list(result)) if isinstance(result, Generator) else result


def _call_stock_agent(agent: MultiStepAgent, task: object, call: Callable[[Any], Any]) -> Any:
    context = current()._replace(scope=Scope({}), defaults=None)
    with _borrowed(agent, context.run or Run()) as worker:
        branch, entry = Branch(worker, context), _Entry()
        # No code runs in this invoke's REPL, so it should not be one that is costly to start.
        config = ConfigOverride(llm=llm_of(worker.model), repl=PythonREPL())
        with Invocation(make_request((config, branch, entry), {"task": task}, context), drive) as invocation:
            inside = entry.context
            worker.model = MeteredModel(worker.model, invocation, "managed_agent")  # type: ignore[assignment]
            worker.managed_agents = {name: Member(inner, inside) for name, inner in worker.managed_agents.items()}
            worker.step_callbacks = copy_callbacks(worker, worker.monitor)
            worker.step_callbacks.register(MemoryStep, branch.report)
            try:
                invocation.result = inside.copy().run(_to_its_end, call, worker)
            except Exception:
                invocation.run.check()  # smolagents wraps or swallows a spent budget.
                raise
    return invocation.result


@contextmanager
def _borrowed(agent: MultiStepAgent, run: Run) -> Iterator[MultiStepAgent]:
    """The agent itself while it is free, so that its memory shows the call afterwards. Otherwise a fork of it."""
    while True:
        with _borrowing:
            if (before := _as_they_were.get(id(agent))) is None:
                before = _as_they_were[id(agent)] = copy.copy(agent)
                before.state = dict(agent.state)
                break
        if twin := _fork_with_interpreter(before):
            yield twin
            return
        run.sleep(0.02)
    try:
        yield agent
    finally:
        with _borrowing:
            for name in _SWAPPED:
                setattr(agent, name, getattr(before, name))
            del _as_they_were[id(agent)]


def _fork_with_interpreter(agent: MultiStepAgent) -> MultiStepAgent | None:
    """None if the executor is not one that can be copied. Its callers then take turns."""
    executor = getattr(agent, "python_executor", None)
    if executor is not None and type(executor) is not LocalPythonExecutor:
        return None
    twin: Any = fork(agent)
    twin.state = dict(agent.state)
    if executor is not None:
        twin.python_executor = copy.copy(executor)
        twin.python_executor.state, twin.python_executor.custom_tools = {"__name__": "__main__"}, {}
    return twin  # type: ignore[no-any-return]
