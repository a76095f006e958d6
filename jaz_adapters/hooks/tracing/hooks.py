"""The tracing hooks. They differ only in their destination."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ...exceptions import ConfigurationError, MissingExtraError
from ..base import Hook
from ..events import (
    Event,
    InvokeEnter,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    ToolCallEnter,
    ToolCallExit,
)
from ..limits import at_least
from .destination import Destination
from .redaction import Redactor
from .values import SMALLEST_LIMIT, Mask, Values

if TYPE_CHECKING:
    from uuid import UUID

    from langfuse import Langfuse
    from opentelemetry.trace import TracerProvider

    from .spans import InvokeSpans

MAX_ATTRIBUTE_LENGTH = 10_000
"""Two values of this many characters in each of a batch's 512 spans stay under the 64 MiB that an exporter allows."""


class _Tracing(Hook):
    covers_descendants = True

    def __init__(self, destination: Destination, name: str, mask: Mask | None, max_attribute_length: int) -> None:
        if mask is not None and not callable(mask):
            raise ConfigurationError(f"mask must be a function that takes data=..., not {type(mask).__name__}.")
        self._destination = destination
        self._name = name
        self._masks = [*destination.masks, *([mask] if mask else [])]
        self._limit = at_least(SMALLEST_LIMIT, "max_attribute_length", max_attribute_length)
        self._open: dict[str, InvokeSpans] = {}

    def flush(self) -> None:
        """Send the finished spans now. This blocks, for some seconds if the endpoint is down; a run never calls it."""
        self._destination.flush()

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        from .spans import InvokeSpans

        call, destination = event.call, self._destination
        if call.state.setdefault((_Tracing, destination.identity), self) is not self:
            return  # Another hook already sends this invoke to the same place.
        parent, spans = self._open.get(call.parent_invoke_id or ""), call.state.get(self)
        known = spans or parent
        redactor = known.values.redactor if known else Redactor.for_a_root(destination.secrets)
        values = Values(redactor.within(call), self._masks, self._limit)
        if spans is None:
            spans = call.state[self] = InvokeSpans(destination, values, call, parent, self._name)
        spans.values = values
        spans.invoke_began(call)
        self._open[call.invoke_id] = spans

    def on_invoke_exit(self, event: InvokeExit) -> None:
        if spans := self._open.pop(event.invoke_id, None):
            spans.invoke_ended(event)

    def on_llm_query_enter(self, event: LLMQueryEnter) -> None:
        if spans := self._spans(event):
            spans.query_began(event)

    def on_llm_query_exit(self, event: LLMQueryExit) -> None:
        if spans := self._spans(event):
            spans.query_ended(event)

    def on_repl_exec_enter(self, event: REPLExecEnter) -> None:
        if spans := self._spans(event):
            spans.step_began(event)

    def on_repl_exec_exit(self, event: REPLExecExit) -> None:
        if spans := self._spans(event):
            spans.step_ended(event)

    def on_tool_call_enter(self, event: ToolCallEnter) -> None:
        if spans := self._spans(event):
            spans.tool_began(event)

    def on_tool_call_exit(self, event: ToolCallExit) -> None:
        if spans := self._spans(event):
            spans.tool_ended(event)

    def _spans(self, event: Event) -> InvokeSpans | None:
        """From the chain's state, because a tool on another thread may outlast its invoke."""
        return event.call.state.get(self)


class OTelTracing(_Tracing):
    """One OpenTelemetry trace for the tree, through the process's tracer provider or the one given.

    With `endpoint`, the full URL of an OTLP/HTTP traces route, the hook exports by itself instead.
    """

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        headers: Mapping[str, str] | None = None,
        service_name: str = "jaz-adapters",
        tracer_provider: TracerProvider | None = None,
        name: str = "jaz",
        mask: Mask | None = None,
        max_attribute_length: int = MAX_ATTRIBUTE_LENGTH,
    ) -> None:
        with _needing(type(self).__name__, "otel"):
            from .otel import OTelDestination

        if endpoint is None:
            if headers:
                raise ConfigurationError("headers are for the hook's own exporter, so they need an endpoint.")
            destination = OTelDestination(tracer_provider)
        elif tracer_provider is None:
            destination = OTelDestination.exporting_to(_url("endpoint", endpoint), headers or {}, service_name)
        else:
            raise ConfigurationError("Give an endpoint or a tracer_provider, not both.")
        super().__init__(destination, name, mask, max_attribute_length)


class JaegerTracing(OTelTracing):
    """`OTelTracing` for a Jaeger, which by default is on this machine."""

    def __init__(
        self,
        endpoint: str = "http://localhost:4318/v1/traces",
        service_name: str = "jaz-adapters",
        *,
        name: str = "jaz",
        mask: Mask | None = None,
        max_attribute_length: int = MAX_ATTRIBUTE_LENGTH,
    ) -> None:
        super().__init__(
            endpoint=endpoint,
            service_name=service_name,
            name=name,
            mask=mask,
            max_attribute_length=max_attribute_length,
        )


class LangfuseTracing(_Tracing):
    """One Langfuse trace for the tree, with usage and cost.

    It uses `client`, or one made from the keys, or else the process's own (`langfuse.get_client()`). The client's
    mask and `mask` both apply, to error text too.
    """

    def __init__(
        self,
        client: Langfuse | None = None,
        *,
        public_key: str | None = None,
        secret_key: str | None = None,
        base_url: str | None = None,
        name: str = "jaz",
        session_id: str | int | UUID | None = None,
        user_id: str | int | UUID | None = None,
        tags: Sequence[str] | None = None,
        mask: Mask | None = None,
        max_attribute_length: int = MAX_ATTRIBUTE_LENGTH,
    ) -> None:
        with _needing("LangfuseTracing", "langfuse"):
            import langfuse

            from .langfuse import LangfuseDestination

        if client is not None and not isinstance(client, langfuse.Langfuse):
            raise ConfigurationError(f"client must be a Langfuse client, not {type(client).__name__}. Name the keys.")
        if public_key or secret_key or base_url:
            if client is not None:
                raise ConfigurationError("Give LangfuseTracing a client, or keys and a base_url, not both.")
            base_url = base_url and _url("base_url", base_url)
            client = langfuse.Langfuse(public_key=public_key, secret_key=secret_key, base_url=base_url)
        tags = [tags] if isinstance(tags, str) else tags
        # The SDK drops an id that is not a string.
        ids = {key: str(id_) for key, id_ in (("session_id", session_id), ("user_id", user_id)) if id_ is not None}
        about = {**ids, "tags": list(tags) if tags else None}
        super().__init__(LangfuseDestination(client or langfuse.get_client(), about), name, mask, max_attribute_length)


@contextmanager
def _needing(feature: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(feature, extra) from error


def _url(option: str, url: str) -> str:
    parts = urlsplit(url) if isinstance(url, str) else None
    if not parts or parts.scheme not in ("http", "https") or not parts.hostname:
        raise ConfigurationError(f"{option} must be a URL that starts with http:// or https://.")
    return url
