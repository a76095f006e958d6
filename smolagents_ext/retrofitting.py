"""Turning a CodeAgent that already exists into a JazAgent."""

from __future__ import annotations

from functools import cache
from typing import cast

from smolagents import CodeAgent, Model

from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.request import checked_hooks

from .agent import Hooks, JazAgent, checked_sub_model, take_over
from .remote import executor_for

_NEW_ATTRIBUTES = ("history", "hooks", "jaz", "sub_model")


def retrofit(agent: CodeAgent, *, hooks: Hooks = (), sub_model: Model | None = None) -> JazAgent:
    """Change the agent in place, and return it. It keeps its memory, variables, prompt, callbacks and overrides.

    A second call adds the hooks that the agent does not have yet, and sets `sub_model` if one is given.
    """
    if not isinstance(agent, CodeAgent):
        what = f"the class {agent.__name__}" if isinstance(agent, type) else f"a {type(agent).__name__}"
        raise ConfigurationError(
            f"retrofit() takes a CodeAgent, not {what}. Only an agent that writes code can call invoke; "
            "give any other kind to a JazAgent as one of its managed_agents."
        )
    hooks, sub_model = checked_hooks(hooks), checked_sub_model(sub_model)
    if not isinstance(agent, JazAgent):
        if taken := [name for name in _NEW_ATTRIBUTES if hasattr(agent, name)]:
            raise ConfigurationError(f"This agent has a `{taken[0]}` of its own, and JazAgent needs that name.")
        executor = executor_for(agent, agent.python_executor)
        agent.__class__ = _jaz_class(type(agent))
        agent = cast(JazAgent, agent)
        agent.python_executor, agent.hooks, agent.sub_model = executor, [], None
        take_over(agent)
    agent.hooks += [hook for hook in hooks if not any(hook is held for held in agent.hooks)]
    agent.sub_model = sub_model or agent.sub_model
    return agent


@cache
def _jaz_class(kind: type) -> type[JazAgent]:
    """JazAgent goes between a subclass and CodeAgent, so that overrides stay in front and `super()` reaches it."""
    if kind is CodeAgent:
        return JazAgent
    return type(kind.__name__, (kind, JazAgent), {"__module__": kind.__module__, "__doc__": kind.__doc__})
