"""Whose price a host's model gets. The providers' addresses are only text here: no client is given one."""

from types import SimpleNamespace
from typing import Any

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from smolagents import InferenceClientModel, OpenAIModel

from jaz_adapters.config import as_llm
from jaz_adapters.llm import LLMResponse, prices

OSS = "openai/gpt-oss-120b"
AT_GROQ = SimpleNamespace(base_url="https://api.groq.com/openai/v1/")


def chat_model(package, name, client=None):
    class Chat(FakeListChatModel):
        model_name: str
        root_client: Any

    Chat.__module__ = f"langchain_{package}.chat_models"
    return Chat(responses=[], model_name=name, root_client=client)


def cost(model_id, replied=None):
    return prices.cost_of(LLMResponse("", model=replied), model_id, 1_000, 1_000)


@pytest.mark.parametrize("replied", [None, OSS])
@pytest.mark.parametrize(
    "model",
    [
        chat_model("groq", OSS),
        chat_model("litellm", f"groq/{OSS}"),
        chat_model("openai", OSS, AT_GROQ),
        OpenAIModel(OSS, client=AT_GROQ),
    ],
    ids=["own package", "litellm", "base url", "smolagents"],
)
def test_a_model_has_the_price_of_the_provider_that_serves_it(model, replied):
    assert cost(as_llm(model).model, replied) == cost(f"groq/{OSS}") != cost(OSS)


def test_a_model_routed_by_hugging_face_has_the_price_of_its_route():
    def routed(provider):
        return as_llm(InferenceClientModel(OSS, client=SimpleNamespace(provider=provider), token="k")).model

    assert cost(routed("groq")) == cost(f"huggingface_groq/{OSS}") != cost(OSS)
    assert routed("auto") == routed(None) == OSS


def test_a_self_hosted_model_has_no_price_whatever_its_name():
    assert cost(as_llm(chat_model("ollama", OSS)).model) is None


def test_behind_an_unknown_gateway_the_name_says_whose_model_it_is():
    name = "anthropic/claude-haiku-4-5"
    assert as_llm(chat_model("openai", name, SimpleNamespace(base_url="https://gateway.invalid"))).model == name


def test_the_real_clients_show_their_address(server, monkeypatch):
    monkeypatch.setattr(prices, "provider_at", lambda url: "groq" if str(url).startswith(server.url) else None)
    for model in (ChatOpenAI(model=OSS, base_url=server.url, api_key="k"), OpenAIModel(OSS, server.url, "k")):
        assert as_llm(model).model == f"groq/{OSS}"
