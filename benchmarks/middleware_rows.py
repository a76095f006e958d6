"""`JazMiddleware` beside plain `create_agent`, and over a long thread beside `SummarizationMiddleware`.

The model is scripted, so the facts measure what each middleware keeps within reach, and not any model's recall.
Its summaries are perfect: each keeps every fact that it was shown, and nothing else.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

from jaz_adapters.hooks import BudgetPool
from langgraph_ext import JazMiddleware
from langgraph_ext.conversation import text_of

from .contenders import NO_LIMIT, TASK
from .harness import Row, count_tokens, fetch, step_code, turn_about
from .langgraph_rows import Playing, tool_call_replies

WINDOW = 32_000
FACT_EVERY = 10

_FACT = re.compile(r"The gate code of depot \d+ is K\d+\.")
_QUESTION = re.compile(r"What is the (gate code of depot \d+)\?$")
_tokens = cache(count_tokens)


def rows(scale: float) -> Iterator[Row]:
    if scale <= 1:  # Any agent's step gets dearer with its thread, so ten times the size takes a hundred times as long.
        yield from _steps(int(100 * scale))
        yield from _long_thread(int(500 * scale))


def _call(name: str, call_id: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": call_id}])


def _python_replies(codes: Sequence[str]) -> Iterator[AIMessage]:
    return iter([*(_call("python", f"call_{n}", code=code) for n, code in enumerate(codes)), AIMessage("done")])


def _steps(count: int) -> Iterator[Row]:
    def run(replies: Callable[[], Iterator[AIMessage]], *, is_ours: bool, is_saved: bool) -> None:
        middleware = [JazMiddleware(tools=["fetch"], hooks=[BudgetPool(calls_budget=NO_LIMIT)])] if is_ours else []
        saver = InMemorySaver() if is_saved else None
        agent = create_agent(Playing(replies=replies()), [fetch], middleware=middleware, checkpointer=saver)
        messages = agent.invoke({"messages": TASK}, {"configurable": {"thread_id": "1"}})["messages"]
        if messages[-1].content != "done" or f"Record {count - 1}" not in messages[-2].text:
            raise RuntimeError("The script did not run to its end.")

    direct = partial(tool_call_replies, count)
    scripts = {
        f"A direct tool call, in a run of {count:,}": direct,
        f"A python call, in a run of {count:,}": partial(_python_replies, list(map(step_code, range(count)))),
        f"A tool call from a loop of {count:,}": partial(_python_replies, [f"[fetch(n) for n in range({count})][-1]"]),
    }
    for is_saved, interface in ((False, "JazMiddleware"), (True, "JazMiddleware, InMemorySaver")):
        contenders = {work: partial(run, script, is_ours=True, is_saved=is_saved) for work, script in scripts.items()}
        seconds = turn_about(contenders | {"plain": partial(run, direct, is_ours=False, is_saved=is_saved)}, 3)
        for work in scripts:
            yield Row(
                work, interface, seconds[work] * 1e3 / count, "ms", "create_agent", seconds["plain"] * 1e3 / count
            )


@tool
def read_record(number: int) -> str:
    """Get one record by its number."""
    fact = f" The gate code of depot {number} is K{number * 7919}." if number % FACT_EVERY == 0 else ""
    return fetch(number) + fact


class Clerk(BaseChatModel):
    """Reads a record a turn. It answers a question from its request if it can, and else searches if it has a way to."""

    requests: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Any:
        return self.bind(tools=tools)

    def _generate(
        self, messages: list[BaseMessage], *args: Any, tools: Sequence[Any] = (), **kwargs: Any
    ) -> ChatResult:
        self.requests.append((messages, tools))
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, [one.name for one in tools]))])

    def _reply(self, messages: list[BaseMessage], tools: list[str]) -> AIMessage:
        if not tools:
            return AIMessage(" ".join(dict.fromkeys(_FACT.findall(messages[-1].text))) or "Nothing of note.")
        said = next(message.text for message in reversed(messages) if isinstance(message, HumanMessage))
        has_looked, call_id = isinstance(messages[-1], ToolMessage), f"call_{len(self.requests)}"
        if not (question := _QUESTION.search(said)):
            return AIMessage("Filed.") if has_looked else _call("read_record", call_id, number=int(said.split()[-1]))
        if found := re.search(rf"{question[1]} is (K\d+)", "\n".join(message.text for message in messages)):
            return AIMessage(found[1])
        if "python" in tools and not has_looked:
            return _call("python", call_id, code=f"print(messages.search('{question[1]} is'))")
        return AIMessage("I do not know.")


def _converse(turns: int, middleware: Callable[[Clerk], Any]) -> dict[str, float]:
    """With no checkpointer: the client sends back the messages that it was given."""
    model = Clerk(requests=[], profile={"max_input_tokens": WINDOW})
    agent, messages = create_agent(model, [read_record], middleware=[middleware(model)]), []
    start = time.process_time()
    for number in range(turns):
        messages = agent.invoke({"messages": [*messages, HumanMessage(f"File record {number}")]})["messages"]
    seconds, requests = time.process_time() - start, model.requests[:]
    schemas = {one.name: _tokens(str(convert_to_openai_tool(one))) for one in requests[0][1]}
    tokens = sum(
        sum(_tokens(text_of(message)) for message in shown) + sum(schemas[one.name] for one in tools)
        for shown, tools in requests
    )
    lost = 0
    for number in range(0, turns, FACT_EVERY):
        question = HumanMessage(f"What is the gate code of depot {number}?")
        lost += agent.invoke({"messages": [*messages, question]})["messages"][-1].text != f"K{number * 7919}"
    return {"calls": len(requests), "tokens": tokens, "ms a turn": seconds * 1e3 / turns, "facts": lost}


def _long_thread(turns: int) -> Iterator[Row]:
    summarising = partial(SummarizationMiddleware, trigger=("fraction", 0.7))  # Where our cut moves too.
    peers = {
        "SummarizationMiddleware": summarising,
        "SummarizationMiddleware, untrimmed": partial(summarising, trim_tokens_to_summarize=None),
    }
    works = {
        "calls": "Model calls",
        "tokens": "Input tokens",
        "ms a turn": "Time",
        "facts": f"Planted facts out of reach, of {len(range(0, turns, FACT_EVERY))}",
    }
    ours = _converse(turns, lambda model: JazMiddleware())
    for peer, middleware in peers.items():
        theirs = _converse(turns, middleware)
        for unit, work in works.items():
            yield Row(f"{work}, in a thread of {turns:,} turns", "JazMiddleware", ours[unit], unit, peer, theirs[unit])
