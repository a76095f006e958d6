"""Real clients and LangChain components as inputs, against a server on loopback. The agent's model is scripted."""

import gzip
import json
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pydantic
import pytest
import requests
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI

from jaz_adapters.journal.codec import CodecError, encode
from jaz_adapters.journal.snapshot import Snapshot

from ..langgraph.graphs import both_ways
from .threads import Counted, Invoking

CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": '{"name": "é"}'}}
BODY = gzip.compress(json.dumps({"id": "1", "model": "m", "choices": [CHOICE]}).encode())


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.path, self.headers["Cookie"], self.headers["Tenant"]))
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", "application/json")
        self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        self.wfile.write(BODY)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, ExitStack() as clients:
        server.seen, server.url, server.closing = [], f"http://127.0.0.1:{server.server_port}", clients.enter_context
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


SESSION = """
http.headers['Tenant'] = 'a'
reply = http.post(url + '/orders')
print(reply, reply.headers, reply.elapsed, reply.text, reply.cookies['session'], reply.request.method, reply.url)
try: http.post(url + '/missing').raise_for_status()
except Exception as error: status = error.response.status_code
"""


@pytest.mark.parametrize("outlives", [False, True])
@pytest.mark.parametrize("make", [httpx.Client, requests.Session])
def test_responses_headers_and_cookies_come_back(server, make, outlives):
    kept = server.closing(make())
    steps = [SESSION, "approve()\nhttp.post(url + '/next')\nreturn reply.json()['id'], status"]
    run = Invoking(steps, lambda: {"http": kept if outlives else server.closing(make()), "url": server.url})
    assert run.through_a_pause() == ("1", 404)
    assert server.seen == [("/orders", None, "a"), ("/missing", "session=1", "a"), ("/next", "session=1", "a")]


def test_another_workers_client_may_have_been_used_before(server):
    clients = [server.closing(httpx.Client(base_url=server.url)) for _ in range(2)]
    clients[0].post("/other")
    vars(clients[0].cookies.jar)["_now"] -= 60
    run = Invoking(["http.post('/orders')", "return approve()"], lambda: {"http": clients.pop()})
    assert (run.through_a_pause(), len(server.seen)) == ("yes", 2)


def test_a_stream_is_left_unread_and_a_requests_headers_are_not_stored(server):
    streams = httpx.stream("POST", server.url), requests.post(server.url, stream=True)
    for response in map(server.closing, streams):
        with pytest.raises(CodecError):
            encode(response)
    assert response.raw.read() == BODY
    for library in (httpx, requests):
        stored = encode(library.post(server.url, headers={"Authorization": "secret"}))
        assert "secret" not in str(stored) and "c2VjcmV0" not in str(stored)


@both_ways
@pytest.mark.parametrize("outlives", [False, True])
def test_openais_client_is_called_once(server, outlives, is_async):
    def make():
        return server.closing(openai.OpenAI(api_key="key", base_url=server.url))

    code = (
        "reply = client.chat.completions.create(model='m', messages=[])\nother = invoke(task='child', chat=client.chat)"
    )
    script = {
        "root": [code, "approve()\nreturn reply.id, other"],
        "child": "return chat.completions.create(model='m', messages=[]).id",
    }
    kept = make()
    run = Invoking(script, lambda: {"client": kept if outlives else make()}, is_async=is_async)
    assert (run.through_a_pause(), len(server.seen)) == (("1", "1"), 2)


def test_a_model_whose_class_pydantic_has_not_built_yet():
    class Late(pydantic.BaseModel, defer_build=True):
        number: int

    run = Invoking(
        ["got = get()", "approve()\nreturn got.number"], lambda: {"get": lambda: Late.model_construct(number=1)}
    )
    assert run.through_a_pause() == 1


def test_the_inside_of_a_boto_client_is_not_looked_into():
    loader = pytest.importorskip("botocore.loaders").Loader()  # It caches the description of every API call.
    assert loader not in Snapshot([loader])


class Named(pydantic.BaseModel):
    name: str


def chat_model(server):
    model = ChatOpenAI(model="m", api_key="key", base_url=server.url)
    return {"model": model, "Named": Named, "prompt": ChatPromptTemplate.from_template("{text}")}


@pytest.mark.parametrize(
    "code",
    [
        "got = model.invoke('a').content",
        "got = model.bind(stop=['x']).batch(['a'])[0].content",
        "got = model.with_structured_output(Named).invoke(prompt.invoke({'text': 'a'})).name",
    ],
)
def test_a_chat_model_given_as_an_input_is_called_once(server, code):
    assert "é" in Invoking([code, "approve()\nreturn got"], lambda: chat_model(server)).through_a_pause()
    assert len(server.seen) == 1


@pytest.mark.parametrize("outlives", [False, True])
def test_a_vector_store_is_written_to_once(outlives):
    def make():
        return InMemoryVectorStore(DeterministicFakeEmbedding(size=2))

    code = "ids = store.add_texts(['a'])\nstore.add_texts([d.page_content for d in store.as_retriever().invoke('a')])"
    steps, kept = [code, "approve()\nreturn len(store.get_by_ids(ids)), len(store.similarity_search('a'))"], make()
    assert Invoking(steps, lambda: {"store": kept if outlives else make()}).through_a_pause() == (1, 2)


def test_a_chain_that_model_code_built_is_put_to_a_person():
    counted = Counted()
    steps = ["(send | str).invoke('a')", "return approve()"]
    run = Invoking(steps, lambda: {"send": RunnableLambda(lambda text: counted.tool()(text))})
    run.start()
    run.resume("yes")
    assert (run.question["action"], counted.calls) == ("call send.invoke()", ["a"])


@pytest.mark.parametrize("code", ["order.save()", "fetch()[0].save()"])
def test_a_records_method_that_uses_an_open_client_is_put_to_a_person(code):
    sent = []
    with httpx.Client(transport=httpx.MockTransport(lambda request: sent.append(1) or httpx.Response(200))) as client:

        @dataclass
        class Order:
            def save(self):
                client.post("http://localhost/")

            def total(self):
                return 5

        inputs = {"order": Order()} if "order" in code else {"fetch": lambda: [Order()]}
        run = Invoking([code.replace("save", "total"), code, "return approve()"], lambda: inputs)
        run.start()
        run.resume("yes")
    assert (run.question["step"], run.question["action"], sent) == ("step 1", "call Order.save()", [1])
