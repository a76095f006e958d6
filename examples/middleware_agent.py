"""An ordinary `create_agent` agent with one more line: it loops over a tool from code, and a person still approves.

Set JAZ_MODEL to provider/model, with LangChain's package for that provider installed. Without it the model is scripted.
"""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_ext import JazMiddleware


def list_invoices() -> list[dict]:
    """Every invoice, with its number, euros and days_late."""
    return [{"number": n, "euros": 20 + n % 90, "days_late": 45 if n % 2_000 == 7 else 0} for n in range(4_000)]


def pay(number: int) -> str:
    """Pay one invoice."""
    return f"receipt-{number}"


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def python(code: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": "python", "args": {"code": code}, "id": f"call_{len(code)}"}])


script = [
    python("late = [i for i in list_invoices() if i['days_late'] > 30]\nprint([pay(i['number']) for i in late])"),
    "I paid invoices 7 and 2007.",
    python("print(sum(i['euros'] for i in late))"),
    "They came to 74 euros.",
]
agent = create_agent(
    os.environ.get("JAZ_MODEL", "").replace("/", ":", 1) or Scripted(messages=iter(script)),
    [list_invoices, pay],
    middleware=[JazMiddleware(tools=["list_invoices", "pay"]), HumanInTheLoopMiddleware({"pay": True})],
    checkpointer=InMemorySaver(),
)

thread = {"configurable": {"thread_id": "accounts"}}
for question in ("Pay every invoice that is over 30 days late.", "What did those come to?"):
    state = agent.invoke({"messages": question}, thread)
    while "__interrupt__" in state:
        requests = state["__interrupt__"][0].value["action_requests"]
        print("Approving", *(f"{request['name']}({request['args']})" for request in requests))
        state = agent.invoke(Command(resume={"decisions": [{"type": "approve"}] * len(requests)}), thread)
    print(f"{question}\n  code printed: {state['messages'][-2].text.strip()}\n  {state['messages'][-1].text}")
