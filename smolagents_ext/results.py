"""What users read out of a run."""

from __future__ import annotations

import copy
import operator
import time
from contextlib import suppress
from typing import Any

from smolagents import ChatMessage, MultiStepAgent, RunResult, Timing
from smolagents.memory import ActionStep
from smolagents.utils import AgentMaxStepsError, make_json_serializable

from jaz_adapters.protocol.preview import PREVIEW_ROOM, brief
from jaz_adapters.tools import StandIn, is_model_code, original

_CONTAINERS = (list, tuple, set, frozenset, dict)
_DEEPEST = 50


class Unprintable:
    """Carries an answer through smolagents' loop, which would print it whatever the log level."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __str__(self) -> str:
        return brief(self.value, PREVIEW_ROOM)


def printable(answer: object) -> object:
    kind = type(answer)
    # What model code wrote would run here with no clock on it.
    if not any(map(is_model_code, (kind.__format__, kind.__str__, kind.__repr__))):
        with suppress(Exception):
            format(answer)
            return answer
    return Unprintable(answer)


def with_originals(answer: Any) -> Any:
    """The answer with the user's own functions in the place of their stand-ins. What holds none is not copied."""
    seen: dict[int, Any] = {}

    def restored(value: Any, depth: int) -> Any:
        kind = type(value)
        if kind not in _CONTAINERS or depth > _DEEPEST:
            return original(value)
        if id(value) not in seen:
            seen[id(value)] = value
            parts = [*value, *value.values()] if kind is dict else list(value)
            if any(held in _CONTAINERS or issubclass(held, StandIn) for held in set(map(type, parts))):
                new = [restored(part, depth + 1) for part in parts]
                if any(map(operator.is_not, parts, new)):
                    seen[id(value)] = kind(zip(new, new[len(value) :], strict=False) if kind is dict else new)
        return seen[id(value)]

    return restored(answer, 0)


def unwrapped(answer: object) -> Any:
    return answer.value if isinstance(answer, Unprintable) else answer


def full_result(agent: MultiStepAgent, output: Any, started: float, usage_is_known: bool) -> RunResult:
    """smolagents would add up the root's steps alone, and convert every message again for each step."""
    steps, converted = agent.memory.steps, dict[int, Any]()
    ran_out = bool(steps) and isinstance(getattr(steps[-1], "error", None), AgentMaxStepsError)
    return RunResult(
        output=output,
        state="max_steps_error" if ran_out else "success",
        steps=[_as_dict(step, converted) for step in steps],
        token_usage=agent.monitor.get_total_token_counts() if usage_is_known else None,
        timing=Timing(started, time.time()),
    )


def _as_dict(step: Any, converted: dict[int, Any]) -> Any:
    if not isinstance(step, ActionStep) or not step.model_input_messages:
        return step.dict()
    messages, bare = list(step.model_input_messages), copy.copy(step)
    for message in messages:
        if id(message) not in converted:
            converted[id(message)] = make_json_serializable(message.dict())
    bare.model_input_messages = None
    return bare.dict() | {"model_input_messages": [converted[id(message)] for message in messages]}


def own_copy(message: ChatMessage) -> ChatMessage:
    """One that its reader may change."""
    content = message.content
    return ChatMessage(message.role, [dict(part) for part in content] if isinstance(content, list) else content)
