"""A thread that format 1 stored must resume in every later release. Never write the fixture again: add another.

`python -m compat_tests.durable.test_format FILE` stores one in the present format. Its model is scripted.
"""

import sqlite3
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import MessagesState

from jaz_adapters.exceptions import JournalError
from jaz_adapters.hooks import BudgetPool
from jaz_adapters.journal.records import VERSION, Past
from jaz_adapters.llm import LLMResponse
from langgraph_ext import invoke_node

from ..langgraph.graphs import asking
from ..scripted import Script
from .threads import Crash, Thread, approve, one_node


@dataclass
class Invoice:
    number: int
    due: datetime


class Basket:
    def __init__(self):
        self.items = []

    def put(self, item):
        self.items.append(item)
        return len(self.items)


def thread_in(connection, replies, is_first_process, budget):
    @tool
    def invoices(limit: int) -> tuple:
        """List invoices."""
        assert is_first_process
        rows = pd.DataFrame({"amount": np.array([1.5, 2.5])})
        return Invoice(2**70, datetime(2026, 1, 2, tzinfo=UTC)), {b"a"}, Decimal("0.10"), rows

    def shuffle(items):
        items.reverse()
        raise KeyError("half done")

    def send():
        raise Crash

    tools = [invoices, shuffle, send, approve, Basket().put]
    node = invoke_node(
        Script([LLMResponse(reply, 10, 1, cost_usd=0.5) for reply in replies]), tools=tools, hooks=[budget]
    )
    return Thread(one_node(node, SqliteSaver(connection), MessagesState))


def store(path):
    from compat_tests.durable.test_format import thread_in  # So that its classes are not those of __main__.

    replies = [
        "print('the first turn')\nreturn 'noted'",
        "import random, time\nfound, order = invoices(limit=1), [1, 2]\nprint(found[:3], random.random(), time.time())",
        "try: shuffle(order)\nexcept KeyError as error: print(error)\nput('tea')\nfirst = approve('first')",
        "skill = invoke(task='Write a skill.', factor=3)",
        "return lambda n: n * factor",
        "return invoke(task=task, kept=(*found[:3], float(found[3].amount.sum()), order, first), skill=skill, "
        "prev_history=prev_history + __history__)",
        "sent = send()",
    ]
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    thread = thread_in(connection, replies, True, BudgetPool())
    thread.run(asking("Remember this."))
    thread.run(asking("Now pay."))
    with pytest.raises(Crash):
        thread.resume("yes")
    thread.resume()
    Path(path).write_text("\n".join(connection.iterdump()) + "\n")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_thread_resumes(version):
    connection, budget = sqlite3.connect(":memory:", check_same_thread=False), BudgetPool()
    connection.executescript(Path(__file__).with_name(f"thread_format_{version}.sql").read_text())
    last = "return repr((kept, skill(2), sent, put('milk'), prev_history[0].repl_output, len(prev_history)))"
    state = thread_in(connection, [last], False, budget).resume({"result": "sent"})
    kept = Invoice(2**70, datetime(2026, 1, 2, tzinfo=UTC)), {b"a"}, Decimal("0.10"), 4.0, [2, 1], "yes"
    assert state["messages"][-1].content == repr((kept, 6, "sent", 2, "the first turn\n", 5))
    assert (budget.calls, budget.cost) == (7, 3.5)


@pytest.mark.parametrize(("batch", "message"), [(b'[99,"anything"]', "has format 99"), (b"[1,0,", "is damaged")])
def test_a_journal_that_cannot_be_read_says_why(batch, message):
    with pytest.raises(JournalError, match=message):
        Past([batch])


if __name__ == "__main__":
    store(sys.argv[1])
