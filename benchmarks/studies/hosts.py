"""One root invoke on each host, through the host's public entry: `invoke`, `JazAgent.run` or `invoke_node`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, TypedDict

from jaz_adapters import ConfigOverride, invoke, scope
from jaz_adapters.exceptions import MissingExtraError, ModelPricingUnavailableError
from jaz_adapters.hooks import BudgetPool, Hook, IterationLimit
from jaz_adapters.llm import BaseLLM
from jaz_adapters.repl.report import one_line

from .setting import NO_PRICE, UsageError, cap_reached


@dataclass(frozen=True)
class Job:
    """`shared` reaches every depth and survives every hand-over. `inputs` are the root's alone."""

    task: str
    llm: BaseLLM
    max_steps: int
    hooks: Sequence[Hook] = ()
    shared: Mapping[str, object] = field(default_factory=dict)
    inputs: Mapping[str, object] = field(default_factory=dict)
    sub_llm: BaseLLM | None = None

    def run_on(self, host: str) -> object:
        with scope(**self.shared):
            return HOSTS[host](self)

    def attempt(self, host: str, budget: BudgetPool) -> str | None:
        """Run it, and say why if it stopped early, so that what has been paid for is still reported."""
        try:
            self.run_on(host)
        except (Exception, KeyboardInterrupt) as error:
            if not budget.tokens:
                raise UsageError(f"The run could not start. {one_line(error)}") from error
            if isinstance(error, ModelPricingUnavailableError):
                return NO_PRICE
            if budget.max_cost is not None and budget.cost >= budget.max_cost:
                return cap_reached(budget.max_cost)
            return one_line(error)
        return None


def _core(job: Job) -> object:
    with ConfigOverride(llm=job.sub_llm or job.llm):
        root = ConfigOverride(llm=job.llm)
        return invoke(root, IterationLimit(job.max_steps), *job.hooks, task=job.task, **job.inputs)


def _smolagents(job: Job) -> object:
    if find_spec("smolagents") is None:
        raise MissingExtraError("--host smolagents", "smolagents")
    from smolagents import LogLevel

    from smolagents_ext import JazAgent

    agent = JazAgent(
        tools=[],
        model=job.llm,
        sub_model=job.sub_llm,
        hooks=job.hooks,
        max_steps=job.max_steps,
        verbosity_level=LogLevel.OFF,
    )
    return agent.run(job.task, additional_args=dict(job.inputs))


def _langgraph(job: Job) -> object:
    if find_spec("langgraph") is None:
        raise MissingExtraError("--host langgraph", "langgraph")
    from langgraph.graph import START, StateGraph

    from langgraph_ext import invoke_node

    hooks = [IterationLimit(job.max_steps), *job.hooks]
    node = invoke_node(
        job.llm, task=job.task, hooks=hooks, sub_llm=job.sub_llm, input_keys=list(job.inputs), output_key="result"
    )
    state: Any = TypedDict("State", dict.fromkeys([*job.inputs, "result"], Any))  # type: ignore[operator]
    graph = StateGraph(state).add_node("study", node).add_edge(START, "study").compile()
    return graph.invoke({**job.inputs, "result": None})["result"]


HOSTS: dict[str, Callable[[Job], object]] = {"core": _core, "smolagents": _smolagents, "langgraph": _langgraph}
