"""The hooks' view of a turn.

The agent's loop is a graph, which may pause or move to another worker between any two nodes. So each model call and
each `python` call is a short invocation of its own, and what makes them one run is carried in the state.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from jaz_adapters import ConfigOverride
from jaz_adapters.context import Context, current
from jaz_adapters.exceptions import ConfigurationError, JazException
from jaz_adapters.hooks import BudgetPool, Hook, TrajectoryReplay
from jaz_adapters.hooks.defaults import limits_for_the_tree
from jaz_adapters.hooks.dispatch import points_of
from jaz_adapters.hooks.events import InvokeEnter, Spending
from jaz_adapters.protocol import Abilities, CodeOnlyProtocol
from jaz_adapters.request import checked_hooks

from .recent import Recent
from .state import Turn, memory_of
from .steps import history_of

_MOST_TURNS = 10_000


class NotesOnly(CodeOnlyProtocol):
    """The agent has a prompt of its own. Only what hooks add is written."""

    def system_prompt(self, abilities: Abilities, scope: Mapping[str, object]) -> str:
        return ""

    def opening(
        self, inputs: Mapping[str, object], scope: Mapping[str, object], notes: Sequence[str], room: int
    ) -> str:
        return "\n\n".join(notes)


NOTES_ONLY = ConfigOverride(protocol=NotesOnly())


def new_turn() -> Turn:
    return Turn(id=uuid.uuid4().hex, steps=0, spent=[0, 0, 0.0], hook_state={})


class TurnHooks:
    def __init__(self, hooks: Iterable[Hook]) -> None:
        self.hooks = tuple(map(_usable, checked_hooks(hooks)))
        self._charged: Recent[list[Any]] = Recent(_MOST_TURNS)

    @contextmanager
    def carried(self, state: Mapping[str, Any], call_state: Mapping[str, Any]) -> Iterator[tuple[Context, Turn]]:
        """The context for one invocation, and the turn, which is up to date once the block has ended."""
        turn = (memory_of(state).get("turn") or new_turn()).copy()
        context = current()._replace(defaults=None)  # Those are for the invokes of a retrofitted node around us.
        given = [*context.hooks, *self.hooks]
        self._catch_up(turn, given)
        default = limits_for_the_tree(given, 0)
        meter = next((hook for hook in default if isinstance(hook, BudgetPool)), None) or BudgetPool()
        meter.calls, meter.tokens, meter.cost = turn["spent"]
        kept = {hook: turn["hook_state"][key] for key, hook in self._keyed() if key in turn["hook_state"]}
        carrier = _Carrier({**kept, **call_state, "run_id": turn["id"]})
        try:
            yield context._replace(hooks=(carrier, *context.hooks, meter)), turn
        except JazException as error:
            error.history = history_of(state["messages"])
            raise
        finally:
            turn["spent"] = [meter.calls, meter.tokens, meter.cost]
            self._charged.put(turn["id"], max(turn["spent"], self._charged.get(turn["id"]) or []))
        counts = ((key, carrier.state.get(hook)) for key, hook in self._keyed())
        turn["hook_state"] = {key: count for key, count in counts if isinstance(count, int)}

    def _keyed(self) -> Iterator[tuple[str, Hook]]:
        return ((f"{place} {type(hook).__name__}", hook) for place, hook in enumerate(self.hooks))

    def _catch_up(self, turn: Turn, hooks: Iterable[Hook]) -> None:
        """Charge the user's budgets with what this turn spent in another process."""
        here = self._charged.get(turn["id"]) or [0, 0, 0.0]
        if turn["spent"][0] > here[0]:
            elsewhere = [total - part for total, part in zip(turn["spent"], here, strict=True)]
            for pool in {hook for hook in hooks if isinstance(hook, BudgetPool)}:
                pool.charge(_as_calls(*elsewhere))


class _Carrier(Hook):
    """Fills the first invoke's `Call.state`, before any other hook reads it."""

    def __init__(self, initial: Mapping[Any, Any]) -> None:
        self._initial = initial
        self.state: dict[Any, Any] = {}

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        if not self.state:
            self.state = event.call.state
            self.state.update(self._initial)


def _as_calls(calls: int, tokens: int, cost: float) -> list[Spending]:
    """Only the totals are kept, so the first call bears them all."""
    return [Spending(uuid.uuid4().hex, *((0, 0.0) if number else (tokens, cost))) for number in range(calls)]


def _usable(hook: Hook | ConfigOverride) -> Hook:
    if isinstance(hook, ConfigOverride):
        raise ConfigurationError(
            "JazMiddleware takes no ConfigOverride. Pass sub_llm= for the children's model. For another REPL, enter "
            "the override by `with` around both building and running the agent."
        )
    name = type(hook).__name__
    if "on_return" in points_of(hook) and not hook.covers_descendants:
        raise ConfigurationError(
            f"{name} checks what an invoke returns, and an agent with JazMiddleware answers with a message instead. "
            "Use create_agent(response_format=...), or invoke_node, which takes this hook."
        )
    if isinstance(hook, TrajectoryReplay):
        raise ConfigurationError(
            f"{name} replays code, and cannot replay an agent's tool calls. Give the agent a checkpointer instead."
        )
    return hook
