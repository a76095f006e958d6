"""The memory of tool objects, across attempts.

The changes that calls make to an object form one numbered series, whichever threads made the calls. An object that
a new process has built afresh is given them in order. One that has outlived the attempt has them already.
"""

from __future__ import annotations

import re
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..fingerprint import fingerprint
from ..repl.held import held_in
from ..tools import tool_objects
from .codec import CodecError, Tree, decode, encode_or_lose, is_lost
from .patches import ConflictError, Patch, apply, follow, has_all
from .snapshot import Snapshot, Snapshots

_JOURNALS_REMEMBERED = 10_000
_REWINDS_KEPT, _MOST_HELD = 256, 100


class Change(NamedTuple):
    number: int
    holder: str
    call: str
    patch: Patch


class _Life:
    """What this process knows of one object, for as long as the object lives."""

    def __init__(self) -> None:
        self.reached: OrderedDict[str, int] = OrderedDict()
        """By journal, the number of the last change that it has."""
        self.last_user = ""


_lives: dict[int, _Life] = {}
_rewinds: OrderedDict[tuple[str, str], tuple[object, Snapshot, Snapshot, int]] = OrderedDict()
_registry = threading.RLock()


def _life_of(holder: object) -> _Life:
    with _registry:
        life = _lives.get(id(holder)) or _Life()
        if id(holder) not in _lives:
            with suppress(TypeError):  # With no weak reference, only its values can tell what it has been through.
                weakref.finalize(holder, _lives.pop, id(holder), None).atexit = False
                _lives[id(holder)] = life
        return life


class _Tracked:
    def __init__(self, holder: object, name: str, journal: str) -> None:
        self.holder = holder
        self.name = name
        self.life = _life_of(holder)
        self.reached = self.life.reached.get(journal, 0)
        self.pending: deque[Change] = deque()
        self.last_change = 0
        self.running = 0
        self.has_lent_a_part = False
        self.before: Snapshot | None = None


def holder_of(tool: object) -> object:
    """The object whose memory a call of this callable may change. A plain function has none."""
    if hasattr(type(tool), "model_fields"):  # A framework's wrapper round a function has no memory of its own.
        tool = vars(tool).get("func") or vars(tool).get("coroutine") or tool
    holder = tool.__self__ if isinstance(tool, MethodType | BuiltinMethodType) else tool
    return None if isinstance(holder, FunctionType | ModuleType | type) else holder


