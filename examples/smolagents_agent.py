"""A JazAgent that reads reviews in parallel children, with every step streamed as it finishes.

Set JAZ_MODEL to a LiteLLM id to use a real model, or pass any smolagents model. Without it the model is scripted.
"""

import os

from smolagents import ActionStep, FinalAnswerStep, LogLevel, tool

from jaz_adapters.hooks import BudgetPool
from jaz_adapters.llm import MockLLM
from smolagents_ext import JazAgent

REVIEWS = {"kettle": "Boils fast, and is quiet.", "lamp": "It broke in a week.", "mug": "Just the right size."}


@tool
def get_review(product: str) -> str:
    """Get a product's latest review.

    Args:
        product: The product's name.
    """
    return REVIEWS[product]


def script(messages):
    if "complaints" not in messages[1]["content"]:
        return "return 'broke' in get_review(product)"
    return (
        "calls = [dict(task='Is its review negative? Return a bool.', product=name) for name in products]\n"
        "final_answer([name for name, is_negative in zip(products, invoke_all(calls)) if is_negative])"
    )


budget = BudgetPool(calls_budget=30)
model = os.environ.get("JAZ_MODEL") or MockLLM(script)
agent = JazAgent(tools=[get_review], model=model, hooks=[budget], verbosity_level=LogLevel.OFF)

for event in agent.run("Which products have complaints?", additional_args={"products": list(REVIEWS)}, stream=True):
    if isinstance(event, ActionStep):
        print(f"step {event.step_number}: {event.observations}")
    elif isinstance(event, FinalAnswerStep):
        print("answer:", event.output)
print(budget)
