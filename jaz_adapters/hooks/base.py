"""The hook interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from ..context import current, pop, push
from .effects import Effect
from .events import (
    InvokeEnter,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    ReturnAttempt,
    ToolCallEnter,
    ToolCallExit,
)

Effects = Sequence[Effect] | None


class Hook:
    """Override any `on_` method. It gets a frozen event and returns a list of effects, or nothing.

    Passed to `invoke`, a hook applies to that call and its tail calls. Entered by `with`, it applies to every call
    inside. Parallel children call it from several threads at once.
    """

    covers_descendants: ClassVar[bool] = False
    """Whether the hook reaches the call's descendants even when it is passed to `invoke`."""

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        return []

    def on_invoke_exit(self, event: InvokeExit) -> Effects:
        return []

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        return []

    def on_llm_call(self, event: LLMQueryEnter) -> Effects:
        """After `on_llm_query_enter`, if no hook stopped the query or supplied its response."""
        return []

    def on_llm_query_exit(self, event: LLMQueryExit) -> Effects:
        return []

    def on_repl_exec_enter(self, event: REPLExecEnter) -> Effects:
        return []

    def on_return(self, event: ReturnAttempt) -> Effects:
        return []

    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        return []

    def on_tool_call_enter(self, event: ToolCallEnter) -> Effects:
        return []

    def on_tool_call_exit(self, event: ToolCallExit) -> Effects:
        return []

    def __enter__(self) -> Self:
        push(hooks=(*current().hooks, self))
        return self

    def __exit__(self, *exception: object) -> None:
        pop()
