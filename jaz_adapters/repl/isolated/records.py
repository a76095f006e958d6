"""Instances of data classes as plain state: dataclasses, pydantic models, named tuples and enums."""

from __future__ import annotations

import dataclasses
from enum import Enum, Flag
from typing import Any

from .values import checked


def record_kind(kind: type) -> str | None:
    if issubclass(kind, Enum):
        return "enum"
    if issubclass(kind, BaseException):
        return None
    if dataclasses.is_dataclass(kind):
        return "dataclass"
    if hasattr(kind, "model_fields") and hasattr(kind, "model_construct"):
        return "model"
    return "namedtuple" if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def state_of(value: Any) -> Any:
    kind: Any = type(value)
    match record_kind(kind):
        case "enum":
            return value.value if isinstance(value, Flag) else value.name
        case "dataclass":
            names = [field.name for field in dataclasses.fields(kind)]
            added = {name: item for name, item in getattr(value, "__dict__", {}).items() if _is_free(kind, name)}
            return added | {name: getattr(value, name) for name in names if hasattr(value, name)}
        case "model":
            fields = {name: item for name, item in vars(value).items() if name in kind.model_fields}
            return [fields | (value.model_extra or {}), sorted(value.model_fields_set)]
    return list(value)


def restore(kind: Any, state: Any) -> Any:
    """No constructor or validator is run."""
    match record_kind(kind):
        case "enum":
            return kind(state) if issubclass(kind, Flag) else kind[state]
        case "dataclass":
            value, names = object.__new__(kind), {field.name for field in dataclasses.fields(kind)}
            for name, item in checked(state, dict).items():
                if name in names or _is_free(kind, name):
                    object.__setattr__(value, name, item)
            return value
        case "model":
            return kind.model_construct(_fields_set=set(checked(state[1], list)), **state[0])
        case "namedtuple":
            return kind._make(checked(state, list))
    raise TypeError(f"{kind.__name__} is not a class of data")


def _is_free(kind: type, name: str) -> bool:
    """Whether an attribute that is no field hides nothing of the class."""
    return not name.startswith("__") and not hasattr(kind, name)
