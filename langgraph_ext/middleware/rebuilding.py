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
from .repl import Repl, Step
from .variables import digest_of

_NOTE = "step"


class _Link(NamedTuple):
    """What a step's journal says of it. The thread's messages are in the state, so it only points at them."""

    previous: str | None
    code: str
    number: int
    message_count: int
    digests: dict[str, str]
    start: int


def link(journal: Journal, previous: str | None, step: Step, repl: Repl) -> None:
    digests = repl.thread.digests(step.code, step.messages)
    journal.note(_NOTE, list(_Link(previous, step.code, step.number, len(step.messages), digests, step.start)))


def rebuild(repl: Repl, last: str, messages: Sequence[BaseMessage], context: Context, hooks: Iterable[Hook]) -> None:
    context, hooks = context._replace(hooks=_not_watching(context.hooks)), _not_watching(hooks)
    with _without_callbacks():
        for name, step in reversed(list(_links_from(last))):
            then = messages[: step.message_count]
            if any(digest_of(part, then) != digest for part, digest in step.digests.items()):
                raise DivergenceError("Earlier code read messages that have since been removed or edited.")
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
