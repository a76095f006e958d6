"""What a user can tell the journal about a tool."""

from __future__ import annotations

from typing import TypeVar

from ..exceptions import ConfigurationError
from ..tools import Tool

T = TypeVar("T")

_MARK = "__jaz_repeatable__"


def repeatable(tool: T) -> T:
    """Mark a function, method, framework's tool or whole class as safe to call again after a crash."""
    try:
        if isinstance(tool, type):
            setattr(tool, _MARK, True)
        else:
            object.__setattr__(tool, _MARK, True)  # A pydantic model's own __setattr__ would refuse.
    except (AttributeError, TypeError):
        raise ConfigurationError(f"{tool!r:.100} cannot be marked. Wrap it in a function, and mark that.") from None
    return tool


def is_repeatable(tool: Tool) -> bool:
    given = tool.original
    # A bound method, a partial and a framework's tool each hold what was marked.
    inner = [getattr(given, name, None) for name in ("__self__", "func", "coroutine")]
    return any(getattr(part, _MARK, False) is True for part in (given, tool.function, *inner))
