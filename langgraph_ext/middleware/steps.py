"""The agent's messages as steps: each is an AI message and the results of its tool calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from jaz_adapters import History, HistoryEntry

PYTHON = "python"


def history_of(messages: Iterable[BaseMessage]) -> History:
    """What the user said is the `prompt` of the step that follows it."""
    entries: list[HistoryEntry] = []
    said: list[str] = []
    for message in messages:
        if isinstance(message, AIMessage):
            entries.append(HistoryEntry(reply_of(message), prompt="\n\n".join(said)))
            said = []
        elif isinstance(message, ToolMessage) and entries:
            earlier = entries[-1].repl_output
            entries[-1] = replace(
                entries[-1], repl_output=f"{earlier}\n{message.text}" if earlier else str(message.text)
            )
        else:
            said.append(message.text)
    return History([*entries, HistoryEntry("", prompt="\n\n".join(said))] if said else entries)


def reply_of(message: AIMessage) -> str:
    return "\n".join(filter(None, [message.text, *map(_as_code, message.tool_calls)]))


def _as_code(call: ToolCall) -> str:
    if call["name"] == PYTHON and isinstance(code := call["args"].get("code"), str):
        return code
    return f"{call['name']}({', '.join(f'{name}={value!r}' for name, value in call['args'].items())})"


def task_of(messages: Sequence[BaseMessage]) -> str:
    return next((str(message.text) for message in reversed(messages) if message.type == "human"), "")


def next_python_call(messages: Sequence[BaseMessage]) -> ToolCall | None:
    """The first `python` call of the last AI message that has no result."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls = (call for call in message.tool_calls if call["name"] == PYTHON and call["id"] not in answered)
            return next(calls, None)
    return None


def not_run(call: ToolCall) -> ToolMessage:
    return ToolMessage("This code was not run to its end.", tool_call_id=call["id"], name=PYTHON, status="error")


def position_of(message_id: str | None, messages: Sequence[BaseMessage]) -> int | None:
    places = reversed(range(len(messages))) if message_id else ()
    return next((place for place in places if messages[place].id == message_id), None)


def first_in_view(cut: Sequence[str | None] | None, messages: Sequence[BaseMessage]) -> int:
    return position_of(cut[0], messages) or 0 if cut else 0
