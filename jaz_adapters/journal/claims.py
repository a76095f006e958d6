"""Which recorded invoke is this one?

Model code starts its children in a fixed order. The user's own code may not: its threads race, and its tasks wake in
another order when the calls before them take no time. So an invoke of the user's is known by its place and its inputs
together, and failing that by its inputs alone.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping

from .records import Invoked

# How long to wait for a call's true owner to turn up. It ends in an error or the next best match, never in a repeat.
_PATIENCE, _PATIENCE_IN_COMPANY = 1.0, 5.0


class Claims:
    def __init__(self, invokes: Mapping[str, Invoked]) -> None:
        self._invokes = invokes
        self._free: dict[str, list[str]] = {}
        self._by_inputs: dict[frozenset[tuple[str, str]], dict[str, None]] = {}
        for key, invoked in invokes.items():
            self._free.setdefault(invoked.place, []).append(key)
            self._by_inputs.setdefault(_frozen(invoked.inputs), {})[key] = None
        in_company = any(invoked.had_company for invoked in invokes.values())
        self._patience = _PATIENCE_IN_COMPANY if in_company else _PATIENCE
        self._visited: set[str] = set()
        self._changed = threading.Condition()

    def claim(
        self, place: str, group: str | None, inputs: Mapping[str, str], check: Callable[[], None]
    ) -> tuple[str, Invoked | None]:
        """The invoke's key, and its record if it has one. A record with other inputs means that they have changed."""
        with self._changed:
            self._visited.add(place)
            self._changed.notify_all()
            started = time.monotonic()
            while True:
                here = self._free.get(place, [])
                if mine := [key for key in here if self._invokes[key].inputs == inputs]:
                    return self._take(mine[0])
                same = [key for key in self._by_inputs.get(_frozen(inputs), ()) if _group_of(key) == group is not None]
                # One whose own place has been visited was passed over there.
                if mine := [key for key in same if self._invokes[key].place in self._visited]:
                    return self._take(mine[0])
                if not here and not same:
                    return self._new_key(place), None
                if group is None or time.monotonic() - started > self._patience:
                    return self._take((same or here)[0])
                self._changed.wait(0.02)
                check()

    def _take(self, key: str) -> tuple[str, Invoked]:
        self._free[self._invokes[key].place].remove(key)
        del self._by_inputs[_frozen(self._invokes[key].inputs)][key]
        self._changed.notify_all()
        return key, self._invokes[key]

    def _new_key(self, place: str) -> str:
        key = f"{place}/"
        while key in self._invokes:
            key = f"{key[:-1]}+/"
        return key


def _frozen(inputs: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(inputs.items())


def _group_of(key: str) -> str | None:
    """An invoke's key ends with a slash, and a tool call's with a colon."""
    place = key[:-1]
    group = place[: place.rfind(":") + 1]
    return None if "/" in place[len(group) :] else group
