"""Self-improvement in short: a meta-agent reads why its solvers fail, writes a skill, and a later run loads it.

Set JAZ_MODEL to a LiteLLM id to use a real model, and JAZ_SOLVER_MODEL for cheaper solvers. Without them both are
scripted. The whole study is `python -m benchmarks.studies improve`.
"""

import os
import sys
import tempfile
from pathlib import Path

from jaz_adapters import ConfigOverride, configure, invoke, scope
from jaz_adapters.hooks import BudgetPool, RecursionLimit, ReturnType
from jaz_adapters.llm import MockLLM
from jaz_adapters.skills import load_skills, save_skills

STOCK = {"bolts": 7, "nuts": 11, "pins": 5, "rivets": 9, "screws": 8}
batches = iter([["bolts", "nuts"], ["pins", "rivets"]])


def list_boxes(part: str, page: int = 1) -> dict:
    """The boxes that hold a part."""
    return {"boxes": list(range(STOCK[part]))[3 * page - 3 : 3 * page], "more": 3 * page < STOCK[part]}


def next_batch() -> list[dict]:
    """Inputs for solvers. Empty at the end."""
    return [{"task": "How many boxes hold `part`?", "part": part} for part in next(batches, [])]


def grade(part: str, answer: int) -> bool:
    """Whether a solver's answer is right."""
    print(f"{part}: {answer} is {'right' if answer == STOCK[part] else 'wrong'}")
    return answer == STOCK[part]


RUN_BATCH = """
jobs = next_batch()
if not jobs:
    return dict(skills, instructions=instructions)
results = invoke_all([dict(job, instructions=instructions, **skills) for job in jobs])
for job, (answer, history) in zip(jobs, results):
    if not grade(job["part"], answer):
        print(history)
"""
WRITE_SKILL = '''
def all_boxes(part: str, page: int = 1) -> list:
    """The boxes on every page."""
    found = list_boxes(part, page)
    return found["boxes"] + (all_boxes(part, page + 1) if found["more"] else [])
skills["all_boxes"] = all_boxes
'''


def scripted_meta_agent(messages):
    if len(messages) == 2:
        return "instructions, skills = 'Return (answer, __history__).', {}" + RUN_BATCH
    return (WRITE_SKILL if "'more': True" in messages[-1]["content"] else "") + RUN_BATCH


def scripted_solver(messages):
    if "def all_boxes" in messages[1]["content"]:
        return "return len(all_boxes(part)), __history__"
    return "found = list_boxes(part)\nprint(found)\nreturn len(found['boxes']), __history__"


model = os.environ.get("JAZ_MODEL")
print(f"Model: {model or 'a script, which tests the harness only'}")
configure(llm=os.environ.get("JAZ_SOLVER_MODEL", model) if model else MockLLM(scripted_solver))

# What is in scope reaches the solvers. The inputs, and the positional model, are the meta-agent's alone.
with scope(list_boxes=list_boxes), BudgetPool(calls_budget=80), RecursionLimit(max_depth=2):
    learned = invoke(
        ConfigOverride(llm=model or MockLLM(scripted_meta_agent)),
        ReturnType(dict),
        task="Run each batch through solvers with invoke_all, with `instructions` to return (answer, __history__). "
        "Grade them, read the histories of those that fail, and give the next ones better instructions and helper "
        "functions. At the end, return a dict of the instructions and those functions by name.",
        next_batch=next_batch,
        grade=grade,
    )

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "learned.py")
    save_skills(path, **learned)
    print(path.read_text(encoding="utf-8"))
    if model:
        sys.exit()  # Loading runs the file unguarded, so a real model's code is for you to read first.
    with scope(list_boxes=list_boxes):
        skills = load_skills(path, list_boxes=list_boxes)
        answer, _ = invoke(task="How many boxes hold `part`?", part="screws", **skills)
    grade("screws", answer)
