"""Names for calls that are the same in every attempt, however threads are scheduled."""

from __future__ import annotations

import itertools
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .journal import Journal


class Lane:
    """Code that runs in order: a node, a step, a tool call or a thread. Whatever it starts is a numbered branch.

    `group` is set in the user's own code, where calls may start in another order next time. It is the key of the
    tool call that the code runs in, or empty in a node.
    """

    def __init__(self, journal: Journal, key: str = "", group: str | None = "") -> None:
        self.journal = journal
        self.group = group
        self.starter: object = None
        """The thread or task of the user's that made this branch."""
        self.is_new = False
        """Whether no earlier attempt can have got as far as this lane is now."""
        self.restart(key)

    def restart(self, key: str) -> None:
        self.key = key
        self.branches = 0
        self._numbers = itertools.count()

    def branch(self) -> Lane:
        number = next(self._numbers)
        self.branches = max(self.branches, number + 1)
        lane = Lane(self.journal, f"{self.key}{number}.", self.group)
        lane.is_new = self.is_new
        if self.group is not None:
            lane.starter = self.starter or _thread_or_task()
        return lane


def _thread_or_task() -> object:
    asyncio = sys.modules.get("asyncio")
    return (asyncio and asyncio._get_running_loop() and asyncio.current_task()) or threading.current_thread()
