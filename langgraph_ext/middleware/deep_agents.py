"""Working inside Deep Agents, which summarises and moves large results by itself. This never imports it."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import BaseMessage, ToolMessage

from .private import callers

SUMMARISER = "SummarizationMiddleware"

_MOVED = re.compile(r"Tool result too large, .* was saved in the filesystem at this path: (.+)\n")


def takes_summarisers_place(asker: FrameType, middleware: AgentMiddleware[Any, Any]) -> bool:
    """`create_deep_agent` swaps a built-in middleware for one of the same name, which elsewhere would be a clash.

    A summariser that the user passes has the better claim.
    """
    if asker.f_globals.get("__name__") != "deepagents.graph":
        return False
    building = next((frame for frame in callers() if frame.f_code.co_name == "create_deep_agent"), None)
    given = building.f_locals["middleware"] if building else ()
    return not any(other.name == SUMMARISER for other in given or () if not isinstance(other, type(middleware)))


def is_subagent(building: FrameType) -> bool:
    """A subagent inherits the middleware, but not all the tools."""
    return building.f_back is not None and building.f_back.f_globals["__name__"] == "deepagents.middleware.subagents"


def keeping_results_whole(middleware: AgentMiddleware[Any, Any]) -> AgentMiddleware[Any, Any]:
    """A result that goes to code takes no room in the window, so it must not be swapped for a file's name."""
    if not _is_filesystem(middleware):
        return middleware
    whole: Any = copy.copy(middleware)
    whole._tool_token_limit_before_evict = None
    return whole  # type: ignore[no-any-return]


def backend_of(middleware: Iterable[AgentMiddleware[Any, Any]]) -> Any:
    return next((vars(one)["backend"] for one in middleware if _is_filesystem(one)), None)


def restore_moved_results(messages: Iterable[BaseMessage], backend: Any) -> None:
    """Put back, in these copies, the results that were moved to files."""
    moved = [
        (message, match[1])
        for message in messages
        if isinstance(message, ToolMessage) and (match := _MOVED.match(message.text))
    ]
    for (message, _), file in zip(
        moved, backend.download_files([path for _, path in moved]) if moved else (), strict=True
    ):
        if file.content is not None:
            message.content = file.content.decode(errors="replace")


def _is_filesystem(middleware: object) -> bool:
    module = sys.modules.get("deepagents.middleware.filesystem")
    return module is not None and isinstance(middleware, module.FilesystemMiddleware)
