"""What smolagents lends the core: its models and its tools."""

from __future__ import annotations

from smolagents import Model
from smolagents.tools import BaseTool

from jaz_adapters.hosts import Host
from jaz_adapters.llm import BaseLLM
from jaz_adapters.tools import Tool

from .llm import SmolLLM
from .tools import as_tool


class SmolagentsHost(Host):
    def as_llm(self, model: object) -> BaseLLM | None:
        return SmolLLM(model) if isinstance(model, Model) else None

    def as_tool(self, name: str, value: object) -> Tool | None:
        return as_tool(name, value) if isinstance(value, BaseTool) else None
