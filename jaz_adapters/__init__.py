"""`invoke`: a function whose body a model writes, and which that body can call again."""

from .api import ainvoke, invoke, invoke_all
from .config import Config, ConfigOverride, configure, get_config
from .context import scope
from .history import History, HistoryEntry
from .journal.marks import repeatable

__all__ = [
    "Config",
    "ConfigOverride",
    "History",
    "HistoryEntry",
    "ainvoke",
    "configure",
    "get_config",
    "invoke",
    "invoke_all",
    "repeatable",
    "scope",
]
