"""Typed events for `stream_mode="custom"`, from any depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypedDict

from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import LLMQueryEnter, LLMQueryExit, REPLExecExit, StepEvent
from jaz_adapters.repl import Returned
from jaz_adapters.repl.report import one_line
from jaz_adapters.text import cut_middle

from .control import is_control_flow
from .llm import TOKEN_LISTENER

_MOST_OUTPUT = 20_000

SPEAKS = "speaks"
"""A key of `Call.state`. The replies are prose for the user, which the host streams itself."""


class _Tagged(TypedDict):
    invoke_id: str
    parent_invoke_id: str | None
    depth: int
    step: int


class CodeToken(_Tagged):
    """A piece of a reply as it is written. A model that does not stream gives the whole reply as one."""

    type: Literal["jaz.code_token"]
    text: str


class Step(_Tagged):
    """A finished step."""

    type: Literal["jaz.step"]
    code: str
    output: str
    error: str | None
    returned: bool


class CustomStream(Hook):
    covers_descendants = True

    def __init__(self, writer: Callable[[Any], None]) -> None:
        self._write = writer
        self._streamed: set[LLMQueryEnter] = set()

    def on_llm_query_enter(self, event: LLMQueryEnter) -> None:
        def listen(text: str) -> None:
            self._streamed.add(event)
            self._write(CodeToken(type="jaz.code_token", text=text, **_tags(event)))

        TOKEN_LISTENER.set(None if event.call.state.get(SPEAKS) else listen)

    def on_llm_query_exit(self, event: LLMQueryExit) -> None:
        TOKEN_LISTENER.set(None)
        is_new_code = not (event.enter.is_recorded or event.call.state.get(SPEAKS))
        if is_new_code and event.enter not in self._streamed and event.response and event.response.content:
            self._write(CodeToken(type="jaz.code_token", text=event.response.content, **_tags(event)))
        self._streamed.discard(event.enter)

    def on_repl_exec_exit(self, event: REPLExecExit) -> None:
        error = event.entry.repl_exception
        if event.replayed or (error is not None and is_control_flow(error)):
            return
        self._write(
            Step(
                type="jaz.step",
                code=event.code,
                output=cut_middle(event.entry.repl_output, _MOST_OUTPUT),
                error=None if error is None else one_line(error),
                returned=isinstance(event.outcome, Returned),
                **_tags(event),
            )
        )


def _tags(event: StepEvent) -> _Tagged:
    return _Tagged(
        invoke_id=event.invoke_id, parent_invoke_id=event.parent_invoke_id, depth=event.depth, step=event.iteration
    )
