"""Real HTTP clients against a server on loopback."""

import asyncio

import pytest
from langchain_openai import ChatOpenAI
from smolagents import LogLevel, OpenAIModel

from jaz_adapters import ConfigOverride, ainvoke, invoke
from jaz_adapters.exceptions import BudgetPoolExhaustedError
from jaz_adapters.hooks import BudgetPool
from jaz_adapters.llm import LiteLLM, LLMResponse
from langgraph_ext import invoke_node
from smolagents_ext import JazAgent

from .langgraph.graphs import asking, graph_of, run
from .scripted import Script
from .server import KEY
from .test_long_runs import WHOLE, facts_in

MODEL = "gpt-4o-mini"


def litellm(url, key):
    return LiteLLM(f"openai/{MODEL}", api_base=url, api_key=key)


def smolagents(url, key):
    return OpenAIModel(MODEL, api_base=url, api_key=key)


def langchain(url, key):
    return ChatOpenAI(model=MODEL, base_url=url, api_key=key)


def on_core(model, *hooks):
    with ConfigOverride(llm=model):
        return invoke(*hooks, "root")


def on_core_async(model, *hooks):
    with ConfigOverride(llm=model):
        return asyncio.run(ainvoke(*hooks, "root"))


def on_agent(model, *hooks):
    return JazAgent([], model, hooks=hooks, max_steps=100, verbosity_level=LogLevel.OFF).run("root")


def on_graph(model, *hooks, is_async=False):
    from .langgraph.test_nodes import State

    graph = graph_of(invoke_node(model, hooks=hooks, output_key="answer"), state=State)
    return run(graph, is_async, asking("root"))["answer"]


def on_graph_async(model, *hooks):
    return on_graph(model, *hooks, is_async=True)


@pytest.fixture(
    params=[
        (litellm, on_core),
        (litellm, on_core_async),
        (smolagents, on_core),
        (smolagents, on_agent),
        (langchain, on_graph),
        (langchain, on_graph_async),
    ],
    ids=lambda pair: f"{pair[0].__name__}-{pair[1].__name__}",
)
def client(request, server):
    make, runner = request.param
    return lambda *hooks, key=KEY: runner(make(server.url, key), *hooks)


def test_a_tree_runs_and_its_tokens_are_priced_with_the_cache_discount(client, server):
    root, child = "answer = invoke('child')\nreturn answer * 2", "return 21"
    server.llm = Script({"root": [LLMResponse(root, 1_000, 100, 0)], "child": [LLMResponse(child, 1_000, 100, 800)]})
    pool = BudgetPool(max_cost=1)
    assert client(pool) == 42
    assert (pool.calls, pool.tokens) == (2, 2_200)
    assert pool.cost == pytest.approx((1_200 * 0.15 + 800 * 0.075 + 200 * 0.60) / 1e6)


def test_a_cost_budget_stops_the_requests(client, server):
    server.llm = Script(lambda messages: LLMResponse("pass", 1_000, 1_000_000))
    with pytest.raises(BudgetPoolExhaustedError, match="max_cost"):
        client(BudgetPool(max_cost=1))
    assert len(server.bodies) == 2


def test_null_and_cut_off_replies_are_not_run(client, server):
    server.llm = Script([None, LLMResponse("return 'half'", truncated=True), "return 'whole'"])
    assert client() == "whole"


def test_a_wrong_key_fails_at_once(client, server):
    with pytest.raises(Exception, match="Incorrect API key"):
        client(key="sk-wrong")
    assert len(server.bodies) == 1


def test_a_childs_wrong_key_ends_the_run(server):
    llm = Script(["try:\n    invoke('child')\nexcept Exception:\n    pass", "return 0"])
    with ConfigOverride(llm=litellm(server.url, "sk-wrong")), pytest.raises(Exception, match="Incorrect API key"):
        invoke(ConfigOverride(llm=llm), "root")
    assert len(llm.requests) == 1


def test_a_429_and_a_5xx_are_retried_and_count_as_one_call(client, server):
    server.llm, server.failures = Script(["return 1"]), [429, 503]
    pool = BudgetPool(calls_budget=1)
    assert client(pool) == 1
    assert len(server.bodies) == 3


def test_a_lasting_5xx_is_retried_by_one_layer_only(client, server, request):
    server.failures = [500] * 50
    with pytest.raises(Exception, match="Try again later"):
        client()
    assert len(server.bodies) == (5 if "litellm" in request.node.name else 3)


def test_the_providers_overflow_becomes_a_hand_over(client, server):
    server.llm = Script([f"print('fact {n};', 'x' * 900)" for n in range(25)] + [WHOLE], window=2_500)
    assert facts_in(client()) == list(range(25))
    assert len(server.bodies) == 27


@pytest.mark.parametrize("client_name", ["litellm", "langchain"])
def test_claude_is_asked_to_cache_the_prompt(server, client_name):
    from langchain_anthropic import ChatAnthropic

    model = "claude-sonnet-4-5"
    if client_name == "litellm":
        llm = LiteLLM(f"anthropic/{model}", api_base=server.url, api_key="sk-wrong")
    else:
        llm = ChatAnthropic(model=model, base_url=server.url, api_key="sk-wrong")
    with pytest.raises(Exception, match="Incorrect API key"):
        on_core(llm)
    (body,) = server.bodies
    assert "'cache_control': {'type': 'ephemeral'}" in str(body)
