"""What a journal needs from a host that stores its own progress."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple


class Asked(NamedTuple):
    """A tool paused. With `is_own`, it asked `question` itself; else something that it ran has these open `ids`."""

    is_own: bool
    ids: list[str]
    question: Any = None


class Keeper(ABC):
    name: str
    """The same in every attempt at this piece of work, and unlike that of any other."""

    @abstractmethod
    def read(self, check: Callable[[], None]) -> list[bytes]:
        """Wait until the host itself could resume from here, calling `check` meanwhile. Then give every batch."""

    @abstractmethod
    def append(self, attempt: int, number: int, batch: bytes) -> None:
        """Return only once the batch is stored. One that is there already under these numbers stays instead."""

    @abstractmethod
    def announce(self, attempt: int) -> None:
        """Let every worker know that this attempt has begun. It comes before the attempt's first batch."""

    @abstractmethod
    def is_announced(self, attempt: int) -> bool:
        """It is asked before each tool call, so its cost must not grow with the journal."""

    @property
    @abstractmethod
    def follows_failure(self) -> bool:
        """Whether the last attempt ended with an error, rather than a pause or a crash."""

    @abstractmethod
    def new_answers(self, questions: Collection[str]) -> Mapping[str, Any]:
        """What this attempt was started with, for those of the questions that were put to someone."""

    @abstractmethod
    def pause(self, question_id: str, question: Any) -> BaseException:
        """The exception that pauses the host, for a question from `text_question` or from `asked`."""

    @abstractmethod
    def text_question(self, value: Mapping[str, Any]) -> Any:
        """A question of the journal's own, in the form that `pause` takes."""

    @abstractmethod
    def calling(
        self, call_id: str, answers: Sequence[Any], inner_answers: Mapping[str, Any]
    ) -> AbstractContextManager[Callable[[BaseException], Asked | None]]:
        """Surround one tool call. Its questions get the `answers` in order. The function reads the call's exception."""

    @abstractmethod
    def is_refused_answer(self, error: BaseException) -> bool:
        """Whether the tool found its answer invalid, so that the question is still open."""
