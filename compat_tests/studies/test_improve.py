"""The improve study. Its models are scripted, so the scores are about the harness."""

import pytest

from benchmarks.studies.hosts import HOSTS
from benchmarks.studies.improve import chores, policy
from jaz_adapters.skills import load_skills

from .command import study


@pytest.mark.parametrize("host_name", HOSTS)
def test_solvers_improve_and_a_later_run_starts_where_this_one_ended(host_name, tmp_path, capsys):
    path = tmp_path / "learned.py"
    first = study(capsys, "improve", "--host", host_name, "--batches", 3, "--save", path)
    assert (first["first_batch"], first["last_batch"]) == (1 / 6, 1)
    saved = path.read_text()
    later = study(capsys, "improve", "--host", host_name, "--batches", 1, "--load", path, "--save", path)
    assert later["first_batch"] == 1 and path.read_text() == saved


@pytest.mark.parametrize("seed", range(1, 5))
def test_each_seeds_own_quirks_are_learned(seed, capsys):
    assert study(capsys, "improve", "--seed", seed, "--batches", 2, "--batch-size", 6)["batches"] == [1 / 6, 1]


def test_what_is_saved_is_tied_to_the_quirks_that_it_learned(tmp_path, capsys):
    quirks = [chores.generate(seed, 1, 1)[0][0].state.quirks for seed in (0, 1)]
    assert quirks[0].hours_ahead != quirks[1].hours_ahead
    study(capsys, "improve", "--batches", 2, "--save", tmp_path / "learned.py")
    assert study(capsys, "improve", "--seed", 1, "--batches", 1, "--load", tmp_path / "learned.py")["first_batch"] < 1


def test_a_skill_that_cannot_be_saved_does_not_cost_the_others(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(policy, "_cures", lambda seen: ["skills.update(odd=iter([]), twice=lambda n: 2 * n)"])
    result = study(capsys, "improve", "--batches", 1, "--batch-size", 1, "--save", tmp_path / "learned.py")
    assert any("Cannot save odd" in note for note in result["notes"])
    assert list(load_skills(tmp_path / "learned.py")) == ["instructions", "twice"]


def test_without_history_only_the_feedback_teaches(capsys):
    result = study(capsys, "improve", "--batches", 3, "--no-history")
    assert (result["last_batch"], result["skills"]) == (4 / 6, ["to_dollars", "to_units"])


def test_without_teaching_no_batch_is_easier(capsys, monkeypatch):
    monkeypatch.setattr(policy, "_cures", lambda seen: [])
    assert study(capsys, "improve", "--batches", 3)["batches"] == [1 / 6] * 3


@pytest.mark.parametrize("host_name", HOSTS)
def test_solvers_have_neither_the_meta_agents_tools_nor_invoke(host_name, capsys, monkeypatch):
    solver, refusals = policy.solver, []

    def prying(messages):
        if len(messages) == 2:
            return "print([name for name in ('grade', 'next_batch', 'invoke', 'apps') if name in globals()])"
        refusals.append(messages[3]["content"])
        return solver(messages[:2] + messages[4:])

    monkeypatch.setattr(policy, "solver", prying)
    study(capsys, "improve", "--host", host_name, "--batches", 1, "--batch-size", 2)
    assert refusals and all("['apps']" in shown for shown in refusals)


def test_the_meta_agent_can_neither_do_a_task_itself_nor_retry_it(capsys, monkeypatch):
    steps = [
        "[job] = next_batch()\njob['apps'].notes.write(job['task'].split(\"'\")[1])",
        "invoke(task='Do nothing.', apps=job['apps'])\nprint(invoke_all([job], return_exceptions=True))",
        "return 'too early'",
        "return grade()",
    ]
    shown = []

    def meta_agent(messages):
        shown.append(messages[-1]["content"])
        return steps[len(shown) - 1]

    monkeypatch.setattr(policy, "meta_agent", meta_agent)
    assert study(capsys, "improve", "--batches", 1, "--batch-size", 1)["batches"] == [0]
    assert "Only the first solver" in shown[1] and "Only the first solver" in shown[2] and "not graded" in shown[3]


@pytest.mark.parametrize("host_name", HOSTS)
def test_a_solver_that_never_ends_fails_its_task_and_no_more(host_name, capsys, monkeypatch):
    monkeypatch.setattr(policy, "solver", lambda messages: "pass")
    result = study(capsys, "improve", "--host", host_name, "--batches", 1, "--batch-size", 2)
    assert (result["batches"], result["calls"]) == ([0], 2 + 2 * 10)
