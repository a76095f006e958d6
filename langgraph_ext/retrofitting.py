"""Giving an existing node's invokes a model, tools, hooks and the conversation."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import Any, TypeVar, cast

from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.hooks import Hook

from .lending import Lending, conversation_inputs

Node = TypeVar("Node", bound=Callable[..., Any])


def retrofit(
    node: Node, llm: object, *, tools: Iterable[object] = (), hooks: Iterable[Hook] = (), sub_llm: object = None
) -> Node:
    """Wrap a node function, sync or async.

    Each `invoke` inside it gets the model, the tools, the hooks, `messages`, and the last user message as `task`
    unless it passes its own. With a checkpointer, it also gets the node's earlier turns as `prev_history`.
    """
    if not callable(node):
        raise ConfigurationError(f"retrofit() takes a node function, not {type(node).__name__}.")
    lending = Lending(llm, tools, hooks, sub_llm)

    def wrapped(state: Any, *args: Any, **kwargs: Any) -> Any:
        return lending.run(conversation_inputs(state), lambda: node(state, *args, **kwargs))

    async def async_wrapped(state: Any, *args: Any, **kwargs: Any) -> Any:
        return await lending.run_async(conversation_inputs(state), lambda: node(state, *args, **kwargs))

    # LangGraph reads the node's name, its input schema and what to inject from the function that it is given.
    function = node if inspect.isroutine(node) or hasattr(node, "func") else node.__call__  # type: ignore[operator]
    wrapper = async_wrapped if inspect.iscoroutinefunction(function) else wrapped
    return cast(Node, update_wrapper(wrapper, function, updated=()))
