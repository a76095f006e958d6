"""Digests of the variables that a journalled step uses, so that a resume cannot change one unnoticed.

They are taken before each call and at the step's end, and of the whole value. A small one is looked at every time.
A large one is looked at the first time, and then only as often as keeps the cost to a small share of the run's time.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, MappingView
from math import inf
from time import monotonic, thread_time
from types import CodeType, FunctionType
from typing import Any

from ..fingerprint import Fingerprinter, without_addresses
from ..history import History, HistoryEntry
from ..tools import StandIn, is_model_code
from .held import Role, role_of

END = -1
"""The moment at which a step ends. Its others are numbered by the calls that it has made."""

_SHARE, _CREDIT = 0.02, 0.05
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})
_SHORT = 10_000
_NOTHING = object()


class _DataOnly(Fingerprinter):
    """Whatever need not come back just as it was counts for nothing, and no code of a tool's is run."""

    def _text(self, text: str) -> str:
        return without_addresses(text)

    def _walk(self, value: Any) -> Any:
        if role_of(value) in (Role.OBJECT, Role.CALLABLE) or isinstance(value, _UNSEEN):
            return super()._walk(())
        return super()._walk(value)


_UNSEEN = (type, BaseException, History, HistoryEntry, Iterator, MappingView, StandIn)


class _Pace:
    __slots__ = ("credit", "digest", "time", "value")

    def __init__(self) -> None:
        self.credit, self.time, self.digest, self.value = _CREDIT, -inf, "", _NOTHING


class Variables:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._digests = _DataOnly()
        self._paces: dict[str, _Pace] = {}
        self._names: list[str] = []
        self._is_settled = False
        self._wanted: dict[str, list[str]] = {}
        self.unchecked: dict[str, object] = {}
        """Left out for as long as they hold these values."""

    def begin(self, code: CodeType, plan: str) -> None:
        """A step that has run before has a plan: whether it ran to its end, and the names to check at each moment."""
        self._names = _names_in(code)
        self._is_settled, self._wanted = json.loads(plan) if plan else (False, {})

    def digests(self, moment: int) -> str:
        """Each name and its digest, with spaces between."""
        namespace = self._namespace
        digests = {name: self._digest(namespace.get(name)) for name in self._wanted.get(str(moment), ())}
        if not self._is_settled:
            for name, value in self._in_use():
                if name not in digests and (digest := self._if_due(name, value, moment)):
                    digests[name] = digest
        return " ".join(map(" ".join, digests.items()))

    def give_up(self) -> None:
        """The step was stopped at no particular place, and will be stopped at another when it is run again."""
        self.unchecked.update(self._in_use())

    def _in_use(self) -> Iterable[tuple[str, object]]:
        namespace, pending, found = self._namespace, list(self._names), {}
        while pending:
            value = namespace.get(name := pending.pop(), _NOTHING)
            if value is _NOTHING or name in found or isinstance(value, StandIn) or name[:2] == "__":
                continue
            found[name] = value
            if type(value) is FunctionType and is_model_code(value):
                pending += _names_in(value.__code__)
        unchecked = self.unchecked
        return [
            pair for pair in found.items() if unchecked.get(pair[0], _NOTHING) is not pair[1] and not callable(pair[1])
        ]

    def _if_due(self, name: str, value: Any, moment: int) -> str | None:
        pace = self._paces.get(name) or self._paces.setdefault(name, _Pace())
        if value is pace.value:
            return None
        before, kind = pace.digest, type(value)
        if kind in _IMMUTABLE and (kind not in (str, bytes) or len(value) < _SHORT):
            pace.value, pace.digest = value, self._digest(value)
        else:
            now, pace.value = monotonic(), _NOTHING
            pace.credit, pace.time = min(pace.credit + _SHARE * (now - pace.time), _CREDIT), now
            if pace.credit <= 0:
                return None
            started = thread_time()
            pace.digest = self._digest(value)
            pace.credit -= thread_time() - started
        return pace.digest if moment == END or pace.digest != before else None

    def _digest(self, value: object) -> str:
        return self._digests.of(value)[:8]


def _names_in(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if type(constant) is CodeType for name in _names_in(constant)]
    return [*code.co_names, *inner]
