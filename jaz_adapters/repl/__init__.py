"""Where model code runs."""

from typing import TYPE_CHECKING

from .base import BaseREPL, Continued, Door, Raised, Returned, Session, StepResult, TailCall
from .python import PythonREPL

if TYPE_CHECKING:
    from .isolated.repl import IsolatedREPL
else:

    def __getattr__(name):
        # Late, because it needs the whole core, and because its own worker imports this package.
        if name != "IsolatedREPL":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .isolated.repl import IsolatedREPL

        return IsolatedREPL


__all__ = [
    "BaseREPL",
    "Continued",
    "Door",
    "IsolatedREPL",
    "PythonREPL",
    "Raised",
    "Returned",
    "Session",
    "StepResult",
    "TailCall",
]
