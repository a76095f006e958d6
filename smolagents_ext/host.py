"""What smolagents lends the core: its models, its tools, and its agents as tools."""

from __future__ import annotations

import inspect

from smolagents import Model, MultiStepAgent
from smolagents.tools import BaseTool

from jaz_adapters.hosts import Host
from jaz_adapters.llm import BaseLLM
from jaz_adapters.tools import Tool

from .llm import llm_of
from .team import in_the_tree, member_as_tool
from .tools import as_tool

_CALL_THE_MODEL = ("run", "step", "provide_final_answer")


class SmolagentsHost(Host):
    def as_llm(self, model: object) -> BaseLLM | None:
        return llm_of(model) if isinstance(model, Model) else None

    def as_tool(self, name: str, value: object) -> Tool | None:
        if isinstance(value, MultiStepAgent):
            return member_as_tool(name, value)
        if inspect.ismethod(value) and isinstance(value.__self__, MultiStepAgent) and value.__name__ in _CALL_THE_MODEL:
            return Tool(name, in_the_tree(value.__self__, value.__name__), original=value)
        return as_tool(name, value) if isinstance(value, BaseTool) else None
