"""Describing a value to a model without printing the whole of it.

A class may describe itself with `__jaz_describe__(self, name, room)`, where `room` is in bytes.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
import textwrap
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set, Sized
from itertools import islice
from types import ModuleType
from typing import Any

from ..history import History
from ..text import cut_middle, plural, size_of
from ..tools import Tool, is_data, is_model_code, public_attributes, public_methods, tool_objects

PREVIEW_ROOM = 400
_DOC_ROOM = 4_000
_MOST_METHODS = 60
_CUT = re.compile(r"\.\.\. \(?[\d,]+ more")
_MANY, _FEW = 50, 5

Form = Callable[[str, str, str], str]
"""Writes a callable from `def` or `class`, its name and signature, and its docstring."""


def _as_code(keyword: str, call: str, doc: str) -> str:
    return f"{keyword} {call}:\n" + textwrap.indent(f'"""{doc}"""', "    ") if doc else f"{keyword} {call}"


def _as_prose(keyword: str, call: str, doc: str) -> str:
    return f"{call}: " + "\n  ".join(filter(str.strip, doc.splitlines())) if doc else call


def list_entry(name: str, tool: object) -> str:
    """A tool for a list of them. Shown a row of `def`s, a small model fills in their bodies."""
    return f"- {describe(name, tool, 0, _as_prose)}"


def describe(name: str, value: object, room: int, form: Form = _as_code) -> str:
    """One variable, in about `room` bytes at most. Only text uses more than a short preview."""
    try:
        return _describe(name, value, room, form)
    except Exception:  # The value's own code failed. It is still bound, and the model can look for itself.
        return f"{name}: {type(value).__name__}"


def is_callable_input(value: object) -> bool:
    """Whether the value is there to be called, so that its description does not change as it is used."""
    return isinstance(value, Tool) or callable(value)


def _describe(name: str, value: Any, room: int, form: Form) -> str:
    kind = type(value)
    if hasattr(kind, "__jaz_describe__"):
        return str(value.__jaz_describe__(name, room))
    if isinstance(value, str):
        return _text(name, value, room)
    if isinstance(value, History):
        return f'{name}: {plural(len(value), "earlier step")}, not shown. To recall: print({name}.search("word"))'
    if isinstance(value, Tool):
        described = _function(name, value.function, form, value.signature, value.doc)
        is_object = value.signature is None and not inspect.isroutine(value.original)
        return "\n".join([described, *(_methods({name: value.original}) if is_object else ())])
    if isinstance(value, ModuleType):
        return f"{name}: the module {value.__name__}"
    if callable(value):
        return _function(name, value, form)
    if is_data(value):
        shown = brief(value, min(room, PREVIEW_ROOM))
        # With "=", a small model takes a cut value for an assignment to copy, and overwrites the real one.
        line = f"{name}: {kind.__name__}{_size(value)}{', starting' if _CUT.search(shown) else ' ='} {shown}"
        return "\n".join([line, *_methods({name: value})]) if _fields(value) is not None else line
    return _object(name, value)


def _text(name: str, text: str, room: int) -> str:
    if len(text) > room or size_of(text) > room:
        shown = cut_middle(text, min(room, PREVIEW_ROOM // 2))
        return f"{name}: str of {plural(len(text), 'character')}, too long to show. Its start and end:\n{shown}"
    if "\n" in text or len(text) > PREVIEW_ROOM:
        return f'{name}: str = """{text}"""'
    return f"{name}: str = {text!r}"


def _function(name: str, function: Any, form: Form, signature: str | None = None, doc: str | None = None) -> str:
    if doc is None:
        doc = _doc(getattr(function, "func", function))
    keyword = "class" if isinstance(function, type) else "def"
    return form(keyword, f"{name}{signature or _signature(function)}", cut_middle(doc, _DOC_ROOM))


def _doc(value: Any) -> str:
    # A class's inherited docstring would be that of its base, such as pydantic's long one.
    doc = value.__doc__ if isinstance(value, type) else inspect.getdoc(value)
    return inspect.cleandoc(doc) if isinstance(doc, str) else ""


class _Verbatim(str):
    __repr__ = str.__str__


def _signature(function: Callable[..., Any]) -> str:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return "(...)"
    bound = getattr(function, "keywords", None) or {}

    def shown(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if default is not parameter.empty:
            # What a partial binds is the user's business, and often a key.
            hidden = parameter.name in bound or _SECRET_NAME.search(parameter.name)
            default = _Verbatim("..." if hidden else brief(default, 60))
        return parameter.replace(default=default, annotation=_annotation(parameter.annotation))

    parameters = [shown(parameter) for parameter in signature.parameters.values()]
    returned = signature.empty if isinstance(function, type) else _annotation(signature.return_annotation)
    return str(signature.replace(parameters=parameters, return_annotation=returned))


_SECRET_NAME = re.compile(
    r"(?:(?:api|access|secret|private)[_-]?key|secret|password|token|credentials?|authorization)$", re.IGNORECASE
)


def _annotation(annotation: object) -> object:
    return annotation if annotation is inspect.Parameter.empty else _Verbatim(type_name(annotation))


def type_name(annotation: object) -> str:
    """A type as code would spell it, without its modules."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"""('[^']*'|"[^"]*")|(?:(?:[A-Za-z_]\w*|<locals>)\.)+""", lambda match: match[1] or "", text)


