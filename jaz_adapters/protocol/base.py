"""The wording between the harness and the model. Every `room` is a number of UTF-8 bytes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Reply(NamedTuple):
    """The code in a reply, empty if there is none, and anything that the model should be told about its form."""

    code: str
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Abilities:
    """What model code can do. With the scope, this is all that the fixed prompt depends on."""

    repl: str
    can_delegate: bool
    has_history: bool


class BaseProtocol(ABC):
    """Writes the prompts and reads the replies."""

    @abstractmethod
    def system_prompt(self, abilities: Abilities, scope: Mapping[str, object]) -> str:
        """The fixed prompt. It must not depend on data that changes, or provider caches would miss."""

    @abstractmethod
    def opening(
        self, inputs: Mapping[str, object], scope: Mapping[str, object], notes: Sequence[str], room: int
    ) -> str:
        """The first user message: the inputs, and notes from hooks and hand-overs."""

    @abstractmethod
    def parse(self, reply: str) -> Reply:
        """Find the code in a reply."""

    @abstractmethod
    def observation(self, output: str, room: int) -> str:
        """A step's output as the model is shown it."""

    def cue(self, output: str) -> str:
        """What to do next, after a step that worked and did not finish. An invoke is given each text once."""
        return ""
