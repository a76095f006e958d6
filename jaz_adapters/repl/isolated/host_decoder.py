"""Reading what the worker sends. Besides plain data, it may name only what the host has sent it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...exceptions import BoundaryError, ConfigurationError, FatalError, InputError
from ...history import History
from ...run import is_fatal
from ...tools import Tool
from ..base import WantedType
from . import errors
from .handles import FunctionHandle, Handle, HeldChecker, HeldReturnType
from .histories import HistoryDecoder
from .lending import Lease, Ref, Twins
from .records import record_kind, restore
from .values import Tree, checked, is_annotation
from .wire import Frame

if TYPE_CHECKING:
    from .service import Way

_LONGEST_SUMMARY = 2_000


class HostDecoder(HistoryDecoder):
    """`parts` are the frame's trees. `twins` gets the copies of the objects that stay in the worker."""

    def __init__(self, frame: Frame, way: Way, twins: Twins | None = None) -> None:
        super().__init__(frame.body)
        self.twins: Twins = {} if twins is None else twins
        self.keeps: object = None
        """What a function in this frame holds, to keep the worker alive."""
        self._way = way
        self._handles = 0
        self.borrowed: list[object] = []
        """The host's own objects that this frame names."""
        self._loans = way.connection.loans
        self.parts: list[Tree]
        has_exports, *self.parts = checked(frame.body.parse(), list) or [False]
        self._lease = Lease(frame.serial, way.connection.link.freed) if has_exports else None

    @cached_property
    def shelves(self) -> Mapping[int, History]:  # type: ignore[override]
        return {shelf.lease.key: shelf.sent for shelf in self._way.shelves.values()}

    def read_shelf(self, key: Tree) -> History:
        return next(shelf.live for shelf in self._way.shelves.values() if shelf.lease.key == key)

    def read_passed(self, index: Tree, tree: Tree) -> Any:
        copy = self.decode(tree)
        self.twins[id(copy)] = copy, self._ref(index)
        return copy

    def read_handle(self, index: Tree, summary: Tree, is_callable: Tree, attributes: Tree) -> Handle:
        self._handles += 1
        parts = self._way, self._ref(index), checked(summary, str)[:_LONGEST_SUMMARY], self.decode(attributes)
        return FunctionHandle(*parts, self.keeps) if is_callable else Handle(*parts)

    def read_host(self, number: Tree, method: Tree) -> Any:
        value = self._loans.value(number) if method is None else self._loans.tool(number, method)
        self.borrowed.append(value)
        return value.original if isinstance(value, Tool) else value

    def read_tool(self, number: Tree, method: Tree) -> Tool:
        return self._loans.tool(number, method)

    def read_defined(self, number: Tree) -> type:
        return self._loans.known_class(number)

    def read_record(self, number: Tree, tree: Tree) -> Any:
        kind: Any = self._loans.known_class(number)
        handles, state = self._handles, self.decode(tree)
        if record_kind(kind) != "model":
            return restore(kind, state)
        # The worker chooses a handle's repr, so one could pass for anything.
        if handles == self._handles and (number, hash(repr(state[0]))) in self._loans.sent_states:
            return restore(kind, state)
        fields = state[0]["root"] if getattr(kind, "__pydantic_root_model__", False) else state[0]
        model = kind.model_validate(fields, by_name=True, by_alias=False, from_attributes=False)
        model.model_fields_set.intersection_update(state[1])
        return model

    def read_error(self, known: Tree, name: Tree, args: Tree, text: Tree, details: Tree) -> BaseException:
        base: Any = errors.COMMON[known] if isinstance(known, str) else self.decode(known)
        if BaseException not in base.__mro__:
            raise BoundaryError("The message names a class that is no exception.")
        if issubclass(base, FatalError) or not issubclass(base, Exception):
            base = Exception if issubclass(base, Exception) else BaseException
        kind = base if checked(name, str) == base.__name__ else errors.look_alike(name, base)
        parts = checked(self.decode(args), tuple), checked(self.decode(text), str), checked(self.decode(details), dict)
        error = errors.rebuild(kind, *parts)
        return errors.rebuild(errors.look_alike(name, Exception), *parts) if is_fatal(error) else error

    def read_wanted(self, tree: Tree, max_failures: Tree) -> WantedType:
        wanted = self.decode(tree)
        # Anything else is refused by its repr, and text must never reach what would evaluate it.
        return WantedType(
            wanted if wanted is None or is_annotation(wanted) else _Shown(wanted), self.decode(max_failures)
        )

    def read_checked(self, checker: Tree, instructions: Tree, classes: Tree, max_failures: Tree) -> WantedType:
        parts = checked(self.decode(checker), Handle), checked(instructions, str), checked(self.decode(classes), dict)
        try:
            return WantedType(HeldReturnType(HeldChecker(*parts, self.twins), self.decode(max_failures)))
        except ConfigurationError as error:
            raise InputError(str(error)) from None

    def _ref(self, index: Tree) -> Ref:
        if self._lease is None:
            raise BoundaryError("The message is malformed: it refers to objects that it does not have.")
        return Ref(self._lease, checked(index, int))


class _Shown:
    def __init__(self, value: object) -> None:
        self._text = f"{value!r:.100}"

    def __repr__(self) -> str:
        return self._text
