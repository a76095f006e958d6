"""The study's model in smolagents' form, so that every host is given the very same one."""

from __future__ import annotations

from typing import Any

from smolagents import ChatMessage, MessageRole, Model
from smolagents.models import get_clean_message_list, tool_role_conversions
from smolagents.monitoring import TokenUsage

from jaz_adapters.llm import BaseLLM, Message


class SmolModel(Model):
    def __init__(self, llm: BaseLLM) -> None:
        super().__init__(model_id=llm.model)
        self.llm = llm
        self.max_input_tokens = llm.window

    def generate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatMessage:
        cleaned = get_clean_message_list(messages, tool_role_conversions, flatten_messages_as_text=True)
        reply = self.llm.complete([Message(role=MessageRole(m["role"]).value, content=m["content"]) for m in cleaned])
        raw = {
            "choices": [{"finish_reason": "length" if reply.truncated else "stop"}],
            "usage": {"cost": reply.cost_usd, "prompt_tokens_details": {"cached_tokens": reply.cached_tokens}},
        }
        usage = TokenUsage(reply.prompt_tokens, reply.completion_tokens or 0) if reply.prompt_tokens else None
        return ChatMessage(MessageRole.ASSISTANT, reply.content, raw=raw, token_usage=usage)
