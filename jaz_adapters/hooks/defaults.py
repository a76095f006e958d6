"""The limits that make every run finite when the user sets none."""

from __future__ import annotations

from collections.abc import Sequence

from .base import Hook
from .budget import BudgetPool, DefaultBudget
from .limits import IterationLimit, RecursionLimit

_STEPS = IterationLimit(100)
_DEPTH = RecursionLimit(max_depth=8)
_CALLS = 1_000
_DOLLARS = 10


def limits_for_one_call(hooks: Sequence[Hook], step_limit: int | None) -> list[Hook]:
    """`step_limit` is set where a host's own loop counts the steps."""
    missing: list[Hook] = []
    if step_limit is None and not any(isinstance(hook, IterationLimit) for hook in hooks):
        missing.append(_STEPS)
    if not any(isinstance(hook, RecursionLimit) for hook in hooks):
        missing.append(_DEPTH)
    return missing


def limits_for_the_tree(hooks: Sequence[Hook], step_limit: int | None) -> list[Hook]:
    if any(isinstance(hook, BudgetPool) and hook.has_limit for hook in hooks):
        return []
    limits = [hook.max_iterations for hook in hooks if isinstance(hook, IterationLimit)]
    steps = min([*limits, *([step_limit] if step_limit else [])], default=0)
    return [DefaultBudget(calls_budget=max(_CALLS, 10 * steps), max_cost=_DOLLARS)]
