"""Far recall in short: read 300 messages through a small window, then answer from two of the early ones.

Set JAZ_MODEL to a LiteLLM id to use a real model. Without it the model is scripted.
The whole study is `python -m benchmarks.studies recall`.
"""

import os
import re

from jaz_adapters import configure, invoke, scope
from jaz_adapters.hooks import BudgetPool, CodeActAblation, IterationLimit
from jaz_adapters.llm import LiteLLM, MockLLM

WINDOW = 3_000
MESSAGES = [f"Reminder {n}: lecture {n} is in room {n % 17}, and its reading is on the shelf." for n in range(300)]
MESSAGES[3] = "Your bicycle lock's code is 4471."
MESSAGES[40] = "Correction: your bicycle lock's code is 9035."


def inbox():
    pages = iter("\n".join(MESSAGES[start : start + 10]) for start in range(0, len(MESSAGES), 10))

    def next_page() -> str:
        """The next ten messages. After the last come further orders."""
        return next(pages, "That was all. Return the code of your bicycle lock.")

    return next_page


def scripted(messages):
    if "prev_history.search" in messages[-2]["content"] and len(messages) > 2:
        codes = re.findall(r"code is (\d+)", messages[-1]["content"])
        return f"return {codes[-1] if codes else 'unknown'!r}"
    if "That was all" in messages[-1]["content"]:
        return "print(prev_history.search('bicycle', width=40))"
    return "print(next_page())"


model = os.environ.get("JAZ_MODEL")
configure(llm=LiteLLM(model, max_input_tokens=WINDOW) if model else MockLLM(scripted, max_input_tokens=WINDOW))
print(f"Model: {model or 'a script, which tests the harness only'}")
for label, hooks in (("With history", []), ("Without", [CodeActAblation()])):
    with scope(next_page=inbox()), BudgetPool(calls_budget=100):
        answer = invoke(IterationLimit(80), *hooks, task="Read your inbox with print(next_page()), a page a step.")
    print(f"{label}: {answer}")
