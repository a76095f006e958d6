"""A generated semester. It has StuLife's size and share of far recall, and none of its content."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Iterator
from itertools import product

from .episode import FAR, Task

SIZE = 1_284
_FAR_QUESTIONS = 200
_NEAR_QUESTIONS = 100
_NEAR = 3
_CORRECTED, _WITH_LOOK_ALIKE = 0.3, 0.5

_FIRST_NAMES = [pair.split("/") for pair in "Mara/Tamara Jon/Joan Ana/Hana Eric/Erica Luis/Luisa Ira/Kira".split()]
_FIRST_NAMES += [pair.split("/") for pair in "Dan/Dana Nora/Norah Ali/Alia Theo/Thea Lena/Elena Omar/Osmar".split()]
_STEMS = "Ash Bram Cald Dun Elder Fen Gart Hol Ink Jarn Kest Lor".split()
_ENDINGS = "by wick mere stow holt combe".split()
_THINGS = ["locker code", "lab pass", "desk number", "printer code", "library card", "bike tag"]
_PLACES = ["library", "canteen", "chemistry wing", "sports hall", "north lawn", "registry", "music rooms", "bus stop"]
_SCENES = [
    "A queue has formed outside the {place}, and someone is handing out leaflets about the spring concert.",
    "Rain drives everyone into the {place}, where a caretaker is pinning new sheets to the notice board.",
    "It is quiet at the {place} today, because most of the second years are away on their field trip.",
    "Builders have fenced off half of the {place}, so you take the long way round and arrive a little late.",
]
_COURSES = ["algebra", "botany", "drawing", "ethics", "geology", "history", "Latin", "statistics"]


def far_gap(size: int) -> int:
    """A question is far if its fact is more than this many tasks back. A short semester has no room for 50."""
    return min(FAR, size // 2)


def generate(seed: int, size: int = SIZE) -> list[Task]:
    return _Semester(seed, size).tasks()


class _Semester:
    def __init__(self, seed: int, size: int) -> None:
        self._random = random.Random(seed)
        self._size = size
        self._placed: dict[int, Task] = {}
        self._subjects = self._look_alikes()
        self._values = iter(self._random.sample(range(100_000, 1_000_000), size))

    def tasks(self) -> list[Task]:
        size, gap = self._size, far_gap(self._size)
        far = self._questions(range(gap + 1, size), _FAR_QUESTIONS, gap + 1, size)
        for question, fact, subject, look_alike in far:
            if self._random.random() < _CORRECTED and (first := self._free(range(fact))) is not None:
                self._state(first, subject, self._value())
                self._state(fact, subject, self._placed[question].answer or "", is_correction=True)
            if self._random.random() < _WITH_LOOK_ALIKE and (other := self._free(range(question))) is not None:
                self._state(other, look_alike, self._value())
        self._questions(range(1, size), _NEAR_QUESTIONS, 1, _NEAR)
        return [self._placed.get(place) or self._errand(place) for place in range(size)]

    def _questions(self, places: range, in_full: int, nearest: int, farthest: int) -> list[tuple[int, int, str, str]]:
        wanted, asked = max(round(in_full * self._size / SIZE), 1), list[tuple[int, int, str, str]]()
        for place in self._random.sample(places, len(places)):
            if len(asked) == wanted:
                break
            earlier = range(max(place - farthest, 0), place - nearest + 1)
            if place not in self._placed and (fact := self._free(earlier)) is not None:
                (subject, look_alike), value = next(self._subjects), self._value()
                self._state(fact, subject, value)
                self._placed[place] = Task(f"{self._scene(place)} What is the {subject}?", value, place - fact)
                asked.append((place, fact, subject, look_alike))
        return asked

    def _state(self, place: int, subject: str, value: str, *, is_correction: bool = False) -> None:
        fact = f"Correction: the {subject} is now {value}." if is_correction else f"The {subject} is {value}."
        stamp = str(self._random.randrange(100, 1_000))
        self._placed[place] = Task(f"{self._scene(place)} {fact} Confirm with the number {stamp}.", stamp)

    def _errand(self, place: int) -> Task:
        course = self._random.choice(_COURSES)
        read, unread = self._random.randrange(5, 60), self._random.randrange(5, 40)
        text = f"For {course} you have read {read} pages and have {unread} to go. How many pages is that in all?"
        return Task(f"{self._scene(place)} {text}", str(read + unread))

    def _scene(self, place: int) -> str:
        # A short semester has longer tasks, or its far facts would still be in the smallest usable window.
        count = min(math.ceil(FAR / 2 / far_gap(self._size)), len(_SCENES))
        scene = " ".join(self._random.sample(_SCENES, count)).format(place=self._random.choice(_PLACES))
        return f"Week {1 + 16 * place // self._size} of the semester. {scene}"

    def _free(self, places: Iterable[int]) -> int | None:
        free = [place for place in places if place not in self._placed]
        return self._random.choice(free) if free else None

    def _value(self) -> str:
        return f"{self._random.choice('BDFHKMRT')}{next(self._values)}"

    def _look_alikes(self) -> Iterator[list[str]]:
        subjects = list(product(_THINGS, _FIRST_NAMES, _STEMS, _ENDINGS))
        self._random.shuffle(subjects)
        for thing, names, stem, ending in subjects:
            yield [f"{thing} of {name} {stem}{ending}" for name in self._random.sample(names, 2)]
