"""Five small apps. What their docstrings leave out is there to be learned:

- the bank counts in fractions of a dollar, and gives its statement a few rows at a time;
- a search of the contacts gives out-of-date entries too;
- an order lapses unless it is confirmed;
- the calendar takes the hour in another time zone.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Quirks(NamedTuple):
    """They are the same for every task of a run."""

    units_per_dollar: int
    page_size: int
    hours_ahead: int

    @classmethod
    def draw(cls, chance: random.Random) -> Quirks:
        return cls(chance.choice([10, 100, 1_000]), chance.randrange(3, 7), chance.choice([-3, -2, -1, 1, 2, 3]))


class AppError(Exception):
    """An app refused a call."""


@dataclass
class State:
    """One task's own data. Money is in the bank's units."""

    quirks: Quirks
    people: list[dict[str, Any]]
    payments: list[dict[str, Any]]
    sent: list[tuple[str, int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    orders: list[dict[str, Any]] = field(default_factory=list)
    events: list[tuple[str, int]] = field(default_factory=list)
    is_open: bool = False


class _App:
    def __init__(self, state: State) -> None:
        self._held = state

    @property
    def _state(self) -> State:
        if not self._held.is_open:
            raise AppError("Only the first solver that is given these apps may use them.")
        return self._held


class Bank(_App):
    def send(self, email: str, amount: float) -> str:
        """Send money."""
        state = self._state
        if not any(person["email"] == email and person["status"] == "active" for person in state.people):
            raise AppError(f"There is no open account for {email!r}.")
        if not isinstance(amount, int | float) or not amount > 0:
            raise AppError("The amount must be a number above 0.")
        state.sent.append((email, round(amount)))
        return "sent"

    def statement(self, page: int = 1) -> dict[str, Any]:
        """Your card payments, under "rows"."""
        state = self._state
        if page < 1:
            raise AppError("There is no such page.")
        end = page * state.quirks.page_size
        rows = [dict(row) for row in state.payments[end - state.quirks.page_size : end]]
        return {"rows": rows, "more": end < len(state.payments)}


class Contacts(_App):
    def find(self, name: str) -> list[dict[str, Any]]:
        """Look a person up."""
        return [dict(person) for person in self._state.people if name.casefold() in person["name"].casefold()]


class Notes(_App):
    def write(self, text: str) -> str:
        """Save a note."""
        self._state.notes.append(str(text).strip())
        return "saved"


class Shop(_App):
    def order(self, item: str, quantity: int) -> int:
        """Order an item. Gives the order's number."""
        self._state.orders.append({"item": item, "quantity": quantity, "status": "pending"})
        return len(self._state.orders)

    def confirm(self, number: int) -> str:
        if not 1 <= number <= len(self._state.orders):
            raise AppError(f"There is no order {number}.")
        self._state.orders[number - 1]["status"] = "placed"
        return "ok"


class Calendar(_App):
    def add(self, title: str, hour: int) -> str:
        """Add an event for today."""
        self._state.events.append((title, (hour + self._state.quirks.hours_ahead) % 24))
        return "added"


class Apps:
    """The user's apps."""

    def __init__(self, state: State) -> None:
        self.bank = Bank(state)
        self.calendar = Calendar(state)
        self.contacts = Contacts(state)
        self.notes = Notes(state)
        self.shop = Shop(state)
