"""Agents with a scripted tool-calling model. They test the harness, and say nothing about any real model."""

import asyncio
import uuid
from typing import Any

from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.types import Command

from langgraph_ext.conversation import text_of


def call(name, **args):
    return {"name": name, "args": args}


def python(code):
    return call("python", code=code)


def tokens(messages):
    return sum(len(text_of(message)) for message in messages) // 4


class Model(BaseChatModel):
    """As the agent, it plays `script`: text, a tool call, or a list of them. As a child, it asks `child`.

    A script may be a function of the messages. Like a provider, it refuses a tool call that has lost its result.
    """

    script: Any
    child: Any = None
    refuses_over: int | None = None
    requests: Any = None
    other_requests: Any = None

    def __init__(self, script, *, window=None, **fields):
        fields = {"refuses_over": window, "requests": [], "other_requests": [], **fields}
        super().__init__(script=script, profile={"max_input_tokens": window} if window else None, **fields)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=tools)

    def _generate(self, messages, stop=None, run_manager=None, tools=None, **options):
        if self.refuses_over and tokens(messages) > self.refuses_over:
            raise ContextOverflowError("The request is too long.")
        if tools is None:
            self.other_requests.append(messages)
            reply = self.child(messages[-1].text) if callable(self.child) else self.child or "A summary."
        else:
            asked = [one["id"] for message in messages for one in getattr(message, "tool_calls", ())]
            assert sorted(asked) == sorted(m.tool_call_id for m in messages if isinstance(m, ToolMessage))
            self.requests.append(messages)
            reply = self.script(messages) if callable(self.script) else self.script.pop(0)
        if not isinstance(reply, str | AIMessage):
            calls = reply if isinstance(reply, list) else [reply]
            reply = AIMessage("", tool_calls=[one | {"id": uuid.uuid4().hex} for one in calls])
        message = AIMessage(reply) if isinstance(reply, str) else reply
        used = tokens(messages)
        message.usage_metadata = {"input_tokens": used, "output_tokens": 10, "total_tokens": used + 10}
        return ChatResult(generations=[ChatGeneration(message=message)])


def obedient(messages):
    """Runs what the user says after "run:", and answers with the result."""
    last = messages[-1]
    if isinstance(last, HumanMessage) and "run:" in last.text:
        return python(last.text.partition("run:")[2])
    return last.text[:200] if isinstance(last, ToolMessage) else "Noted."


class Kind:
    """One way to build an agent and one way to run it."""

    def __init__(self, name):
        self.name = name
        self.is_deep, self.is_async = "deep" in name, "async" in name

    def __call__(self, model, tools=(), middleware=(), **options):
        if self.is_deep:
            from deepagents import create_deep_agent as create
        else:
            create = create_agent
        return Chat(create(model, list(tools), middleware=list(middleware), **options), self.is_async)


KINDS = [Kind(name) for name in ("agent", "agent-async", "deep", "deep-async")]


class Chat:
    def __init__(self, graph, is_async):
        self.graph = graph
        self.is_async = is_async

    def invoke(self, given, thread="one", **config):
        config = {"configurable": {"thread_id": thread}} | config
        return asyncio.run(self.graph.ainvoke(given, config)) if self.is_async else self.graph.invoke(given, config)

    def stream(self, text, mode):
        given, config = {"messages": [HumanMessage(text)]}, {"configurable": {"thread_id": "one"}}

        async def collect():
            return [chunk async for chunk in self.graph.astream(given, config, stream_mode=mode)]

        return asyncio.run(collect()) if self.is_async else list(self.graph.stream(given, config, stream_mode=mode))

    def say(self, text, thread="one", **config):
        return self.invoke({"messages": [HumanMessage(text)]}, thread, **config)

    def run(self, code, thread="one", **config):
        """With an `obedient` model: the output of the code."""
        return outputs(self.say(f"run:{code}", thread, **config))[-1]

    def decide(self, *decisions, thread="one"):
        return self.invoke(Command(resume={"decisions": list(decisions)}), thread)


def outputs(state):
    return [message.text.strip() for message in state["messages"] if isinstance(message, ToolMessage)]


def asked(state):
    """The calls that wait for approval."""
    requests = (request for pause in state.get("__interrupt__", ()) for request in pause.value["action_requests"])
    return [(request["name"], request["args"]) for request in requests]
