"""How a host framework lends the core its models, tools and observers.

A host package declares an entry point in the group `jaz_adapters.hosts`, named after its framework's module.
It is loaded only once that framework has been imported.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from opentelemetry.context import Context as TraceContext

    from .hooks.base import Hook
    from .journal.lane import Lane
    from .llm.base import BaseLLM
    from .tools import Tool

FRAMEWORKS = ("smolagents", "langchain_core")
"""The entry points' names. Reading them takes a third of start-up, which a program with no framework is spared."""


class Host:
    """Each method may decline, and does by default."""

    def as_llm(self, model: object) -> BaseLLM | None:
        """Adapt one of the framework's models."""
        return None

    def as_tool(self, name: str, value: object) -> Tool | None:
        """Adapt one of the framework's tools, bound as `name`."""
        return None

    def is_control_flow(self, error: BaseException) -> bool:
        """Whether the framework raised this to steer itself, so that it must reach the framework."""
        return False

    def trace_context(self) -> TraceContext | None:
        """Where the framework's own tracer has a span open here, the OpenTelemetry context to nest under."""
        return None

    def lane(self, inherited: Lane | None) -> Lane | None:
        """Where the framework stores its own progress, the place in a journal for a call that starts here."""
        return inherited

    def take_result(self, result: object) -> object:
        """Act on a tool's result that is meant for the framework, and give what model code gets in its place."""
        return result

    def ambient_hooks(self) -> Sequence[Hook]:
        """Hooks for a root invoke that starts here, such as a bridge to the framework's callbacks."""
        return ()


def active_hosts() -> list[Host]:
    if sys.modules.keys().isdisjoint(FRAMEWORKS):
        return []
    return [_load(point) for point in _declared() if point.name in sys.modules]


@cache
def _declared() -> tuple[EntryPoint, ...]:
    from importlib.metadata import entry_points

    return tuple(entry_points(group="jaz_adapters.hosts"))


@cache
def _load(point: EntryPoint) -> Host:
    host: Host = point.load()()
    return host
