"""Each invoke, model call, step and tool call as a LangChain run under its true parent.

The open run is kept in LangChain's own context variable, so LangChain's models and tools nest under it by themselves.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import Token
from typing import Any

from langchain_core.callbacks import CallbackManager
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import get_callback_manager_for_config, patch_config, var_child_runnable_config
from langchain_core.tools import BaseTool

from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import (
    TRACED,
    InvokeEnter,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    ToolCallEnter,
    ToolCallExit,
)
from jaz_adapters.llm import LLMResponse
from jaz_adapters.protocol.preview import brief
from jaz_adapters.repl import Returned
from jaz_adapters.text import cut_middle

from .langfuse_handler import langfuse_handlers
from .llm import NO_STREAM, LangChainLLM, to_langchain

_MOST_TEXT = 20_000


class CallbackBridge(Hook):
    covers_descendants = True

    def __init__(self) -> None:
        self._open: dict[object, tuple[Any, Token[Any] | None]] = {}

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        manager = _manager()
        # A tracing hook already sends this invoke to Langfuse, and its handler would send it again.
        event.call.state[self] = set_aside = langfuse_handlers(manager) if event.call.state.get(TRACED) else []
        for handler in set_aside:
            manager.remove_handler(handler)
        about = {"jaz_invoke_id": event.invoke_id, "jaz_depth": event.depth, "jaz_hand_overs": event.call.hand_overs}
        manager.add_metadata(about)
        self._nest(event.call, manager.on_chain_start(None, _shown_all(event.inputs), name="invoke"), about)

    def on_invoke_exit(self, event: InvokeExit) -> None:
        run = self._close(event.call)
        if event.error is not None:
            run.on_chain_error(event.error)
        else:
            run.on_chain_end({"handed_over": True} if event.handed_over else {"result": _shown(event.value)})

    def on_repl_exec_enter(self, event: REPLExecEnter) -> None:
        children = self._nest(event, _manager().on_chain_start(None, {"code": event.code}, name="step"))
        # As inheritable only, a handler that was set aside misses a tool's own run but sees those inside it.
        children.inheritable_handlers += event.call.state[self]

    def on_repl_exec_exit(self, event: REPLExecExit) -> None:
        run = self._close(event.enter)
        outputs = {"output": _shown(event.entry.repl_output)}
        if (error := event.entry.repl_exception) is not None:
            run.on_chain_error(error, outputs=outputs)
        else:
            run.on_chain_end(
                outputs | ({"result": _shown(event.outcome.value)} if isinstance(event.outcome, Returned) else {})
            )

    def on_llm_call(self, event: LLMQueryEnter) -> None:
        llm = event.call.llm
        if isinstance(llm, LangChainLLM):
            return
        manager, name = _manager(), type(llm).__name__
        manager.add_tags([NO_STREAM], inherit=False)
        manager.add_metadata({"ls_model_name": llm.model or name, "ls_model_type": "chat"}, inherit=False)
        (run,) = manager.on_chat_model_start(
            {"id": ["jaz_adapters", name], "name": name},
            [to_langchain(event.messages)],
            name=name,
            invocation_params={"model": llm.model or name},
        )
        self._open[event] = run, None

    def on_llm_query_exit(self, event: LLMQueryExit) -> None:
        if event.enter not in self._open:
            return
        run = self._close(event.enter)
        if event.response is None:
            run.on_llm_error(event.error)
        else:
            run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=_as_message(event.response, event))]]))

    def on_tool_call_enter(self, event: ToolCallEnter) -> None:
        if not isinstance(event.tool.original, BaseTool):
            inputs = _shown_all({**{f"arg{n}": value for n, value in enumerate(event.args)}, **event.kwargs})
            self._nest(
                event, _manager().on_tool_start({"name": event.name}, str(inputs), name=event.name, inputs=inputs)
            )

    def on_tool_call_exit(self, event: ToolCallExit) -> None:
        if event.enter not in self._open:
            return
        run = self._close(event.enter)
        if event.error is not None:
            run.on_tool_error(event.error)
        else:
            run.on_tool_end(_shown(event.result), name=event.name)

    def _nest(self, key: object, run: Any, metadata: Mapping[str, Any] | None = None) -> CallbackManager:
        children: CallbackManager = run.get_child()
        config = patch_config(var_child_runnable_config.get(), callbacks=children)
        config["metadata"] = {**config.get("metadata", {}), **(metadata or {})}
        self._open[key] = run, var_child_runnable_config.set(config)
        return children

    def _close(self, key: object) -> Any:
        run, token = self._open.pop(key)
        if token is not None:
            var_child_runnable_config.reset(token)
        return run


def _manager() -> CallbackManager:
    return get_callback_manager_for_config(var_child_runnable_config.get() or {})


def _shown(value: object) -> object:
    """Handlers serialise what they are given, so a large or live object goes as a preview."""
    if isinstance(value, str):
        return cut_middle(value, _MOST_TEXT)
    return value if isinstance(value, bool | float | None) or _is_small_int(value) else brief(value, 2_000)


def _is_small_int(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() < 64


def _shown_all(values: Mapping[str, object]) -> dict[str, object]:
    return {name: _shown(value) for name, value in values.items()}


def _as_message(response: LLMResponse, event: LLMQueryExit) -> AIMessage:
    message = AIMessage(response.content or "", response_metadata={"model_name": event.call.llm.model})
    if event.sent and response.prompt_tokens is not None:
        tokens_in, tokens_out = response.prompt_tokens, response.completion_tokens or 0
        message.usage_metadata = {
            "input_tokens": tokens_in,
            "output_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
            "input_token_details": {"cache_read": response.cached_tokens or 0},
        }
    return message
