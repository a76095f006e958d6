"""The tasks: eight of each of six kinds. Half of each kind are held out from work on the prompt."""

from __future__ import annotations

import math
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import world
from .world import Shop

# An answer in words may be a sentence, but not a copy of everything that was read.
_LONGEST_ANSWER = 150


@dataclass(frozen=True)
class Task:
    """`expected` is the answer, or a test of what was done to the shop. `earlier` is a conversation before the task."""

    kind: str
    text: str
    expected: Any
    inputs: Mapping[str, Any] = field(default_factory=dict)
    returns: Any = None
    earlier: tuple[str, ...] = ()

    @property
    def has_tools(self) -> bool:
        return self.kind in ("tools", "steps")

    def is_right(self, answer: object, shop: Shop) -> bool:
        """Unless a type was asked for, a short sentence that holds the answer will do."""
        expected = self.expected
        if callable(expected):
            return bool(expected(shop))
        if self.returns is not None:
            return type(answer) is type(expected) and answer == expected
        text = str(answer).casefold()
        if len(text) > _LONGEST_ANSWER:
            return False
        if isinstance(expected, int | float):
            numbers = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))
            is_one_value = not isinstance(answer, list | tuple | dict) or len(numbers) == 1
            return is_one_value and bool(numbers) and math.isclose(float(numbers[-1]), expected, abs_tol=0.005)
        words = set(re.findall(r"\w+", text))
        wanted = expected.casefold().split()
        return all(word[1:] not in words if word[0] == "-" else word in words for word in wanted)


