"""What a node lends to the invokes that run in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from jaz_adapters import ConfigOverride
from jaz_adapters.context import Defaults, bind_all, current, using
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.hooks import Hook
from jaz_adapters.tools import named

from .conversation import Conversation


class Lending:
    def __init__(self, llm: object, tools: Iterable[object], hooks: Iterable[Hook], sub_llm: object) -> None:
        if llm is None:
            raise ConfigurationError("No model was given. Pass a LangChain chat model or a LiteLLM model id.")
        root = ConfigOverride(llm=llm)
        self._positional = (root, *hooks)
        self._for_children = root if sub_llm is None else ConfigOverride(llm=sub_llm)
        self._tools = bind_all(named(tools))

    def entered(self, inputs: Mapping[str, Any]) -> AbstractContextManager[None]:
        context = current()
        overrides = {**context.overrides, **self._for_children.changes}
        defaults = Defaults(self._positional, inputs, self._tools)
        return using(context._replace(overrides=overrides, defaults=defaults))


def conversation_inputs(state: object) -> dict[str, Any]:
    messages = Conversation.from_state(state)
    if messages is None:
        return {}
    return {"messages": messages} if messages.task is None else {"task": messages.task, "messages": messages}
