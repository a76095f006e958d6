"""`JazAgent` beside smolagents' `CodeAgent`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, Model, Tool

from jaz_adapters.hooks import BudgetPool
from smolagents_ext import JazAgent
from smolagents_ext.llm import text_of

from . import scripts
from .contenders import NO_LIMIT, TASK, Reply, playing
from .harness import Row, count_tokens, fetch, peak_megabytes, step_code, turn_about

END = "final_answer(0)"


class Fetch(Tool):
    name = "fetch"
    description = fetch.__doc__
    inputs = {"number": {"type": "integer", "description": "The record's number."}}  # noqa: RUF012
    output_type = "string"

    def forward(self, number: int) -> str:
        return fetch(number)


class Scripted(Model):
    def __init__(self, reply: Reply) -> None:
        super().__init__()
        self.reply = reply

    def generate(self, messages: list[ChatMessage], *args: Any, **kwargs: Any) -> ChatMessage:
        return ChatMessage(MessageRole.ASSISTANT, f"<code>\n{self.reply(messages)}\n</code>")


def _agent(kind: type[CodeAgent], reply: Reply, **options: Any) -> CodeAgent:
    if kind is JazAgent:
        options["hooks"] = [BudgetPool(calls_budget=NO_LIMIT)]
    else:  # Its clock would count the managed agent's time.
        options["executor_kwargs"] = {"timeout_seconds": None} if "managed_agents" in options else {}
    return kind([Fetch()], Scripted(reply), max_steps=NO_LIMIT, verbosity_level=LogLevel.OFF, **options)


def _run(agent: CodeAgent, replies: list[str] | None = None, **inputs: Any) -> None:
    if replies:
        agent.model.reply = playing(replies)  # type: ignore[attr-defined]
    if (result := agent.run(TASK, additional_args=inputs)) != 0:
        raise RuntimeError(f"The script did not run to its end: {result!r}")


def _runner(kind: type[CodeAgent], replies: list[str]) -> Callable[[], None]:
    """The agent is built beforehand, so that only the run is timed."""
    agent = _agent(kind, playing([]))

    def run() -> None:
        _run(agent, replies)
        agent.memory.reset()

    return run


def _row(work: str, values: dict[str, float], per: float, unit: str, **target: Any) -> Row:
    theirs = values["CodeAgent"] * per if "CodeAgent" in values else None
    return Row(work, "JazAgent", values["JazAgent"] * per, unit, "CodeAgent", theirs, **target)


def rows(scale: float) -> Iterator[Row]:
    _run(_agent(JazAgent, playing([END])))  # smolagents imports torch at its first answer.
    for section in (_steps, _children, _episode, _model_code, _fan_out):
        yield from section(scale)
    if scale == 1:
        yield from _tokens()


def _steps(scale: float) -> Iterator[Row]:
    for usual, rounds, times in ((100, 7, 2), (1_000, 1, 10)):
        count = int(usual * scale)
        replies = [*map(step_code, range(count)), END]
        # At 10,000 steps CodeAgent would need about 100 GB.
        runs = {kind.__name__: _runner(kind, replies) for kind in (JazAgent, CodeAgent)[: 1 + (count <= 1_000)]}
        seconds = turn_about(runs, rounds if count < 1_000 else 1)
        yield _row(f"A step, in a run of {count:,}", seconds, 1e3 / count, "ms", times=times if scale == 1 else None)
    if scale <= 1:
        peaks = {name: peak_megabytes(run) for name, run in runs.items()}
        yield _row(f"Memory for {count:,} steps", peaks, 1, "MB", at_most=30)


def _children(scale: float) -> Iterator[Row]:
    count = int(100 * scale)
    loop = f"for n in range({count}):\n    {{}}\n{END}"
    helper = _agent(CodeAgent, lambda messages: "final_answer(n + 1)", name="helper", description="Helps.")
    manager = _agent(CodeAgent, playing([]), managed_agents=[helper])
    ours = [loop.format("invoke(task='Add one.', n=n)"), *["final_answer(n + 1)"] * count]
    theirs = [loop.format("helper('Add one.', additional_args={'n': n})")]
    seconds = turn_about({"JazAgent": _runner(JazAgent, ours), "CodeAgent": partial(_run, manager, theirs)}, 3)
    yield _row(f"A trivial sub-invoke, of {count:,}", seconds, 1e3 / count, "ms", times=5)


def _episode(scale: float) -> Iterator[Row]:
    count = int(70 * scale)
    run = _runner(JazAgent, scripts.episode(count))
    yield Row(f"{count:,} hand-overs of 60 steps", "JazAgent", turn_about({"": run}, 1)[""], "s")


def _model_code(scale: float) -> Iterator[Row]:
    loops = int(100_000 * min(scale, 1))  # CodeAgent's interpreter gives up at ten million operations.
    replies = [f"{scripts.loop(loops)}\n{END}"]
    seconds = turn_about({kind.__name__: _runner(kind, replies) for kind in (JazAgent, CodeAgent)}, 3)
    yield _row(f"Model code: a loop of {loops:,}", seconds, 1e3, "ms")


def _fan_out(scale: float) -> Iterator[Row]:
    count = int(64 * scale)
    seconds = turn_about({"": lambda: _run(_agent(JazAgent, scripts.fan_out(count)))}, 3, time.perf_counter)[""]
    yield Row(f"{count} children of 100 ms, wall time", "JazAgent", seconds, "s", at_most=0.25 if scale <= 1 else None)


def _tokens() -> Iterator[Row]:
    def requests(kind: type[CodeAgent]) -> list[int]:
        seen: list[int] = []
        reply = playing([*map(step_code, range(19)), END])
        _run(_agent(kind, lambda sent: seen.append(count_tokens("\n".join(map(text_of, sent)))) or reply(sent)))  # type: ignore[func-returns-value]
        return seen

    counts = {kind.__name__: requests(kind) for kind in (JazAgent, CodeAgent)}
    yield _row("First request, one tool", {name: each[0] for name, each in counts.items()}, 1, "tokens", at_most=650)
    yield _row("Input over 20 steps", {name: sum(each) for name, each in counts.items()}, 1, "tokens", times=2)
