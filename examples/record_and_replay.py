"""Record a run, replay it with no model call, and write it as a page to browse.

    python examples/record_and_replay.py [FOLDER]

Set JAZ_MODEL to a LiteLLM model id to use a real model. Without it, the model is a script.
"""

import os
import sys
import tempfile
from pathlib import Path

from jaz_adapters import configure, invoke
from jaz_adapters.hooks import BudgetPool, TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.llm import MockLLM
from jaz_adapters.viewer import write_page

SALES = {"north": [120, 80, 45], "south": [300, 15], "west": [60, 60, 60]}


def sales(region: str) -> list[int]:
    """The region's sales, in dollars."""
    return SALES[region]


def scripted_model(messages):
    if "Task: Add up" in messages[1]["content"]:
        return "return sum(sales(region))"
    if len(messages) == 2:
        return "totals = invoke_all([dict(task='Add up the sales.', region=r, sales=sales) for r in regions])\ntotals"
    return "return regions[totals.index(max(totals))]"


def best_region(*hooks):
    return invoke(*hooks, task="Which region sold the most?", regions=list(SALES), sales=sales)


def main(folder: Path) -> None:
    model = os.environ.get("JAZ_MODEL")
    print(f"Model: {model or 'scripted'}")
    configure(llm=model or MockLLM(scripted_model))
    path = folder / "run.json"

    spent = BudgetPool()
    print("Recorded:", best_region(TrajectoryRecorder(path), spent), spent)

    # The recorded code runs again, and so does `sales`.
    spent = BudgetPool()
    print("Replayed:", best_region(TrajectoryReplay(path), spent), spent)

    print("Open", write_page(path))  # The same as: jaz-adapters view run.json


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp()))
