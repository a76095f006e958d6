"""The spans of one invoke.

A tree has one outer span, so that hand-overs are siblings at the root too. Under each invoke are its model calls and
steps, and under a step are its tool calls and children. Parents are tracked here rather than taken from
OpenTelemetry's current span, which a bare thread loses and another tracer may have moved.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token

from opentelemetry import context as otel_context
from opentelemetry.context import Context
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    TraceFlags,
    get_current_span,
    set_span_in_context,
)

from ...hosts import active_hosts
from ...llm import Message
from ...repl.base import Raised, Returned, TailCall
from ...text import sendable
from ..events import (
    TRACED,
    Call,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    ToolCallEnter,
    ToolCallExit,
)
from .destination import Destination, Kind, Metadata
from .outcome import error_text, is_pause
from .values import Values

# Private, but it is the one switch that OpenInference and the other instrumentations all obey.
_SUPPRESS = otel_context._SUPPRESS_INSTRUMENTATION_KEY
_BEFORE_ANY_TRACER = object()
_CURRENT_SPANS_OWNER = object()
_MOST_MESSAGES = 20

_open_tool_calls: ContextVar[tuple[Observation, ...]] = ContextVar("jaz_open_tool_calls", default=())


@contextmanager
def attached(context: Context) -> Iterator[None]:
    token = otel_context.attach(context)
    try:
        yield
    finally:
        otel_context.detach(token)


class Observation:
    """An open span. `context` is what its children start from."""

    def __init__(self, owner: InvokeSpans, name: str, kind: Kind, parent: Context, metadata: Metadata) -> None:
        self.owner = owner
        self.span: Span = owner.destination.start(sendable(name), kind, parent)
        owner.destination.describe(self.span, metadata)
        self.context = set_span_in_context(self.span, parent)
        self._token: Token[Context] | None = None
        if owner.is_current and kind != "chain":
            # Other instrumentation would record the agent's own work again. What a tool does is news.
            is_ours = kind != "tool"
            self._token = otel_context.attach(
                otel_context.set_value(_SUPPRESS, True, self.context) if is_ours else self.context
            )

    def set_input(self, value: object) -> None:
        self._set(self.owner.destination.input_attribute, value)

    def set_output(self, value: object) -> None:
        self._set(self.owner.destination.output_attribute, value)

    def _set(self, attribute: str, value: object) -> None:
        if self.span.is_recording():
            self.span.set_attribute(attribute, self.owner.values.show(value))

    def describe(self, **metadata: str | int | bool) -> None:
        self.owner.destination.describe(self.span, metadata)

    def end(self, error: BaseException | None = None, *, is_recoverable: bool = False) -> None:
        if self._token is not None:
            otel_context.detach(self._token)
        if error is not None and is_pause(error):
            self.describe(interrupted=type(error).__name__)
        elif error is not None:
            text = self.owner.values.show(error_text(error))
            self.owner.destination.mark_problem(self.span, text, is_recoverable=is_recoverable)
        self.span.end()


class InvokeSpans:
    """One for each chain of hand-overs. `parent` is None at the top of what the hook covers."""

    def __init__(self, destination: Destination, values: Values, call: Call, parent: InvokeSpans | None, name: str):
        self.destination = destination
        self.values = values
        self._outer: Observation | None = None
        self._step: Observation | None = None
        self._calls: dict[object, Observation] = {}
        self._has_asked = False
        if parent is None:
            self._begin_tree(call, name)
        else:
            self.is_current: bool = parent.is_current
            self._above: Context = parent._innermost().context
        if self.is_current:
            call.state[_CURRENT_SPANS_OWNER] = self
            call.state[TRACED] = True

    def _begin_tree(self, call: Call, name: str) -> None:
        destination = self.destination
        hosts_context = next(filter(None, (host.trace_context() for host in active_hosts())), None)
        above = call.state.setdefault(_BEFORE_ANY_TRACER, hosts_context or otel_context.get_current())
        # Exit events come in the same order as enter events, so only one tracer can move the current span.
        self.is_current = not (
            destination.is_apart
            or _CURRENT_SPANS_OWNER in call.state
            or (hosts_context and not destination.reaches_host_tracers_backend)
        )
        above = destination.root_context(_seeded(above, call.state.get("run_id")))
        self._outer = Observation(self, name, "chain", otel_context.set_value(_SUPPRESS, False, above), {})
        self._outer.set_input(call.inputs)
        self._above = self._outer.context

    def _innermost(self) -> Observation:
        mine = (tool for tool in reversed(_open_tool_calls.get()) if tool.owner is self)
        return next(mine, None) or self._step or self._invoke

    def invoke_began(self, call: Call) -> None:
        about: Metadata = {"invoke_id": call.invoke_id, "depth": call.depth, "hand_overs": call.hand_overs}
        self._invoke = Observation(self, "invoke", "agent", self._above, about)
        self._invoke.set_input(call.inputs)
        self._has_asked = False

    def invoke_ended(self, event: InvokeExit) -> None:
        self._invoke.describe(steps=len(event.history), handed_over=event.handed_over)
        for observation in (self._invoke, None if event.handed_over else self._outer):
            if observation is not None:
                if event.error is None and not event.handed_over:
                    observation.set_output(event.value)
                observation.end(event.error)

    def query_began(self, event: LLMQueryEnter) -> None:
        name = "model call" if event.purpose == "step" else event.purpose
        self._calls[event] = Observation(self, name, "span", self._innermost().context, {"step": event.iteration})

    def query_ended(self, event: LLMQueryExit) -> None:
        query = self._calls.pop(event.enter)
        response = event.response
        shown = _news(event.messages) if self._has_asked else event.messages[-_MOST_MESSAGES:]
        self._has_asked |= event.enter.purpose == "step" and response is not None
        query.set_input(shown)
        query.describe(sent=event.sent, earlier_messages=len(event.messages) - len(shown))
        if response is not None:
            query.set_output(response.content or "")
        if event.sent:
            self.destination.mark_generation(query.span, event.call.llm.model, response)
        else:
            # As a generation it would be counted again: Langfuse estimates the usage that one does not state.
            query.span.update_name("refused call" if event.error or response is None else "supplied reply")
        query.end(event.error)

    def step_began(self, event: REPLExecEnter) -> None:
        self._step = Observation(self, "step", "span", self._invoke.context, {"step": event.iteration})
        self._step.set_input(event.code)

    def step_ended(self, event: REPLExecExit) -> None:
        step, self._step = self._step, None
        assert step is not None
        step.set_output(event.entry.repl_output)
        if isinstance(event.outcome, Returned | TailCall):
            step.describe(outcome="returned" if isinstance(event.outcome, Returned) else "handed over")
        step.end(event.entry.repl_exception, is_recoverable=not isinstance(event.outcome, Raised))

    def tool_began(self, event: ToolCallEnter) -> None:
        tool = Observation(self, event.name, "tool", self._innermost().context, {})
        tool.set_input({"args": event.args, "kwargs": event.kwargs} if event.args else event.kwargs)
        _open_tool_calls.set((*_open_tool_calls.get(), tool))
        self._calls[event] = tool

    def tool_ended(self, event: ToolCallExit) -> None:
        tool = self._calls.pop(event.enter)
        _open_tool_calls.set(tuple(other for other in _open_tool_calls.get() if other is not tool))
        self.values.redactor = self.values.redactor.after(event)
        if event.error is None:
            tool.set_output(event.result)
        tool.end(event.error)


def _news(messages: Sequence[Message]) -> Sequence[Message]:
    """What follows the model's last reply. The rest is in earlier spans, and would make a trace quadratic."""
    recent = messages[-_MOST_MESSAGES:]
    replies = [place for place, message in enumerate(recent[:-1]) if message["role"] == "assistant"]
    return recent[replies[-1] + 1 :] if replies else recent


def _seeded(context: Context, run_id: object) -> Context:
    """A resumed run has the same id, and so goes on in the same trace. This is Langfuse's `create_trace_id`."""
    if not isinstance(run_id, str) or get_current_span(context).get_span_context().is_valid:
        return context
    trace_id = int.from_bytes(hashlib.sha256(sendable(run_id).encode()).digest()[:16])
    carrier = SpanContext(trace_id, trace_id >> 64 or 1, True, TraceFlags(TraceFlags.SAMPLED))
    return set_span_in_context(NonRecordingSpan(carrier), context)
