"""smolagents' streams drop the provider's reason for ending, and its details of usage."""

import pytest
from smolagents import ChatMessageStreamDelta, LiteLLMModel, LogLevel, OpenAIModel

from jaz_adapters.hooks import BudgetPool
from jaz_adapters.llm import LLMResponse
from smolagents_ext import JazAgent

from ..scripted import Script
from ..server import KEY
from .agents import Model, Note

GPT = "gpt-4o-mini"
HALF = LLMResponse("note('half')", truncated=True)


class Wrapping(OpenAIModel):
    def generate_stream(self, *args, **kwargs):
        yield from [ChatMessageStreamDelta(delta.content) for delta in super().generate_stream(*args, **kwargs)]


CLIENTS = {
    "openai": lambda url, **options: OpenAIModel(GPT, api_base=url, api_key=KEY, **options),
    "litellm": lambda url, **options: LiteLLMModel(f"openai/{GPT}", api_base=url, api_key=KEY, **options),
    "subclass": lambda url, **options: Wrapping(GPT, api_base=url, api_key=KEY, **options),
}


@pytest.fixture(params=CLIENTS)
def client(request):
    return CLIENTS[request.param]


def streaming(model, *tools, **options):
    return JazAgent(list(tools), model, stream_outputs=True, verbosity_level=LogLevel.OFF, **options)


def test_a_stream_that_the_provider_cut_off_is_not_run(server, client):
    note, server.llm = Note(), Script([HALF, "return 1"])
    assert streaming(client(server.url), note).run("Go.") == 1
    assert note.texts == [] and "cut off" in server.llm.shown()


def test_nor_is_a_childs(server):
    note, server.llm = Note(), Script(["x = invoke(task='child')\nreturn x", HALF, "return 1"])
    *_, last = streaming(CLIENTS["openai"](server.url), note).run("Go.", stream=True)
    assert last.output == 1 and note.texts == []


def test_a_whole_reply_that_used_all_its_tokens_is_run(server, client):
    server.llm = Script([LLMResponse("return 1", completion_tokens=50)])
    assert streaming(client(server.url, max_tokens=50)).run("Go.") == 1


def test_a_stream_that_the_model_made_for_itself_does_not_speak_for_the_reply(server):
    class Routing(OpenAIModel):
        def generate_stream(self, messages, **options):
            list(super().generate_stream(messages))
            yield ChatMessageStreamDelta("return 1")

    server.llm = Script([LLMResponse("easy", truncated=True)])
    assert streaming(Routing(GPT, api_base=server.url, api_key=KEY)).run("Go.") == 1


def test_with_no_reason_the_count_of_tokens_tells():
    note, model = Note(), Model(["note('half')"] * 2)
    model.kwargs = {"max_new_tokens": 1}
    streaming(model, note, max_steps=1).run("Go.")
    assert note.texts == []


@pytest.mark.parametrize("client", ["openai", "litellm"])
def test_a_stream_costs_what_the_same_reply_does_whole(server, client):
    def cost(*, is_streamed, cached):
        server.llm = Script([LLMResponse(text, 1_000, 10, cached_tokens=cached) for text in ("A plan.", "return 1")])
        agent = streaming(CLIENTS[client](server.url), hooks=[pool := BudgetPool()], planning_interval=5)
        agent.stream_outputs = is_streamed
        agent.run("Go.")
        return pool.cost

    whole = cost(is_streamed=False, cached=900)
    assert cost(is_streamed=True, cached=900) == pytest.approx(whole) and whole < cost(is_streamed=True, cached=0)
