"""What a step's tool calls did to the state. It is in the step's journal until the step ends.

A step that is paused, stopped or killed may never end, if the user sends a new message instead of resuming. Its calls
have been made all the same, so the next run finds their changes and applies them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from langgraph.channels import LastValue

from jaz_adapters.fingerprint import fingerprint
from jaz_adapters.journal.journal import Journal

from ..durable import journal_name, journalled
from ..private import Write
from .draft import Draft
from .state import memory_of

NOTE = "call "
_POINTER = "unfinished"


class Change(NamedTuple):
    """What one part of a call did, besides giving code a value. `before` has the values that its writes replaced."""

    number: int
    writes: list[Write]
    before: dict[str, Any]
    remark: str
    ending: str | None


class _Pointer(NamedTuple):
    """The step's journal, and the keys that outlast a run: those with a reducer, and those without."""

    journal: str
    merged: list[str]
    replaced: list[str]


class Changes:
    """Those of the running step, by name and in order. `ticket` is the state's."""

    def __init__(self, journal: Journal | None, ticket: str | None) -> None:
        self._journal = journal
        self.made = _changes_in(journal)
        # A journal is named after its task, which a later run cannot know. The ticket names one that points to it.
        self._name = journal_name()
        self._pointing = _journal(ticket) if journal else None

    def add(self, name: str, change: Change, draft: Draft) -> None:
        if self._pointing is not None and self._name is not None and not self.made:
            keys = [key for key in draft.channels if key != "messages"]
            replaced = [key for key in keys if isinstance(draft.channels[key], LastValue)]
            self._pointing.note(_POINTER, list(_Pointer(self._name, list(filter(draft.has_reducer, keys)), replaced)))
        if self._journal is not None:
            self._journal.note(name, list(change))
        self.made[name] = change


def abandoned(state: Mapping[str, Any]) -> tuple[list[Write], dict[str, Any]]:
    """The writes for reducers, and the other keys' new values. A value that the user has set since then stands."""
    pointing = _journal(memory_of(state).get("ticket"), replay_only=True)
    if pointing is None or (note := pointing.notes().get(_POINTER)) is None:
        return [], {}
    pointer = _Pointer(*note)
    merged: list[Write] = []
    first: dict[str, Any] = {}
    last: dict[str, Any] = {}
    for change in _changes_in(_journal(pointer.journal, replay_only=True)).values():
        for key, value in change.writes:
            if key in pointer.merged:
                merged.append((key, value))
            elif key in pointer.replaced:
                first.setdefault(key, change.before.get(key))
                last[key] = value
    return merged, {key: value for key, value in last.items() if fingerprint(state.get(key)) == fingerprint(first[key])}


def _journal(name: str | None, *, replay_only: bool = False) -> Journal | None:
    with journalled(name, replay_only=replay_only) as journal:
        return journal


def _changes_in(journal: Journal | None) -> dict[str, Change]:
    notes = journal.notes() if journal else {}
    changes = ((name, Change(*note)) for name, note in notes.items() if name.startswith(NOTE))
    return dict(sorted(changes, key=lambda pair: pair[1].number))
