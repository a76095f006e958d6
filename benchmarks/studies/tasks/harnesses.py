"""One task through each harness, with the same model, tools, imports, step cap and bound on printed output.

Each peer keeps its default prompt. Their defaults would paste a large input into the prompt and overflow a small
window, so they are set up to show the start of it instead.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jaz_adapters import ConfigOverride, History, HistoryEntry
from jaz_adapters.hooks import IterationLimit, ReturnType
from jaz_adapters.llm import BaseLLM, LLMResponse, Message
from jaz_adapters.llm.errors import is_overflow
from jaz_adapters.protocol import CodeOnlyProtocol
from jaz_adapters.protocol.preview import type_name
from jaz_adapters.text import BYTES_PER_TOKEN, size_of

from ..hosts import Job
from ..setting import Setting
from .catalogue import Task
from .world import Shop

MOST_STEPS = 4
MOST_CALLS = 8
"""For a task and its helpers together."""
_OUTPUT_SHOWN = 1_500
_INPUT_SHOWN = 500
# The peers count a helper's time against the step that called it, and a model on a CPU is slow.
_PEER_TIMEOUT = 1_800
_IMPORTS = ["collections", "datetime", "itertools", "json", "math", "re", "statistics"]

Tools = list[Callable[..., Any]]


class OutOfCallsError(Exception):
    """The task has had its share of model calls."""


class Meter(BaseLLM):
    """Counts one task's calls and tokens in the same way for every harness."""

    def __init__(self, llm: BaseLLM, halt: threading.Event | None = None) -> None:
        self._llm = llm
        self._halt = halt or threading.Event()
        self.max_input_tokens = llm.window
        self.responses: list[LLMResponse] = []
        self.tokens = 0
        self.conversations = 0
        self.failure: Exception | None = None
        """An error of the model's provider, which says nothing about the harness."""

    def complete(self, messages: list[Message], stop: tuple[str, ...] = ()) -> LLMResponse:
        if self._halt.is_set():
            raise OutOfCallsError("The study was stopped.")
        if len(self.responses) >= MOST_CALLS:
            raise OutOfCallsError(f"More than {MOST_CALLS} model calls.")
        try:
            response = _stopped(self._llm.complete(messages), stop)
        except Exception as error:
            self.failure = self.failure if is_overflow(error) else error
            raise
        self.conversations += all(message["role"] != "assistant" for message in messages)
        self.responses.append(response)
        if response.prompt_tokens is None:
            texts = [response.content or "", *(message["content"] for message in messages)]
            self.tokens += sum(map(size_of, texts)) // BYTES_PER_TOKEN
        else:
            self.tokens += response.prompt_tokens + (response.completion_tokens or 0)
        return response


def _stopped(response: LLMResponse, stop: tuple[str, ...]) -> LLMResponse:
    """As if the provider had been given the stop strings: what follows one is neither seen nor counted."""
    text = response.content or ""
    end = min((text.index(mark) for mark in stop if mark in text), default=None)
    if end is None:
        return response
    tokens = (response.completion_tokens or 0) * end // len(text)
    return replace(response, content=text[:end], completion_tokens=tokens, truncated=False)


def with_us(task: Task, tools: Tools, meter: Meter, setting: Setting) -> object:
    inputs = dict(task.inputs)
    if task.earlier:
        inputs["prev_history"] = History(HistoryEntry("print(listen())", turn) for turn in task.earlier)
    hooks = [*([ReturnType(task.returns)] if task.returns else []), *setting.ablation()]
    job = Job(task.text, meter, MOST_STEPS, hooks, {tool.__name__: tool for tool in tools}, inputs)
    cap_for_helpers = IterationLimit(MOST_STEPS, warn_remaining=0)
    with ConfigOverride(protocol=CodeOnlyProtocol(max_output_length=_OUTPUT_SHOWN)), cap_for_helpers:
        return job.run_on(setting.host)


