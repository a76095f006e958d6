"""Each way to run a script of replies: our interfaces, and the peers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

import jaz_adapters
from jaz_adapters.hooks import BudgetPool, IterationLimit
from jaz_adapters.llm import MockLLM

from .harness import fetch

Reply = Callable[[list[Any]], str]
TASK = "Read the records, one at a time."
NO_LIMIT = 10**7


def playing(replies: Iterable[str]) -> Reply:
    remaining = iter(replies)
    return lambda messages: next(remaining)


def requests_to(run: Callable[[Reply], Any], replies: Iterable[str]) -> list[str]:
    """The text of each request that a run makes."""
    seen: list[str] = []
    reply = playing(replies)
    run(lambda messages: seen.append("\n".join(message["content"] for message in messages)) or reply(messages))
    return seen


def ours(reply: Reply, *hooks: Any, is_async: bool = False, **inputs: Any) -> Any:
    limits = IterationLimit(NO_LIMIT), BudgetPool(calls_budget=NO_LIMIT)
    with jaz_adapters.ConfigOverride(llm=MockLLM(reply)), jaz_adapters.scope(fetch=fetch):
        if is_async:
            return asyncio.run(jaz_adapters.ainvoke(*limits, *hooks, task=TASK, **inputs))
        return jaz_adapters.invoke(*limits, *hooks, task=TASK, **inputs)


def jaz_lang(reply: Reply, **inputs: Any) -> Any:
    """With its timeout off, since one clock would otherwise cover a whole chain, and with threads allowed."""
    import jaz
    import jaz.llm
    import jaz.repl

    repl = jaz.repl.PythonREPL(exec_timeout=None, allowed_imports=["concurrent.futures", "concurrent"])
    with jaz.ConfigOverride(llm=jaz.llm.MockLLM(reply), repl=repl), jaz.scope(fetch=fetch):
        return jaz.invoke(task=TASK, **inputs)


def rlms(replies: list[str]) -> Any:
    from unittest.mock import patch

    from rlm import RLM
    from rlm.clients.base_lm import BaseLM
    from rlm.core.types import ModelUsageSummary, UsageSummary

    reply = playing(f"```repl\n{code}\n```" for code in [*replies, 'answer["content"] = "0"\nanswer["ready"] = True'])

    class Scripted(BaseLM):
        def completion(self, prompt: Any) -> str:
            return reply(prompt)

        async def acompletion(self, prompt: Any) -> str:
            return reply(prompt)

        def get_usage_summary(self) -> UsageSummary:
            return UsageSummary({})

        def get_last_usage(self) -> ModelUsageSummary:
            return ModelUsageSummary(1, 0, 0)

    with patch("rlm.core.rlm.get_client", lambda *args, **kwargs: Scripted("scripted")):
        agent = RLM(backend_kwargs={"model_name": "scripted"}, max_iterations=NO_LIMIT, custom_tools={"fetch": fetch})
        return agent.completion(TASK).response


def installed(contenders: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Leave out a peer that is missing. jaz-lang needs Python 3.12."""
    modules = {"jaz-lang": "jaz", "rlms": "rlm"}
    return {name: run for name, run in contenders.items() if name not in modules or find_spec(modules[name])}
