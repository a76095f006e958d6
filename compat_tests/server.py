"""An OpenAI-style server on loopback, which answers from a scripted model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jaz_adapters.exceptions import ContextOverflowError

KEY = "sk-loopback-test-key"


class ChatServer(ThreadingHTTPServer):
    """Set `llm` to answer, and put statuses in `failures` to have the next requests fail with them."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.llm = None
        self.failures = []
        self.bodies = []

    def __enter__(self):
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,))
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self._thread.join()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        if self.headers.get("Authorization") != f"Bearer {KEY}":
            return self._fail(401, "Incorrect API key provided.", "invalid_api_key")
        if self.server.failures:
            return self._fail(self.server.failures.pop(0), "Try again later.", "busy")
        messages = [{"role": message["role"], "content": _text(message)} for message in body["messages"]]
        try:
            reply = self.server.llm.complete(messages)
        except ContextOverflowError:
            window = self.server.llm.max_input_tokens
            return self._fail(
                400, f"This model's maximum context length is {window} tokens.", "context_length_exceeded"
            )
        prompt = reply.prompt_tokens or sum(len(message["content"]) for message in messages) // 4
        completion = reply.completion_tokens or len(reply.content or "") // 4 + 1
        usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached_tokens or 0}
        head = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        ending = {"index": 0, "finish_reason": "length" if reply.truncated else "stop"}
        if not body.get("stream"):
            choice = ending | {"message": {"role": "assistant", "content": reply.content}}
            return self._send(
                200, json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
            )
        text = reply.content or ""
        deltas = [{"role": "assistant", "content": text[start : start + 8]} for start in range(0, len(text), 8)]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append({"choices": [ending | {"delta": {}}]})
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        self._send(200, "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]), "text/event-stream")

    def _fail(self, status, message, code):
        self._send(status, json.dumps({"error": {"message": message, "type": "invalid_request_error", "code": code}}))

    def _send(self, status, text, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.send_header("Retry-After", "0.01")
        self.end_headers()
        self.wfile.write(text.encode())


def _text(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
