"""A recording in memory: what the journal's changes do to it, and its form as ATIF.

An invoke and all its hand-overs are one trajectory, so nesting follows only real delegation.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .schema import Agent, Chain, Step

FORMAT = 1
"""The version of what is under `extra`, of the digests there, and of the journal."""

SCHEMA_VERSION = "ATIF-v1.8"
AGENT_NAME = "jaz-adapters"

RECORD_MARK = "\x1e"
"""Starts each record of the journal, as in RFC 7464. JSON cannot hold it unescaped."""

Totals = Counter[str]


class Recording:
    def __init__(self) -> None:
        self.chains: dict[str, Chain] = {}
        self.children: defaultdict[str | None, list[str]] = defaultdict(list)
        """The roots are the children of None."""
        self.root_of: dict[str, str] = {}
        self.durable: dict[tuple[str | None, str | None], Chain] = {}
        """The invokes that can be resumed, by parent and run id."""

    def add(self, chain: Chain, parent: str | None) -> None:
        chain_id = chain["trajectory_id"]
        self.root_of[chain_id] = chain_id if parent is None else self.root_of[parent]
        self.chains[chain_id] = chain
        self.children[parent].append(chain_id)
        if run_id := chain["extra"].get("run_id"):
            self.durable[parent, run_id] = chain

    def apply(self, change: Mapping[str, Any]) -> None:
        if "begin" in change:
            return self.add(change["begin"], change["parent"])
        chain = self.chains[change["id"]]
        if "step" in change:
            chain["steps"].append(change["step"])
        elif "result" in change:
            step: Any = chain["steps"][change["step_id"] - 1]
            step |= change["result"] | {"extra": step["extra"] | change["result"]["extra"]}
        elif "keep" in change:
            del chain["steps"][change["keep"] :]
            chain["extra"].pop("end", None)
            children = self.children[change["id"]]
            children[:] = [child for child in children if self.parent_step(child) <= change["keep"]]
        else:
            chain["extra"]["end"] = change["end"]

    def parent_step(self, chain_id: str) -> int:
        return self.chains[chain_id]["extra"].get("parent_step", 0)

    def as_atif(self, chain_id: str) -> tuple[dict[str, Any], Totals]:
        """The trajectory with its sub-agents, and the usage of them all."""
        chain = self.chains[chain_id]
        steps: list[Any] = list(chain["steps"])
        totals = Totals()
        for step in steps:
            totals.update(step.get("metrics", {}))
        nested, called = [], defaultdict(list)
        for child in self.children[chain_id]:
            trajectory, below = self.as_atif(child)
            nested.append(trajectory)
            totals.update(below)
            called[self.parent_step(child)].append({"trajectory_id": child})
        for number, step in enumerate(steps):
            if references := called.get(step["step_id"]):
                output = step["observation"]["results"][0] if "observation" in step else {}
                steps[number] = step | {"observation": {"results": [output | {"subagent_trajectory_ref": references}]}}
        trajectory = {**chain, "steps": steps, "final_metrics": final_metrics(totals) | {"total_steps": len(steps)}}
        return trajectory | ({"subagent_trajectories": nested} if nested else {}), totals


def opening(chain: Chain) -> Step:
    return next(step for step in chain["steps"] if step["extra"]["kind"] == "opening")


def final_metrics(totals: Totals) -> dict[str, float]:
    return {f"total_{name}": total for name, total in totals.items()}


def collection() -> dict[str, Any]:
    """The trajectory that holds the roots, when there is not exactly one."""
    return {
        "schema_version": SCHEMA_VERSION,
        "agent": agent(None),
        "extra": {"format": FORMAT, "collection": True},
        "steps": [{"step_id": 1, "source": "system", "message": "Each sub-agent is one root invoke."}],
    }


def agent(model: str | None) -> Agent:
    described: Agent = {"name": AGENT_NAME, "version": _version()}
    if model:
        described["model_name"] = model
    return described


@cache
def _version() -> str:
    from importlib.metadata import version

    return version(AGENT_NAME)
