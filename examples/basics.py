"""A typed result from a large input, with a tool, parallel children and a budget.

Set JAZ_MODEL to a LiteLLM id to use a real model. Without it the model is scripted.
"""

import os
from dataclasses import dataclass

from jaz_adapters import configure, invoke, scope
from jaz_adapters.hooks import BudgetPool, ReturnType
from jaz_adapters.llm import MockLLM


@dataclass
class Report:
    complaints: int
    refund: float


def price_of(product: str) -> float:
    """What one product costs, in euros."""
    return {"kettle": 30.0, "lamp": 45.0}[product]


def scripted(messages):
    if "Task: Is this a complaint?" in messages[1]["content"]:
        return "return 'broke' in text"
    return (
        "written = [review for review in reviews if review['text']]\n"
        "verdicts = invoke_all([dict(task='Is this a complaint?', text=review['text']) for review in written])\n"
        "unhappy = [review for review, verdict in zip(written, verdicts) if verdict]\n"
        "return Report(len(unhappy), sum(price_of(review['product']) for review in unhappy))"
    )


reviews = [{"product": "lamp", "text": ""}] * 100_000 + [
    {"product": "kettle", "text": "It broke within a week."},
    {"product": "lamp", "text": "Bright, and easy to put up."},
]

configure(llm=os.environ.get("JAZ_MODEL") or MockLLM(scripted))
with scope(price_of=price_of), BudgetPool(calls_budget=30) as budget:
    report = invoke(
        ReturnType(Report), task="Count the complaints, and add up their products' prices.", reviews=reviews
    )
print(report, budget)
