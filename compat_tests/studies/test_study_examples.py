"""The studies' examples give the answers that they are there to show."""

import json
import subprocess
import sys
from pathlib import Path

from .test_recall import sample

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed(name, *arguments):
    return subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, check=True
    ).stdout.decode()


def test_far_recall_finds_the_correction_only_with_history():
    assert printed("far_recall.py").endswith("With history: 9035\nWithout: unknown\n")


def test_self_improvement_goes_from_wrong_to_right():
    verdicts = [
        line.split()[-1] for line in printed("self_improvement.py").splitlines() if line.endswith(("right", "wrong"))
    ]
    assert verdicts == ["wrong", "wrong", "right", "right", "right"]


def test_a_long_conversation_keeps_its_start_and_every_turn(tmp_path):
    output = printed("long_conversation.py")
    assert "named her Pepper" in output and "400 of 400" in output and "\n0 hand-overs" not in output
    path = tmp_path / "talk.json"
    path.write_text(json.dumps(sample()))
    output = printed("long_conversation.py", path)
    assert "That was in 2019." in output and "123 of 123" in output


def test_checked_tasks_are_scored():
    assert printed("checked_tasks.py").count(": right") == 2
