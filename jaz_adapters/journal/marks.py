"""What a user can tell the journal about a tool."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeVar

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
    return any(map(is_marked, (given, tool.function, *inner)))


def is_marked(part: object) -> bool:
    return getattr(part, _MARK, False) is True


class Reading(Tool):
    """A call that only reads the clock or draws by chance. Like any reading, it is stored with the next effect."""

    def __init__(self, name: str, function: Callable[..., Any], classes: Collection[type] = ()) -> None:
        super().__init__(name, repeatable(function), is_call=False)
        self.classes = classes
        """Those of its result. One that was made in a function or a step cannot be told by its name."""
