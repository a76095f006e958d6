"""Ordered tasks behind two tools. A task is shown until it is answered, and never again."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

FAR = 50
FINISHED = "No tasks are left. Return now."


def exact(given: str, expected: str) -> float:
    return float(given.strip(" \n.'\"").casefold() == expected.casefold())


@dataclass(frozen=True)
class Task:
    """`distance` is how many tasks ago the fact that it needs was last stated. With no `answer` it is not scored."""

    text: str
    answer: str | None = None
    distance: int | None = None
    score: Callable[[str, str], float] = exact


class Episode:
    def __init__(self, tasks: Sequence[Task], on_answer: Callable[[], None] = lambda: None) -> None:
        self.tasks = tasks
        self.answers: list[str] = []
        self._on_answer = on_answer

    def tools(self) -> dict[str, Callable[..., str]]:
        """Closures, because the model could follow a bound method to the answers."""
        turn = threading.Lock()

        def current_task() -> str:
            """The task that waits for an answer."""
            number = len(self.answers)
            return f"Task {number + 1}: {self.tasks[number].text}" if number < len(self.tasks) else FINISHED

        def submit(answer: str) -> str:
            """Answer the current task, for good. Gives the next task."""
            with turn:
                if len(self.answers) < len(self.tasks):
                    self.answers.append(str(answer))
                    self._on_answer()
                return current_task()

        return {"current_task": current_task, "submit": submit}

    def check_finished(self, result: object) -> None:
        if left := len(self.tasks) - len(self.answers):
            raise ValueError(f"{left:,} tasks are left. Go on with print(current_task()).")

    def scores(self) -> list[tuple[Task, float]]:
        """A task that was never reached scores 0."""
        return [
            (task, task.score(self.answers[number], task.answer) if number < len(self.answers) else 0.0)
            for number, task in enumerate(self.tasks)
            if task.answer is not None
        ]
