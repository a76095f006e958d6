"""The worker's half of the codec. What cannot be copied stays here, and the host gets a handle on it."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import Any

from ...exceptions import BoundaryError
from ...history import History, HistoryEntry, holds_entries
from ...tools import StandIn, original, public_attributes
from ..base import WantedType
from . import errors
from .exchange import Outgoing
from .histories import HistoryDecoder, encode_entry, encode_history
from .mirrors import PRIVATE, Mirrors, Model
from .proxies import HostFunction, HostObject, Token, host_function, host_object, target_of
from .records import record_kind, restore, state_of
from .values import Encoder, Tree
from .wire import Body, check_size

COPY_ROOM = 1 << 20
"""The bytes of a value that stays in the worker which the host gets too, for prompts, hooks and traces."""

_ORIGIN = "__jaz_origin__"
_ATOMS = (int, float, bool, type(None))
_SUMMARY_ROOM = 400

Shelved = dict[int, tuple[History, History]]
"""By key: the history as the host sent it, and the one that model code has, and may have changed."""


class WorkerEncoder(Encoder):
    def __init__(self, mirrors: Mirrors, shelved: Shelved) -> None:
        super().__init__()
        self._mirrors = mirrors
        self._shelved = shelved
        self._exports: list[object] = []
        self._looking_into: set[int] = set()
        self.has_handles = False

    def outgoing(self, *parts: Tree) -> Outgoing:
        body = self.body(bool(self._exports), *parts)
        check_size(len(body.tree), len(body.blobs))
        return Outgoing(body, self._exports)

    def passed(self, value: Any, room: float = COPY_ROOM) -> Tree:
        """A value on its way to another session here. The host gets a copy if that fits the room."""
        value = original(value)
        if type(value) in _ATOMS or (type(value) is str and len(value) < 1_000):
            return self.encode(value)
        copy = self.attempt(lambda: self.encode(value), room)
        return ["passed", self._export(value), copy[0]] if copy else self.handle(value)

    def inputs(self, values: dict[str, Any]) -> Tree:
        return ["dict", self.each(values), [self._input(name, value) for name, value in values.items()]]

    def _input(self, name: str, value: Any) -> Tree:
        if isinstance(function := original(value), HostFunction):
            self._export(function)
            return ["tool", *target_of(function)]
        if name == "prev_history" and holds_entries(value):
            return self.encode(value if isinstance(value, History) else History(value))
        return self.passed(value)

    def wanted(self, wanted: WantedType) -> Tree:
        """The host checks the result if it knows the type, and has this side do so if it does not."""
        self.has_handles = False
        tree = self.attempt(lambda: self.encode(wanted.type), COPY_ROOM)
        if tree and not self.has_handles:
            return ["wanted", tree[0], self.encode(wanted.max_failures)]
        from ...exceptions import ConfigurationError, InputError
        from ...typecheck import TypeChecker

        try:
            checker = TypeChecker(wanted.type)
        except ConfigurationError as error:
            raise InputError(str(error)) from None
        classes = {name: self.handle(kind) for name, kind in checker.classes.items()}
        return ["checked", self.handle(checker), checker.instructions, classes, self.encode(wanted.max_failures)]

    def handle(self, value: Any) -> Tree:
        from ...protocol.preview import brief

        self.has_handles = True
        attributes = None
        if self.room == inf and id(value) not in self._looking_into and not callable(value):
            self._looking_into.add(id(value))
            held = state_of(value) if record_kind(type(value)) == "dataclass" else public_attributes(value)
            attributes = self.attempt(lambda: self.encode(held), COPY_ROOM)
        summary = brief(value, _SUMMARY_ROOM)
        ability = "call" if callable(value) else "next" if isinstance(value, Iterator) else None
        if ability:  # Its repr has an address, which would differ in a replay.
            summary = (
                f"<{'function' if callable(value) else 'iterator'} {getattr(value, '__name__', type(value).__name__)}>"
            )
        self.spend(len(summary))
        return ["handle", self._export(value), summary, ability, attributes[0] if attributes else {}]

    def other(self, value: Any) -> Tree:
        if isinstance(value, StandIn):
            return self.encode(original(value))
        if isinstance(value, HostFunction | HostObject):
            self._export(value)  # So that the host does not hear that it is released before reading this.
            return ["host", value.__jaz_token__.number, getattr(value, "__jaz_method__", None)]
        if isinstance(value, History):
            own = next((key for key, (sent, live) in self._shelved.items() if live is value), None)
            if own is not None and len(value) == len(self._shelved[own][0]):
                return ["shelf", own]
            return encode_history(value, {key: sent for key, (sent, _) in self._shelved.items()}, self)
        if isinstance(value, HistoryEntry):
            return encode_entry(value, self)
        if isinstance(value, BaseException):
            return self._error(value)
        if isinstance(value, type) and (number := self._mirrors.numbers.get(value)):
            return ["defined", number]
        if record_kind(type(value)) and (number := self._mirrors.numbers.get(type(value))):
            private = [vars(value)[PRIVATE]] if isinstance(value, Model) and PRIVATE in vars(value) else []
            return ["record", number, self.encode([*state_of(value), *private] if private else state_of(value))]
        if self.room == inf and record_kind(type(value)) == "namedtuple":
            return ["named", list(value._fields), self.each(value)]
        plain = self.as_base(value) if self.room == inf else None
        return plain[0] if plain else self.handle(value)

    def _error(self, error: BaseException) -> Tree:
        if isinstance(token := vars(error).get(_ORIGIN), Token):
            self._export(token)
            return ["host", token.number, None]
        kind, numbers = type(error), self._mirrors.numbers
        common = errors.common_base(kind)
        base = next(base for base in kind.__mro__ if base in numbers or base is errors.COMMON[common])
        known = common if base is errors.COMMON[common] else ["defined", numbers[base]]
        return ["error", known, kind.__name__, *errors.parts_of(error, self, self.encode)]

    def _export(self, value: object) -> int:
        self._exports.append(value)
        return len(self._exports) - 1


class WorkerDecoder(HistoryDecoder):
    def __init__(self, body: Body, mirrors: Mirrors, kept: dict[int, Any]) -> None:
        super().__init__(body)
        self._mirrors = mirrors
        self._kept = kept

    @property
    def shelves(self) -> dict[int, History]:  # type: ignore[override]
        return _Shelves(self._kept)

    def _list(self, count: int) -> None:
        """The host is trusted."""

    def read_kept(self, key: int, index: int) -> Any:
        if key not in self._kept:
            raise BoundaryError("The value was lost with a step that had to be killed.")
        return self._kept[key][index]

    def read_keep(self, key: int, tree: Tree) -> Any:
        self._kept[key] = [value := self.decode(tree)]
        return value

    def read_shelve(self, key: int, tree: Tree) -> History:
        sent = self.decode(tree)
        self._kept[key] = sent, (live := sent.copy())
        return live  # type: ignore[no-any-return]

    def read_defined(self, number: int) -> Any:
        return self._mirrors.get(number)

    def read_withheld(self, name: str) -> Any:
        raise BoundaryError(f"This method needs {name}, which stays outside the REPL.")

    def read_record(self, number: int, state: Tree) -> Any:
        record = restore(self._mirrors.get(number), parts := self.decode(state))
        if isinstance(record, Model) and len(parts) > 2:
            vars(record)[PRIVATE] = parts[2]
        return record

    def read_function(self, number: int, *about: Any) -> HostFunction:
        return host_function(Token.received(number), *about)

    def read_object(self, number: int, name: str, doc: Tree, operators: Tree, methods: Tree, held: Tree) -> HostObject:
        token = Token.received(number)
        proxy = host_object(token, name, doc, operators)
        vars(proxy).update({method: HostFunction(token, method, method, about) for method, about in methods.items()})
        vars(proxy).update(self.decode(held))
        return proxy

    def read_error(self, number: int, kind: Tree, *parts: Tree) -> BaseException:
        error = errors.rebuild(
            errors.COMMON[kind] if isinstance(kind, str) else self.decode(kind), *self.read_list([*parts])
        )
        vars(error)[_ORIGIN] = Token.received(number)
        return error


class _Shelves(dict[int, History]):
    def __init__(self, kept: dict[int, Any]) -> None:
        self._kept = kept

    def __missing__(self, key: int) -> History:
        return self._kept[key][0]  # type: ignore[no-any-return]
