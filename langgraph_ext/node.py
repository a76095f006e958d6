"""A ready node that solves the user's last message with `invoke`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableLambda
from pydantic_core import to_json

from jaz_adapters import ainvoke, invoke
from jaz_adapters.context import bind_all
from jaz_adapters.exceptions import ConfigurationError, InputError
from jaz_adapters.hooks import Hook
from jaz_adapters.request import checked_hooks

from .conversation import read_key
from .hand_over_steps import HandOverSteps
from .lending import Lending, conversation_inputs
from .private import Task

_MISSING = object()


def invoke_node(
    llm: object,
    *,
    task: str | Callable[[Any], str] | None = None,
    tools: Iterable[object] = (),
    hooks: Iterable[Hook] = (),
    sub_llm: object = None,
    input_keys: Iterable[str] | None = None,
    output_key: str = "messages",
) -> Runnable[Any, dict[str, Any]]:
    """A node for `add_node`, sync and async.

    `task` is text, a function of the state, or by default the last user message. The conversation is `messages`.
    Of the other state, only the `input_keys` become variables, and they are copies.
    """
    if isinstance(input_keys, str):
        raise ConfigurationError(f"input_keys takes a list of keys, such as [{input_keys!r}].")
    keys = [key for key in input_keys or () if key != "messages"]
    bind_all(dict.fromkeys(keys))
    lending = Lending(llm, tools, [*checked_hooks(hooks), HandOverSteps()], sub_llm)

    def read(state: Any) -> dict[str, Any]:
        # LangGraph would drop the result in silence, after it had been paid for.
        if (running := Task.running()) and not running.has_key(output_key):
            raise ConfigurationError(f"The state has no key {output_key!r} for the result. Add it, or set output_key=.")
        inputs = conversation_inputs(state) | {key: _copy_of(state, key) for key in keys}
        if task is not None:
            inputs["task"] = task(state) if callable(task) else task
        if "task" not in inputs:
            raise InputError("invoke_node has no task: the state has no user message. Add one, or pass task=.")
        return inputs

    def write(result: Any) -> dict[str, Any]:
        return {output_key: [_as_message(result)] if output_key == "messages" else result}

    def solve(state: Any) -> dict[str, Any]:
        inputs = read(state)
        return write(lending.run(inputs, lambda: invoke(**inputs)))

    async def solve_async(state: Any) -> dict[str, Any]:
        inputs = read(state)
        return write(await lending.run_async(inputs, lambda: ainvoke(**inputs)))

    return RunnableLambda(solve, solve_async, name="invoke_node")


def _copy_of(state: object, key: str) -> Any:
    value = read_key(state, key, _MISSING)
    if value is _MISSING:
        raise InputError(f"input_keys names {key!r}, but the state has no value for it.")
    try:
        return value if callable(value) else copy.deepcopy(value)
    except (TypeError, copy.Error) as error:
        raise InputError(
            f"The state's {key!r} cannot be copied ({error}). Give a live object to the model through scope()."
        ) from error


def _as_message(result: Any) -> AIMessage:
    # Always a new message: one of the conversation's own would, by its id, replace the original.
    if isinstance(result, BaseMessage):
        return AIMessage(result.content)
    if (
        isinstance(result, dict | list | tuple)
        or hasattr(result, "model_dump")
        or hasattr(result, "__dataclass_fields__")
    ):
        with suppress(ValueError, TypeError):
            return AIMessage(to_json(result, fallback=str).decode())
    return AIMessage(str(result))
