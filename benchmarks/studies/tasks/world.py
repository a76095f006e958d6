"""What the tasks are about: a shop behind tools, large inputs and a long earlier conversation. All of it is seeded."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

PRICES = {"lamp": 34.5, "desk": 210.0, "chair": 89.0, "shelf": 57.25, "rug": 120.0, "clock": 18.75}
STOCK = {"lamp": 14, "desk": 0, "chair": 37, "shelf": 6, "rug": 0, "clock": 52}
ORDERS = {
    101: {"customer": "Imani", "item": "chair", "quantity": 4, "status": "shipped"},
    102: {"customer": "Tobias", "item": "lamp", "quantity": 3, "status": "waiting"},
    103: {"customer": "Mei", "item": "desk", "quantity": 1, "status": "waiting"},
    104: {"customer": "Oskar", "item": "clock", "quantity": 8, "status": "lost"},
}
NOTES = {
    "hours": "We open at nine on weekdays. On Saturdays we stay shut, and the late day is Thursday.",
    "supplier": "Out of date. The current details are in the note called vendors.",
    "vendors": "Since spring all our timber comes from a firm named Halvorsen.",
    "offer": "This week's special offer is the shelf.",
    "returns": "A customer may return goods for up to 45 days.",
}
FACTS = (
    "The gate code is 7741.",
    "My sister's parrot is called Biscuit.",
    "The conference hotel is the Marlowe.",
    "I am allergic to walnuts.",
    "The spare key is under the geranium.",
    "Our flight lands in Tromso.",
    "The invoice number is 58213.",
    "The plumber comes on Wednesday.",
)
_CITIES = ("Lima", "Oslo", "Accra", "Hanoi", "Perth")


@dataclass
class Shop:
    """`sent` shows what a task's tool calls did."""

    sent: list[tuple[str, str]] = field(default_factory=list)

    def tools(self) -> list[Callable[..., Any]]:
        def get_price(item: str) -> float:
            """The price of one item.

            Args:
                item: Its name.
            """
            return _look_up(PRICES, item, "item")

        def get_stock(item: str) -> int:
            """How many of an item are in stock.

            Args:
                item: Its name.
            """
            return _look_up(STOCK, item, "item")

        def get_order(number: int) -> dict:  # type: ignore[type-arg]
            """An order's customer, item, quantity and status.

            Args:
                number: The order's number.
            """
            return dict(_look_up(ORDERS, number, "order"))

        def read_note(name: str) -> str:
            """The text of a staff note.

            Args:
                name: The note's name.
            """
            return _look_up(NOTES, name, "note")

        def send_message(to: str, text: str) -> str:
            """Send a message.

            Args:
                to: A person's name.
                text: The message.
            """
            self.sent.append((to, text))
            return "sent"

        return [get_price, get_stock, get_order, read_note, send_message]


def _look_up(table: dict[Any, Any], key: object, noun: str) -> Any:
    if key not in table:
        raise ValueError(f"There is no {noun} {key!r}. There are: {', '.join(map(repr, table))}.")
    return table[key]


def server_log(rng: random.Random) -> list[tuple[str, str, int]]:
    """The level, user and milliseconds of each request."""
    users = ("ana", "bo", "cy", "dee")
    return [
        (rng.choices(("INFO", "WARN", "ERROR"), (90, 7, 3))[0], rng.choice(users), rng.randrange(5, 90_000))
        for _ in range(8_000)
    ]


def sales(rng: random.Random) -> list[dict[str, Any]]:
    return [{"id": number, "city": rng.choice(_CITIES), "amount": rng.randrange(1, 500)} for number in range(5_000)]


def conversation(rng: random.Random) -> list[str]:
    """Small talk far longer than a small model's window, with each of the FACTS said once."""
    chores = ("water the plants", "answer the post", "sweep the yard", "fold the laundry", "walk to the market")
    turns = [f"On day {day} I had to {rng.choice(chores)}, and it took a while." for day in range(1_000)]
    for fact, place in zip(FACTS, rng.sample(range(50, 500), len(FACTS)), strict=True):
        turns[place] = fact
    return turns
