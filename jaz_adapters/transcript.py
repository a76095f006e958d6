"""The messages that the model sees. Between hand-overs they only grow, so that provider caches hit."""

from __future__ import annotations

from collections.abc import Sequence

from .history import History
from .llm import Message
from .text import sendable, size_of


def message(role: str, content: str) -> Message:
    return Message(role=role, content=sendable(content))


class Transcript:
    """A host that keeps the conversation in a memory of its own subclasses this."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.size = 0
        self.is_fresh = True
        """True while there is nothing that a hand-over could drop."""

    def open(self, system: str, opening: str) -> None:
        """Begin the first invoke of a chain. Unlike in `restart`, a host keeps a chat's earlier turns in view."""
        self.restart(system, opening, ())

    def restart(self, system: str, opening: str, recent: Sequence[tuple[str, str]]) -> None:
        """Begin again after a hand-over, with the `recent` replies and observations still in view."""
        self.messages, self.size = [], 0
        self._append(message("system", system), message("user", opening))
        for reply, observation in recent:
            self._append(message("assistant", reply), message("user", observation))
        self.is_fresh = True

    def as_edited(self, steps: History) -> History:
        """Steps that end with the latest, for quoting. A host whose user can edit or redact them gives its version."""
        return steps

    def add_step(self, reply: str, observation: str) -> None:
        self._append(message("assistant", reply), message("user", observation))
        self.is_fresh = False

    @property
    def ends_with_output(self) -> bool:
        """False where a host has put an error or a message of its own after the last step's output."""
        return True

    def add(self, note: Message) -> None:
        """Join a note to the last message, which is not sent yet: some chat templates refuse two of a role in a row."""
        last = self.messages[-1]
        if last["role"] == note["role"]:
            self.messages[-1] = message(last["role"], f"{last['content']}\n\n{note['content']}")
            self.size += 2 + size_of(note["content"])
        else:
            self._append(note)

    def _append(self, *messages: Message) -> None:
        self.messages += messages
        for added in messages:
            self.size += size_of(added["content"])
