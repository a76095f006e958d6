"""Reading what the worker sends. Besides plain data, it may name only what the host has sent it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...exceptions import BoundaryError, ConfigurationError, FatalError, InputError
from ...fatal import is_fatal
from ...history import History
from ...tools import Tool
from ..base import WantedType
from . import errors
from .handles import FunctionHandle, Handle, HeldChecker, HeldReturnType, IteratorHandle
from .histories import HistoryDecoder
from .lending import Lease, PrivateState, Ref, Twins, digests
from .records import record_kind, restore, state_of
from .values import Tree, checked, is_annotation
from .wire import Frame

if TYPE_CHECKING:
    from .service import Way

_LONGEST_SUMMARY = 2_000
_MOST_SPREAD = 100_000
_PYDANTICS_VALUES = ("pydantic.types", "pydantic.networks")


class HostDecoder(HistoryDecoder):
    """`parts` are the frame's trees. `twins` gets the copies of the objects that stay in the worker."""

    def __init__(self, frame: Frame, way: Way, twins: Twins | None = None) -> None:
        super().__init__(frame.body)
        self.twins: Twins = {} if twins is None else twins
        self.keeps: object = None
        """What a function in this frame holds, to keep the worker alive."""
        self._way = way
        self._handles = 0
        self._spread = 0
        self._borrowed: list[object] = []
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

    def read_handle(self, index: Tree, summary: Tree, ability: Tree, attributes: Tree) -> Handle:
        self._handles += 1
        parts = self._way, self._ref(index), checked(summary, str)[:_LONGEST_SUMMARY], self.decode(attributes)
        kind = {"call": FunctionHandle, "next": IteratorHandle}.get(ability)
        return kind(*parts, self.keeps) if kind else Handle(*parts)

    def read_host(self, number: Tree, method: Tree) -> Any:
        value = self._loans.value(number) if method is None else self._loans.tool(number, method)
        self._borrowed.append(value)
        return value.original if isinstance(value, Tool) else value

    def read_tool(self, number: Tree, method: Tree) -> Tool:
        return self._loans.tool(number, method)

    def read_defined(self, number: Tree) -> type:
        return self._loans.known_class(number)

    def read_record(self, number: Tree, tree: Tree) -> Any:
        kind: Any = self._loans.known_class(number)
        handles, spread, state = self._handles, self._spread, self.decode(tree)
        if record_kind(kind) != "model":
            return restore(kind, state)
        fields, given, *private = state
        # The worker chooses a handle's repr, so one could pass for anything.
        known = self._loans.sent_states if handles == self._handles else set()
        whole, each = digests(number, fields)
        if whole not in known:
            _check_spread(self._spread - spread)
            fields = _validated(kind, fields, {name for name, digest in each.items() if digest in known})
        model = restore(kind, [fields, given])
        if private:
            model.__pydantic_private__ = dict(checked(private[0], PrivateState).attributes)
        return model

    def read_simple(self, name: Tree, parts: Tree) -> Any:
        value = super().read_simple(name, parts)
        if isinstance(value, range):
            self._spread += abs(value.stop - value.start) // abs(value.step)
        return value

    def read_named(self, names: Tree, items: Tree) -> NamedItems:
        made = NamedItems(self.read_list(items))
        vars(made).update({name: item for name, item in zip(names, made, strict=True) if name[:1] != "_"})
        return made

    def check_for_pydantic(self) -> None:
        """It would dump a host object's fields, and make a list of any range."""
        _check_spread(self._spread)
        for item in self._borrowed:
            if not isinstance(item, PrivateState) and type(item).__module__ not in _PYDANTICS_VALUES:
                raise BoundaryError("A model that holds one of the host's objects cannot be built or dumped here.")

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


class NamedItems(tuple[Any, ...]):
    """A named tuple whose class only the worker has."""


def _check_spread(items: int) -> None:
    if items > _MOST_SPREAD:
        raise BoundaryError("The range is too long to be validated. Make it a list first.")


def _validated(kind: Any, fields: dict[str, Any], unchanged: set[str]) -> dict[str, Any]:
    """A field that the host has sent keeps its value, since a validator need not give the same twice."""
    from pydantic import ValidationError

    subject = fields["root"] if getattr(kind, "__pydantic_root_model__", False) else fields
    try:
        model = kind.model_validate(subject, by_name=True, by_alias=False, from_attributes=False)
    except ValidationError as error:
        if all(problem["loc"][:1] and problem["loc"][0] in unchanged for problem in error.errors()):
            return fields
        raise
    return {name: fields[name] if name in unchanged else value for name, value in state_of(model)[0].items()}


class _Shown:
    def __init__(self, value: object) -> None:
        self._text = f"{value!r:.100}"

    def __repr__(self) -> str:
        return self._text
