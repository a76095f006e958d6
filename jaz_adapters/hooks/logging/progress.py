"""What the loggers know of a tree. Finished invokes are forgotten, all but the last few, so it stays small."""

from __future__ import annotations

from collections import Counter, deque
from typing import Literal

from ...text import plural
from ..tracing.redaction import Redactor, clean_and_cut

Status = Literal["running", "done", "failed", "paused"]

_FINISHED_KEPT = 10


class Node:
    """An invoke and its hand-overs. Tokens and cost include its descendants'. The top node holds the roots."""

    def __init__(self, parent: Node | None = None, redactor: Redactor | None = None) -> None:
        self.parent = parent
        self.redactor = redactor or Redactor()
        self.status: Status = "running"
        self.label = ""
        self.title = ""
        self.activity = ""
        self.steps = self.hand_overs = self.tokens = 0
        self.cost: float | None = None
        self.children: Counter[Status] = Counter()
        self.running: dict[Node, None] = {}
        self.failed: deque[Node] = deque(maxlen=_FINISHED_KEPT)
        self.finished: deque[Node] = deque(maxlen=_FINISHED_KEPT)
        self.number = 0
        if parent is not None:
            parent.children["running"] += 1
            parent.running[self] = None
            self.number = parent.children.total()
            self.label = f"{parent.label}.{self.number}".lstrip(".")

    def spend(self, tokens: int, cost: float | None) -> None:
        self.tokens += tokens
        if cost is not None:
            self.cost = (self.cost or 0) + cost
        if self.parent is not None:
            self.parent.spend(tokens, cost)

    def finish(self, status: Status) -> None:
        parent, self.status = self.parent, status
        assert parent is not None
        del parent.running[self]
        parent.children["running"] -= 1
        parent.children[status] += 1
        (parent.failed if status == "failed" else parent.finished).append(self)

    def totals(self) -> str:
        hand_overs = [plural(self.hand_overs, "hand-over")] if self.hand_overs else []
        return ", ".join([plural(self.steps, "step"), *hand_overs, spending(self.tokens, self.cost)])

    def line(self, text: str, room: int | None) -> str:
        """Anyone's text as one printable line, with no key in it."""
        text = self.redactor(text) if room is None else clean_and_cut(text, room, self.redactor)
        text = text.replace("\n", "\\n")
        return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spending(tokens: int, cost: float | None) -> str:
    return plural(tokens, "token") + ("" if cost is None else f", ${cost:,.4f}")
