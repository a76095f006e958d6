"""Far recall: one long run through a small window, with questions about what left the window long ago."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from jaz_adapters.hooks import Hook, ValidateReturn
from jaz_adapters.hooks.events import InvokeExit
from jaz_adapters.text import plural

from ..hosts import Job
from ..plot import Plot
from ..report import Report, percent, share, spending, spending_note
from ..setting import Setting, progress, whole_number
from . import locomo, policy, semester
from .episode import Episode, Task

_TASK = (
    "Work through the tasks in order, until none is left. Start with print(current_task()). Read each task, then "
    'answer it with print(submit("...")), which shows the next one. Give only the value that is asked for. '
    "Some tasks ask about something from much earlier, and the latest correction counts."
)
_STEPS_PER_TASK = 5
_BANDS = (3, 25, 50, 100, 200, 400, 800)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tasks", type=whole_number(10), metavar="N", help="default: 1284; with --locomo, turns of each conversation")
    add("--locomo", type=Path, metavar="PATH", help="run the conversations of a LoCoMo file instead")
    add("--window", type=whole_number(1), metavar="TOKENS", help="default: 4000, and less for under 100 tasks")


class _HandOvers(Hook):
    count = 0

    def on_invoke_exit(self, event: InvokeExit) -> None:
        self.count += event.handed_over


def run(setting: Setting, options: argparse.Namespace) -> Report:
    if options.locomo:
        task_lists, left_out = locomo.read(options.locomo, options.tasks)
        about = f"LoCoMo, scored by word F1. Questions left out, with no answer or no evidence in reach: {left_out:,}."
    else:
        task_lists = [semester.generate(setting.seed, options.tasks or semester.SIZE)]
        about = "The semester is generated here. It is not StuLife, and the scores do not compare with the paper's."
    gap = semester.far_gap(max(map(len, task_lists)))
    window = options.window or _window_for(gap)
    llm = setting.load_model(setting.model, policy.reply, window)
    total = sum(map(len, task_lists))
    budget, hand_overs = setting.budget(calls=2 * _steps(total)), _HandOvers()
    stopped = None
    with progress("recall", total) as advance:
        episodes = [Episode(tasks, advance) for tasks in task_lists]
        for episode in episodes:
            hooks = [budget, hand_overs, ValidateReturn(episode.check_finished), *setting.ablation()]
            job = Job(_TASK, llm, _steps(len(episode.tasks)), hooks, shared=episode.tools())
            if stopped := job.attempt(setting.host, budget):
                break

    scores = [scored for episode in episodes for scored in episode.scores()]
    far, near = _between(scores, gap, total), _between(scores, 0, gap)
    routine = [score for task, score in scores if task.distance is None]
    answered = sum(len(episode.answers) for episode in episodes)
    figures = {
        "far_recall": share(far),
        "near_recall": share(near),
        "routine": share(routine),
        "far_questions": len(far),
        "far_gap": gap,
        "tasks": total,
        "answered": answered,
        "window": window,
        "hand_overs": hand_overs.count,
        **spending(budget),
    }
    kinds = {f"Far recall (over {gap} tasks back)": far, "Near recall": near, "Routine": routine}
    table = [("Tasks", "Count", "Score"), *((name, len(of), percent(share(of))) for name, of in kinds.items() if of)]
    progress_note = (
        f"Answered {answered:,} of {total:,} tasks, with {plural(hand_overs.count, 'hand-over')} in a window of "
        f"{window:,} tokens.{' A task that was not reached scores 0.' if answered < total else ''}"
    )
    return Report(figures, table, _plot(scores, total), [progress_note, spending_note(budget), about], stopped)


def _window_for(gap: int) -> int:
    """Room for the fixed prompt and fewer than `gap` tasks, so that a far fact has left the window."""
    return max(800 + 64 * gap, 1_500)


def _steps(tasks: int) -> int:
    return _STEPS_PER_TASK * tasks + 10


def _between(scores: Sequence[tuple[Task, float]], above: int, up_to: int) -> list[float]:
    return [score for task, score in scores if task.distance is not None and above < task.distance <= up_to]


def _plot(scores: Sequence[tuple[Task, float]], total: int) -> Plot:
    edges = [0, *(edge for edge in _BANDS if edge < total), total]
    bands = {f"{low + 1}-{high}": _between(scores, low, high) for low, high in pairwise(edges)}
    shares = {f"{name} ({len(band)})": share(band) for name, band in bands.items() if band}
    return Plot("Tasks since the fact (questions)", "Score", list(shares), {"recall": list(shares.values())})
