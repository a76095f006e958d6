"""What kind of class a value has, and what the value holds."""

from __future__ import annotations

import inspect
from contextlib import suppress
from functools import cached_property, lru_cache
from types import FunctionType, MemberDescriptorType
from typing import Any

from .tools import is_model_code


def is_models_class(kind: type) -> bool:
    """Only its methods are looked at. Asking pydantic's placeholders for an attribute rebuilds the class."""
    return any(is_model_code(part) for part in list(vars(kind).values()) if callable(part) or inspect.isroutine(part))


@lru_cache(maxsize=1024)
def is_component(kind: type) -> bool:
    """A LangChain model, chain, retriever or store. Many are pydantic models, but their methods are tools."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("langchain_core.")]
    return not any(base.__module__.split(".")[1] in ("prompts", "output_parsers") for base in bases) and any(
        inspect.iscoroutinefunction(member)
        for base in bases
        for member in list(vars(base).values())
        if type(member) is FunctionType
    )


def attributes_of(value: object) -> dict[str, object]:
    held = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, MemberDescriptorType):
                with suppress(AttributeError):
                    held[name] = member.__get__(value)
    return held


def without_caches(value: object) -> dict[str, object]:
    kind: Any = type(value)
    held = attributes_of(value)
    for name in _cached_names(kind):
        held.pop(name, None)
    return held


@lru_cache(maxsize=1024)
def _cached_names(kind: type) -> list[str]:
    members = [pair for base in kind.__mro__ for pair in list(vars(base).items())]
    is_jar = any(base.__module__ == "http.cookiejar" for base in kind.__mro__)  # It notes the time of each request.
    return [name for name, member in members if isinstance(member, cached_property)] + ["_now"] * is_jar
