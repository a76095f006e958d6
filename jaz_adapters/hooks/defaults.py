"""The hooks that a call gets unasked: the hosts' own, and the limits that make every run finite."""

from __future__ import annotations

from collections.abc import Sequence

from ..hosts import active_hosts
from .base import Hook
from .budget import BudgetPool, DefaultBudget
from .limits import IterationLimit, RecursionLimit

_STEPS = IterationLimit(100)
_DEPTH = RecursionLimit(max_depth=8)
_CALLS = 1_000
_DOLLARS = 10


def hooks_for(
    scoped: Sequence[Hook], positional: Sequence[Hook], step_limit: int | None, *, is_root: bool
) -> tuple[list[Hook], tuple[Hook, ...]]:
    """All of a call's hooks, and those that its children inherit. `step_limit` is set where a host counts the steps."""
    hooks = [*scoped, *positional]
    if is_root:
        hooks += [hook for host in active_hosts() for hook in host.ambient_hooks()]
    hooks = list({id(hook): hook for hook in hooks + limits_for_the_tree(hooks, step_limit)}.values())
    inherited = tuple(hook for hook in hooks if hook.covers_descendants or any(hook is other for other in scoped))
    return hooks + _limits_for_one_call(hooks, step_limit), inherited


def _limits_for_one_call(hooks: Sequence[Hook], step_limit: int | None) -> list[Hook]:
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