class Objects:
    """One attempt's tool objects. Each has a name from the place where it was first bound."""

    def __init__(self, journal: str, changes: Iterable[Change], record: Callable[[Change], None]) -> None:
        self._journal = journal
        self._record = record
        self._unbound: dict[str, list[Change]] = {}
        self._count = 0
        for change in changes:
            self._unbound.setdefault(change.holder, []).append(change)
            self._count = max(self._count, change.number)
        self._by_name: dict[str, _Tracked] = {}
        self.by_id: dict[int, _Tracked] = {}
        self.snapshots = Snapshots(self.by_id)
        self._rewound: list[tuple[_Tracked, Snapshot, Snapshot, int]] = []
        self._lock = threading.RLock()

    def bind(self, name: str, holder: object) -> _Tracked:
        with self._lock:
            tracked = self.by_id.get(id(holder))
            if tracked is None:
                self.by_id[id(holder)] = tracked = _Tracked(holder, name, self._journal)
                # A part of another object, as `client.headers` is, has been rewound with it.
                if whole := next((rewound for rewound in self._rewound if holder in rewound[1]), None):
                    self._rewound.append((tracked, whole[1], whole[2], tracked.reached))
                    tracked.reached = 0
            self._by_name[name] = tracked
            if changes := self._unbound.pop(name, None):
                tracked.pending = deque(sorted([*tracked.pending, *changes], key=lambda change: change.number))
                tracked.last_change = max(tracked.last_change, tracked.pending[-1].number)
            return tracked

    def refer(self, value: object) -> Tree:
        tracked = self.by_id.get(id(value))
        return None if tracked is None else tracked.name

    def part_of(self, entered: list[_Tracked], value: object) -> Tree:
        """For a result that one of these objects still holds: where it does, and a copy."""
        for tracked in entered:
            if tracked.before and (path := tracked.before.path_to(value)):
                if is_lost(copy := encode_or_lose(value, self.refer)):
                    return None
                tracked.has_lent_a_part = True
                return {"of": tracked.name, "at": path, "copy": copy}
        return None

    def part(self, reference: dict[str, Any]) -> object:
        """The part itself, so that later changes show through. But the copy, if the object has since moved on."""
        copy = decode(reference["copy"], self.named)
        if tracked := self._by_name.get(reference["of"]):
            tracked.has_lent_a_part = True
            with suppress(ConflictError):
                if fingerprint(part := follow(tracked.holder, reference["at"])) == fingerprint(copy):
                    return part
        return copy

    def named(self, name: str) -> object:
        if name not in self._by_name:
            raise CodecError("it refers to a tool object that this attempt was not given")
        return self._by_name[name].holder

    def enter(self, holders: Iterable[object]) -> list[_Tracked]:
        """Before a live call: bring these objects, and the others that they hold, up to date, and note their state."""
        entered: dict[int, _Tracked] = {}
        pending = list(holders)
        with self._lock:
            while pending:
                if id(holder := pending.pop()) not in entered:
                    entered[id(holder)] = tracked = self.by_id[id(holder)]
                    self._catch_up(tracked, self._count)
                    if tracked.before is None:
                        tracked.before = Snapshot(holder, self.by_id)
                    elif not tracked.running:  # What model code did to it meanwhile, model code will do again.
                        tracked.before.advance()
                    pending += tracked.before.met
            for tracked in entered.values():
                tracked.running += 1
                tracked.life.last_user = self._journal
        return list(entered.values())

    def leave(self, entered: list[_Tracked], call: str) -> dict[str, int]:
        """After it: record the changes. Gives, by name, the number that a replay of the call must bring each to."""
        with self._lock:
            for tracked in entered:
                tracked.running -= 1
                if patch := self._patch(tracked):
                    self._count += 1
                    self._record(Change(self._count, tracked.name, call, patch))
                    tracked.last_change = self._count
                    self._reach(tracked, self._count)
            return {tracked.name: tracked.last_change for tracked in entered if tracked.last_change}

    def _patch(self, tracked: _Tracked) -> Patch:
        before = tracked.before
        assert before is not None

        def refer(value: object) -> Tree:
            path = before.path_to(value)
            return self.refer(value) if path is None else path

        return before.advance(refer)

    def replay(self, numbers: Mapping[str, int]) -> None:
        with self._lock:
            for name, number in numbers.items():
                if name in self._by_name:
                    self._catch_up(self._by_name[name], number)

    def pass_over(self, numbers: Mapping[str, int], call: str) -> None:
        """In place of `replay`, for a call that is about to make its changes itself."""
        with self._lock:
            for name, number in numbers.items():
                if tracked := self._by_name.get(name):
                    self._catch_up(tracked, number - 1)
                    if tracked.pending and (tracked.pending[0].number, tracked.pending[0].call) == (number, call):
                        self._reach(tracked, tracked.pending.popleft().number)

    def _catch_up(self, tracked: _Tracked, number: int) -> None:
        holder, pending = tracked.holder, tracked.pending

        def resolve(reference: Tree) -> object:
            return self.named(reference) if isinstance(reference, str) else follow(holder, reference)

        while pending and (change := pending[0]).number <= number:
            if change.number > tracked.reached:
                try:
                    apply(holder, change.patch, resolve)
                except CodecError as error:
                    patches = [later.patch for later in pending]
                    if not (isinstance(error, ConflictError) and has_all(holder, patches)):
                        raise _cannot_restore(change, holder, error) from None
                    self._reach(tracked, pending[-1].number)
                self._reach(tracked, change.number)
            pending.popleft()

    def _reach(self, tracked: _Tracked, number: int) -> None:
        tracked.reached = max(tracked.reached, number)
        with _registry:
            reached = tracked.life.reached
            reached[self._journal] = tracked.reached
            if len(reached) > _JOURNALS_REMEMBERED:
                reached.popitem(last=False)

    def rewind(self, name: str, tracked: _Tracked) -> None:
        """Show a surviving object as it was at first, for steps that look into it. Only if nobody else has used it."""
        with _registry:
            kept = _rewinds.pop((self._journal, name), None)
        if kept is None or kept[0] is not tracked.holder or tracked.life.last_user not in ("", self._journal):
            return
        _, first, last, reached_at_first = kept
        is_stored = not any(is_lost(part[-1]) for change in tracked.pending for part in change.patch)
        if is_stored and first.can_restore() and not last.changed():
            with self._lock:
                self._rewound.append((tracked, first, last, tracked.reached))
                first.restore()
                tracked.reached = reached_at_first

    def keep_for_rewind(self, name: str, tracked: _Tracked, first: Snapshot, reached_at_first: int) -> None:
        if first.changed():
            last = Snapshot(
                tracked.holder, {key for key, other in list(self.by_id.items()) if other.holder not in first}
            )
            with _registry:
                _rewinds[self._journal, name] = tracked.holder, first, last, reached_at_first
                if len(_rewinds) > _REWINDS_KEPT:
                    _rewinds.popitem(last=False)

    def end_rewinds(self) -> None:
        """Before anything new happens, each object is just as it was found."""
        if self._rewound:
            with self._lock:
                while self._rewound:
                    tracked, _, last, reached = self._rewound.pop()
                    last.restore()
                    self._reach(tracked, reached)


