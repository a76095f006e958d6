"""Finding a stored value's class again. Only classes that the program has loaded are found: nothing is imported."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..exceptions import JournalError
from ..repl.step import ACTIVE


def class_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find_class(name: str, likely: Iterable[type] = ()) -> type | None:
    """A class made inside a function or a step has no address: it is one of the `likely`, or else the newest."""
    if found := next((kind for kind in likely if class_name(kind) == name), None):
        return found
    module, _, path = name.partition(":")
    holder: Any = sys.modules.get(module)
    for part in path.split("."):
        holder = getattr(holder, "__dict__", {}).get(part)
    if isinstance(holder, type):
        return holder
    pending: list[type] = [object]
    seen: set[int] = set()
    while pending:
        kind = pending.pop()
        if id(kind) not in seen:
            seen.add(id(kind))
            if kind.__qualname__ == path and kind.__module__ == module:
                return kind
            pending += type.__subclasses__(kind)
    return None


def builtin_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if getattr(builtins, base.__name__, None) is base)


def rebuild_error(
    name: str, bases: list[type], text: str, args: tuple[Any, ...], held: dict[str, Any], lost: dict[str, str]
) -> BaseException:
    """With no constructor of the user's. Where the class is gone or prints differently, a look-alike stands in."""
    module, _, path = name.partition(":")

    def missing(self: object, attribute: str) -> Any:
        if attribute in lost and ACTIVE.get() is not None:
            raise JournalError(
                f"The run cannot be resumed: its code reads .{attribute} of a {path} that a call raised, and that "
                f"could not be stored ({lost[attribute]}). Have the tool raise an error that holds only data."
            )
        raise AttributeError(f"{path!r} object has no attribute {attribute!r}")

    members: dict[str, Any] = {"__module__": module, "__qualname__": path, "__str__": lambda self: text}
    members |= {key[:-2]: lambda *_, given=held[key], **options: given for key in held if key.endswith("()")}
    members["__getattr__"] = missing

    def build(kind: type) -> BaseException:
        base = builtin_base(kind)
        error: BaseException = base.__new__(kind, *args)
        base.__init__(error, *args)
        for attribute, value in held.items():
            object.__setattr__(error, attribute, value)
        return error

    with suppress(Exception):
        if not lost and class_name(bases[0]) == name and str(error := build(bases[0])) == text:
            return error
    for base in bases:
        with suppress(Exception):  # Some cannot be subclassed, or need arguments that could not be stored.
            return build(type(path.rpartition(".")[2], (base,), members))
    return Exception(text)
