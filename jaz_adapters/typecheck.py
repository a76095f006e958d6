"""Checking a result against a type. Nothing is coerced, except an int to a float and a dict to a record."""

from __future__ import annotations

import dataclasses
import sys
import typing
from collections import deque
from collections.abc import Collection, Iterator
from enum import Enum
from functools import cached_property
from types import GenericAlias, UnionType
from typing import Any

from .exceptions import ConfigurationError, ReturnTypeError
from .protocol.preview import brief, type_name

# Checked without pydantic, which takes longer to import than all the rest.
_SIMPLE: dict[object, tuple[type, ...]] = {
    **{kind: (kind,) for kind in (str, int, bool, bytes, list, dict, set, tuple)},
    float: (float, int),
}
_MOST_PROBLEMS = 5


class TypeChecker:
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self._name = type_name(annotation)
        self._accepted = _SIMPLE.get(annotation, ()) if isinstance(annotation, type) else ()
        self.classes: dict[str, type] = {}
        if not self._accepted:
            self._collect_classes(annotation)
            self._adapter  # noqa: B018  A type that cannot be checked should fail before any model call.

    @cached_property
    def instructions(self) -> str:
        outlines = [outline for kind in self.classes.values() if (outline := _outline(kind))]
        lines = [f"Return a value of type {self._name}."]
        return "\n".join([*lines, "These classes are already defined:", *outlines] if outlines else lines)

    def conform(self, value: Any) -> Any:
        """The live value if it has the type, or its conversion."""
        if type(value) in self._accepted:
            return float(value) if self._annotation is float and abs(value) < 1e308 else value
        from pydantic import ValidationError

        try:
            (checked,) = self._adapter.validate_python((value,), strict=True)
            if isinstance(checked, Iterator) and isinstance(value, Collection):
                deque(checked, maxlen=0)  # An Iterable's elements are checked only as they are read.
                return value
            if any(hasattr(kind, "model_fields") for kind in self.classes.values()):
                # A model is not validated again, but its serialiser notices a field that was changed since.
                self._adapter.dump_python((checked,), warnings="error")
        except ValidationError as error:
            return self._as_records(value, error)
        except Exception as error:  # The class's own code failed.
            raise ReturnTypeError(f"Expected {self._name}, and checking the result failed: {error}") from error
        return value if _same_types(value, checked) else checked

    def _as_records(self, value: Any, error: Any) -> Any:
        """Strict mode takes a dict for a dataclass only by way of JSON."""
        from pydantic import ValidationError
        from pydantic_core import to_json

        if any(problem["type"] == "dataclass_exact_type" for problem in error.errors()):
            try:
                return self._adapter.validate_json(to_json((value,)), strict=True)[0]
            except ValidationError as closer:
                error = closer
            except Exception as failure:
                raise self._mismatch(value, error) from failure
        raise self._mismatch(value, error) from None

    def _mismatch(self, value: object, error: Any) -> ReturnTypeError:
        problems = [
            f"at {'.'.join(map(str, place))}: {problem['msg']}" if (place := problem["loc"][1:]) else problem["msg"]
            for problem in error.errors()[:_MOST_PROBLEMS]
        ]
        got = f"{type(value).__name__} {brief(value, 100)}"
        return ReturnTypeError(f"Expected {self._name}, but got {got}. {'; '.join(problems)}.")

    @cached_property
    def _adapter(self) -> Any:
        from pydantic import ConfigDict, TypeAdapter

        config = ConfigDict(arbitrary_types_allowed=True, revalidate_instances="always")
        if not _is_annotation(self._annotation):
            raise ConfigurationError(f"ReturnType takes a type, such as int or list[str], not {self._annotation!r}.")
        try:
            # In a tuple, because pydantic takes no config for a model or dataclass at the top.
            wrapped: Any = GenericAlias(tuple, _for_pydantic(self._annotation))
            return TypeAdapter(wrapped, config=config)
        except Exception as error:
            raise ConfigurationError(f"ReturnType cannot check {self._name}: {error}") from error

    def _collect_classes(self, annotation: Any) -> None:
        if typing.get_origin(annotation) is not None:
            for part in typing.get_args(annotation):
                self._collect_classes(part)
        elif isinstance(annotation, type) and annotation.__module__ not in ("builtins", "typing"):
            name = annotation.__name__
            if name.isidentifier() and name not in self.classes:
                self.classes[name] = annotation
                for field in _fields(annotation).values():
                    self._collect_classes(field)


def _is_annotation(value: object) -> bool:
    return (
        value is None or isinstance(value, type) or type(value).__module__ in ("types", "typing", "typing_extensions")
    )


def _for_pydantic(annotation: Any, depth: int = 6) -> Any:
    """Before Python 3.12, pydantic takes a TypedDict only from typing_extensions."""
    if sys.version_info >= (3, 12) or depth == 0:
        return annotation
    if typing.is_typeddict(annotation):
        import typing_extensions

        marks: Any = {True: typing.Required, False: typing.NotRequired}
        fields = {
            name: marks[name in annotation.__required_keys__][_for_pydantic(field, depth - 1)]
            for name, field in _fields(annotation).items()
        }
        return typing.cast(Any, typing_extensions.TypedDict)(annotation.__name__, fields)
    origin, given = typing.get_origin(annotation), typing.get_args(annotation)
    parts = tuple(_for_pydantic(part, depth - 1) for part in given)
    if parts == given:
        return annotation
    return typing.cast(Any, typing.Union if origin is UnionType else origin)[parts]


def _fields(kind: Any) -> dict[str, Any]:
    if hasattr(kind, "model_fields"):
        return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "__total__") or hasattr(kind, "_fields")):
        return {}
    try:
        return typing.get_type_hints(kind)
    except NameError:
        return dict(kind.__annotations__)


def _outline(kind: type) -> str:
    if issubclass(kind, Enum):
        return f"class {kind.__name__}(Enum): {', '.join(kind.__members__)}"
    fields = _fields(kind)
    notes = {field.alias or name: field.description for name, field in getattr(kind, "model_fields", {}).items()}
    lines = [
        f"    {name}: {type_name(field)}" + (f"  # {notes[name]}" if notes.get(name) else "")
        for name, field in fields.items()
    ]
    return "\n".join([f"class {kind.__name__}:", *lines]) if fields else ""


def _same_types(value: Any, checked: Any) -> bool:
    """Whether the check made only a copy, in which case the caller should get the live object."""
    if value is checked:
        return True
    if isinstance(value, dict) and isinstance(checked, dict):
        return len(value) == len(checked) and all(map(_same_types, value.values(), checked.values()))
    if isinstance(value, list | tuple) and isinstance(value, type(checked)):
        return all(map(_same_types, value, checked))
    return isinstance(value, type(checked))
