"""Agents over scripted models. They test the harness, and say nothing about any real model."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from smolagents import ChatMessageStreamDelta, CodeAgent, LogLevel, Tool, ToolCallingAgent

from jaz_adapters.llm import LLMResponse
from smolagents_ext import JazAgent

from ..scripted import Script, ScriptedSmolModel


class Counted(Script):
    """Every reply reports 10 tokens in and 1 out."""

    def complete(self, messages):
        return replace(super().complete(messages), prompt_tokens=10, completion_tokens=1)


class Model(ScriptedSmolModel):
    """It keeps its calls in smolagents' own form, and can stream."""

    def __init__(self, script, window=None):
        super().__init__(Counted(script, window=window))
        self.calls, self.options = [], []

    def generate(self, messages, **options):
        self.calls.append(messages)
        self.options.append(options)
        return super().generate(messages)

    def generate_stream(self, messages, **options):
        reply = self.generate(messages, **options)
        for start in range(0, len(reply.content), 8):
            yield ChatMessageStreamDelta(reply.content[start : start + 8])
        yield ChatMessageStreamDelta("", token_usage=reply.token_usage)


def agent_of(script, tools=(), *, kind=JazAgent, window=None, **options):
    return kind(list(tools), Model(script, window), **{"verbosity_level": LogLevel.OFF, **options})


def member(kind, answer, *, name="worker", **options):
    """A managed agent that finishes at once. `answer` is its final answer, or a function from its prompt to that."""

    def reply(messages):
        text = answer("\n".join(message["content"] for message in messages)) if callable(answer) else answer
        if kind is ToolCallingAgent:
            return LLMResponse(f'{{"name": "final_answer", "arguments": {{"answer": "{text}"}}}}')
        return f"<code>\nfinal_answer({text!r})\n</code>"

    return agent_of(reply, kind=kind, name=name, description="Does a part of the work.", **options)


MEMBER_KINDS = [CodeAgent, ToolCallingAgent, JazAgent]


class Note(Tool):
    name = "note"
    description = "Write something down."
    inputs = {"text": {"type": "string", "description": "What to write."}}  # noqa: RUF012
    output_type = "string"

    def __init__(self):
        super().__init__()
        self.texts, self.threads = [], []

    def forward(self, text):
        self.texts.append(text)
        self.threads.append(threading.current_thread())
        return "noted"


def our_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("jaz-")]


def in_parallel(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(lambda function: function(), functions))
