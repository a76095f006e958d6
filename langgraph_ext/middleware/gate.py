"""A tool call from code meets the agent's other middleware, as a call from the model would.

It is shown to every `after_model` hook as an AI message of its own, and then run inside every `wrap_tool_call`. That
happens in place, so the message never enters the thread, and the graph takes no step for it.
"""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.graph.message import add_messages
from langgraph.types import Command

from jaz_adapters.context import current

from ..private import Write, updates_of, with_state_access
from . import native
from .agent import Agent
from .changes import NOTE, Change, Changes
from .draft import Draft
from .private import EDITS_KEY

_FOR_ONE_CALL = ("jump_to", EDITS_KEY)
_WITHHELD = "The agent's middleware did not let this call run."
_ENDED = "The agent's run was ended."


class Gate:
    """For one `python` call, and all its children."""

    def __init__(self, agent: Agent, state: Mapping[str, Any], config: RunnableConfig, changes: Changes) -> None:
        self._agent = agent
        self._config = config
        self._lock = threading.RLock()
        self.draft = Draft(state, agent.channels)
        self.remarks: list[str] = []
        self.ending: str | None = None
        self.error: Exception | None = None
        """What an `after_model` hook raised."""
        self._changes = changes
        for change in changes.made.values():
            self._apply(change)

    def call(self, tool: BaseTool, arguments: dict[str, Any]) -> Any:
        lane = current().lane
        call_id = f"call_{lane.journal.name_for(lane.key) if lane else uuid.uuid4().hex}"
        call = ToolCall(type="tool_call", id=call_id, name=tool.name, args=arguments)
        with self._lock:  # Or parallel children would all find a limit not yet reached.
            if self.ending is not None:
                raise ToolException(self.ending)
            draft, exchange = self._review(call)
        if answer := _answer_to(call_id, exchange):
            return _value_of(answer, native.Original(), tool)[0]
        asking = next((message for message in reversed(exchange) if isinstance(message, AIMessage)), AIMessage(""))
        is_still_asked = [one["id"] for one in asking.tool_calls] == [call_id]
        if not is_still_asked or draft.state.get("jump_to") in ("model", "end"):
            raise ToolException(self.ending or asking.text or _WITHHELD)
        return self._execute(tool, asking, draft.branch())

    def _review(self, call: ToolCall) -> tuple[Draft, list[BaseMessage]]:
        name = f"{NOTE}{call['id']} reviewed"
        draft = self.draft.branch()
        # A call that paused after its review comes here again, and must not find itself counted.
        if earlier := self._changes.made.get(name):
            replaced = {key for key, _ in earlier.writes if not draft.has_reducer(key)}
            draft.state = {key: value for key, value in draft.state.items() if key not in replaced} | earlier.before
        before, thread = dict(draft.state), draft.state["messages"]
        exchange: list[Any] = [AIMessage("", tool_calls=[call], id=call["id"])]
        for reviewer in self._agent.reviewers:
            draft.state["messages"] = [*thread, *exchange]
            for key, value in _writes_of(self._run_reviewer(reviewer, draft)):
                if key == "messages":
                    exchange = _changed(exchange, value, thread)
                else:
                    draft.write([(key, value)])
            if draft.state.get("jump_to"):
                break
        draft.state["messages"] = thread
        ending = None
        if draft.state.get("jump_to") == "end":
            ending = next((str(one.text) for one in reversed(exchange) if isinstance(one, AIMessage)), "") or _ENDED
        if not earlier:
            self._record(name, draft.writes, before, ending=ending)
        return draft, exchange

    def _run_reviewer(self, reviewer: Runnable[Any, Any], draft: Draft) -> Any:
        try:
            return self._run(reviewer, draft)
        except GraphBubbleUp:
            raise
        except Exception as error:  # It would have ended the graph's run, so code may not catch it.
            self.error = self.error or error
            if run := current().run:
                run.halt(error)
            raise

    def _execute(self, tool: BaseTool, asking: AIMessage, draft: Draft) -> Any:
        call_id, before = asking.tool_calls[0]["id"], dict(draft.state)
        draft.state["messages"] = [*draft.state["messages"], asking]
        answer, remark, outputs = None, "", []
        try:
            with native.noting() as original:
                result = self._run(self._agent.tool_node, draft)
            outputs = result if isinstance(result, list) else [result]
            for key, value in (write for output in outputs for write in _writes_of(output)):
                if key == "messages":
                    messages = _as_messages(value)
                    answer = _answer_to(call_id, messages) or answer
                    value = [one for one in messages if one is not answer and one.id != asking.id]
                if key != "messages" or value:
                    draft.write([(key, value)])
            if any(isinstance(output, Command) and (output.goto or output.graph) for output in outputs):
                raise ToolException(
                    f"{tool.name} ran, but from code it cannot send the graph elsewhere. Call it directly."
                )
            if answer is None:
                return None
            value, remark = _value_of(answer, original, tool)
            return value
        finally:
            if outputs:
                self._record(f"{NOTE}{call_id} ran", draft.writes, before, remark=remark)

    def _run(self, node: Runnable[Any, Any], draft: Draft) -> Any:
        config = with_state_access(
            var_child_runnable_config.get() or self._config,
            self._agent.channels,
            draft.state.get,
            lambda write: draft.write([write]),
        )
        token = var_child_runnable_config.set(config)
        try:
            run = current().run
            if run is not None and run.callers_loop():
                return run.wait_for(node.ainvoke(dict(draft.state), config))
            return node.invoke(dict(draft.state), config)
        finally:
            var_child_runnable_config.reset(token)

    def _record(
        self, name: str, writes: list[Write], before: Mapping[str, Any], *, remark: str = "", ending: str | None = None
    ) -> None:
        writes = [(key, value) for key, value in writes if key not in _FOR_ONE_CALL]
        if not (writes or remark or ending):
            return
        with self._lock:
            replaced = {key: before[key] for key, _ in writes if key in before and not self.draft.has_reducer(key)}
            change = Change(len(self._changes.made), writes, replaced, remark, ending)
            self._changes.add(name, change, self.draft)
            self._apply(change)

    def _apply(self, change: Change) -> None:
        self.draft.write(change.writes)
        self.remarks += filter(None, [change.remark])
        self.ending = self.ending or change.ending


def _answer_to(call_id: str | None, messages: Iterable[BaseMessage]) -> ToolMessage | None:
    return next((one for one in messages if isinstance(one, ToolMessage) and one.tool_call_id == call_id), None)


def _value_of(answer: ToolMessage, original: native.Original, tool: BaseTool) -> tuple[Any, str]:
    if answer.status == "error":
        raise ToolException(answer.text)
    return original.after(answer, has_artifact=tool.response_format == "content_and_artifact")


def _writes_of(update: Any) -> Iterable[Write]:
    return updates_of(update if isinstance(update, Command) else Command(update=update))


def _as_messages(value: Any) -> list[Any]:
    return convert_to_messages(value if isinstance(value, list) else [value])


def _changed(exchange: list[Any], update: Any, thread: Iterable[BaseMessage]) -> list[Any]:
    """A hook may hand back the whole thread. Only what it does to the call and after it counts."""
    earlier = {message.id for message in thread}
    ours = [message for message in _as_messages(update) if message.id is None or message.id not in earlier]
    return list(add_messages(exchange, ours))
