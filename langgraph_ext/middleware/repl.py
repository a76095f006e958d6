"""One thread's REPL, and running a step in it."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, StructuredTool

from jaz_adapters import get_config
from jaz_adapters.api import drive
from jaz_adapters.context import Context
from jaz_adapters.exceptions import ConfigurationError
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
from jaz_adapters.run import is_fatal
from jaz_adapters.tools import Tool

from ..conversation import Conversation
from ..tools import adapt_tool, arguments_of
from .agent import Agent
from .deep_agents import restore_moved_results
from .gate import Gate
from .steps import history_of, task_of
from .turn import GRAPH_COUNTS_STEPS, NOTES_ONLY

_THREAD_VARIABLES = re.compile(r"(?<![\w.])(?:messages|task|prev_history|__history__|globals|locals|vars)\b(?!=[^=}])")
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
        self._backend = agent.backend
        self._copies: list[tuple[BaseMessage, BaseMessage]] = []
        # Through a list, so that functions which model code has kept reach the present gate and do not hold the REPL.
        self._gate: list[Gate] = []
        self._tools = {name: _lent(name, tool, self._gate) for name, tool in agent.lent.items()}

    @contextmanager
    def passing(self, gate: Gate) -> Iterator[None]:
        self._gate[:] = [gate]
        try:
            yield
        finally:
            self._gate.clear()

    def run(self, step: Step, context: Context, hooks: Iterable[Hook]) -> Result:
        messages = self._copies_of(step.messages)
        if reads_the_thread(step.code):  # It may change the copies too.
            self._copies = []
        # The running step is not in its own history, unless some of its calls have their results already.
        in_view = history_of(messages[step.start : -1 if isinstance(messages[-1], AIMessage) else None])
        variables = _Variables({"messages": messages, "prev_history": history_of(messages[: step.start])})
        request = make_request(
            (variables, *hooks, NOTES_ONLY),
            {"task": task_of(step.messages)},
            context._replace(scope=context.scope.plus(self._tools)),
        )
        with Invocation(
            request,
            drive,
            session=self._session,
            history=in_view,
            step_limit=GRAPH_COUNTS_STEPS,
            first_step=step.number,
        ) as invocation:
            result = _step(invocation, step.code)
            invocation.result = result.output
        return result

    def _copies_of(self, messages: Sequence[BaseMessage]) -> Conversation:
        """Only the new ones are copied, since copying a long thread takes longer than all the rest of a step."""
        pairs = zip(self._copies, messages, strict=False)
        kept = [known for known, _ in takewhile(lambda pair: pair[0][0] is pair[1], pairs)]
        new = list(messages[len(kept) :])
        copies = Conversation.from_state(new) or Conversation()
        if self._backend is not None:
            restore_moved_results(copies, self._backend)
        self._copies = [*kept, *zip(new, copies, strict=True)]
        return Conversation(copy for _, copy in self._copies)


def reads_the_thread(code: str) -> bool:
    return _THREAD_VARIABLES.search(code) is not None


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
