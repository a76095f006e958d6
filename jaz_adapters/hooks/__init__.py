"""The hook interface and the built-in hooks."""

from . import effects, events
from .base import Hook
from .budget import BudgetPool
from .checks import BudgetForcing, ReturnType, ValidateREPLCode, ValidateReturn
from .limits import CodeActAblation, ContextWindowWarning, IterationLimit, RecursionLimit

__all__ = [
    "BudgetForcing",
    "BudgetPool",
    "CodeActAblation",
    "ContextWindowWarning",
    "Hook",
    "IterationLimit",
    "RecursionLimit",
    "ReturnType",
    "ValidateREPLCode",
    "ValidateReturn",
    "effects",
    "events",
]
