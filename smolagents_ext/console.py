"""What a child prints, marked with its place in the tree, so that it is not taken for a new run."""

from __future__ import annotations

from typing import Any

from rich.text import Text
from smolagents import AgentLogger, LogLevel
from smolagents.utils import sanitize_for_rich


class ChildLogger:
    """`place` is the steps above the child: `2.` for one that step 2 has invoked."""

    def __init__(self, logger: AgentLogger, place: str) -> None:
        self.logger, self._place = logger, place
        self._name = f"The invoke in step {place.rstrip('.')}"

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("logger"), name)

    def log_task(self, content: str, level: LogLevel = LogLevel.INFO, **headings: Any) -> None:
        if logs(self.logger, level):
            self.logger.log(Text(f"{self._name} starts: {sanitize_for_rich(content)}", style="bold"), level=level)

    def log_rule(self, title: str, level: LogLevel = LogLevel.INFO) -> None:
        if logs(self.logger, level):
            self.logger.log_rule(title.replace("Step ", f"Step {self._place}", 1), level=level)

    def log(self, *shown: Any, **options: Any) -> None:
        self.logger.log(*map(self._marked, shown), **options)

    def _marked(self, shown: object) -> object:
        if isinstance(shown, Text):
            for start, ours in (("Final answer:", f"{self._name} returned:"), ("[Step ", f"[Step {self._place}")):
                if shown.plain.startswith(start):
                    return Text(ours + shown.plain.removeprefix(start), style=shown.style)
        return shown


def logs(logger: AgentLogger | ChildLogger, level: LogLevel) -> bool:
    """smolagents builds its panels before it looks at the level, and that costs as much as the rest of a step."""
    logger = logger.logger if isinstance(logger, ChildLogger) else logger
    return type(logger) is not AgentLogger or logger.level >= level