def _object(name: str, value: object) -> str:
    kind = type(value)
    methods = _methods(tool_objects(name, value))
    if not methods:
        return f"{name}: {kind.__name__} = {brief(value, PREVIEW_ROOM)}"
    # Attributes go by name alone: a client object may hold a key.
    held = [attribute for attribute, item in public_attributes(value).items() if not callable(item)]
    head = f"{name}: {kind.__name__}" + (f" with attributes {brief(held, 200)}" if held else "")
    return "\n".join([f"{head}. {cut_middle(_doc(kind), PREVIEW_ROOM)}".rstrip(". "), *methods])


def _methods(objects: Mapping[str, object]) -> list[str]:
    methods = [(f"{path}.{name}", method) for path in objects for name, method in public_methods(objects[path]).items()]
    lines = [
        f"  {name}{_signature(method)}" + (f"  # {summary}" if (summary := _summary(method)) else "")
        for name, method in methods[:_MOST_METHODS]
    ]
    if len(methods) > _MOST_METHODS:
        lines.append(f"  ... and {plural(len(methods) - _MOST_METHODS, 'more method')}: see dir() and help()")
    return lines


def _summary(method: object) -> str:
    return " ".join(cut_middle(_doc(method), PREVIEW_ROOM).split())


def _size(value: Any) -> str:
    if hasattr(type(value), "shape"):
        return f" of shape {tuple(value.shape)}"
    return f" of {plural(len(value), 'item')}" if isinstance(value, Sized) else ""


def brief(value: Any, room: int, depth: int = 4) -> str:
    """Like `repr`, but it reads only as much of the value as fits in `room`."""
    try:
        return _brief(value, max(room, 20), depth)
    except Exception:
        return f"<{type(value).__name__}>"


def _brief(value: Any, room: int, depth: int) -> str:
    kind: Any = type(value)

    def inner(item: object) -> str:
        return brief(item, room // 2, depth - 1)

    def masked(name: object, item: object) -> str:
        is_secret = isinstance(item, str) and isinstance(name, str) and _SECRET_NAME.search(name[-20:])
        return "<hidden>" if is_secret else inner(item)

    if isinstance(value, str | bytes | bytearray):
        return repr(value) if len(value) <= room else f"{value[:room]!r}... ({len(value) - room:,} more)"
    if isinstance(value, int) and value.bit_length() > 3 * room:
        return f"<int of {value.bit_length():,} bits>"
    if isinstance(value, History):
        return repr(value)
    if depth == 0 and (isinstance(value, Sized) or _fields(value) is not None):
        return f"<{kind.__name__}{_size(value)}>"
    if (fields := _fields(value)) is not None:
        pairs = (f"{name}={masked(name, getattr(value, name))}" for name in fields)
        return f"{kind.__name__}({_joined(pairs, len(fields), room)})"
    if isinstance(value, Mapping):
        return (
            "{" + _joined((f"{inner(key)}: {masked(key, item)}" for key, item in value.items()), len(value), room) + "}"
        )
    if isinstance(value, list | tuple | Set | deque) and value:
        left, right = "()" if isinstance(value, tuple) else "{}" if isinstance(value, Set) else "[]"
        return left + _joined(map(inner, value), len(value), room) + right
    if hasattr(kind, "columns") and hasattr(kind, "dtypes"):
        columns = (f"{inner(name)}: {dtype}" for name, dtype in zip(value.columns, value.dtypes, strict=True))
        return f"columns {{{_joined(columns, len(value.columns), room, is_names=True)}}}"
    if hasattr(kind, "shape") and len(value.shape) > 0:
        count = getattr(value, "size", None)
        items = (inner(getattr(item, "item", lambda: item)()) for item in getattr(value, "flat", value))  # noqa: B023
        return f"[{_joined(items, count if isinstance(count, int) else len(value), room)}]"
    if kind.__repr__ is object.__repr__:
        return f"<{kind.__name__} with attributes {brief(list(public_attributes(value)), room)}>"
    # A large value's repr may be larger still, and model code's would run here with no clock on it.
    if is_model_code(kind.__repr__) or (isinstance(value, Sized) and len(value) > room):
        return f"<{kind.__name__}{_size(value)}>"
    return cut_middle(repr(value), room).replace("\n", " ")


def _fields(value: object) -> list[str] | None:
    """The fields that a dataclass, pydantic model or named tuple shows in its repr."""
    kind: Any = type(value)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.repr]
    if hasattr(kind, "model_fields"):
        return [name for name, field in kind.model_fields.items() if field.repr]
    return list(kind._fields) if isinstance(value, tuple) and hasattr(kind, "_fields") else None


def _joined(parts: Iterable[str], count: int, room: int, *, is_names: bool = False) -> str:
    shown: list[str] = []
    # Of many items, a few show their form. More would only cost tokens at every step.
    for part in islice(parts, count if count <= _MANY or is_names else _FEW):
        room -= len(part) + 2
        if room < 0 and shown:
            break
        shown.append(part)
    if len(shown) < count:
        shown.append(f"... {count - len(shown):,} more")
    return ", ".join(shown)
