"""A thread that format 1 stored, paused inside its second step. Every later release must be able to finish it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ext import JazMiddleware

from .agents import KINDS, Model, obedient, outputs

STORED = Path(__file__).with_name("format_1.sql")


def chat_on(database, pay):
    middleware = [
        JazMiddleware(tools=["pay"]),
        ToolCallLimitMiddleware(tool_name="pay", thread_limit=3),
        HumanInTheLoopMiddleware({"pay": {"allowed_decisions": ["approve"], "when": is_large}}),
    ]
    return KINDS[0](Model(obedient, child="return pay(1)"), [pay], middleware, checkpointer=SqliteSaver(database))


def is_large(request):
    return request.tool_call["args"]["amount"] > 10


def test_a_stored_thread_can_be_finished(pay, paid):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.executescript(STORED.read_text())
        chat = chat_on(database, pay)
        # It ran `first = invoke(task='a')`, and then `first, pay(2), pay(30)`.
        state = chat.decide({"type": "approve"})
        assert outputs(state)[-1] == "({'paid': (1,)}, {'paid': (2,)}, {'paid': (30,)})"
        assert "limit exceeded" in chat.run("pay(4)")
    assert paid == [30]
