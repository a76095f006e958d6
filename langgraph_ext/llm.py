"""A LangChain chat model as the core's model."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, BaseCallbackHandler, CallbackManagerForLLMRun
from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs

from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.llm import BaseLLM, LLMResponse, Message, prices
from jaz_adapters.llm.base import is_cut_off
from jaz_adapters.llm.completions import field

from .private import agenerate, generate
from .unobserved import unobserved_run

NO_STREAM = "nostream"
"""LangGraph's tag for a model call that must stay out of the "messages" stream."""

TOKEN_LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("jaz_token_listener", default=None)

_CLASSES: dict[str, Any] = {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}
_CONVERTED = frozenset({*_CLASSES.values(), ChatMessage})
# OpenAI's has the service tier in front. Anthropic's two, by lifetime, take the place of the first.
_CACHE_WRITES = ("cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
# These clients also reach other providers, so with them a name such as "groq/..." says who serves it.
_GATEWAYS = ("openai", "litellm")
_LANGCHAIN_ID = re.compile(r"(?!ft:)[a-z_]+:")  # OpenAI's fine-tuned models start with "ft:".
_ids = itertools.count()


class LangChainLLM(BaseLLM):
    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        if any(map(_is_function_tool, getattr(runnable, "kwargs", {}).get("tools") or ())):
            raise ConfigurationError(
                "This model has tools bound with bind_tools, but here a model calls tools from code. "
                "Pass the model as it was before, and the tools in tools=[...]."
            )
        self.runnable = runnable
        chat_model = _unwrapped(runnable)
        package = type(chat_model).__module__.partition(".")[0]
        names = (getattr(chat_model, key, None) for key in ("model_name", "model", "model_id"))
        if name := next((name for name in names if isinstance(name, str)), None):
            self.model = _with_provider(name, package.removeprefix("langchain_"), chat_model)
        self.max_input_tokens = (getattr(chat_model, "profile", None) or {}).get("max_input_tokens")
        self._options: dict[str, Any] = {}
        if package == "langchain_anthropic":
            self._options["cache_control"] = {"type": "ephemeral"}  # Anthropic caches only when asked to.

    def __repr__(self) -> str:
        return f"LangChainLLM({self.model or type(self.runnable).__name__})"

    def complete(self, messages: list[Message]) -> LLMResponse:
        converted = to_langchain(messages)
        if not TOKEN_LISTENER.get() and (run := unobserved_run(self.runnable, CallbackManagerForLLMRun)):
            return to_response(generate(self.runnable, converted, run, self._options))
        return to_response(self.runnable.invoke(converted, _config(), **self._options))

    async def acomplete(self, messages: list[Message]) -> LLMResponse:
        converted = to_langchain(messages)
        if not TOKEN_LISTENER.get() and (run := unobserved_run(self.runnable, AsyncCallbackManagerForLLMRun)):
            return to_response(await agenerate(self.runnable, converted, run, self._options))
        return to_response(await self.runnable.ainvoke(converted, _config(), **self._options))


def resolved(model: object) -> object:
    """An id in LangChain's form, such as "openai:gpt-5", means what it does to `create_agent`. LiteLLM's have a "/"."""
    if isinstance(model, str) and _LANGCHAIN_ID.match(model):
        from langchain.chat_models import init_chat_model

        return init_chat_model(model)
    return model


def _with_provider(name: str, package: str, chat_model: object) -> str:
    """Many providers serve "openai/gpt-oss-120b", each at its own price."""
    provider = prices.provider_at(field(chat_model, "root_client", "base_url")) or package
    return name if provider in _GATEWAYS and "/" in name else f"{provider}/{name}"


def _config() -> RunnableConfig:
    config: RunnableConfig = {"tags": [NO_STREAM]}
    if listener := TOKEN_LISTENER.get():
        return merge_configs(ensure_config(), config, {"callbacks": [_Tokens(listener)]})
    return config


class _Tokens(BaseCallbackHandler):
    """A chat model streams when a handler has the two `tap_` methods, and works unchanged if it cannot stream."""

    run_inline = True

    def __init__(self, listener: Callable[[str], None]) -> None:
        self._listener = listener

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if text := str(chunk.text if chunk is not None else token):
            self._listener(text)

    def tap_output_iter(self, run_id: object, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


def _is_function_tool(tool: object) -> bool:
    """As opposed to one that the provider runs itself, such as its web search."""
    return isinstance(tool, dict) and not tool.keys().isdisjoint(("function", "input_schema", "parameters"))


def _unwrapped(runnable: Any) -> Any:
    """The model inside `bind`, `with_retry` or `with_fallbacks`."""
    while inner := vars(runnable).get("bound") or vars(runnable).get("runnable"):
        runnable = inner
    return runnable


def to_langchain(messages: Iterable[Message]) -> list[BaseMessage]:
    return [message.native if type(message.native) in _CONVERTED else _convert(message) for message in messages]


def _convert(message: Message) -> BaseMessage:
    role, content = message["role"], message["content"]
    own_id = f"lc_{next(_ids)}"  # LangChain's prefix for an id that no provider knows. Its own uuid4 is slow.
    converted: BaseMessage = (
        _CLASSES[role](content, id=own_id) if role in _CLASSES else ChatMessage(content=content, role=role, id=own_id)
    )
    message.native = converted
    return converted


def to_response(reply: object) -> LLMResponse:
    if isinstance(reply, str):
        return LLMResponse(reply)
    if not isinstance(reply, AIMessage):
        raise ConfigurationError(
            f"The model must reply with a message, not {type(reply).__name__}. Pass the chat model."
        )
    usage: Any = reply.usage_metadata or {}
    about = reply.response_metadata
    reasons = [about.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason")]
    reasons.append((about.get("incomplete_details") or {}).get("reason"))
    cost = about.get("cost", (about.get("token_usage") or {}).get("cost"))
    details, tier = usage.get("input_token_details", {}), about.get("service_tier")
    return LLMResponse(
        str(reply.text),
        prompt_tokens=usage.get("input_tokens"),
        completion_tokens=usage.get("output_tokens"),
        cached_tokens=details.get("cache_read", details.get(f"{tier}_cache_read")),
        cost_usd=cost if isinstance(cost, int | float) else None,
        truncated=any(map(is_cut_off, filter(None, reasons))),
        cache_write_tokens=sum(count or 0 for name, count in details.items() if name.endswith(_CACHE_WRITES)) or None,
        model=model if isinstance(model := about.get("model_name"), str) else None,
        service_tier=tier if isinstance(tier, str) else None,
    )
