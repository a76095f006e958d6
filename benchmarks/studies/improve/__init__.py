"""Self-improvement: a meta-agent runs solvers in batches, reads how they failed, and teaches the next ones."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from jaz_adapters.exceptions import InputError
from jaz_adapters.hooks import Hook, IterationLimit, RecursionLimit, ValidateReturn
from jaz_adapters.hooks.base import Effects
from jaz_adapters.hooks.events import LLMQueryEnter, REPLExecExit
from jaz_adapters.skills import load_skills, save_skills

from ..hosts import Job
from ..plot import Plot
from ..report import Report, percent, spending, spending_note
from ..setting import Setting, UsageError, output_path, progress, whole_number
from . import chores, policy
from .course import Course

_TASK = """\
Teach solvers to pass tasks in apps whose quirks are undocumented. Only a solver can use the apps, and it gets one \
attempt. Run each batch like this, until next_batch() is empty:

jobs = next_batch()
results = invoke_all([dict(job, instructions=instructions, **skills) for job in jobs], return_exceptions=True)
print(*grade(), sep="\\n")

{reading} Before the next batch, add what you have learned to `instructions`, and put helper functions in the dict \
`skills` by name. A solver sees a skill's signature and docstring. A skill takes `apps` as an argument."""
_READING = (
    "A result is (answer, history), or an exception with a .history. Print the histories of those that failed, to "
    "see why."
)
_INSTRUCTIONS = "Do the task with `apps`. Then return"
_META_STEPS_PER_BATCH, _SOLVER_STEPS = 8, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--solver-model", metavar="MODEL", help="a cheaper model for the solvers; default: the same as --model")
    add("--batches", type=whole_number(1), default=5, metavar="N", help="default: %(default)s")
    add("--batch-size", type=whole_number(1), default=2 * chores.KINDS, metavar="N", help="default: %(default)s")
    add("--save", type=output_path, metavar="PATH", help="write the last batch's instructions and skills here")
    add("--load", type=Path, metavar="PATH", help="start from a saved file. It runs unguarded: read it first")


class _SolverSteps(Hook):
    """A step limit for the solvers alone."""

    covers_descendants = True
    _limit = IterationLimit(_SOLVER_STEPS)

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        return self._limit.on_llm_query_enter(event) if event.depth > 1 else []

    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        return self._limit.on_repl_exec_exit(event) if event.depth > 1 else []


def run(setting: Setting, options: argparse.Namespace) -> Report:
    solver_model = options.solver_model or setting.model
    if setting.is_scripted != (solver_model == "scripted"):
        raise UsageError("The scripted meta-agent and solver understand only each other. Use both, or neither.")
    skills: dict[str, Any] = load_skills(options.load) if options.load else {}
    returned = "(answer, __history__)" if setting.has_history else "your answer"
    instructions = skills.pop("instructions", f"{_INSTRUCTIONS} {returned}.")
    llm = setting.load_model(setting.model, policy.meta_agent)
    is_shared = solver_model == setting.model and not setting.is_scripted
    sub_llm = llm if is_shared else setting.load_model(solver_model, policy.solver)
    total, steps = options.batches * options.batch_size, _META_STEPS_PER_BATCH * (options.batches + 1)
    budget = setting.budget(calls=2 * (steps + _SOLVER_STEPS * total))
    with progress("improve", total) as advance:
        course = Course(chores.generate(setting.seed, options.batches, options.batch_size), advance)
        hooks = [budget, course, _SolverSteps(), RecursionLimit(max_depth=2), ValidateReturn(course.check_finished)]
        job = Job(
            _TASK.format(reading=_READING if setting.has_history else "Read the feedback."),
            llm,
            steps,
            [*hooks, *setting.ablation()],
            inputs={**course.tools(), "instructions": instructions, "skills": skills},
            sub_llm=sub_llm,
        )
        stopped = job.attempt(setting.host, budget)

    scores, names = course.scores, [str(number + 1) for number in range(len(course.scores))]
    learned = sorted(name for name, value in course.taught.items() if callable(value))
    notes = [
        f"Solvers: {solver_model}. Skills in the last batch: {', '.join(learned) or 'none'}.",
        spending_note(budget),
        "The apps are generated here. They are not AppWorld, and the scores do not compare with the paper's.",
    ]
    if options.save:
        notes.append(_save(options.save, course.taught))
    figures = {
        "first_batch": scores[0] if scores else None,
        "last_batch": scores[-1] if scores else None,
        "batches": scores,
        "batch_size": options.batch_size,
        "solver_model": solver_model,
        "skills": learned,
        **spending(budget),
    }
    rows = [(name, options.batch_size, percent(score)) for name, score in zip(names, scores, strict=True)]
    plot = Plot("Batch", "Tasks passed", names, {"solvers": scores})
    return Report(figures, [("Batch", "Tasks", "Passed"), *rows], plot, notes, stopped)


def _save(path: Path, taught: dict[str, object]) -> str:
    """One at a time, so that a skill which cannot be saved does not cost the others."""
    saved: dict[str, object] = {}
    needs, problems = list[str](), list[str]()
    for name, value in taught.items():
        try:
            needs = save_skills(path, **saved, **{name: value})
            saved[name] = value
        except (InputError, OSError) as error:
            problems.append(str(error))
    outcome = f"Saved in {path}. It holds model-written code: read it first." if saved else "Nothing was saved."
    return " ".join([outcome, *problems, *([f"Loading it needs {', '.join(needs)}."] if needs else [])])
