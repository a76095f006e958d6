"""From a new process to the first answer, through each interface and beside its peer."""

from __future__ import annotations

import resource
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from .contenders import installed
from .harness import Row, turn_about

_CORE = """
import {package} as jaz
from {package}.llm import MockLLM
with jaz.ConfigOverride(llm=MockLLM(lambda messages: 'return 1')): jaz.invoke(task='Go.', tool=len)
"""
_SMOLAGENTS = """
from smolagents import ChatMessage, Model
from {package} import {agent}
class Scripted(Model):
    def generate(self, *args, **kwargs): return ChatMessage('assistant', '<code>final_answer(1)</code>')
{agent}([], Scripted(), verbosity_level=-1).run('Go.')
"""
_CHAT_MODEL = """
from langchain_core.language_models import FakeListChatModel
class Scripted(FakeListChatModel):
    def bind_tools(self, *args, **kwargs): return self
model = Scripted(responses=['return 1'])
"""
_NODE = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_ext import invoke_node
builder = StateGraph(MessagesState).add_node('solve', invoke_node(model))
builder.add_edge(START, 'solve').compile().invoke({'messages': 'Go.'})
"""
_AGENT = """
from langchain.agents import create_agent
{imports}
create_agent(model, [], middleware=[{middleware}]).invoke({{'messages': 'Go.'}})
"""
_PROGRAMS = {
    "invoke": _CORE.format(package="jaz_adapters"),
    "jaz-lang": _CORE.format(package="jaz"),
    "JazAgent": _SMOLAGENTS.format(package="smolagents_ext", agent="JazAgent"),
    "CodeAgent": _SMOLAGENTS.format(package="smolagents", agent="CodeAgent"),
    "invoke_node": _CHAT_MODEL + _NODE,
    "JazMiddleware": _CHAT_MODEL
    + _AGENT.format(imports="from langgraph_ext import JazMiddleware", middleware="JazMiddleware()"),
    "create_agent": _CHAT_MODEL + _AGENT.format(imports="", middleware=""),
}
_PEERS = {"invoke": "jaz-lang", "JazAgent": "CodeAgent", "invoke_node": "create_agent", "JazMiddleware": "create_agent"}


def rows(scale: float) -> Iterator[Row]:
    if scale != 1:
        return
    runs = {name: partial(subprocess.run, [sys.executable, "-c", text], check=True) for name, text in _PROGRAMS.items()}
    seconds = turn_about(installed(runs), 5, lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    for name, peer in _PEERS.items():
        times = 4 if name == "invoke" else None
        yield Row("Import, to first answer", name, seconds[name], "s", peer, seconds.get(peer), times)
