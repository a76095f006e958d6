"""The batches, the meta-agent's two tools, and the rule that each task gets one attempt, by a solver."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import InvokeEnter, InvokeExit

from .chores import Chore

_NOT_TAUGHT = ("task", "apps", "prev_history")


class Course(Hook):
    """`scores` has each graded batch's share of passes. `taught` is what the latest solver got beside its task."""

    covers_descendants = True

    def __init__(self, batches: list[list[Chore]], on_attempt: Callable[[], None] = lambda: None) -> None:
        self.batches = batches
        self.scores: list[float] = []
        self.taught: dict[str, object] = {}
        self._on_attempt = on_attempt
        self._untried: dict[int, Chore] = {}
        self._is_handed_out = False
        self._turn = threading.Lock()

    def tools(self) -> dict[str, Callable[[], Any]]:
        """Closures, because the model could follow a bound method to the expected results."""

        def next_batch() -> list[dict[str, object]]:
            """The batch to run now, as inputs for solvers: dicts of `task` and `apps`. Empty at the end."""
            if len(self.scores) == len(self.batches):
                return []
            batch = self.batches[len(self.scores)]
            if not self._is_handed_out:
                self._untried, self._is_handed_out = {id(chore.apps): chore for chore in batch}, True
            return [{"task": chore.text, "apps": chore.apps} for chore in batch]

        def grade() -> list[str]:
            """Close the batch, and get feedback on each of its tasks, in order."""
            if not self._is_handed_out:
                raise ValueError("There is no batch to grade. Call next_batch(), and run its solvers.")
            batch = self.batches[len(self.scores)]
            self._untried, self._is_handed_out = {}, False
            self.scores.append(sum(chore.has_passed for chore in batch) / len(batch))
            return [chore.feedback() for chore in batch]

        return {"next_batch": next_batch, "grade": grade}

    def check_finished(self, result: object) -> None:
        if left := len(self.batches) - len(self.scores):
            raise ValueError(f"Batches not graded yet: {left}. Go on with next_batch().")

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        given = {**event.scope, **event.inputs}
        with self._turn:
            if event.depth == 2 and (chore := self._untried.pop(id(given.get("apps")), None)):
                chore.state.is_open = True
                event.call.state[self] = chore
                self.taught = {name: value for name, value in given.items() if name not in _NOT_TAUGHT}

    def on_invoke_exit(self, event: InvokeExit) -> None:
        if not event.handed_over and (chore := event.call.state.pop(self, None)):
            chore.state.is_open = False
            self._on_attempt()
