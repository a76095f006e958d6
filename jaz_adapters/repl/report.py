"""Telling the model what went wrong: its own lines, the error, and what to do instead."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Collection

from ..exceptions import ForbiddenImportError, IterationLimitExhaustedError
from ..text import cut_middle
from ..tools import STEP_FILE_PREFIX
from .guard import SOURCES_NAME
from .imports import DEFAULT_IMPORTS

_MOST_FRAMES = 6


def describe_error(error: BaseException, names: Collection[str] = (), at: BaseException | None = None) -> str:
    """`at` is the exception whose traceback says where, if that is not `error` itself."""
    places = _places(at or error)
    if isinstance(error, SyntaxError) and error.lineno and not places:
        places = [f"  line {error.lineno}: {cut_middle((error.text or '').strip(), 200)}".rstrip(": ")]
    lines = ["Traceback (most recent call last):", *places] if places else []
    return "\n".join([*lines, one_line(error) + _advice(error, names)]) + "\n"


def one_line(error: BaseException) -> str:
    try:
        message = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        message = "(its message could not be printed)"
    return f"{type(error).__name__}: {cut_middle(message, 4_000)}" if message else type(error).__name__


def _places(error: BaseException) -> list[str]:
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(STEP_FILE_PREFIX)
    ]
    left_out = len(frames) - _MOST_FRAMES
    if left_out > 0:
        del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    places: list[str] = []
    for frame, number in frames:
        code = frame.f_code
        source = frame.f_builtins.get(SOURCES_NAME, {}).get(code.co_filename, "").split("\n")
        line = source[number - 1].strip() if 0 < (number or 0) <= len(source) else ""
        where = "" if code.co_name.startswith("<") else f" in {code.co_name}"
        place = f"  line {number}{where}: {cut_middle(line, 200)}"
        if left_out > 0 or place not in places[-1:]:  # A lambda or comprehension has a frame on the same line.
            places.append(place)
    if left_out > 0:
        places.insert(_MOST_FRAMES // 2, f"  ... {left_out:,} more calls")
    return places


def _advice(error: BaseException, names: Collection[str]) -> str:
    if isinstance(error, SystemExit):
        return ". Exiting is not allowed. To finish, use `return value`."
    if isinstance(error, SyntaxError) and "'await' outside" in (error.msg or ""):
        return ". Call tools and invoke as plain functions, without await."
    if isinstance(error, IterationLimitExhaustedError):
        return " Only the user can do that. Do this part yourself."
    if isinstance(error, ForbiddenImportError):
        return next((f" {name} is already defined here." for name in error.wanted if name in names), "")
    if not isinstance(error, NameError) or not error.name:
        return ""
    if error.name in ("invoke", "invoke_all"):
        return ". The nesting limit (RecursionLimit) is reached: do this work yourself."
    if error.name == "final_answer":
        return ". To finish, use `return value`."
    if error.name in DEFAULT_IMPORTS:
        return f". Write `import {error.name}` first."
    close = difflib.get_close_matches(error.name, names, n=1)
    return f". Did you mean: {close[0]!r}?" if close else ""


def forget_frames(error: BaseException | None) -> None:
    """A history keeps its errors for good, and their tracebacks would keep every variable alive with them."""
    pending, seen = [error], set()
    while pending:
        if (error := pending.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            error.__traceback__ = None
            if isinstance(error, AttributeError):
                error.obj = None
            pending += [error.__cause__, error.__context__]
            pending += error.exceptions if isinstance(error, BaseExceptionGroup) else []
