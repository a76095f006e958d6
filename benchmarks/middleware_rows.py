"""`JazMiddleware` beside plain `create_agent`, and over a long thread beside `SummarizationMiddleware`.

The model is scripted, so the facts measure what each middleware keeps within reach, and not any model's recall.
Its summaries are perfect: each keeps every fact that it was shown, and nothing else. They also take no time, which
favours the summariser. Both middlewares act at 70% of the window, each by its own estimate.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import takewhile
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
FRAMING_TOKENS = 4
"""What a chat template adds to each message."""

_FACT = re.compile(r"The gate code of depot \d+ is K\d+\.")
_QUESTION = re.compile(r"What is the (gate code of depot \d+)\?$")
_tokens = cache(count_tokens)


def rows(scale: float) -> Iterator[Row]:
    if scale <= 1:  # Any agent's step gets dearer with its thread, so ten times the size takes a hundred times as long.
        yield from _steps(int(100 * scale))
        yield from _long_thread(int(500 * scale))
        yield from _saved_thread(int(150 * scale))


def _call(name: str, call_id: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": call_id}])


def _python_replies(codes: Sequence[str]) -> Iterator[AIMessage]:
    return iter([*(_call("python", f"call_{n}", code=code) for n, code in enumerate(codes)), AIMessage("done")])


def _steps(count: int) -> Iterator[Row]:
    def run(replies: Callable[[], Iterator[AIMessage]], *, is_ours: bool, is_saved: bool) -> None:
        middleware = [JazMiddleware(tools=["fetch"], hooks=[BudgetPool(calls_budget=NO_LIMIT)])] if is_ours else []
        saver = InMemorySaver() if is_saved else None
        agent: Any = create_agent(Playing(replies=replies()), [fetch], middleware=middleware, checkpointer=saver)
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


class Thread:
    """With no checkpointer, the client sends back the messages that it was given."""

    def __init__(self, middleware: Callable[[Clerk], Any], saver: InMemorySaver | None = None) -> None:
        self._model = Clerk(requests=[], profile={"max_input_tokens": WINDOW})
        self._agent: Any = create_agent(
            self._model, [read_record], middleware=[middleware(self._model)], checkpointer=saver
        )
        self._messages: list[BaseMessage] = []
        self.seconds = 0.0

    def _reply_to(self, text: str) -> Any:
        earlier = [] if self._agent.checkpointer else self._messages
        return self._agent.invoke({"messages": [*earlier, HumanMessage(text)]}, {"configurable": {"thread_id": "1"}})

    def file(self, number: int) -> None:
        start = time.process_time()
        self._messages = self._reply_to(f"File record {number}")["messages"]
        self.seconds += time.process_time() - start

    def usage(self) -> dict[str, int]:
        requests = self._model.requests
        schemas = {one.name: str(convert_to_openai_tool(one)) for one in requests[0][1]}
        total = cached = 0
        previous: list[str] = []
        for shown, tools in requests:
            parts = [*(schemas[one.name] for one in tools), *map(text_of, shown)]
            shared = takewhile(lambda pair: pair[0] == pair[1], zip(parts, previous, strict=False))
            total += sum(_tokens(part) + FRAMING_TOKENS for part in parts)
            cached += sum(_tokens(part) + FRAMING_TOKENS for part, _ in shared)
            previous = parts
        return {"calls": len(requests), "tokens": total, "uncached": total - cached}

    def has_lost(self, number: int) -> bool:
        reply = self._reply_to(f"What is the gate code of depot {number}?")["messages"][-1]
        return bool(reply.text != f"K{number * 7919}")


def _summarising(model: Clerk, **options: Any) -> SummarizationMiddleware[Any, Any]:
    return SummarizationMiddleware(model, trigger=("fraction", 0.7), **options)


def _converse(turns: int, threads: Sequence[Thread]) -> None:
    for number in range(turns):
        for thread in threads:
            thread.file(number)


def _long_thread(turns: int) -> Iterator[Row]:
    ours = Thread(lambda model: JazMiddleware())
    peers = {
        "SummarizationMiddleware": Thread(_summarising),
        "SummarizationMiddleware, untrimmed": Thread(partial(_summarising, trim_tokens_to_summarize=None)),
    }
    _converse(turns, [ours, *peers.values()])
    planted = range(0, turns, FACT_EVERY)

    def figures(thread: Thread) -> dict[tuple[str, str], float]:
        usage = thread.usage()
        return {
            ("Model calls", "calls"): usage["calls"],
            ("Input tokens", "tokens"): usage["tokens"],
            ("Input tokens that a prefix cache would miss", "tokens"): usage["uncached"],
            ("Time", "ms a turn"): thread.seconds * 1e3 / turns,
            (f"Planted facts out of reach, of {len(planted)}", "facts"): sum(map(thread.has_lost, planted)),
        }

    our_figures = figures(ours)
    for peer, thread in peers.items():
        for (work, unit), theirs in figures(thread).items():
            yield Row(
                f"{work}, in a thread of {turns:,} turns", "JazMiddleware", our_figures[work, unit], unit, peer, theirs
            )


def _saved_thread(turns: int) -> Iterator[Row]:
    """A checkpointer writes the messages at each step, and only a summariser makes them fewer."""
    ours, theirs = Thread(lambda model: JazMiddleware(), InMemorySaver()), Thread(_summarising, InMemorySaver())
    _converse(turns, [ours, theirs])
    yield Row(
        f"Time, in a thread of {turns:,} turns",
        "JazMiddleware, InMemorySaver",
        ours.seconds * 1e3 / turns,
        "ms a turn",
        "SummarizationMiddleware",
        theirs.seconds * 1e3 / turns,
    )
