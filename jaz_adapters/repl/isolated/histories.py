"""A history as runs of entries that the other side already has, so that a hand-over costs only the new steps.

Both sides keep a copy of a session's `prev_history` and `__history__`, under the same key. Such a copy is a shelf.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...exceptions import BoundaryError
from ...history import History, HistoryEntry
from .values import Decoder, Encoder, Tree, checked

SHELVED = ("prev_history", "__history__")

Shelves = Mapping[int, History]


def encode_history(history: History, shelves: Shelves, encoder: Encoder) -> Tree:
    history = history.copy()
    starts = [key for key, shelf in shelves.items() if shelf and history.starts_with(shelf)]
    first = max(starts, key=lambda key: len(shelves[key]), default=None)
    known = 0 if first is None else len(shelves[first])
    runs: list[Tree] = [] if first is None else [["run", first, 0, known]]
    others = [key for key in shelves if key != first] if known < len(history) else []
    places = {id(entry): (key, number) for key in others for number, entry in enumerate(shelves[key])}
    for entry in history[known:]:
        if (place := places.get(id(entry))) is None:
            runs.append(encode_entry(entry, encoder))
        elif runs and runs[-1][0] == "run" and (runs[-1][1], runs[-1][3]) == place:
            runs[-1][3] += 1
        else:
            runs.append(["run", *place, place[1] + 1])
    return ["history", runs]


def encode_entry(entry: HistoryEntry, encoder: Encoder) -> Tree:
    return ["entry", *encoder.each([entry.llm_response, entry.repl_output, entry.repl_exception, entry.prompt])]


class HistoryDecoder(Decoder):
    shelves: Shelves
    _listed = 0

    def read_entry(self, *parts: Tree) -> HistoryEntry:
        reply, output, error, prompt = map(self.decode, parts)
        error = checked(error, (BaseException, type(None)))
        return HistoryEntry(checked(reply, str), checked(output, str), error, checked(prompt, str))

    def read_history(self, runs: Tree) -> History:
        history = History()
        for run in runs:
            if run[0] != "run":
                history.append(self.decode(run))
                continue
            _, key, start, stop = run
            shelf = self.shelves[key]
            if not history and (start, stop) == (0, len(shelf)):
                history = shelf.copy()
                self._list(0 if len(runs) == 1 else len(shelf))
            else:
                self._list(len(range(len(shelf))[start:stop]))
                history.extend(shelf[start:stop])
        return history

    def _list(self, count: int) -> None:
        """A run is a few bytes, however many entries it stands for."""
        self._listed += count
        if self._listed > 1_000_000 + 4 * sum(map(len, self.shelves.values())):
            raise BoundaryError("The histories repeat the same steps too often.")
