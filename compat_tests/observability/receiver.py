"""An OTLP endpoint on loopback, which decodes the bytes that an exporter really sends."""

import gzip
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PREFIX = "langfuse.observation."


@dataclass(eq=False)
class Span:
    name: str
    id: str
    parent_id: str
    trace_id: str
    scope: str
    service: str
    start: int
    is_error: bool
    status: str
    attributes: dict

    def __getitem__(self, name):
        return self.attributes.get(PREFIX + name, self.attributes.get(name))

    def json(self, name):
        return json.loads(self[name] or "null")

    @property
    def is_generation(self):
        """In any of the three conventions that Langfuse reads."""
        kinds = self["type"], self["openinference.span.kind"], self["gen_ai.operation.name"]
        return bool({"generation", "LLM", "chat"} & set(kinds))


class Trace(list):
    def named(self, name):
        return [span for span in self if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span

    @property
    def generations(self):
        return [span for span in self if span.is_generation]

    @property
    def root(self):
        """Fails unless the spans are one tree in one trace."""
        assert len({span.trace_id for span in self}) == 1
        ids = {span.id for span in self}
        (root,) = [span for span in self if span.parent_id not in ids]
        return root

    def children(self, parent):
        return [span for span in self if span.parent_id == parent.id]

    def ancestors(self, span):
        parent = next((other for other in self if other.id == span.parent_id), None)
        return [] if parent is None else [parent.name, *self.ancestors(parent)]

    def outline(self, span=None):
        span = span or self.root
        below = " ".join(map(self.outline, self.children(span)))
        name = "LLM" if span.is_generation else span.name
        return f"{name}({below})" if below else name


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = []
        self.requests = []
        self.asked = threading.Event()
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.status = 200

    def __enter__(self):
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,))
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.may_answer.set()
        self.shutdown()
        self._thread.join()
        self.server_close()

    @property
    def bytes(self):
        return b"".join(self.bodies)

    def trace(self):
        spans = [
            Span(
                span.name,
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.trace_id.hex(),
                scoped.scope.name,
                _plain(resource.resource.attributes)["service.name"],
                span.start_time_unix_nano,
                span.status.code == span.status.STATUS_CODE_ERROR,
                span.status.message,
                _plain(span.attributes),
            )
            for body in self.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scoped in resource.scope_spans
            for span in scoped.spans
        ]
        return Trace(sorted(spans, key=lambda span: span.start))


def _plain(attributes):
    return {pair.key: _value(pair.value) for pair in attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.set()
        self.server.may_answer.wait()
        self.server.requests.append((self.path, self.headers))
        if self.server.status == 200:
            self.server.bodies.append(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()
