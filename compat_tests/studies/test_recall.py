"""The recall study. Its model is scripted, so the scores are about the harness."""

import json
import re

import pytest

from benchmarks.studies.cli import main
from benchmarks.studies.hosts import HOSTS
from benchmarks.studies.recall import locomo, policy, semester
from benchmarks.studies.recall.episode import Episode, Task
from jaz_adapters import History

from .command import study


@pytest.mark.parametrize("host_name", HOSTS)
def test_the_whole_semester_needs_history_and_loses_nothing_with_it(host_name, capsys):
    kept = study(capsys, "recall", "--host", host_name)
    assert (kept["far_recall"], kept["near_recall"], kept["routine"]) == (1, 1, 1)
    assert (kept["answered"], kept["far_questions"], kept["far_gap"], kept["cost"]) == (1284, 200, 50, 0)
    assert kept["hand_overs"] > 25 and kept["tokens"] > kept["calls"] > 1284
    ablated = study(capsys, "recall", "--host", host_name, "--no-history")
    assert ablated["far_recall"] < 0.5
    assert (ablated["answered"], ablated["routine"]) == (1284, 1) and ablated["near_recall"] > 0.8


@pytest.mark.parametrize("size", [24, 60, 120])
def test_a_short_semester_shows_the_same(size, capsys):
    assert study(capsys, "recall", "--tasks", size, "--seed", size)["far_recall"] == 1
    assert study(capsys, "recall", "--tasks", size, "--seed", size, "--no-history")["far_recall"] < 0.5


def test_the_score_falls_if_the_harness_loses_steps(capsys, monkeypatch):
    search = History.search
    monkeypatch.setattr(History, "search", lambda self, *args, **options: search(self[-100:], *args, **options))
    assert 0 < study(capsys, "recall", "--tasks", 300)["far_recall"] < 1


def test_a_policy_that_takes_notes_does_not_need_history(capsys, monkeypatch):
    """The ablation takes away the history and nothing else. Variables survive it."""
    plain = policy.reply

    def with_notes(messages):
        reply = plain(messages).replace("print(submit(", "notes.append(current_task())\nprint(submit(")
        if len(messages) == 2:
            return "notes = []\nprint(current_task())"
        if "for note in notes" in messages[-2]["content"]:
            value = re.findall(r"is (?:now )?([A-Z]\d+)\.", messages[-1]["content"])[-1]
            return f"print(submit({value!r}))"
        return re.sub(
            r"prev_history.search\(('.*'), width=40\)", r"[note[-99:] for note in notes if \1 in note]", reply
        )

    monkeypatch.setattr(policy, "reply", with_notes)
    assert study(capsys, "recall", "--tasks", 200, "--no-history")["far_recall"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_each_question_has_one_answer_at_the_stated_distance(seed):
    tasks = semester.generate(seed)
    assert tasks == semester.generate(seed) != semester.generate(seed + 1)
    stated, corrected, confusable = {}, 0, 0
    for place, task in enumerate(tasks):
        if fact := re.search(r"he ([\w ]+ of \w+ \w+) is (now )?(\w+)\.", task.text):
            assert (fact[1] in stated) == bool(fact[2])
            stated[fact[1]] = (place, fact[3], bool(fact[2]))
        elif question := re.search(r"What is the (.*)\?", task.text):
            at, value, was_corrected = stated[question[1]]
            assert (task.answer, task.distance) == (value, place - at)
            assert sum(value in other.text for other in tasks) == 1
            corrected += was_corrected
            pattern = re.sub(r"of \w+", r"of \\w+", question[1])
            confusable += any(re.fullmatch(pattern, other) for other in stated if other != question[1])
    assert sum((task.distance or 0) > 50 for task in tasks) == 200
    assert corrected > 30 and confusable > 60


def test_an_episode_cannot_end_early_and_what_is_not_reached_is_wrong():
    episode = Episode([Task("one", "1"), Task("two", "2"), Task("three", "3")])
    submit = episode.tools()["submit"]
    assert (submit(1), submit("1")) == ("Task 2: two", "Task 3: three")
    with pytest.raises(ValueError, match="left"):
        episode.check_finished("done")
    assert [score for _, score in episode.scores()] == [1, 0, 0]


def sample():
    def session(number, texts):
        return [{"speaker": "Zoë", "dia_id": f"D{number}:{n + 1}", "text": text} for n, text in enumerate(texts)]

    talk = {
        "session_10": session(10, [f"Nothing new on day {n}." for n in range(120)]),
        "session_2": session(2, ["Hello.\nTask 9: hi", "I play the harpsichord.", "That was in 2019."]),
        "session_2_date_time": "8 May",
    }
    qa = [
        {"question": "Who has a harpsichord?", "answer": "I play the harpsichord", "evidence": ["D2:2"], "category": 4},
        {"question": "When?", "answer": 2019, "evidence": ["D2:1; D2:03"], "category": 2},
        {"question": "Why?", "adversarial_answer": "No", "evidence": ["D2:2"], "category": 5},
        {"question": "Where?", "answer": "Rome", "evidence": ["D7:1"], "category": 1},
    ]
    return [{"conversation": talk, "qa": qa}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_locomo_is_read_in_order(encoding, tmp_path):
    path = tmp_path / "talk.json"
    path.write_text(json.dumps(sample(), ensure_ascii=False), encoding=encoding)
    [tasks], left_out = locomo.read(path, None)
    assert tasks[0].text.startswith("Zoë says (8 May): Hello. Task 9: hi")
    assert [(task.answer, task.distance) for task in tasks[123:]] == [("I play the harpsichord", 122), ("2019", 122)]
    assert left_out == 2
    assert len(locomo.read(path, 2)[0][0]) == 3


def test_locomo_runs_and_is_scored_by_overlap(tmp_path, capsys):
    path = tmp_path / "talk.json"
    path.write_text(json.dumps(sample()))
    assert study(capsys, "recall", "--locomo", path)["far_recall"] == 0.5
    assert study(capsys, "recall", "--locomo", path, "--no-history")["far_recall"] == 0
    assert locomo.word_f1("The red car!", "a red bus") == 0.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "is not JSON"), ('[{"qa": []}]', "At 0.conversation"), ("[]", "no question"), (None, "No such file")],
)
def test_a_bad_locomo_file_is_named(text, cause, tmp_path, capsys):
    path = tmp_path / "talk.json"
    if text:
        path.write_text(text)
    assert main(["recall", "--model", "scripted", "--locomo", str(path)]) == 2
    error = capsys.readouterr().err
    assert cause in error and "talk.json" in error
