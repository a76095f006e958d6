"""The checked tasks. Each has apps of its own, and is judged by the state that it leaves them in."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

from .apps import Apps, Quirks, State

_NAMES = "Amara Bruno Chiara Dmitri Elif Farid Greta Hiro Imani Jonas".split()
_SHOPS = ["bakery", "cinema", "garage"]
_ITEMS = ["candle", "mug", "notebook", "towel", "umbrella"]
_EVENTS = ["choir", "dentist", "haircut", "swimming", "yoga"]

Wanted = tuple[str, list[str]]
"""A task's text, and all the changes that it should make."""


@dataclass(frozen=True)
class Chore:
    text: str
    expected: list[str]
    state: State
    apps: Apps

    @property
    def has_passed(self) -> bool:
        return _changes(self.state) == self.expected

    def feedback(self) -> str:
        found = "; ".join(_changes(self.state)) or "no change"
        return "PASS" if self.has_passed else f"FAIL: expected {'; '.join(self.expected)}, but found {found}"


def _changes(state: State) -> list[str]:
    return [
        *(f"${units / state.quirks.units_per_dollar:g} sent to {email}" for email, units in state.sent),
        *(f"a note {text.removesuffix('.00').removesuffix('.0')!r}" for text in state.notes),
        *(f"a {order['status']} order of {order['quantity']} x {order['item']}" for order in state.orders),
        *(f"{title} at {hour}:00" for title, hour in state.events),
    ]


def _note(chance: random.Random, state: State) -> Wanted:
    text = f"return the {chance.choice(_ITEMS)} to {chance.choice(_NAMES)}"
    return f"Save a note that says {text!r}.", [f"a note {text!r}"]


def _pay_address(chance: random.Random, state: State) -> Wanted:
    email, dollars = _email(chance.choice(_NAMES)), chance.randrange(5, 90)
    return f"Send ${dollars} to {email}.", [f"${dollars} sent to {email}"]


def _pay_contact(chance: random.Random, state: State) -> Wanted:
    name, dollars = chance.choice(_NAMES), chance.randrange(5, 90)
    return f"Send ${dollars} to my contact {name}.", [f"${dollars} sent to {_email(name)}"]


def _add_up(chance: random.Random, state: State) -> Wanted:
    shop = state.payments[-1]["shop"]
    dollars = sum(row["amount"] for row in state.payments if row["shop"] == shop) // state.quirks.units_per_dollar
    return f"Save a note with only the number of dollars that I spent at the {shop}.", [f"a note '{dollars}'"]


def _order(chance: random.Random, state: State) -> Wanted:
    item, quantity = chance.choice(_ITEMS), chance.randrange(2, 9)
    return f"Order {quantity} of the item {item!r}.", [f"a placed order of {quantity} x {item}"]


def _schedule(chance: random.Random, state: State) -> Wanted:
    title, hour = chance.choice(_EVENTS), chance.randrange(8, 20)
    return f"Put {title!r} in my calendar at {hour}:00.", [f"{title} at {hour}:00"]


def _email(name: str) -> str:
    return f"{name.lower()}@mail.example"


_KINDS: list[Callable[[random.Random, State], Wanted]] = [_note, _pay_address, _pay_contact, _add_up, _order, _schedule]
KINDS = len(_KINDS)


def generate(seed: int, batches: int, size: int) -> list[list[Chore]]:
    """Every batch has the same mix of kinds, with values of its own, so that batches can be compared."""
    chance = random.Random(seed)
    quirks = Quirks.draw(chance)

    def chore(number: int) -> Chore:
        people = [{"name": name, "email": f"{name.lower()}@old.example", "status": "archived"} for name in _NAMES]
        people += [{"name": name, "email": _email(name), "status": "active"} for name in _NAMES]
        amounts = [chance.randrange(2, 60) * quirks.units_per_dollar for _ in range(chance.randrange(10, 20))]
        state = State(quirks, people, [{"shop": chance.choice(_SHOPS), "amount": amount} for amount in amounts])
        return Chore(*_KINDS[number % KINDS](chance, state), state, Apps(state))

    return [[chore(number) for number in range(size)] for _ in range(batches)]
