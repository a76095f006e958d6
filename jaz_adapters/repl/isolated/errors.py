"""Exceptions as plain data. The receiver uses a class that it has, or else a look-alike that only carries the name."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ... import exceptions
from ...tools import public_attributes
from .values import Encoder, Tree

_ROOM = 100_000
_SCALARS = (str, int, float, bool)

# With no fatal error among them, so that a worker can end its own invoke but no other.
COMMON: dict[str, type[BaseException]] = {
    name: kind
    for name, kind in (vars(builtins) | vars(exceptions)).items()
    if isinstance(kind, type) and issubclass(kind, Exception) and not issubclass(kind, exceptions.FatalError)
} | {"BaseException": BaseException}


def common_base(kind: type) -> str:
    return next(base.__name__ for base in kind.__mro__ if COMMON.get(base.__name__) is base)


def parts_of(error: BaseException, encoder: Encoder, encode_argument: Callable[[Any], Tree]) -> list[Tree]:
    """Its arguments, its message, and those attributes that are scalars: others may hold a request and its key."""
    try:
        text = str(error)
    except Exception:
        text = ""
    args = error.args
    if isinstance(error, OSError) and error.filename is not None and len(args) == 2:
        args += (error.filename,)
    tree = encoder.attempt(lambda: ["tuple", list(map(encode_argument, args))], _ROOM)
    details = {name: value for name, value in public_attributes(error).items() if type(value) in _SCALARS}
    return [tree[0] if tree else encoder.encode((text,)), encoder.encode(text), encoder.encode(details)]


def rebuild(kind: Any, args: tuple[Any, ...], text: str, details: dict[str, Any]) -> BaseException:
    """No constructor of the user's is run."""
    try:
        error: BaseException = kind(*args) if kind.__module__ == "builtins" else kind.__new__(kind, *args)
    except Exception:
        return rebuild(look_alike(kind.__name__, Exception), args, text, details)
    if kind.__module__ != "builtins":
        error.args = args
    vars(error).update({name: item for name, item in details.items() if name[:1] != "_" and not hasattr(kind, name)})
    if kind.__str__ is _told:
        vars(error)["__jaz_text__"] = text
        return error
    with suppress(Exception):
        if str(error) == text:
            return error
    return rebuild(look_alike(kind.__name__, kind), args, text, details)


def _told(error: BaseException) -> str:
    return vars(error).get("__jaz_text__") or BaseException.__str__(error)


@lru_cache(maxsize=256)
def look_alike(name: str, base: Any) -> type[BaseException]:
    name = name if name.isidentifier() and len(name) < 100 else base.__name__
    return type(name, (base,), {"__str__": _told, "__module__": __name__})