class Bound:
    """The tool objects among one invoke's variables."""

    def __init__(self, objects: Objects, key: str, *, is_root: bool) -> None:
        self._objects = objects
        self._key = key
        self._is_root = is_root
        self._firsts: dict[str, tuple[_Tracked, Snapshot, int]] = {}
        self._unread: dict[str, re.Pattern[str]] = {}

    def add(self, variables: Mapping[str, Any], prefix: str) -> None:
        found: dict[str, object] = {}
        for name, value in variables.items():
            holder = holder_of(value) if callable(value) else None
            found |= tool_objects(name, value) if holder is None else {name: holder}
        held = _held_objects(variables, found) if self._is_root else {}
        found |= held
        bound = {path: self._objects.bind(self._key + prefix + path, holder) for path, holder in found.items()}
        if self._is_root:
            for path, tracked in bound.items():
                self._objects.rewind(self._key + path, tracked)
                self._firsts[path] = tracked, Snapshot(tracked.holder, self._objects.by_id), tracked.reached
                # Any use of the object but a call of it or of one of its methods.
                if path not in held:
                    self._unread[path] = re.compile(rf"\b{re.escape(path.rpartition('.')[2])}\b(?!(?:\.\w+)?\()")
            self._is_root = False

    def note(self, code: str) -> None:
        for path in [path for path, use in self._unread.items() if use.search(code)]:
            del self._unread[path]

    def close(self) -> None:
        for path, (tracked, first, reached) in self._firsts.items():
            if path not in self._unread or tracked.has_lent_a_part:
                self._objects.keep_for_rewind(self._key + path, tracked, first, reached)


def _held_objects(variables: Mapping[str, Any], known: Mapping[str, object]) -> dict[str, object]:
    """The first few inside containers, so that they can be rewound. Any other is bound when it is first called."""
    found = (pair for name, value in variables.items() if name not in known for pair in held_in(name, value))
    return {path: value for path, value in islice(found, _MOST_HELD) if not callable(value) and "{" not in path}


def _cannot_restore(change: Change, holder: object, error: Exception) -> CodecError:
    return CodecError(
        f"A change that {change.call} made to a {type(holder).__name__} in memory cannot be made again: {error}. "
        "If that state does not matter, leave it out in the class's __getstate__."
    )