def tasks(split: str, seed: int = 0) -> list[Task]:
    """`split` is "held-out", "development" or "all". The seed changes the large inputs, never the split."""
    chosen: list[Task] = []
    for make in (_tools, _steps, _large, _typed, _recall, _delegation):
        kind = list(make(random.Random(seed)))
        held_out = random.Random(kind[0].kind).sample(range(len(kind)), len(kind) // 2)
        chosen += [task for n, task in enumerate(kind) if split == "all" or (n in held_out) == (split == "held-out")]
    return chosen


def _sent_once(to: str, word: str) -> Callable[[Shop], bool]:
    return lambda shop: len(shop.sent) == 1 and shop.sent[0][0] == to and word in str(shop.sent[0][1]).casefold()


def _tools(rng: random.Random) -> Iterator[Task]:
    for text, expected in (
        ("What is the price of a lamp?", 34.5),
        ("How many of the item 'clock' are in stock?", 52),
        ("What do 3 of 'chair' and 2 of 'shelf' cost together?", 381.5),
        ("What is the status of order 104?", "lost"),
        ("Which costs more, 'rug' or 'chair'? Give only its name.", "rug -chair"),
        ("Send Imani a message that says her parcel is ready.", _sent_once("Imani", "ready")),
        ("What is the whole stock of 'shelf' worth, at its price?", 343.5),
        ("Who is the customer of order 103?", "Mei"),
    ):
        yield Task("tools", text, expected)


def _steps(rng: random.Random) -> Iterator[Task]:
    for text, expected in (
        ("What does order 102 cost in all, at its item's price?", 103.5),
        ("Read the note 'hours'. Which day is the late day? Give only the day.", "Thursday -nine"),
        ("Who supplies our timber? Start with the note 'supplier'.", "Halvorsen"),
        ("The note 'offer' names an item. What is that item's price?", 57.25),
        ("Send the customer of order 104 a message that says sorry.", _sent_once("Oskar", "sorry")),
        ("Add up the quantities of orders 101, 102, 103 and 104.", 16),
        ("How many of the item in order 101 are in stock?", 37),
        ("For how many days can goods be returned? See the note 'returns'.", 45),
    ):
        yield Task("steps", text, expected)


def _large(rng: random.Random) -> Iterator[Task]:
    requests, sales = world.server_log(rng), world.sales(rng)
    lines = [f"{level} user={user} ms={ms}" for level, user, ms in requests]
    lines.insert(rng.randrange(1_000, 7_000), "FATAL disk sdq9 failed")
    log, table = {"log": "\n".join(lines)}, {"sales": sales}
    readings = [rng.randrange(100_000) for _ in range(30_000)]
    cities = Counter(sale["city"] for sale in sales)
    most, *others = (city for city, _ in cities.most_common())
    for text, expected, inputs in (
        ("How many lines of `log` start with ERROR?", sum(level == "ERROR" for level, _, _ in requests), log),
        ("One line of `log` is FATAL. Which disk failed?", "sdq9", log),
        ("What is the largest ms value in `log`?", max(ms for _, _, ms in requests), log),
        ("What is the total amount of `sales` in Oslo?", sum(s["amount"] for s in sales if s["city"] == "Oslo"), table),
        ("Which city has the most entries in `sales`?", " -".join([most, *others]), table),
        ("What is the amount of the entry of `sales` with id 3172?", sales[3172]["amount"], table),
        ("How many of `readings` are above 75000?", sum(n > 75_000 for n in readings), {"readings": readings}),
        ("How many different values does `readings` hold?", len(set(readings)), {"readings": readings}),
    ):
        yield Task("large", text, expected, inputs)


def _typed(rng: random.Random) -> Iterator[Task]:
    names = {"names": ["Noor", "Al", "Bettina", "Al", "Kwame"]}
    scores = {"scores": {"red": 12, "green": 31, "blue": 20}}
    for text, expected, inputs, returns in (
        ("Give the different `names` in alphabetical order.", ["Al", "Bettina", "Kwame", "Noor"], names, list[str]),
        ("Map each of `names` to its length.", {"Noor": 4, "Al": 2, "Bettina": 7, "Kwame": 5}, names, dict[str, int]),
        ("What is the mean of the values of `scores`?", 21.0, scores, float),
        ("Which team has the highest of `scores`?", "green", scores, str),
        ("Is 7919 a prime number?", True, {}, bool),
        ("Give the numbers in `line`.", [12, 7, 130], {"line": "12 eggs, 7 pears and 130 nails"}, list[int]),
        ("How many days are there from `start` to `end`?", 79, {"start": "2024-01-15", "end": "2024-04-03"}, int),
        ("Give the smallest and largest of `values`.", (-4, 93), {"values": [17, -4, 93, 8]}, tuple[int, int]),
    ):
        yield Task("typed", text, expected, inputs, returns)


def _recall(rng: random.Random) -> Iterator[Task]:
    earlier = tuple(world.conversation(rng))
    for text, expected in (
        ("What is the gate code?", "7741"),
        ("What is my sister's parrot called?", "Biscuit"),
        ("Which hotel is the conference at?", "Marlowe"),
        ("What am I allergic to?", "walnuts"),
        ("Where is the spare key?", "geranium"),
        ("Where does our flight land?", "Tromso"),
        ("What is the invoice number?", "58213"),
        ("On which day does the plumber come?", "Wednesday"),
    ):
        yield Task("recall", f"{text} I said it earlier, in `prev_history`.", expected, earlier=earlier)


def _delegation(rng: random.Random) -> Iterator[Task]:
    for question, name, text, expected in (
        ("whether `review` is positive or negative", "review", "It broke in a day. Awful.", "negative -positive"),
        ("which language `phrase` is in", "phrase", "Wo ist der Bahnhof, bitte?", "German"),
        ("which animal `riddle` describes", "riddle", "I am grey and huge, with tusks and a trunk.", "elephant"),
        ("who signed `memo`", "memo", "Please lock up tonight. Thanks, Priya", "Priya -lock"),
        ("for the capital of `country`", "country", "Portugal", "Lisbon"),
        ("for the opposite of `word`", "word", "cold", "hot"),
        ("which sport `report` is about", "report", "She served an ace to win the set at Wimbledon.", "tennis"),
        ("which city `ticket` goes to", "ticket", "One way, leaving Madrid at noon for Vienna.", "Vienna -Madrid"),
    ):
        yield Task("delegation", f"Ask a helper agent {question}, and give its answer.", expected, {name: text})
