"""The agent's own model call: fitted into the window, and passed through the door so that hooks count it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command

from jaz_adapters import ConfigOverride
from jaz_adapters.api import drive
from jaz_adapters.exceptions import WindowTooSmallError
from jaz_adapters.invocation import Invocation
from jaz_adapters.llm import BaseLLM, LLMResponse, Message
from jaz_adapters.llm.errors import is_overflow
from jaz_adapters.repl.base import Door, Session, StepResult
from jaz_adapters.request import make_request
from jaz_adapters.text import BYTES_PER_TOKEN, size_of
from jaz_adapters.transcript import Transcript
from jaz_adapters.window import Window

from ..durable import journalled
from ..llm import LangChainLLM, to_langchain, to_response
from ..stream import SPEAKS
from .fitting import Fitted
from .groups import Grouper, group_of
from .recent import Recent
from .state import FORMAT, MEMORY, Memory, memory_of, new_ticket
from .steps import reply_of, task_of
from .turn import NOTES_ONLY, TurnHooks

Handler = Callable[[ModelRequest[Any]], ModelResponse[Any]]


class ModelCalls:
    def __init__(self, hooks: TurnHooks) -> None:
        self._hooks = hooks
        self._grouper = Grouper()
        # By identity. Each value holds its object, so that no other can come to have the same id.
        self._models: Recent[LangChainLLM] = Recent(32)
        self._tool_sizes: Recent[tuple[object, int]] = Recent(1_024)
        # By the id of the reply. With no checkpointer, the state forgets these at the end of each run.
        self._left_off: Recent[Memory] = Recent(10_000)

    def llm_for(self, model: Any) -> BaseLLM:
        """The same each time, because it remembers a window that it has learned."""
        llm = self._models.get(id(model)) or LangChainLLM(model)
        self._models.put(id(model), llm)
        return llm

    def make(self, request: ModelRequest[Any], handler: Handler) -> ExtendedModelResponse[Any]:
        memory, llm = memory_of(request.state), self.llm_for(request.model)
        if "answered" not in memory:
            memory = self._left_off.get(_last_reply_id(request.messages)) or memory
        # The graph itself stores the reply, so this needs no journal.
        with journalled(None), self._hooks.carried(request.state, {SPEAKS: True}) as (context, turn):
            arguments = (*self._hooks.hooks, ConfigOverride(llm=llm), NOTES_ONLY)
            call = make_request(arguments, {"task": task_of(request.messages)}, context)
            with Invocation(call, drive, session=_NoREPL(), step_limit=0, first_step=turn["steps"]) as invocation:
                response, changes = self._ask(invocation, llm, request, handler, memory)
        turn["steps"] += 1
        if reply_id := _last_reply_id(response.result):
            self._left_off.put(reply_id, changes)
        calls_tools = any(isinstance(reply, AIMessage) and reply.tool_calls for reply in response.result)
        update = {**changes, "turn": turn, "format": FORMAT, "ticket": new_ticket() if calls_tools else None}
        return ExtendedModelResponse(response, Command(update={MEMORY: update}))

    def _ask(
        self, invocation: Invocation, llm: BaseLLM, request: ModelRequest[Any], handler: Handler, memory: Memory
    ) -> tuple[ModelResponse[Any], Memory]:
        if instructions := invocation.view.transcript.messages[-1]["content"]:
            request = request.override(system_message=_extended(request.system_message, instructions))
        window = invocation.view.window
        system = [request.system_message] if request.system_message else []
        window.fixed_size = sum(size_of(part.text) for part in system) + sum(map(self._size_of_tool, request.tools))
        if answered := memory.get("answered"):
            window.answered(*answered)

        def fit() -> Fitted:
            return Fitted(request, memory.get("cut"), window, llm, self._grouper)

        fitted = fit()
        while True:
            try:
                response, counted = _query(invocation, request, handler, system, fitted)
            except Exception as error:
                if invocation.run.error is not None or not is_overflow(error):
                    raise
                fitted = _smaller(fitted, fit, window, error)
            else:
                window.answered(fitted.size, counted)
                return response, Memory(cut=fitted.cut, answered=[fitted.size, counted or 0])

    def _size_of_tool(self, tool: Any) -> int:
        if (known := self._tool_sizes.get(id(tool))) is None:
            schema = tool if isinstance(tool, dict) else convert_to_openai_tool(tool)
            self._tool_sizes.put(id(tool), known := (tool, len(json.dumps(schema, default=str))))
        return known[1]


def _query(
    invocation: Invocation, request: ModelRequest[Any], handler: Handler, system: Sequence[BaseMessage], fitted: Fitted
) -> tuple[ModelResponse[Any], int | None]:
    transcript = _Request(system, fitted)
    with invocation.side_query("step", transcript) as query:
        if query.response is not None:
            response: ModelResponse[Any] = ModelResponse([AIMessage(query.response.content or "")])
        else:
            added = to_langchain([*transcript.added, *query.extra])
            messages: list[Any] = [*fitted.messages, *map(_as_note, added)]
            response = handler(request.override(messages=messages))
            query.response = _as_counted(response)
    invocation.result = query.response.content
    return response, query.response.prompt_tokens


def _smaller(refused: Fitted, fit: Callable[[], Fitted], window: Window, overflow: Exception) -> Fitted:
    window.overflowed(refused.size, overflow)
    if (fitted := fit()).size < refused.size:
        return fitted
    raise WindowTooSmallError(
        "The model's context window is too small: the instructions, the tools and the last message alone take about "
        f"{fitted.size // BYTES_PER_TOKEN:,} tokens. Use a model with a larger window, fewer tools or a shorter prompt."
    ) from overflow


def _last_reply_id(messages: Sequence[BaseMessage]) -> str | None:
    return next((message.id for message in reversed(messages) if message.type == "ai"), None)


def _as_counted(response: ModelResponse[Any]) -> LLMResponse:
    reply = next((message for message in response.result if isinstance(message, AIMessage)), None) or AIMessage("")
    return replace(to_response(reply), content=reply_of(reply))


def _as_note(added: BaseMessage) -> BaseMessage:
    """Some providers take a system message only at the start."""
    return HumanMessage(added.content) if isinstance(added, SystemMessage) else added


def _extended(system: SystemMessage | None, text: str) -> SystemMessage:
    if system is None or isinstance(system.content, str):
        return SystemMessage(f"{system.content}\n\n{text}" if system else text)
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": text}]})


class _Request(Transcript):
    """The agent's request as hooks read it. What they add goes with this request alone."""

    def __init__(self, system: Sequence[BaseMessage], fitted: Fitted) -> None:
        super().__init__()
        self.messages = [*group_of(system).lines, *fitted.lines] if system else list(fitted.lines)
        self.size = fitted.size
        self.added: list[Message] = []

    def add(self, note: Message) -> None:
        self.messages.append(note)
        self.added.append(note)


class _NoREPL(Session):
    """A model call runs no code, and should not start a REPL's thread or process."""

    def bind(self, variables: Mapping[str, object]) -> None: ...
    def unbind(self, names: Iterable[str]) -> None: ...
    def allow_delegation(self, allowed: bool) -> None: ...
    def start(self) -> None: ...
    def release(self) -> None: ...

    def successor(self, *args: Any) -> Session:
        return self

    def names(self) -> list[str]:
        return []

    def execute(self, code: str, door: Door) -> StepResult:
        raise NotImplementedError
