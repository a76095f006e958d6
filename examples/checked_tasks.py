"""Checked tasks in short: score a model on work whose answers you know, and count what it spent.

Set JAZ_MODEL to a LiteLLM id to use a real model. Without it the model is scripted.
The whole study is `python -m benchmarks.studies tasks`.
"""

import os

from jaz_adapters import configure, invoke
from jaz_adapters.exceptions import IterationLimitExhaustedError
from jaz_adapters.hooks import BudgetPool, IterationLimit, ReturnType
from jaz_adapters.llm import MockLLM


def get_price(item: str) -> float:
    """The price of one item."""
    return {"lamp": 34.5, "desk": 210.0}[item]


TASKS = [
    ("What do two of 'lamp' cost?", {"get_price": get_price}, 69.0),
    ("How many of `numbers` divide by 7?", {"numbers": list(range(1, 700_001))}, 100_000),
]
SCRIPT = ["return 2 * get_price('lamp')", "return sum(number % 7 == 0 for number in numbers)"]

model = os.environ.get("JAZ_MODEL")
configure(llm=model or MockLLM(SCRIPT))
print(f"Model: {model or 'a script, which tests the harness only'}")
with BudgetPool(calls_budget=20) as budget:
    for task, inputs, expected in TASKS:
        try:
            answer = invoke(ReturnType(type(expected)), IterationLimit(4), task=task, **inputs)
        except IterationLimitExhaustedError:
            answer = None
        print(f"{task} {answer!r}: {'right' if answer == expected else 'wrong'}")
print(f"{budget.calls} calls, {budget.tokens:,} tokens")
