"""One thread's REPL, and running a step in it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, StructuredTool

from jaz_adapters import get_config
from jaz_adapters.api import drive
from jaz_adapters.context import Context
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.fatal import is_fatal
from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.base import Effects
from jaz_adapters.hooks.effects import AddVariables
from jaz_adapters.hooks.events import InvokeEnter
from jaz_adapters.invocation import Invocation
from jaz_adapters.journal.marks import is_repeatable, repeatable
from jaz_adapters.llm import LLMResponse
from jaz_adapters.protocol import Reply
from jaz_adapters.protocol.preview import brief
from jaz_adapters.repl.base import Returned, TailCall
from jaz_adapters.repl.report import one_line
from jaz_adapters.request import make_request
from jaz_adapters.tools import Tool

from ..tools import adapt_tool, arguments_of
from .agent import Agent
from .gate import Gate
from .steps import task_of
from .turn import NOTES_ONLY
from .variables import ThreadVariables

_MOST_RETURNED = 1_000_000
_NO_CODE = "There was no code to run."


class Step(NamedTuple):
    """All that a step is run from. `messages` end with the step's own call, and `start` is the first in view."""

    code: str
    number: int
    messages: Sequence[BaseMessage]
    start: int


class Result(NamedTuple):
    output: str
    has_failed: bool
    was_run: bool = True


class Repl:
    """It holds no thread between steps."""

    def __init__(self, agent: Agent) -> None:
        self._session = get_config().repl.open()
        weakref.finalize(self, self._session.close)
        self.thread = ThreadVariables(agent.backend)
        # Through a list, so that functions which model code has kept reach the present gate and do not hold the REPL.
        self._gate: list[Gate] = []
        self._tools = {name: _lent(name, tool, self._gate) for name, tool in agent.lent.items()}

    def run_behind(self, gate: Gate, step: Step, context: Context, hooks: Iterable[Hook]) -> Result:
        self._gate[:] = [gate]
        try:
            return self.run(step, context, hooks)
        except Exception:
            if gate.error is None:
                raise
            # A tool that raises stores nothing, and a limit would forget the calls that the step has made.
            return Result(one_line(gate.error), has_failed=True)
        finally:
            self._gate.clear()

    def run(self, step: Step, context: Context, hooks: Iterable[Hook]) -> Result:
        values, in_view = self.thread.for_step(step.code, step.messages, step.start)
        request = make_request(
            (_Variables(values), *hooks, NOTES_ONLY),
            {"task": task_of(step.messages)},
            context._replace(scope=context.scope.plus(self._tools)),
        )
        with Invocation(
            request,
            drive,
            session=self._session,
            history=in_view,
            step_limit=0,
            first_step=step.number,
        ) as invocation:
            result = _step(invocation, step.code)
            invocation.result = result.output
        return result


class _Variables(Hook):
    """Not inputs, because every tracer and journal would then read the whole thread at each step."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        return [AddVariables(self._values)]


def _lent(name: str, tool: BaseTool, gate: list[Gate]) -> Tool:
    adapted, arguments = adapt_tool(name, tool), arguments_of(name, tool)

    def call(*args: Any, **kwargs: Any) -> Any:
        if not gate:
            raise ConfigurationError(f"{name}() can be called only while a python call of its agent is running.")
        return gate[0].call(tool, arguments(args, kwargs))

    if is_repeatable(adapted):
        repeatable(call)
    # Code can reach the original's attributes, and the real tool's `invoke` would walk around the middleware.
    stand_in = StructuredTool(name=name, description=tool.description, args_schema={"properties": {}}, func=call)
    return Tool(name, call, original=stand_in, signature=adapted.signature, doc=adapted.doc)


def _step(invocation: Invocation, code: str) -> Result:
    """Only the agent's own answer ends its turn, so a `return` or a `raise` ends just this step."""
    try:
        step = invocation.step(LLMResponse(code), Reply(code) if code.strip() else Reply("", _NO_CODE))
    except Exception as error:
        if invocation.run.error is not None or not invocation.log or invocation.log[-1].repl_exception is not error:
            raise
        return Result(invocation.log[-1].repl_output, has_failed=True)
    output = step.entry.repl_output
    if isinstance(step.outcome, Returned):
        return Result(output + _shown(step.outcome.value), has_failed=False)
    if not isinstance(step.outcome, TailCall):
        return Result(output, step.entry.repl_exception is not None, step.was_run)
    try:
        return Result(output + _shown(drive(step.outcome.request)), has_failed=False)
    except Exception as error:
        if is_fatal(error):
            raise
        return Result(output + one_line(error), has_failed=True)


def _shown(value: object) -> str:
    return value if isinstance(value, str) else brief(value, _MOST_RETURNED, depth=10)
