"""The variables that show code its thread.

Making them takes time in proportion to the thread, so they are made only once some code in the REPL has named one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from hashlib import sha256
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from jaz_adapters import History

from ..conversation import Conversation, text_of
from .deep_agents import restore_moved_results
from .steps import history_of, task_of

_NAMED = r"(?<![\w.])(?:{})\b(?!=[^=}}])"  # But not as an attribute or a keyword argument.
_WAYS_TO_READ = {
    "task": re.compile(_NAMED.format("task")),
    "messages": re.compile(
        _NAMED.format("messages|prev_history|__history__") + r"|\b(?:globals|locals|vars|dir|eval|exec)\b"
    ),
}


class ThreadVariables:
    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._read: set[str] = set()
        """What any step so far has named. A function that it defined may read that in a later one."""
        self._copies: list[tuple[BaseMessage, BaseMessage]] = []

    def digests(self, code: str, thread: Sequence[BaseMessage]) -> dict[str, str]:
        """Of what the code may read."""
        return {part: digest_of(part, thread) for part in self._read | _named_in(code)}

    def for_step(self, code: str, thread: Sequence[BaseMessage], start: int) -> tuple[dict[str, object], History]:
        """The variables, and `__history__`."""
        named = _named_in(code)
        self._read |= named
        if "messages" not in self._read:
            return {}, History()
        messages = self._copies_of(thread)
        if "messages" in named:  # It may change the copies too.
            self._copies = []
        # The running step is not in its own history, unless some of its calls have their results already.
        in_view = messages[start : -1 if isinstance(messages[-1], AIMessage) else None]
        return {"messages": messages, "prev_history": history_of(messages[:start])}, history_of(in_view)

    def _copies_of(self, messages: Sequence[BaseMessage]) -> Conversation:
        pairs = zip(self._copies, messages, strict=False)
        kept = [known for known, _ in takewhile(lambda pair: pair[0][0] is pair[1], pairs)]
        new = list(messages[len(kept) :])
        copies = Conversation.from_state(new) or Conversation()
        if self._backend is not None:
            restore_moved_results(copies, self._backend)
        self._copies = [*kept, *zip(new, copies, strict=True)]
        return Conversation(copy for _, copy in self._copies)


def digest_of(part: str, thread: Sequence[BaseMessage]) -> str:
    text = task_of(thread) if part == "task" else "\0".join(map(text_of, thread))
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def _named_in(code: str) -> set[str]:
    return {part for part, pattern in _WAYS_TO_READ.items() if pattern.search(code)}
