"""What the middleware keeps in the graph's state. It stays small however long the thread gets."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.channels import UntrackedValue
from typing_extensions import TypedDict

from jaz_adapters.exceptions import ConfigurationError

FORMAT = 1
MEMORY = "jaz"
LIVE = "jaz_live"


class Turn(TypedDict):
    """From the user's message to the agent's answer, through any interrupts."""

    id: str
    steps: int
    spent: list[Any]
    """Model calls, tokens and dollars."""
    hook_state: dict[str, Any]


class Memory(TypedDict, total=False):
    format: int
    turn: Turn
    last_step: str
    """The journal of the REPL's last step. Each names the one before it."""
    cut: list[str | None] | None
    """The ids of the first message in view, and of the one whose arrival moved the cut."""
    answered: list[int]
    """The last request's size, and the tokens that the provider counted for it."""
    ticket: str | None
    """Names the next `python` call, if there can be one. It is new after each reply and each call that ends."""
    is_waiting: bool
    """Whether a `python` call of the last AI message has still to take its turn."""
    ending: str | None
    """The last words of a middleware that ended the run over a call from code."""


class Live(str):
    """What lasts for one run and is never stored. It is a string so that streams and tracers can write it out."""

    repl: Any = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[()]]:
        return str, ()


def _merged(memory: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return memory | changes


class JazState(AgentState[Any]):
    jaz: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, _merged]]
    jaz_live: NotRequired[Annotated[str, PrivateStateAttr, UntrackedValue]]


def memory_of(state: Mapping[str, Any]) -> Memory:
    memory: Memory = state.get(MEMORY) or Memory()
    if memory.get("format", FORMAT) > FORMAT:
        raise ConfigurationError(
            f"This thread was written in format {memory['format']} by a later jaz-adapters, and this one reads "
            f"format {FORMAT}. Upgrade jaz-adapters."
        )
    return memory


def new_ticket() -> str:
    return os.urandom(16).hex()


def step_of(memory: Memory) -> tuple[str, int] | None:
    """Tells the agent's present step from those of every other turn and thread."""
    return (memory["turn"]["id"], memory["turn"]["steps"]) if "turn" in memory else None


def live_of(state: Mapping[str, Any]) -> Live:
    """A run that resumes has none until its next model call."""
    live = state.get(LIVE)
    return live if isinstance(live, Live) else Live()