def with_jaz_lang(task: Task, tools: Tools, meter: Meter, setting: Setting) -> object:
    import jaz

    def complete(messages: list[Any]) -> str:
        return meter.complete([Message(role=m["role"], content=m["content"]) for m in messages]).content or ""

    override = jaz.ConfigOverride(
        llm=jaz.llm.MockLLM(complete),
        repl=jaz.repl.PythonREPL(allowed_imports=_IMPORTS, exec_timeout=_PEER_TIMEOUT),
        protocol=jaz.protocol.CodeOnlyProtocol(
            max_invoke_input_length=_INPUT_SHOWN, max_repl_output_length=_OUTPUT_SHOWN
        ),
    )
    checks = [jaz.hooks.ReturnType(task.returns)] if task.returns else []
    with override, jaz.hooks.IterationLimit(MOST_STEPS), jaz.scope(**{tool.__name__: tool for tool in tools}):
        return jaz.invoke(*checks, task=task.text, **_plain_inputs(task))


def with_code_agent(task: Task, tools: Tools, meter: Meter, setting: Setting) -> object:
    from pydantic import TypeAdapter
    from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, Model, tool
    from smolagents.models import get_clean_message_list, tool_role_conversions

    class MeteredModel(Model):
        def generate(self, messages: Any, stop_sequences: Any = None, *args: Any, **kwargs: Any) -> ChatMessage:
            cleaned = get_clean_message_list(messages, tool_role_conversions, flatten_messages_as_text=True)
            plain = [Message(role=MessageRole(m["role"]).value, content=m["content"]) for m in cleaned]
            return ChatMessage(MessageRole.ASSISTANT, meter.complete(plain, tuple(stop_sequences or ())).content)

    def agent(**options: Any) -> CodeAgent:
        return CodeAgent(
            [tool(function) for function in tools],
            MeteredModel(),
            max_steps=MOST_STEPS,
            additional_authorized_imports=_IMPORTS,
            max_print_outputs_length=_OUTPUT_SHOWN,
            verbosity_level=LogLevel.OFF,
            executor_kwargs={"timeout_seconds": _PEER_TIMEOUT},
            **options,
        )

    def has_the_type(answer: object, *args: object, **kwargs: object) -> bool:
        TypeAdapter(task.returns).validate_python(answer, strict=True)
        return True

    helpers = [agent(name="helper", description="Answers any question.")] if task.kind == "delegation" else []
    root = agent(managed_agents=helpers, final_answer_checks=[has_the_type] if task.returns else [])
    text, small = task.text, {}
    for name, value in _plain_inputs(task).items():
        if len(shown := repr(value)) <= _INPUT_SHOWN:
            small[name] = value
        else:
            root.state[name] = value
            text += f"\nThe variable `{name}` is a {type(value).__name__} that begins: {shown[:_INPUT_SHOWN]}"
    if task.returns:
        text += f"\nThe answer must be of type {type_name(task.returns)}."
    return root.run(text, additional_args=small)


def _plain_inputs(task: Task) -> dict[str, Any]:
    """The peers have no type for a history, so they get its texts as a list."""
    return {**task.inputs, **({"prev_history": list(task.earlier)} if task.earlier else {})}


HARNESSES = {"jaz-adapters": with_us, "CodeAgent": with_code_agent, "jaz-lang": with_jaz_lang}
PEER_MODULES = {"CodeAgent": "smolagents", "jaz-lang": "jaz"}


@dataclass(frozen=True)
class Attempt:
    kind: str
    task: str
    is_right: bool
    answer: str
    delegated: bool
    calls: int
    tokens: int
    cost: float | None
    """None if the model has no known price."""


def attempt(harness: str, task: Task, llm: BaseLLM, setting: Setting, halt: threading.Event | None = None) -> Attempt:
    """Once `halt` is set, no further model call starts."""
    shop, meter = Shop(), Meter(llm, halt)
    own_copy = replace(task, inputs=copy.deepcopy(task.inputs))
    try:
        answer = HARNESSES[harness](own_copy, shop.tools() if task.has_tools else [], meter, setting)
        # smolagents gives text as a subclass of str.
        is_right = task.is_right(str(answer) if isinstance(answer, str) else answer, shop)
    except Exception as error:
        answer, is_right = f"{type(error).__name__}: {error}", False
    if meter.failure:
        raise meter.failure
    costs = [reply.cost_usd for reply in meter.responses]
    return Attempt(
        task.kind,
        task.text,
        is_right,
        str(answer)[:200],
        delegated=meter.conversations > 1,
        calls=len(meter.responses),
        tokens=meter.tokens,
        cost=None if None in costs else sum(filter(None, costs)),
    )
