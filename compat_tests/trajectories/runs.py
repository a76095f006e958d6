"""Scripted runs that the tests share. Their usage figures are made up."""

import json

from atif import Trajectory

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.llm import LLMResponse, MockLLM

from ..scripted import Script, by_task

TREE = {
    "root": [
        "parts = invoke_all([dict(task='part', n=n, double=double) for n in (1, 2, 3)])\nprint(parts)",
        "return invoke(task='rest', parts=parts, prev_history=__history__)",
    ],
    "part": "return double(n)",
    "rest": ["1 / 0", "return sum(parts), len(prev_history)"],
}
TREE_RESULT, TREE_CALLS = (12, 2), 7


def double(number: int) -> int:
    return 2 * number


def paid(scripts):
    reply = by_task(scripts)
    return Script(lambda messages: LLMResponse(reply(messages), 100, 10, 40, 0.25))


def no_model():
    return MockLLM([])


def run(llm, *hooks, task="root", **inputs):
    with ConfigOverride(llm=llm):
        return invoke(*hooks, task=task, **inputs)


def valid(path):
    text = path.read_text(encoding="utf-8")
    Trajectory.model_validate_json(text)
    return json.loads(text)


def replies(trajectory):
    return [step for step in trajectory["steps"] if step["source"] == "agent"]
