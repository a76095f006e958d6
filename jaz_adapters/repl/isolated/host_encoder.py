"""What the worker gets of the host's values: a copy of data, and of anything else only the right to call it.

An object with methods keeps its attributes to itself, since one may be a key. Its methods can be called if it was
given to the invoke by name, or if its class is the user's own. A library's object that a tool merely returned, such
as a connection or a response, can only be passed back.
"""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from ...history import History, HistoryEntry
from ...tools import Tool, bindable, is_data, public_attributes, public_methods
from ..runtime import CONTAINER_METHODS
from . import errors
from .handles import Handle
from .histories import Shelves, encode_entry, encode_history
from .lending import Loans, PrivateState, digests
from .link import Link
from .records import record_kind, state_of
from .shapes import Shaper, address_of, is_library, is_mirrored
from .values import Encoder, Tree

_READING = (*CONTAINER_METHODS, "__next__")
_ENTERING = ("__enter__", "__exit__")
# Values that cannot be rebuilt from parts, and what may be read of each.
_READABLE = {
    "sqlite3.Row": "keys __getitem__ __iter__ __len__",
    "re.Match": "group groups groupdict start end span __getitem__ __repr__",
    "pydantic.networks": "__str__ __repr__",
}
_DEEPEST_TOOL = 3


