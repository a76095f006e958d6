"""Recording and replaying a durable run that pauses, and a run whose code is in a worker."""

import shutil

import pytest

from jaz_adapters import ConfigOverride
from jaz_adapters.hooks import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.repl import IsolatedREPL

from ..durable.threads import Invoking
from ..scripted import Script
from .runs import TREE, TREE_RESULT, double, no_model, paid, replies, run, valid

PAUSING = {
    "root": ["a = invoke('leaf')", "return invoke(task='rest', a=a, approve=approve)"],
    "rest": ["b = invoke('asker', approve=approve)\nprint(b)", "return a, b"],
    "asker": ["answer = approve()\nprint(answer)", "return answer"],
    "leaf": "return 1",
}


@pytest.fixture(params=["one hook", "a hook for each attempt"])
def hooks(request):
    def maker(make):
        one = make()
        return lambda: [one if request.param == "one hook" else make()]

    return maker


def test_a_resumed_run_is_one_trajectory_with_each_cost_once(path, hooks):
    thread = Invoking(paid(PAUSING), hooks=hooks(lambda: TrajectoryRecorder(path)))
    thread.start()
    assert valid(path)["extra"]["end"]["status"] == "paused"
    assert "outcome" not in replies(valid(path))[-1]["extra"]
    thread.resume("yes")
    root = valid(path)
    assert root["extra"]["end"]["text"] == "(1, 'yes')"
    assert [step["extra"]["outcome"] for step in replies(root)] == ["continued", "handed_over", "continued", "returned"]
    assert [child["extra"]["end"]["text"] for child in root["subagent_trajectories"]] == ["1", "yes"]
    assert root["final_metrics"]["total_cost_usd"] == 0.25 * len(thread.llm.requests) == 1.75
    assert list(path.parent.iterdir()) == [path]


def test_a_replay_goes_on_after_a_pause(path, hooks):
    Invoking(paid(PAUSING), hooks=lambda: [TrajectoryRecorder(path)]).through_a_pause()
    thread = Invoking(Script([]), hooks=hooks(lambda: TrajectoryReplay(path, live=False)))
    assert thread.through_a_pause() == (1, "yes")


def test_a_resumed_run_does_not_join_another_runs_file(path):
    first, second = (Invoking(paid(PAUSING), hooks=lambda: [TrajectoryRecorder(path)]) for _ in range(2))
    first.start()
    second.start()
    first.resume("yes")
    assert len(replies(valid(path))) == 4
    assert valid(path.with_stem("run.2"))["extra"]["end"]["status"] == "paused"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="IsolatedREPL needs bubblewrap")
def test_a_run_in_a_worker_records_and_replays_in_either_repl(path):
    with ConfigOverride(repl=IsolatedREPL()):
        assert run(paid(TREE), TrajectoryRecorder(path), double=double) == TREE_RESULT
        assert run(no_model(), TrajectoryReplay(path, live=False), double=double) == TREE_RESULT
    assert [replies(child)[0]["extra"]["tools"] for child in valid(path)["subagent_trajectories"]] == [
        {"double": 1}
    ] * 3
    assert run(no_model(), TrajectoryReplay(path, live=False), double=double) == TREE_RESULT
