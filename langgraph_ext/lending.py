"""What a node lends to the invokes that run in it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from jaz_adapters import ConfigOverride, History
from jaz_adapters.aio import on_own_thread
from jaz_adapters.context import Defaults, bind_all, current, using
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.request import checked_hooks
from jaz_adapters.tools import named

from .conversation import Conversation, ShowLastMessage
from .durable import checkpointed_task
from .llm import resolved
from .private import task_id
from .turns import Turn

T = TypeVar("T")


class Lending:
    def __init__(self, llm: object, tools: Iterable[object], hooks: Iterable[object], sub_llm: object) -> None:
        if llm is None:
            raise ConfigurationError("No model was given. Pass a LangChain chat model or a model id.")
        if not isinstance(tools, Iterable) or hasattr(tools, "invoke") or isinstance(tools, str):
            raise ConfigurationError("tools= takes a list of the tools themselves, such as [search].")
        root = ConfigOverride(llm=resolved(llm))
        self._positional = (root, *checked_hooks(hooks), ShowLastMessage())
        self._for_children = root if sub_llm is None else ConfigOverride(llm=resolved(sub_llm))
        self._tools = bind_all(named(tools))

    def run(self, inputs: Mapping[str, Any], node: Callable[[], T]) -> T:
        """`inputs` go to each invoke that does not pass its own."""
        turn = _turn_of_a_chat(inputs)
        with self._entered(inputs, turn, turn.recall() if turn else None):
            result = node()
        if turn:
            turn.save()
        return result

    async def run_async(self, inputs: Mapping[str, Any], node: Callable[[], Awaitable[T]]) -> T:
        turn = _turn_of_a_chat(inputs)
        with self._entered(inputs, turn, await on_own_thread(turn.recall) if turn else None):
            result = await node()
        if turn:
            await on_own_thread(turn.save)
        return result

    def _entered(
        self, inputs: Mapping[str, Any], turn: Turn | None, earlier: History | None
    ) -> AbstractContextManager[None]:
        context = current()
        overrides = {**context.overrides, **self._for_children.changes}
        positional = (*self._positional, turn) if turn else self._positional
        defaults = Defaults(positional, {**inputs, "prev_history": earlier} if earlier else inputs, self._tools)
        return using(context._replace(overrides=overrides, defaults=defaults))


def _turn_of_a_chat(inputs: Mapping[str, Any]) -> Turn | None:
    if "messages" not in inputs or task_id(checkpointed=True) is None:
        return None
    task = checkpointed_task()
    return Turn(task) if task else None


def conversation_inputs(state: object) -> dict[str, Any]:
    messages = Conversation.from_state(state)
    if messages is None:
        return {}
    return {"messages": messages} if messages.task is None else {"task": messages.task, "messages": messages}
