"""Scripted models in each host's own form. They test the harness, and say nothing about any real model."""

from collections import deque
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from smolagents import ChatMessage, Model
from smolagents.monitoring import TokenUsage

from jaz_adapters.llm import MockLLM
from jaz_adapters.protocol import prompt


class Script(MockLLM):
    """A MockLLM that keeps its requests. A dict gives each task, by a word in it, replies of its own."""

    def __init__(self, script, *, window=None):
        super().__init__(by_task(script) if isinstance(script, dict) else script, max_input_tokens=window)
        self.requests = []

    def complete(self, messages):
        self.requests.append([dict(message) for message in messages])
        return super().complete(messages)

    def shown(self, request=-1):
        """The last message of a request."""
        return self.requests[request][-1]["content"]

    def printed(self, request=-1):
        """The same, without the cue that follows an invoke's first output."""
        return self.shown(request).removesuffix(f"\n\n{prompt.AFTER_FIRST_OUTPUT}")

    def text(self, request=-1):
        return "\n".join(message["content"] for message in self.requests[request])


def task_of(messages):
    return messages[1]["content"].rpartition("Task: ")[2].removesuffix(f"\n\n{prompt.USE_TOOLS}")


def by_task(scripts):
    """Each task's last reply repeats."""
    queues = {word: deque([replies] if isinstance(replies, str) else replies) for word, replies in scripts.items()}

    def reply(messages):
        queue = next(queue for word, queue in queues.items() if word in task_of(messages))
        return queue.popleft() if len(queue) > 1 else queue[0]

    return reply


class ScriptedSmolModel(Model):
    def __init__(self, llm):
        super().__init__()
        self.llm = llm
        self.max_input_tokens = llm.max_input_tokens

    def generate(self, messages, **kwargs):
        roles = {"tool-call": "assistant", "tool-response": "user"}
        plain = []
        for message in messages:
            role, content = getattr(message.role, "value", message.role), message.content
            text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
            plain.append({"role": roles.get(role, role), "content": text})
        reply = self.llm.complete(plain)
        usage = TokenUsage(reply.prompt_tokens, reply.completion_tokens or 0) if reply.prompt_tokens else None
        raw = {"choices": [{"finish_reason": "length" if reply.truncated else "stop"}]}
        return ChatMessage(role="assistant", content=reply.content, token_usage=usage, raw=raw)


class ScriptedChatModel(BaseChatModel):
    llm: Any
    model_name: str | None = None

    def __init__(self, llm, **fields):
        profile = {"max_input_tokens": llm.max_input_tokens} if llm.max_input_tokens else None
        super().__init__(llm=llm, profile=profile, **fields)

    @property
    def _llm_type(self):
        return "scripted"

    def _reply(self, messages):
        roles = {"human": "user", "ai": "assistant"}
        reply = self.llm.complete([{"role": roles.get(m.type, m.type), "content": str(m.text)} for m in messages])
        fields = {"response_metadata": {"finish_reason": "length" if reply.truncated else "stop"}}
        if reply.prompt_tokens:
            tokens_in, tokens_out = reply.prompt_tokens, reply.completion_tokens or 0
            usage = {"input_tokens": tokens_in, "output_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
            fields["usage_metadata"] = usage | {"input_token_details": {"cache_read": reply.cached_tokens or 0}}
        return reply.content or "", fields

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        content, fields = self._reply(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(content, **fields))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        content, fields = self._reply(messages)
        for start in range(0, len(content), 8):
            yield ChatGenerationChunk(message=AIMessageChunk(content[start : start + 8]))
        yield ChatGenerationChunk(message=AIMessageChunk("", **fields))
