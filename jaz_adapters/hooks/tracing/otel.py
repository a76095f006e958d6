"""Spans in OpenTelemetry's GenAI conventions, for any OTLP backend."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, StatusCode

from ...llm import LLMResponse
from .destination import Destination, Kind, Metadata

_OPERATION = "gen_ai.operation.name"
# Every span has one, because Langfuse's default filter would drop a parent that had no `gen_ai.` attribute.
_OPERATIONS = {"chain": "invoke_workflow", "agent": "invoke_agent", "span": "step", "tool": "execute_tool"}


class OTelDestination(Destination):
    input_attribute = "input.value"
    output_attribute = "output.value"

    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self.identity = self._provider = provider
        self.reaches_host_tracers_backend = provider is None or provider is trace.get_tracer_provider()
        self._tracer = trace.get_tracer("jaz_adapters", tracer_provider=provider)

    @classmethod
    def exporting_to(cls, endpoint: str, headers: Mapping[str, str], service_name: str) -> OTelDestination:
        destination = cls(_provider(endpoint, tuple(headers.items()), service_name))
        destination.is_apart = True
        destination.secrets = [value.rpartition(" ")[2] for value in headers.values()]
        return destination

    def start(self, name: str, kind: Kind, parent: Context) -> Span:
        attributes = {_OPERATION: _OPERATIONS[kind]} | ({"gen_ai.tool.name": name} if kind == "tool" else {})
        return self._tracer.start_span(name, parent, attributes=attributes)

    def describe(self, span: Span, metadata: Metadata) -> None:
        span.set_attributes({f"jaz.{name}": value for name, value in metadata.items()})

    def mark_generation(self, span: Span, model: str | None, response: LLMResponse | None) -> None:
        response = response or LLMResponse(None)
        attributes = {
            _OPERATION: "chat",
            "gen_ai.request.model": model,
            "gen_ai.response.model": response.model,
            "gen_ai.usage.input_tokens": response.prompt_tokens,
            "gen_ai.usage.output_tokens": response.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": response.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": response.cache_write_tokens,
            "gen_ai.usage.cost": response.cost_usd,
        }
        span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def mark_problem(self, span: Span, text: str, *, is_recoverable: bool) -> None:
        if is_recoverable:
            span.set_attribute("jaz.warning", text)
        else:
            span.set_status(StatusCode.ERROR, text)

    def flush(self) -> None:
        provider = self._provider or trace.get_tracer_provider()
        if isinstance(provider, TracerProvider):
            provider.force_flush()


@cache
def _provider(endpoint: str, headers: tuple[tuple[str, str], ...], service_name: str) -> TracerProvider:
    """Shared, because each has a thread, and a server may make a hook for every request."""
    provider = TracerProvider(resource=Resource.create({"service.name": service_name}))
    exporter = OTLPSpanExporter(endpoint, headers=dict(headers))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