class HostEncoder(Encoder):
    def __init__(self, link: Link, loans: Loans, shelves: Shelves) -> None:
        super().__init__()
        self._link = link
        self._loans = loans
        self._shelves = shelves
        self._looking_into: set[int] = set()
        self._name = "result"
        self._given: object = None

    def named(self, name: str, value: object) -> Tree:
        """A value that the user gave under a name."""
        self._name, self._given = name, value
        return self.encode(value)

    def other(self, value: Any) -> Tree:
        if isinstance(value, Tool):
            return self._tool(value)
        if isinstance(value, Handle) and (ref := value.__jaz_ref_in__(self._link)):
            return ref.tree()
        if isinstance(value, Handle) and callable(value):  # It lives in another worker.
            return self._tool(Tool(self._name, value))
        if isinstance(value, ChainMap):
            return self.encode(dict(value))
        if isinstance(value, History):
            return encode_history(value, self._shelves, self)
        if isinstance(value, HistoryEntry):
            return encode_entry(value, self)
        if isinstance(value, BaseException):
            return self._error(value)
        if isinstance(value, type | ModuleType):
            if address_of(value) or (isinstance(value, type) and is_mirrored(value)):
                return self._define(value)
            if isinstance(value, type):
                return self._tool(Tool(value.__name__, value)) if value is self._given else self._define(value)
        elif isinstance(tool := bindable(self._name_of(value), value), Tool):
            inner = value.func if isinstance(value, partial) else value
            if value is self._given or not is_library(inner if inspect.isroutine(inner) else type(inner)):
                return self._tool(tool)
            if address_of(value):  # A library's function inside some data runs in the worker.
                return self._define(value)
        elif (kind := record_kind(type(value))) and (kind == "namedtuple" or is_data(value)):
            number, state = self._define(type(value))[1], state_of(value)
            if kind == "model":
                whole, each = digests(number, state[0])
                self._loans.sent_states.update((whole, *each.values()))
                state += [PrivateState(private)] if (private := value.__pydantic_private__) else []
            return ["record", number, self.encode(state)]
        elif (is_data(value) or is_library(type(value))) and (plain := self.as_base(value)):
            return plain[0]
        return self._object(value, self._name, value is self._given)

    def _name_of(self, value: object) -> str:
        return getattr(value, "__name__", self._name) if inspect.isroutine(value) else self._name

    def _tool(self, tool: Tool) -> Tree:
        doc = tool.doc or inspect.getdoc(tool.original)
        name = getattr(tool.original, "__name__", None) if inspect.isroutine(tool.original) else None
        loan, kind = self._loans.lend(tool, tool.name), type(tool.face)
        # A framework's tool may be iterable too, over fields that hold its key.
        operators = [] if is_library(kind) else [name for name in CONTAINER_METHODS if hasattr(kind, name)]
        loan.offered.update(operators)
        return ["function", loan.number, name or tool.name, doc, tool.finishes, operators]

    def _object(self, value: Any, name: str, is_given: bool, depth: int = 1) -> Tree:
        kind: Any = type(value)
        loan = self._loans.lend(value, name)
        is_open = is_given or kind is SimpleNamespace or not is_library(kind)
        methods = public_methods(value) if is_open and not is_data(value) else {}
        if isinstance(value, ModuleType):
            members = public_attributes(value).items() if is_given else ()
            methods = {
                key: item for key, item in members if inspect.isfunction(item) and item.__module__ == value.__name__
            }
        operators = [*_READING, *_ENTERING] if is_open else ["__iter__", "__next__"] if _is_lazy(value) else []
        if kind.__name__ == "_GeneratorContextManager":
            operators = [*_ENTERING]
        held: dict[str, Tree] = {}
        is_record = is_open and not methods and not isinstance(value, ModuleType)
        if is_open and id(value) not in self._looking_into:
            self._looking_into.add(id(value))
            held = self._attributes(value) if is_record else self._inner_tools(value, name, depth)
            self._looking_into.remove(id(value))
        operators = [operator for operator in operators if hasattr(kind, operator)]
        operators += ["__repr__", "__str__"] if is_record and kind.__repr__ is not object.__repr__ else []
        if readable := _READABLE.get(f"{kind.__module__}.{kind.__name__}", _READABLE.get(kind.__module__, "")).split():
            operators += [name for name in readable if name.startswith("__")]
            methods |= {name: getattr(value, name) for name in readable if not name.startswith("__")}
        loan.offered |= {*methods, *operators}
        docs = {method: inspect.getdoc(function) for method, function in methods.items()}
        return ["object", loan.number, kind.__name__, inspect.getdoc(kind) if methods else None, operators, docs, held]

    def _attributes(self, value: object) -> dict[str, Tree]:
        """An object with no methods is data, and its public attributes are copied."""
        held: dict[str, object] = {}
        for base in reversed(type(value).__mro__):
            for name, member in vars(base).items() if not is_library(base) else ():
                is_stored = isinstance(member, MemberDescriptorType) or not hasattr(member, "__get__")
                if name[:1] != "_" and is_stored and hasattr(value, name):
                    held[name] = getattr(value, name)
        return {name: self.encode(item) for name, item in (held | public_attributes(value)).items()}

    def _inner_tools(self, value: object, name: str, depth: int) -> dict[str, Tree]:
        return {
            attribute: self._object(item, f"{name}.{attribute}", False, depth + 1)
            for attribute, item in public_attributes(value).items()
            if depth < _DEEPEST_TOOL
            and not (is_data(item) or callable(item) or is_library(type(item)))
            and public_methods(item)
        }

    def _error(self, error: BaseException) -> Tree:
        kind = type(error)
        known = kind.__name__ if errors.COMMON.get(kind.__name__) is kind else self._define(kind)
        return [
            "error",
            self._loans.lend(error, kind.__name__).number,
            known,
            *errors.parts_of(error, self, self.encode),
        ]

    def _define(self, value: Any) -> Tree:
        return ["defined", self._loans.define(value, partial(self._send_shape, value))]

    def _send_shape(self, value: Any, number: int) -> None:
        encoder = HostEncoder(self._link, self._loans, {})
        self._link.notify(encoder.body("define", number, Shaper(encoder, encoder._define).shape(value)))


def _is_lazy(value: object) -> bool:
    """A generator, a `map` or the like. An open file is an iterator too, but no built-in one."""
    is_built_in = type(value).__module__ in ("builtins", "itertools", "jaz_adapters.journal.uses")
    return is_built_in and isinstance(value, Iterator)
