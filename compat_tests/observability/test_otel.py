"""OTelTracing and JaegerTracing. What they share with LangfuseTracing is tested there."""

import os
import socket
import subprocess
import sys

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from jaz_adapters.exceptions import ConfigurationError, MissingExtraError
from jaz_adapters.hooks import JaegerTracing, LangfuseTracing, OTelTracing
from jaz_adapters.llm import LLMResponse, MockLLM

from .receiver import Receiver
from .trees import OUTLINE, double, run, tree


def test_a_tree_is_one_trace_on_every_host(host, receiver):
    hook = JaegerTracing(f"{receiver.url}/v1/traces", "orders")
    assert host(tree(), hook, double=double) == 42
    hook.flush()
    trace = receiver.trace()
    assert trace.outline() == OUTLINE
    assert {span.service for span in trace} == {"orders"}
    assert sum(span["gen_ai.usage.input_tokens"] or 0 for span in trace) == 300


def test_attributes_follow_the_genai_conventions_and_headers_stay_out(receiver):
    llm = MockLLM(
        [LLMResponse("raise ValueError(double(1))", 100, 10, 60, 0.25, cache_write_tokens=30, model="large-2")]
    )
    llm.model = "acme/large"
    hook = OTelTracing(endpoint=f"{receiver.url}/v1/traces", headers={"x-team": "unshaped-header-value"})
    with pytest.raises(ValueError, match="2"):
        run(llm, hook, double=double, task="unshaped-header-value")
    hook.flush()
    trace = receiver.trace()
    assert {name: value for name, value in trace.generations[0].attributes.items() if "gen_ai" in name} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "acme/large",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.cache_creation.input_tokens": 30,
        "gen_ai.response.model": "large-2",
        "gen_ai.usage.cost": 0.25,
    }
    assert (trace.one("double")["gen_ai.tool.name"], trace.one("double")["output.value"]) == ("double", "2")
    assert trace.root.status == "ValueError: 2"
    assert receiver.requests[0][1]["x-team"] == "unshaped-header-value"
    assert b"unshaped-header-value" not in receiver.bytes


def test_it_nests_in_the_apps_own_provider(receiver):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("request"):
        run(["return query()"], OTelTracing(tracer_provider=provider), query=lambda: tracer.start_span("SQL").end())
    provider.shutdown()
    assert receiver.trace().outline() == "request(jaz(invoke(LLM step(query(SQL)))))"


@pytest.mark.parametrize("order", [1, -1])
def test_two_backends_each_get_a_whole_tree(order, project):
    with Receiver() as other:
        jaeger = JaegerTracing(f"{other.url}/v1/traces")
        run(tree(), *[jaeger, LangfuseTracing(project.client)][::order], double=double)
        jaeger.flush()
        for trace in (other.trace(), project.trace()):
            assert (trace.outline(), trace.root.parent_id) == (OUTLINE, "")


def test_a_closed_port_does_not_fail_the_program():
    program = """if True:
        import sys
        from jaz_adapters import ConfigOverride, invoke
        from jaz_adapters.hooks import JaegerTracing
        from jaz_adapters.llm import MockLLM
        print(invoke(ConfigOverride(llm=MockLLM(["return 42"])), JaegerTracing(sys.argv[1]), task="root"))
    """
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1/traces"
        environment = os.environ | {"OTEL_EXPORTER_OTLP_TIMEOUT": "0.2"}
        done = subprocess.run([sys.executable, "-c", program, url], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "42\n")


def test_bad_settings_are_named(receiver):
    for options, cause in [
        ({"endpoint": "127.0.0.1:4318"}, "endpoint must be a URL"),
        ({"headers": {"a": "b"}}, "need an endpoint"),
        ({"endpoint": receiver.url, "tracer_provider": TracerProvider()}, "not both"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            OTelTracing(**options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "jaz_adapters.hooks.tracing.otel", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    monkeypatch.setitem(sys.modules, "langfuse", None)
    with pytest.raises(MissingExtraError, match=r"jaz-adapters\[otel\]"):
        OTelTracing()
    with pytest.raises(MissingExtraError, match=r"jaz-adapters\[langfuse\]"):
        LangfuseTracing()
