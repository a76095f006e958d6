"""One OpenTelemetry trace for a tree of invokes. OpenTelemetry itself is imported when a hook is made."""

from .hooks import JaegerTracing, LangfuseTracing, OTelTracing

__all__ = ["JaegerTracing", "LangfuseTracing", "OTelTracing"]
