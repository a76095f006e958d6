"""A smolagents model as the core sees one, and the other way round."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from smolagents import ChatMessage, InferenceClientModel, MessageRole, Model, TokenUsage
from smolagents.models import remove_content_after_stop_sequences, tool_role_conversions

from jaz_adapters.config import as_llm
from jaz_adapters.hosts import active_hosts
from jaz_adapters.llm import BaseLLM, LLMResponse, Message, prices
from jaz_adapters.llm.base import is_cut_off
from jaz_adapters.llm.completions import field, finish_reasons, read_completion
from jaz_adapters.transcript import Transcript, message

NO_STOP = "<|end_of_reply|>"
"""A stop string that cuts nothing. CodeAgent always gives some, and custom models count on that."""

_REPLY_LIMITS = ("max_new_tokens", "max_tokens", "max_completion_tokens")
_RUN_IN_PROCESS = ("TransformersModel", "VLLMModel", "MLXModel")

# By model, because each run makes an adapter of its own and the lesson should last.
_learned_windows: WeakKeyDictionary[Model, int] = WeakKeyDictionary()


class SmolLLM(BaseLLM):
    def __init__(self, source: Model) -> None:
        self.source = source
        model_id, window = getattr(source, "model_id", None), getattr(source, "max_input_tokens", None)
        # A listed price is for a hosted copy of the weights, and these cost nothing.
        self._is_local = any(kind.__name__ in _RUN_IN_PROCESS for kind in type(source).__mro__)
        self.model = _with_provider(model_id, source) if isinstance(model_id, str) else None
        self.max_input_tokens = window if isinstance(window, int) else _configured_window(source)

    def __repr__(self) -> str:
        return f"{type(self.source).__name__}({self.model!r})"

    @property
    def learned_window(self) -> int | None:
        return _learned_windows.get(self.source) if isinstance(self.source, Hashable) else None

    @learned_window.setter
    def learned_window(self, tokens: int | None) -> None:
        if tokens and isinstance(self.source, Hashable):
            _learned_windows[self.source] = tokens

    def complete(self, messages: list[Message]) -> LLMResponse:
        return self.response(self.source.generate(chat_messages(messages), stop_sequences=[NO_STOP]))

    def response(self, reply: ChatMessage) -> LLMResponse:
        if isinstance(raw := field(reply, "raw"), LLMResponse):
            return raw
        told, usage = read_completion(raw), reply.token_usage
        # A stream that reports no usage adds up to zero tokens.
        counted = usage is not None and usage.input_tokens + usage.output_tokens > 0
        return replace(
            told,
            content=None if reply.content is None else text_of(reply),
            prompt_tokens=usage.input_tokens if usage and counted else None,
            completion_tokens=usage.output_tokens if usage and counted else None,
            cost_usd=0.0 if self._is_local else told.cost_usd,
            truncated=told.truncated if finish_reasons(raw) else self._was_cut_off(reply),
        )

    def _was_cut_off(self, reply: ChatMessage) -> bool:
        """Local models and some custom ones give no reason for ending, so there the count of tokens has to tell."""
        if reason := field(reply, "raw", "stopReason"):
            return is_cut_off(reason)
        limits = (field(self.source, "kwargs", name) for name in _REPLY_LIMITS)
        limit = next((limit for limit in limits if isinstance(limit, int)), None)
        return bool(limit and reply.token_usage and reply.token_usage.output_tokens >= limit)


class CoreModel(Model):
    """Any model that the core takes, in the form that smolagents needs."""

    def __init__(self, llm: BaseLLM) -> None:
        super().__init__(model_id=llm.model)
        self.llm = llm

    def generate(
        self, messages: list[ChatMessage], stop_sequences: list[str] | None = None, *args: Any, **kwargs: Any
    ) -> ChatMessage:
        joined = Transcript()
        for given in map(from_chat_message, messages):
            plain = message(given["role"], given["content"])
            joined.add(plain) if joined.messages else joined.messages.append(plain)
        response = self.llm.complete(joined.messages)
        return reply_of(
            replace(response, content=remove_content_after_stop_sequences(response.content, stop_sequences))
        )


def llm_of(given: object) -> BaseLLM:
    model = model_of(given)
    return model.llm if isinstance(model, CoreModel) else SmolLLM(model)


def model_of(given: Any) -> Model:
    """What is no model of any known kind stays as it is: smolagents asks only for a `generate`."""
    if isinstance(given, SmolLLM):
        return given.source
    if isinstance(given, Model):
        return given
    is_known = isinstance(given, BaseLLM | str) or any(host.as_llm(given) for host in active_hosts())
    model: Model = CoreModel(as_llm(given)) if is_known else given
    return model


def reply_of(response: LLMResponse) -> ChatMessage:
    tokens = response.prompt_tokens
    usage = None if tokens is None else TokenUsage(tokens, response.completion_tokens or 0)
    return ChatMessage(MessageRole.ASSISTANT, response.content, raw=response, token_usage=usage)


def chat_message(role: str, text: str) -> ChatMessage:
    return ChatMessage(role=MessageRole(role), content=[{"type": "text", "text": text}])


def chat_messages(messages: list[Message]) -> list[ChatMessage]:
    """Each message is converted once, and then shared by every later request."""
    converted = []
    for given in messages:
        if not isinstance(native := given.native, ChatMessage):
            native = given.native = chat_message(given["role"], given["content"])
        converted.append(native)
    return converted


def from_chat_message(given: ChatMessage) -> Message:
    role = MessageRole(given.role)
    converted = message(tool_role_conversions.get(role, role).value, text_of(given))
    converted.native = given
    return converted


def text_of(given: ChatMessage) -> str:
    content = given.content or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def _with_provider(model_id: str, source: Model) -> str:
    """Many providers serve "openai/gpt-oss-120b", each at its own price. Only the client knows which this is."""
    provider = prices.provider_at(field(source, "client", "base_url"))
    if isinstance(source, InferenceClientModel) and (routed := field(source, "client", "provider")):
        provider = None if routed == "auto" else f"huggingface_{routed}"
    return model_id if provider in (None, "openai") else f"{provider}/{model_id}"


def _configured_window(source: Model) -> int | None:
    """The positions that a Transformers model has, less what its reply may take."""
    config = field(source, "model", "config")
    positions = field(config, "max_position_embeddings") or field(config, "text_config", "max_position_embeddings")
    if not isinstance(positions, int):
        return None
    reply: int = field(source, "kwargs", "max_new_tokens") or 0
    return positions - min(reply, positions // 4)
