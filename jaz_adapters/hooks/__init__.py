"""The hook interface and the built-in hooks."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import effects, events
from .base import Hook
from .budget import BudgetPool
from .checks import BudgetForcing, ReturnType, ValidateREPLCode, ValidateReturn
from .limits import CodeActAblation, ContextWindowWarning, IterationLimit, RecursionLimit

if TYPE_CHECKING:
    from .logging import FileLogger, PrintLogger
    from .tracing import JaegerTracing, LangfuseTracing, OTelTracing
    from .trajectory import TrajectoryRecorder, TrajectoryReplay
else:
    # Most programs use none of these, so they are loaded on first use.
    _MODULES = {
        **dict.fromkeys(["FileLogger", "PrintLogger"], ".logging"),
        **dict.fromkeys(["JaegerTracing", "LangfuseTracing", "OTelTracing"], ".tracing"),
        **dict.fromkeys(["TrajectoryRecorder", "TrajectoryReplay"], ".trajectory"),
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BudgetForcing",
    "BudgetPool",
    "CodeActAblation",
    "ContextWindowWarning",
    "FileLogger",
    "Hook",
    "IterationLimit",
    "JaegerTracing",
    "LangfuseTracing",
    "OTelTracing",
    "PrintLogger",
    "RecursionLimit",
    "ReturnType",
    "TrajectoryRecorder",
    "TrajectoryReplay",
    "ValidateREPLCode",
    "ValidateReturn",
    "effects",
    "events",
]
