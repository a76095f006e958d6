"""The journal of a graph's task: kept in its checkpointer, and paused and answered through its interrupts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from typing import Any

from langgraph.errors import GraphDrained, GraphInterrupt, is_invalid_resume
from langgraph.types import Interrupt

from jaz_adapters.context import current, using
from jaz_adapters.journal.journal import Journal
from jaz_adapters.journal.keeper import Asked, Keeper
from jaz_adapters.journal.lane import Lane

from .private import Task
from .storage import Storage

_TURNED_OFF_IN: ContextVar[str | None] = ContextVar("jaz_journal_off", default=None)
_SUBGRAPHS_IN_A_CALL = 1_000_000


class TaskKeeper(Keeper):
    def __init__(self, task: Task, name: str) -> None:
        self.task = task
        self.name = f"{task.graph.thread_id} {name}"
        self._namespace = f"jaz:{name}"
        self._storage = Storage(task.graph)

    def read(self, check: Callable[[], None]) -> list[bytes]:
        self._storage.wait_for_checkpoints(check)
        return self._storage.read(self._namespace) or []

    def append(self, attempt: int, number: int, batch: bytes) -> None:
        self._storage.add(self._namespace, batch, f"{attempt:08x}-0000-4000-8000-{number:012x}")

    def announce(self, attempt: int) -> None:
        self._storage.create(f"{self._namespace}:{attempt}" if attempt else self._namespace)

    def is_announced(self, attempt: int) -> bool:
        return self._storage.read(f"{self._namespace}:{attempt}") is not None

    @property
    def follows_failure(self) -> bool:
        return self.task.has_failed_before

    def new_answers(self, questions: Collection[str]) -> Mapping[str, Any]:
        task = self.task
        answers = {question: answer for question, answer in task.answers_by_id.items() if question in questions}
        if questions and (task.answers_by_id or not task.graph.lineage[-1].was_given_an_answer):
            task.take_lone_answer()  # It is left over from an earlier run, and must not answer another question.
        elif len(shown := task.shown_interrupts) == 1 and shown[0] in questions:
            answer = task.take_lone_answer()
            return {} if answer is None else {shown[0]: answer}
        return answers

    def text_question(self, value: Mapping[str, Any]) -> Any:
        return value, None

    def pause(self, question_id: str, question: Any) -> BaseException:
        value, schema = question
        return GraphInterrupt((Interrupt(value, question_id, response_schema=schema),))

    @contextmanager
    def calling(
        self, call_id: str, answers: Sequence[Any], inner_answers: Mapping[str, Any]
    ) -> Iterator[Callable[[BaseException], Asked | None]]:
        number = (int.from_bytes(sha256(call_id.encode()).digest()[:5]) + 1) * _SUBGRAPHS_IN_A_CALL
        with self.task.apart(number, answers, inner_answers) as has_open_question:

            def read_pause(error: BaseException) -> Asked | None:
                if not isinstance(error, GraphInterrupt):
                    return Asked(False, []) if isinstance(error, GraphDrained) else None
                interrupts: Sequence[Interrupt] = error.args[0] if error.args else ()
                if len(interrupts) == 1 and has_open_question():
                    return Asked(True, [], (interrupts[0].value, interrupts[0].response_schema))
                return Asked(False, [interrupt.id for interrupt in interrupts])

            yield read_pause

    def is_refused_answer(self, error: BaseException) -> bool:
        return is_invalid_resume(error)


def checkpointed_task() -> Task | None:
    task = Task.running()
    return task if task is not None and task.graph.saver is not None else None


def lane_in(task_id: str, inherited: Lane | None) -> Lane | None:
    """A subgraph that a tool runs skips its finished nodes on a resume, so each task needs a journal of its own."""
    keeper = inherited.journal.keeper if inherited else None
    if (isinstance(keeper, TaskKeeper) and keeper.task.id == task_id) or _TURNED_OFF_IN.get() == task_id:
        return inherited
    if (task := checkpointed_task()) is None:
        return inherited
    lane: Lane = task.notes.get(Lane) or task.notes.setdefault(Lane, Lane(Journal(TaskKeeper(task, task.id))))
    return lane


def journal_name() -> str | None:
    """That of the running task's own journal: the same for retries and resumes, and new in a fork."""
    task = checkpointed_task()
    return task.id if task else None


@contextmanager
def journalled(name: str | None, *, compare_inputs: bool = True, replay_only: bool = False) -> Iterator[Journal | None]:
    """Keep the invokes that start inside in the thread's journal of this name, or with None in no journal."""
    if (task := checkpointed_task()) is None:
        yield None
        return
    journal = None
    if name is not None:
        journal = Journal(TaskKeeper(task, name), compare_inputs=compare_inputs, replay_only=replay_only)
    token = _TURNED_OFF_IN.set(task.id if journal is None else None)
    try:
        with using(current()._replace(lane=Lane(journal) if journal else None)):
            yield journal
    finally:
        _TURNED_OFF_IN.reset(token)
