"""Getting a thread's REPL back, by running its steps again against their journals. Nothing is called again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config

from jaz_adapters import hooks as built_in
from jaz_adapters.context import Context, current
from jaz_adapters.exceptions import DivergenceError, JournalError
from jaz_adapters.hooks import Hook
from jaz_adapters.journal.journal import Journal

from ..durable import journalled
from .repl import Repl, Step, reads_the_thread

_NOTE = "step"


class _Link(NamedTuple):
    """What a step's journal says of it. The thread's messages are in the state, so it only points at them."""

    previous: str | None
    code: str
    number: int
    message_count: int
    last_message: str | None
    start: int


def link(journal: Journal, previous: str | None, step: Step) -> None:
    journal.note(_NOTE, [previous, step.code, step.number, len(step.messages), step.messages[-1].id, step.start])


def rebuild(repl: Repl, last: str, messages: Sequence[BaseMessage], context: Context, hooks: Iterable[Hook]) -> None:
    context, hooks = context._replace(hooks=_not_watching(context.hooks)), _not_watching(hooks)
    has_read = False
    with _without_callbacks():
        for name, step in reversed(list(_links_from(last))):
            then = messages[: step.message_count]
            has_read = has_read or reads_the_thread(step.code)
            if has_read and (len(then) < step.message_count or then[-1].id != step.last_message):
                raise DivergenceError("Earlier code read messages that have since been removed from the thread.")
            with journalled(name, compare_inputs=False, replay_only=True):
                again = context._replace(lane=current().lane)
                repl.run(Step(step.code, step.number, then, step.start), again, hooks)


def _links_from(name: str | None) -> Iterator[tuple[str, _Link]]:
    while name is not None:
        with journalled(name, replay_only=True) as journal:
            note = journal.notes().get(_NOTE) if journal else None
        if note is None:
            raise JournalError("The journal of an earlier step is missing.")
        yield name, (step := _Link(*note))
        name = step.previous


def _not_watching(hooks: Iterable[Hook]) -> tuple[Hook, ...]:
    """These have seen and counted the steps already."""
    watching = (
        built_in.BudgetPool,
        built_in.FileLogger,
        built_in.PrintLogger,
        built_in.LangfuseTracing,
        built_in.OTelTracing,
        built_in.TrajectoryRecorder,
    )
    return tuple(hook for hook in hooks if not isinstance(hook, watching))


@contextmanager
def _without_callbacks() -> Iterator[None]:
    token = var_child_runnable_config.set({**(var_child_runnable_config.get() or {}), "callbacks": None})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
