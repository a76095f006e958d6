"""Three pieces of work. Each gives its checks: what should be true, and whether it is."""

import random
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from smolagents import LogLevel, tool

from jaz_adapters.hooks import IterationLimit
from jaz_adapters.llm import BaseLLM
from langgraph_ext import invoke_node
from smolagents_ext import JazAgent

from .logbook import PAGES, PASSWORD, WINDOW, ScriptedReader, page
from .witness import Witness

Checks = dict[str, bool]

_MOST_STEPS = 6


def tool_and_large_input(llm: BaseLLM, witness: Witness) -> Checks:
    """JazAgent, with a tool and an input far larger than the window"""
    rng = random.Random(1)
    trips = [{"driver": rng.choice(["Ada", "Ben", "Cleo"]), "km": rng.randrange(1, 90)} for _ in range(300_000)]
    rates = {"Ada": 3, "Ben": 5, "Cleo": 7}
    expected = sum(trip["km"] * rates["Cleo"] for trip in trips if trip["driver"] == "Cleo")

    @tool
    def rate_per_km(driver: str) -> int:
        """What a driver is paid for one km.

        Args:
            driver: The driver's name.
        """
        return rates[driver]

    task = "Add up the km of Cleo's `trips`, and multiply the total by Cleo's rate per km."
    witness.console.print(f"`trips` has {len(trips):,} rows, {len(str(trips)) / 1e6:.1f} MB as text.\nTask: {task}")
    agent = JazAgent([rate_per_km], llm, hooks=[witness], max_steps=_MOST_STEPS, verbosity_level=LogLevel.OFF)
    answer = agent.run(task, additional_args={"trips": trips})
    return {
        f"the answer, {answer!r}, is {expected!r}": answer == expected,
        "the tool was called": "rate_per_km" in witness.tools_called,
    }


class State(TypedDict, total=False):
    question: str
    signal: str
    logbook: list[str]
    answer: Any


def _graph(llm: BaseLLM, **options: Any) -> Any:
    node = invoke_node(llm, task=lambda state: state["question"], output_key="answer", **options)
    return StateGraph(State).add_node("solve", node).add_edge(START, "solve").compile()


def sub_invoke(llm: BaseLLM, witness: Witness) -> Checks:
    """A LangGraph graph whose node calls a sub-invoke"""
    signal = "return to harbour"
    expected = signal.upper()

    task = "Ask a helper to convert `signal` to upper case."
    witness.console.print(f"`signal` is {signal!r}.\nTask: {task}")
    graph = _graph(llm, hooks=[witness, IterationLimit(_MOST_STEPS)], input_keys=["signal"])
    answer = graph.invoke({"question": task, "signal": signal})["answer"]
    return {
        f"the answer, {answer!r}, is {expected!r}": answer == expected,
        "a sub-invoke worked it out": expected in witness.child_answers,
    }


def far_recall(llm: BaseLLM, witness: Witness) -> Checks:
    """A LangGraph graph that recalls what left its window several hand-overs ago"""
    task = "Search `prev_history` for the boathouse password. What is it?"
    witness.console.print(
        f"A script, not the model, first reads {PAGES} pages of a logbook and then puts it away.\n"
        f"The window is set to {WINDOW:,} tokens, and the hand-overs are real. Then the model takes over.\nTask: {task}"
    )
    reader = ScriptedReader(llm, witness)
    graph = _graph(reader, hooks=[witness, IterationLimit(PAGES + 12)], input_keys=["logbook"])
    answer = graph.invoke({"question": task, "logbook": [page(number) for number in range(PAGES)]})["answer"]
    return {
        f"the answer, {answer!r}, is {PASSWORD!r}": answer == PASSWORD,
        f"it left the window {reader.hand_overs_since} hand-overs before": reader.hand_overs_since >= 3,
        "it was not in the model's first request": PASSWORD not in reader.first_request,
    }


SCENES = (tool_and_large_input, sub_invoke, far_recall)
