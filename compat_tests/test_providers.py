"""What providers send that the scripted server does not, read through the real clients. The replies are canned."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from huggingface_hub.utils import hf_raise_for_status
from langchain_anthropic import ChatAnthropic
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from smolagents import LiteLLMModel, OpenAIModel

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.config import as_llm
from jaz_adapters.exceptions import BudgetPoolExhaustedError
from jaz_adapters.hooks import BudgetPool
from jaz_adapters.llm import LiteLLM, LLMResponse, Message, prices
from jaz_adapters.llm.errors import is_overflow, is_refused_key, stated_window

GPT, CLAUDE = "gpt-4o-mini", "claude-haiku-4-5"
CLIENTS = {
    "litellm": lambda url, model=GPT: LiteLLM(f"openai/{model}", api_base=url, api_key="k"),
    "smolagents": lambda url, model=GPT: OpenAIModel(model, api_base=url, api_key="k", retry=False),
    "langchain": lambda url, model=GPT: ChatOpenAI(model=model, base_url=url, api_key="k"),
}
CLAUDE_CLIENTS = {
    "litellm": lambda url: LiteLLM(f"anthropic/{CLAUDE}", api_base=url, api_key="k"),
    "smolagents": lambda url: LiteLLMModel(f"anthropic/{CLAUDE}", api_base=url, api_key="k"),
    "langchain": lambda url: ChatAnthropic(model=CLAUDE, base_url=url, api_key="k"),
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        replies = self.server.replies
        status, body, *headers = replies[min(self.server.requests, len(replies) - 1)]
        self.server.requests += 1
        is_stream = isinstance(body, list)
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in body) if is_stream else json.dumps(body)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(text)))
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def provider():
    """It plays `replies`, and repeats the last."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", 0
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def chat(text, reason="stop", *, cached=0, cost=None, **fields):
    usage = {"prompt_tokens": 1_000, "completion_tokens": 100, "total_tokens": 1_100}
    usage |= {"prompt_tokens_details": {"cached_tokens": cached}} | ({} if cost is None else {"cost": cost})
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": GPT}
    return 200, head | {"choices": [choice], "usage": usage} | fields


def claude(text, reason="end_turn", **usage):
    head = {"id": "m", "type": "message", "role": "assistant", "model": CLAUDE, "stop_reason": reason}
    usage = {"input_tokens": 10, "output_tokens": 100} | usage
    return 200, head | {"content": [{"type": "text", "text": text}], "usage": usage}


def refusal(status, message, *headers):
    return status, {"error": {"message": message, "type": "error"}}, *headers


def solve(model, *hooks):
    return invoke(ConfigOverride(llm=model), *hooks, "go")


def cost_of(model):
    pool = BudgetPool()
    solve(model, pool)
    return pool.cost


def error_of(model):
    with pytest.raises(Exception) as caught:
        as_llm(model).complete([Message(role="user", content="go")])
    return caught.value


