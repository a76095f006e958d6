"""The graph's state as the tool calls of one step change it. The changes reach the graph when the step ends."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel

from ..private import Write


class Draft:
    def __init__(self, state: Mapping[str, Any], channels: Mapping[str, BaseChannel[Any, Any, Any]]) -> None:
        self.state = dict(state)
        self.writes: list[Write] = []
        self.channels = channels

    def branch(self) -> Draft:
        return Draft(self.state, self.channels)

    def write(self, writes: Iterable[Write]) -> None:
        """Like the graph, it ignores a key that the state does not have."""
        for key, value in writes:
            if key in self.channels:
                self.writes.append((key, value))
                self.state[key] = self._reduced(key, value) if self.has_reducer(key) else value

    def has_reducer(self, key: str) -> bool:
        return isinstance(self.channels[key], BinaryOperatorAggregate | DeltaChannel)

    def _reduced(self, key: str, value: Any) -> Any:
        blank = self.channels[key]
        # A copy, because a reducer may work in place.
        channel = blank.from_checkpoint(copy.copy(self.state[key])) if key in self.state else blank.copy()
        channel.update([copy.copy(value)])
        return channel.get()
