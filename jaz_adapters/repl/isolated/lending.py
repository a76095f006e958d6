"""What the host has shown one worker. The worker can name only these things, and do only this with them."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...exceptions import BoundaryError
from ...tools import Tool, bindable


class Lease:
    """The worker keeps what it has under `key` for as long as this lives."""

    def __init__(self, key: int, freed: deque[int]) -> None:
        self.key = key
        self._freed = freed

    def __del__(self) -> None:
        self._freed.append(self.key)


class Ref(NamedTuple):
    """A live object in the worker."""

    lease: Lease
    place: int

    def tree(self) -> list[Any]:
        return ["kept", self.lease.key, self.place]


Twins = dict[int, tuple[object, Ref]]
"""By the id of a value on the host: that value, and the object in the worker that it stands for."""


class PrivateState:
    """A pydantic model's private attributes. They stay on the host, and the worker's copy carries this instead."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        self.attributes = dict(attributes)


def digests(number: int, fields: dict[str, Any]) -> tuple[int, dict[str, int]]:
    """Of a model of the class `number`, and of each of its fields."""
    each = {name: hash((number, name, repr(value))) for name, value in fields.items()}
    return hash((number, frozenset(each.values()))), each


@dataclass(slots=True)
class Loan:
    number: int
    value: Any
    name: str
    times_sent: int = 0
    offered: set[str] = field(default_factory=set)
    """The methods and operators that the worker may call."""


class Loans:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._loans: dict[int, Loan] = {}
        self._by_id: dict[int, Loan] = {}
        self._definitions: dict[int, Any] = {}
        self._defined: dict[Any, int] = {}
        self.sent_states: set[int] = set()
        """The `digests` of the pydantic models that the host itself has sent. They need no second validation."""

    def lend(self, value: object, name: str) -> Loan:
        with self.lock:
            if (loan := self._by_id.get(id(value))) is None:
                loan = self._by_id[id(value)] = Loan(next(self._numbers), value, name)
                self._loans[loan.number] = loan
            loan.times_sent += 1
            return loan

    def take_back(self, released: Any) -> None:
        # Without the lock, whose holder may be waiting to send.
        for number, times in released:
            if loan := self._loans.get(number):
                loan.times_sent -= times
                if loan.times_sent <= 0 and self.lock.acquire(blocking=False):
                    if loan.times_sent <= 0:
                        del self._loans[number], self._by_id[id(loan.value)]
                    self.lock.release()

    def value(self, number: int) -> Any:
        return self._loan(number).value

    def name(self, number: int) -> str:
        return self._loan(number).name

    def offered(self, number: int, name: str) -> Any:
        loan = self._loan(number)
        if name not in loan.offered:
            raise BoundaryError(f"{loan.name} offers no {name!r:.100}.")
        return getattr(loan.value.face if isinstance(loan.value, Tool) else loan.value, name)

    def tool(self, number: int, method: str | None) -> Tool:
        if method is None:
            tool = self.value(number)
        else:
            function, name = self.offered(number, method), f"{self._loan(number).name}.{method}"
            tool = None if method.startswith("_") else bindable(name, function)
        if not isinstance(tool, Tool):
            raise BoundaryError("That is not a tool.")
        return tool

    def define(self, value: Any, send: Callable[[int], None]) -> int:
        """A class's or function's number. The first time, `send` tells the worker what it is."""
        with self.lock:
            if (number := self._defined.get(value)) is None:
                number = self._defined[value] = next(self._numbers)
                self._definitions[number] = value
                try:
                    send(number)
                except BaseException:
                    del self._defined[value], self._definitions[number]
                    raise
            return number

    def known_class(self, number: int) -> type:
        if not isinstance(kind := self._definitions.get(number), type):
            raise BoundaryError("The message names a class that the host has not sent.")
        return kind

    def _loan(self, number: int) -> Loan:
        if (loan := self._loans.get(number)) is None:
            raise BoundaryError("The message names an object that the host has not sent.")
        return loan
