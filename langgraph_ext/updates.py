"""A tool's `Command`, from any depth, as an update of the graph's state."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage

from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import InvokeEnter, InvokeExit

from .private import Task, updates_of

CALL_ID_PREFIX = "jaz_"
"""It marks a call that code made. No model's message asked for it, so its ToolMessage must stay out of the state."""

_COLLECTED: ContextVar[list[Any] | None] = ContextVar("jaz_commands", default=None)


def pending() -> list[Any]:
    return list(_COLLECTED.get() or ())


def take_command(command: Any) -> object:
    """Gives what model code gets: the content of the command's ToolMessage, if it has one."""
    if (commands := _COLLECTED.get()) is None:
        return command
    replies: list[ToolMessage] = []
    updates = []
    for key, value in updates_of(command):
        items = value if isinstance(value, list) else [value]
        if own := list(filter(_answers_code, items)):
            replies += own
            if not (value := [item for item in items if not _answers_code(item)]):
                continue
        updates.append((key, value))
    commands.append(replace(command, update=updates or None) if replies else command)
    return replies[-1].content if replies else None


def _answers_code(message: object) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id.startswith(CALL_ID_PREFIX)


class StateUpdates(Hook):
    """Writes the commands when the root invoke returns. After a pause, the resume collects them all again."""

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        if not event.call.hand_overs and _COLLECTED.get() is None:
            event.call.state[self] = _COLLECTED.set([])

    def on_invoke_exit(self, event: InvokeExit) -> None:
        if event.handed_over or self not in event.call.state:
            return
        commands = pending()
        _COLLECTED.reset(event.call.state.pop(self))
        if commands and (task := Task.running()):
            task.write(commands)
