"""Giving code a tool's own value, although middleware only ever sees and changes its message."""

from __future__ import annotations

import copy
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool

from ..private import passing_results

_NOTHING: Any = object()


class Original:
    """What a tool returned, and the content of the message that was made of it."""

    value: Any = _NOTHING
    content: Any = _NOTHING

    def after(self, message: ToolMessage, *, has_artifact: bool) -> tuple[Any, str]:
        """The value for code, and any remark that middleware put before the content.

        Where middleware changed the content, as by redacting it, code must get only what is left.
        """
        value, content, remark = self.value, message.content, ""
        if isinstance(content, str) and isinstance(self.content, str) and content.endswith(f"\n{self.content}"):
            content, remark = self.content, content.removesuffix(self.content).strip()
        if value is _NOTHING or _is_message(value):
            value = content
        elif content != self.content:
            value = content if isinstance(value, str) else _parsed(content)
        return ((value, message.artifact) if has_artifact else value), remark


_ORIGINAL: ContextVar[Original] = ContextVar("jaz_original_result")


@contextmanager
def noting() -> Iterator[Original]:
    token = _ORIGINAL.set(original := Original())
    try:
        yield original
    finally:
        _ORIGINAL.reset(token)


def watched(tool: BaseTool) -> BaseTool:
    """A copy whose value is noted."""

    def note(value: Any) -> Any:
        has_artifact = tool.response_format == "content_and_artifact" and isinstance(value, tuple) and value
        _ORIGINAL.get().value = value[0] if has_artifact else value
        return value

    return passing_results(tool, note)


def innermost(request: Any, execute: Callable[[Any], Any]) -> Any:
    return _noted(execute(request))


async def ainnermost(request: Any, execute: Callable[[Any], Awaitable[Any]]) -> Any:
    return _noted(await execute(request))


def _noted(result: Any) -> Any:
    _ORIGINAL.get().content = copy.deepcopy(result.content) if isinstance(result, ToolMessage) else _NOTHING
    return result


def _parsed(content: Any) -> Any:
    try:
        return json.loads(content)
    except (TypeError, ValueError):
        return content


def _is_message(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, ToolOutputMixin)
