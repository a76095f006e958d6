"""`invoke_node` in an ordinary graph, with its steps streamed as they finish.

Set JAZ_MODEL to a LiteLLM id to use a real model, or pass any LangChain chat model. Without it the model is scripted.
"""

import os

from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_ext import invoke_node


class State(MessagesState):
    orders: list[dict]
    billing_key: str


@tool
def exchange_rate(currency: str) -> float:
    """How many euros one unit of a currency is worth."""
    return {"USD": 0.9, "EUR": 1.0}[currency]


scripted = FakeListChatModel(
    responses=[
        "print(orders[0])",
        "total = sum(order['amount'] * exchange_rate(order['currency']) for order in orders)\n"
        "return f'The orders come to {total:.2f} euros.'",
    ]
)

# `billing_key` is not among the input keys, so the model never has it.
solve = invoke_node(os.environ.get("JAZ_MODEL") or scripted, tools=[exchange_rate], input_keys=["orders"])
graph = StateGraph(State).add_node("solve", solve).add_edge(START, "solve").compile()

state = {
    "messages": [("user", "What do the orders come to, in euros?")],
    "orders": [{"amount": 100, "currency": "USD"}, {"amount": 10, "currency": "EUR"}],
    "billing_key": "not for the model",
}
for mode, event in graph.stream(state, stream_mode=["custom", "messages"]):
    if mode == "messages":
        print(event[0].text)
    elif event["type"] == "jaz.step":
        print(f"step {event['step']} at depth {event['depth']} printed {event['output']!r}")
