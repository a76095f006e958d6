"""An agent that pays invoices, and waits for a person before each large one.

Serve it with `langgraph dev` in this folder, then run `python client.py`. The server supplies the checkpointer.
It needs `pip install 'langgraph-cli[inmem]' 'langgraph-api[inmem]'`.
Set JAZ_MODEL to a LiteLLM id to use a real model. Without it the model is scripted.
"""

import os

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from jaz_adapters import repeatable
from jaz_adapters.llm import MockLLM
from langgraph_ext import invoke_node

APPROVAL_ABOVE = 1_000
INVOICES = {"A-1": 120, "A-2": 4_800, "A-3": 75, "A-4": 9_500}


@repeatable
def open_invoices() -> dict[str, int]:
    """The amount of each unpaid invoice, by its number."""
    return INVOICES


def pay(number: str) -> str:
    """Pay an invoice. Gives "paid" or "declined"."""
    amount = INVOICES[number]
    # A paused tool starts again from its first line, so it asks before it acts.
    if amount > APPROVAL_ABOVE and interrupt(f"Pay {amount:,} euros for {number}?") != "yes":
        return "declined"
    print(f"Transferred {amount:,} euros for {number}.", flush=True)
    return "paid"


def scripted(messages: list[dict[str, str]]) -> str:
    return "return ', '.join(f'{number} {pay(number)}' for number in open_invoices())"


solve = invoke_node(os.environ.get("JAZ_MODEL") or MockLLM(scripted), tools=[open_invoices, pay])
graph = StateGraph(MessagesState).add_node("solve", solve).add_edge(START, "solve").compile()
