"""What an agent carries from one `run` to the next, and how that maps to smolagents' memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from smolagents import AgentMemory, Timing
from smolagents.memory import ActionStep, TaskStep

from jaz_adapters import History, HistoryEntry
from jaz_adapters.protocol import CodeOnlyProtocol
from jaz_adapters.protocol.preview import brief
from jaz_adapters.text import cut_middle

from .transcript import MemoryTranscript, observation_of

_LONGEST_OUTPUT = CodeOnlyProtocol().max_output_length
_PREVIEW = 1_000


class Chat:
    """`history` is `earlier`, which has left the window, followed by `recent`, which is the next `__history__`."""

    def __init__(self, memory: AgentMemory) -> None:
        self.transcript = MemoryTranscript(memory)
        self.history = History()
        self.earlier = History()
        self.recent = History()
        self.last_request: tuple[int, int | None] | None = None
        """Its size and its reported tokens, which tell the next run how many tokens a byte takes."""
        self.usage_is_known = True
        self.was_handed_over = False
        self.last_steps: list[Any] = []
        """The end of the memory as the agent left it. Pruning keeps that, and another conversation lacks it."""

    def is_in(self, memory: AgentMemory) -> bool:
        return not self.last_steps or any(step is last for step in reversed(memory.steps) for last in self.last_steps)

    def add(self, entries: Sequence[HistoryEntry], in_view: int | None = None) -> None:
        """`in_view` is how many of the latest entries are in the window, where a hand-over has changed that."""
        self.history = self.history + entries
        if in_view is None:
            self.recent = self.recent + entries
        else:
            self.earlier = self.earlier + self.history[len(self.earlier) : len(self.history) - in_view]
            self.recent = self.history[len(self.earlier) :]


def shown_answer(value: object, room: int = _LONGEST_OUTPUT) -> str:
    return cut_middle(value, room) if isinstance(value, str) else brief(value, min(room, _PREVIEW))


def with_answer(entry: HistoryEntry, value: object) -> HistoryEntry:
    """The last step of a turn, made to tell what the user was told. `return total` alone does not."""
    return replace(entry, repl_output=f"{entry.repl_output}Returned: {shown_answer(value)}\n")


def entries_of(steps: Iterable[Any]) -> History:
    """The history of a memory that was filled by something else."""
    entries, prompts = History(), []
    for step in steps:
        if isinstance(step, TaskStep):
            prompts.append(step.task)
        elif isinstance(step, ActionStep) and isinstance(step.model_output, str):
            entries.append(HistoryEntry(step.model_output, observation_of(step), prompt="\n".join(prompts)))
            prompts = []
    if prompts:
        entries.append(HistoryEntry("", prompt="\n".join(prompts)))
    return entries


def steps_of(entries: Iterable[HistoryEntry]) -> list[Any]:
    steps: list[Any] = []
    number = 0
    for entry in entries:
        number = 1 if entry.prompt else number + 1
        if entry.prompt:
            steps.append(TaskStep(cut_middle(entry.prompt, _LONGEST_OUTPUT)))
        output = cut_middle(entry.repl_output, _LONGEST_OUTPUT)
        if entry.llm_response or output:
            steps.append(ActionStep(number, Timing(0.0, 0.0), model_output=entry.llm_response, observations=output))
    return steps
