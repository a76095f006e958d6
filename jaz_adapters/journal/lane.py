"""Names for calls that are the same in every attempt, however threads are scheduled."""

from __future__ import annotations

import itertools
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .journal import Journal
    from .readings import Readings


class Lane:
    """Code that runs in order: a node, a step, a tool call or a thread. Whatever it starts is a numbered branch.

    `group` is set in the user's own code: it is the key of the tool call that the code runs in, or empty in a node.
    """

    def __init__(self, journal: Journal, key: str = "", group: str | None = "") -> None:
        self.journal = journal
        self.group = group
        self.waiting: Lane | None = None
        """The lane that goes on only when this one has ended."""
        self.starter: object = None
        """The thread or task of the user's that made this branch."""
        self.restart(key)

    def restart(self, key: str, *, is_settled: bool = False) -> None:
        self.key = key
        self.is_settled = is_settled
        """Whether an earlier attempt ran this code to its end, so that it can have nothing new to do."""
        self.is_new = False
        """Whether no earlier attempt can have got as far as this lane is now."""
        self.branches = 0
        self.readings: Readings | None = None
        self._numbers = itertools.count()

    def branch(self) -> Lane:
        number = next(self._numbers)
        self.branches = max(self.branches, number + 1)
        lane = Lane(self.journal, f"{self.key}{number}.", self.group)
        lane.is_settled, lane.is_new, lane.waiting = self.is_settled, self.is_new, self
        if self.group is not None:
            lane.starter = self.starter or _thread_or_task()
        return lane

    def for_thread(self) -> Lane:
        lane = self.branch()
        lane.waiting = None
        return lane

    def inner(self, call_key: str | None = None) -> Lane:
        """The lane in which the invoke, or the tool call, that starts here runs its own code."""
        lane = Lane(self.journal, call_key or self.key, call_key)
        lane.waiting = self
        return lane

    def reach_new_ground(self) -> None:
        lane: Lane | None = self
        while lane is not None:
            lane.is_new, lane = not lane.is_settled, lane.waiting


def _thread_or_task() -> object:
    asyncio = sys.modules.get("asyncio")
    return (asyncio and asyncio._get_running_loop() and asyncio.current_task()) or threading.current_thread()