@pytest.mark.parametrize("reason", ["content_filter", "model_length", "error", "network_error"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_reply_that_the_provider_broke_off_is_not_run(provider, client, reason):
    provider.replies = [chat("return 12", reason), chat("return 1234")]
    assert solve(CLIENTS[client](provider.url)) == 1234


@pytest.mark.parametrize("reason", ["refusal", "pause_turn", "max_tokens"])
@pytest.mark.parametrize("client", CLAUDE_CLIENTS)
def test_a_reply_that_claude_broke_off_is_not_run(provider, client, reason):
    provider.replies = [claude("return 12", reason), claude("return 1234")]
    assert solve(CLAUDE_CLIENTS[client](provider.url)) == 1234


def test_a_stream_that_gives_its_reason_twice_is_seen_as_cut_off(provider):
    def stream(text, reason):
        choices = [{"delta": {"role": "assistant", "content": text}}, *[{"delta": {}, "finish_reason": reason}] * 2]
        return 200, [{"id": "c", "model": GPT, "choices": [choice | {"index": 0}]} for choice in choices]

    provider.replies = [stream("return 12", "length"), stream("return 1234", "stop")]
    assert solve(ChatOpenAI(model=GPT, base_url=provider.url, api_key="k", streaming=True)) == 1234


OVERFLOWS = [
    "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
    "Please reduce the length of the messages. Current length is 9000 while limit is 8192",
    "The maximum input length is 8192 tokens.",
    "input length and `max_tokens` exceed context limit: 7000 + 2000 > 8192, decrease input length",
    "Too many input tokens. Max input tokens: 8192, request input token count: 9000",
    "prompt is too long: 9000 tokens > 8192 maximum",
    "request (9000 tokens) exceeds the available context size (8192 tokens)",
    "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
]


@pytest.mark.parametrize("message", OVERFLOWS)
@pytest.mark.parametrize("client", CLIENTS)
def test_an_overflow_is_recognised_with_its_window(provider, client, message):
    provider.replies = [refusal(400, message)]
    error = error_of(CLIENTS[client](provider.url))
    assert (is_overflow(error), stated_window(error)) == (True, 8192)


def test_a_status_is_found_on_the_response_of_hugging_faces_error(provider):
    def error_for(*reply):
        provider.replies = [refusal(*reply)]
        with pytest.raises(Exception, match=reply[1]) as caught:
            hf_raise_for_status(httpx2.post(provider.url, json={}))
        return caught.value

    assert is_refused_key(error_for(401, "Invalid credentials"))
    assert is_overflow(error_for(400, "Input tokens exceed the limit"))
    assert not is_overflow(error_for(429, "Input tokens exceed the limit"))


def test_a_missing_key_for_claude_is_a_refused_key(provider):
    assert is_refused_key(error_of(ChatAnthropic(model=CLAUDE, base_url=provider.url)))


def test_litellm_retries_claude_in_one_layer_and_waits_as_told(provider, monkeypatch):
    waits = []
    monkeypatch.setattr("jaz_adapters.run.Run.sleep", lambda run, seconds: waits.append(seconds))
    provider.replies = [refusal(529, "Overloaded", ("Retry-After", "7"))]
    assert "Overloaded" in str(error_of(CLAUDE_CLIENTS["litellm"](provider.url)))
    assert (provider.requests, waits) == (5, [7] * 4)


@pytest.mark.parametrize("client", CLAUDE_CLIENTS)
def test_writing_to_claudes_cache_costs_more_than_plain_input(provider, client):
    lifetimes = {"ephemeral_5m_input_tokens": 2_000, "ephemeral_1h_input_tokens": 0}
    usage = {"cache_read_input_tokens": 5_000, "cache_creation_input_tokens": 2_000, "cache_creation": lifetimes}
    provider.replies = [claude("return 1", **usage)]
    dollars = (10 * 1 + 5_000 * 0.1 + 2_000 * 1.25 + 100 * 5) / 1e6
    assert cost_of(CLAUDE_CLIENTS[client](provider.url)) == pytest.approx(dollars)


@pytest.mark.parametrize(("tier", "share"), [("priority", 1.8), ("flex", 0.5)])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_service_tier_has_its_own_price(provider, client, tier, share):
    provider.replies = [chat("return 1", cached=800, service_tier=tier, model="gpt-5-mini")]
    standard = (200 * 0.25 + 800 * 0.025 + 100 * 2) / 1e6
    assert cost_of(CLIENTS[client](provider.url, "gpt-5-mini")) == pytest.approx(standard * share)


def test_an_azure_deployment_is_priced_as_the_model_that_replied(provider):
    provider.replies = [chat("return 1")]
    model = AzureChatOpenAI(azure_deployment="prod", azure_endpoint=provider.url, api_key="k", api_version="2024-10-21")
    assert cost_of(model) == pytest.approx((1_000 * 0.15 + 100 * 0.60) / 1e6)


@pytest.mark.parametrize("client", CLIENTS)
def test_an_alias_is_priced_as_the_model_that_replied(provider, client):
    provider.replies = [chat("return 1")]
    assert cost_of(CLIENTS[client](provider.url, "team-default")) == pytest.approx((1_000 * 0.15 + 100 * 0.60) / 1e6)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_reported_cost_comes_before_the_listed_price(provider, client):
    provider.replies = [chat("return 1", cost=0.5)]
    assert cost_of(CLIENTS[client](provider.url)) == 0.5


@pytest.mark.parametrize("kind", [LiteLLM, LiteLLMModel])
def test_litellm_keeps_its_own_reckoning_in_its_hidden_params(provider, kind):
    provider.replies = [chat("return 1", model="mine")]
    rates = {"input_cost_per_token": 0.001, "output_cost_per_token": 0.002}
    assert cost_of(kind("openai/mine", api_base=provider.url, api_key="k", **rates)) == pytest.approx(1.2)


@pytest.mark.parametrize("cost", [float("nan"), float("inf"), -1])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_cost_that_is_no_amount_gives_way_to_the_listed_price(provider, client, cost):
    provider.replies = [chat("pass", cost=cost)]
    pool = BudgetPool(max_cost=0.0005, calls_budget=10)
    with pytest.raises(BudgetPoolExhaustedError, match="max_cost"):
        solve(CLIENTS[client](provider.url), pool)
    assert pool.calls == 3


@pytest.mark.parametrize(
    "model", ["litellm_proxy/openai/gpt-4o", "openai/anthropic/claude-haiku-4-5", "ft:gpt-4o-mini-2024-07-18:team::a1"]
)
def test_a_price_is_found_behind_prefixes(model):
    assert prices.is_listed(model)


def test_a_model_that_the_user_hosts_has_no_price():
    assert not prices.is_listed("litellm_proxy/ollama/gpt-oss-120b")
    assert prices.cost_of(LLMResponse("", model="gpt-oss-120b"), "hosted_vllm/mine", 1_000, 100) is None


@pytest.mark.parametrize("model", ["gpt-5", "gpt-5.4-nano", "azure/gpt-5-mini", GPT, CLAUDE])
def test_the_listed_window_is_what_litellm_lists_for_input(model):
    from litellm import model_cost

    assert prices.listed_window(model) == model_cost[model]["max_input_tokens"]
