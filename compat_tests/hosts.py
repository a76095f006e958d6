"""Every way to run an invoke, behind one signature: `host(llm, *hooks, sub_llm=None, repl=None, **inputs)`.

`repl` holds `exec_timeout` and `allowed_imports`, which each host is given in its own terms.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from smolagents import LogLevel

import langgraph_ext
import smolagents_ext
from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.hooks import IterationLimit
from jaz_adapters.repl import IsolatedREPL, PythonREPL

from .scripted import ScriptedChatModel, ScriptedSmolModel


@dataclass(frozen=True)
class Host:
    name: str
    function: Any
    is_async: bool = False
    copies_inputs: bool = False
    is_isolated: bool = False
    smolagents_root: bool = False
    """At the root of `JazAgent.run`, a `raise` and `max_steps` behave as in smolagents."""

    def __call__(self, llm, *hooks, sub_llm=None, repl=None, task="root", **inputs):
        inputs = {"task": task, **inputs}
        if not self.is_isolated:
            return self.function(self.is_async, llm, hooks, sub_llm, repl or {}, inputs)
        with ConfigOverride(repl=IsolatedREPL(**repl or {})):
            return self.function(self.is_async, llm, hooks, sub_llm, {}, inputs)


def _with_repl(options):
    return ConfigOverride(repl=PythonREPL(**options)) if options else nullcontext()


def _core(is_async, llm, hooks, sub_llm, repl, inputs):
    with ConfigOverride(llm=sub_llm or llm), _with_repl(repl):
        arguments = (ConfigOverride(llm=llm), *hooks)
        return asyncio.run(ainvoke(*arguments, **inputs)) if is_async else invoke(*arguments, **inputs)


def _agent(llm, hooks, sub_llm, repl):
    limits = [hook.max_iterations for hook in hooks if isinstance(hook, IterationLimit)]
    return smolagents_ext.JazAgent(
        tools=[],
        model=ScriptedSmolModel(llm),
        sub_model=sub_llm and ScriptedSmolModel(sub_llm),
        hooks=hooks,
        max_steps=max([100, *limits]),
        verbosity_level=LogLevel.OFF,
        additional_authorized_imports=[*PythonREPL(**repl).imports.patterns],
        executor_kwargs={"timeout_seconds": repl["exec_timeout"]} if "exec_timeout" in repl else None,
    )


def _agent_run(is_async, llm, hooks, sub_llm, repl, inputs):
    return _agent(llm, hooks, sub_llm, repl).run(inputs.pop("task"), additional_args=inputs)


def _agent_invoke(is_async, llm, hooks, sub_llm, repl, inputs):
    return _agent(llm, (), sub_llm, repl).invoke(*hooks, **inputs)


def _run_graph(node, is_async, repl, state, saver=None):
    builder = StateGraph(TypedDict("State", dict.fromkeys([*state, "result"], Any)))
    graph = builder.add_node("solve", node).add_edge(START, "solve").compile(saver)
    arguments = state, {"configurable": {"thread_id": "1"}}
    with _with_repl(repl):
        return (asyncio.run(graph.ainvoke(*arguments)) if is_async else graph.invoke(*arguments)).get("result")


def _retrofitted_node(is_async, llm, hooks, sub_llm, repl, inputs, saver=None):
    results = []  # Not in the state, because a saver cannot store every live object.

    def node(state):
        results.append(invoke(**inputs))

    async def async_node(state):
        results.append(await ainvoke(**inputs))

    model, sub_model = ScriptedChatModel(llm), sub_llm and ScriptedChatModel(sub_llm)
    wrapped = langgraph_ext.retrofit(async_node if is_async else node, model, hooks=hooks, sub_llm=sub_model)
    _run_graph(wrapped, is_async, repl, {"unused": None}, saver)
    return results[0]


def _checkpointed_node(*arguments):
    return _retrofitted_node(*arguments, saver=InMemorySaver())


def _invoke_node(is_async, llm, hooks, sub_llm, repl, inputs):
    task, sub_model = inputs.pop("task"), sub_llm and ScriptedChatModel(sub_llm)
    node = langgraph_ext.invoke_node(
        ScriptedChatModel(llm), task=task, hooks=hooks, sub_llm=sub_model, input_keys=list(inputs), output_key="result"
    )
    return _run_graph(node, is_async, repl, {"unused": None, **inputs})


HOSTS = [
    Host("invoke", _core),
    Host("ainvoke", _core, is_async=True),
    Host("JazAgent.run", _agent_run, smolagents_root=True),
    Host("JazAgent.invoke", _agent_invoke),
    Host("retrofitted-node", _retrofitted_node),
    Host("retrofitted-node-async", _retrofitted_node, is_async=True),
    Host("checkpointed-node", _checkpointed_node),
    Host("checkpointed-node-async", _checkpointed_node, is_async=True),
    Host("invoke_node", _invoke_node, copies_inputs=True),
    Host("invoke_node-async", _invoke_node, is_async=True, copies_inputs=True),
]
ISOLATED_HOSTS = [replace(host, name=f"isolated-{host.name}", copies_inputs=True, is_isolated=True) for host in HOSTS]
