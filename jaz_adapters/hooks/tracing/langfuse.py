"""Spans as Langfuse observations, made through its SDK."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from langfuse import Langfuse, propagate_attributes
from langfuse import LangfuseOtelSpanAttributes as Attributes
from opentelemetry import context as otel_context
from opentelemetry.context import Context
from opentelemetry.trace import Span, StatusCode, get_current_span

from ...exceptions import ConfigurationError
from ...llm import LLMResponse
from .destination import Destination, Kind, Metadata
from .spans import attached


class LangfuseDestination(Destination):
    input_attribute = Attributes.OBSERVATION_INPUT
    output_attribute = Attributes.OBSERVATION_OUTPUT
    reaches_host_tracers_backend = True

    def __init__(self, client: Langfuse, trace_attributes: Mapping[str, Any]) -> None:
        self._client = client
        self._trace_attributes = trace_attributes
        # The SDK's private parts, all read here. It masks only what it serialises itself, and never error text.
        self._tracer, project = client._otel_tracer, client._resources
        self._labels = {Attributes.ENVIRONMENT: client._environment, Attributes.RELEASE: client._release}
        if project is None and client._tracing_enabled:
            raise ConfigurationError(
                "LangfuseTracing has no keys. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, pass public_key= and "
                "secret_key=, or pass a Langfuse client. To run without it, set LANGFUSE_TRACING_ENABLED=false."
            )
        self.identity = project
        if project is not None:
            self.masks = [project.mask] if project.mask else []
            login = f"{project.public_key}:{project.secret_key}"
            self.secrets = [project.secret_key, b64encode(login.encode()).decode()]

    def root_context(self, context: Context) -> Context:
        with attached(context), propagate_attributes(**self._trace_attributes):
            return otel_context.get_current()

    def start(self, name: str, kind: Kind, parent: Context) -> Span:
        attributes: dict[str, Any] = {label: value for label, value in self._labels.items() if value}
        attributes[Attributes.OBSERVATION_TYPE] = kind
        if kind == "chain" and (above := get_current_span(parent)).get_span_context().is_valid:
            # As the SDK does for a given trace id: the parent is only a carrier for that id.
            attributes[Attributes.AS_ROOT] = not above.is_recording()
        return self._tracer.start_span(name, parent, attributes=attributes)

    def describe(self, span: Span, metadata: Metadata) -> None:
        prefix = Attributes.OBSERVATION_METADATA
        span.set_attributes({f"{prefix}.{name}": json.dumps(value) for name, value in metadata.items()})

    def mark_generation(self, span: Span, model: str | None, response: LLMResponse | None) -> None:
        span.set_attribute(Attributes.OBSERVATION_TYPE, "generation")
        if model := model or (response.model if response else None):
            span.set_attribute(Attributes.OBSERVATION_MODEL, model)
        if response is None:
            return
        if usage := _usage(response):
            span.set_attribute(Attributes.OBSERVATION_USAGE_DETAILS, json.dumps(usage))
        if response.cost_usd is not None:
            span.set_attribute(Attributes.OBSERVATION_COST_DETAILS, json.dumps({"total": response.cost_usd}))

    def mark_problem(self, span: Span, text: str, *, is_recoverable: bool) -> None:
        span.set_attribute(Attributes.OBSERVATION_LEVEL, "WARNING" if is_recoverable else "ERROR")
        span.set_attribute(Attributes.OBSERVATION_STATUS_MESSAGE, text)
        if not is_recoverable:
            span.set_status(StatusCode.ERROR, text)

    def flush(self) -> None:
        self._client.flush()


def _usage(response: LLMResponse) -> dict[str, int]:
    """Langfuse adds its buckets up, so cached tokens must not be in `input` as well."""
    usage = {}
    if response.prompt_tokens is not None:
        read, written = response.cache_use(response.prompt_tokens)
        cached = {"input_cache_read": read, "input_cache_creation": written}
        usage = {"input": response.prompt_tokens - read - written} | {name: n for name, n in cached.items() if n}
    if response.completion_tokens is not None:
        usage["output"] = response.completion_tokens
    return usage
