"""Files that a kill left behind, and files that are no recording."""

import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaz_adapters.cli import main
from jaz_adapters.exceptions import TrajectoryError
from jaz_adapters.hooks import Hook, IterationLimit
from jaz_adapters.hooks.trajectory import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.hooks.trajectory import file as recording_file
from jaz_adapters.llm import MockLLM

from ..scripted import Script
from .runs import TREE_RESULT, double, no_model, replies, run, valid

STORED = Path(__file__).with_name("format_1.json")
KILLED = Path(__file__).with_name("format_1_killed.json")
journal_of = recording_file.journal_of

RESUMING = """
import sys, time
from jaz_adapters import configure, invoke
from jaz_adapters.hooks.trajectory import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.llm import MockLLM

def model(messages):
    print("call", flush=True)
    time.sleep(0.003)
    if "Task: leaf" in messages[1]["content"]:
        return "return n"
    return "total += invoke('leaf', n=len(__history__))\\ntotal" if len(messages) < 162 else "return total"

configure(llm=MockLLM(model))
print(invoke(TrajectoryReplay(sys.argv[1], missing_ok=True), TrajectoryRecorder(sys.argv[1]), task="root", total=0))
"""


def test_a_run_killed_again_and_again_repeats_only_the_calls_in_flight(path):
    chance, calls, kills = random.Random(0), 0, 4
    for _ in range(kills):
        with subprocess.Popen([sys.executable, "-c", RESUMING, path], stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(chance.randint(1, 30))]
            process.send_signal(signal.SIGKILL)
            calls += [*lines, *process.stdout].count("call\n")
        assert valid(path)["extra"]["title"] == "root"
        assert main(["view", str(path)]) == 0
    *lines, total = subprocess.check_output([sys.executable, "-c", RESUMING, path], text=True).split()
    assert int(total) == sum(range(80))
    assert 161 <= calls + len(lines) <= 161 + kills
    assert (len(replies(valid(path))), len(valid(path)["subagent_trajectories"])) == (81, 80)


def test_a_short_run_is_whole_and_valid_at_every_step(path):
    script = ["a = look()", "b = invoke('leaf', look=look)", "return look()", "return a, b, look()"]

    def look():
        root = valid(path)
        return len(replies(root)) + len(root.get("subagent_trajectories", []))

    assert run(Script(script), TrajectoryRecorder(path), look=look) == (1, 3, 4)


def test_a_long_run_is_valid_throughout_at_linear_cost(path, monkeypatch):
    monkeypatch.setattr(recording_file, "_ALLOWED_A_SECOND", 0)
    sizes, held = set(), []

    def model(messages):
        sizes.add(path.stat().st_size)
        if len(messages) % 500 == 0:
            held.append(len(replies(valid(path))) / (len(messages) / 2))
        return "print('x' * 500)" if len(messages) < 2_000 else "return 1"

    run(MockLLM(model), TrajectoryRecorder(path), IterationLimit(2_000))
    assert len(held) == 4 and min(held) > 0.7
    assert sum(sizes) < 6 * path.stat().st_size


class Snapshot(Hook):
    """The two files as a kill would leave them, just before the run ends."""

    def __init__(self, path):
        self.path = path

    def on_invoke_exit(self, event):
        self.document, self.journal = self.path.read_bytes(), journal_of(self.path).read_bytes()

    def restore(self):
        self.path.write_bytes(self.document)
        journal_of(self.path).write_bytes(self.journal)


def test_a_journal_torn_anywhere_replays_every_reply_that_it_holds_whole(path, only_the_journal):
    script, snapshot = ["print('é')", "print(2)", "return 3"], Snapshot(path)
    run(Script(script), snapshot, TrajectoryRecorder(path))
    snapshot.restore()
    for end in range(0, len(snapshot.journal), 29):
        journal_of(path).write_bytes(snapshot.journal[:end])
        records = snapshot.journal[: end + 1].split(b"\x1e")
        whole = sum(b'"source": "agent"' in record and record.endswith(b"\n") for record in records)
        replay = TrajectoryReplay(path)
        assert run(Script(script[whole:]), replay) == 3
        assert replay.replayed == whole


@pytest.mark.parametrize("roots", [1, 2, 4])
def test_a_kill_while_the_journal_is_folded_in_loses_and_repeats_nothing(path, only_the_journal, roots):
    recorder, snapshot = TrajectoryRecorder(path), Snapshot(path)
    for n in range(roots):
        run(Script([f"return 'é{n}'"]), snapshot, recorder, n=n)
    after = path.read_bytes()
    snapshot.restore()
    torn = range(0, len(after), 211) if roots > 2 else ()  # Only a further root is written in place.
    for state in [snapshot.document, *(after[:end] + snapshot.document[end:] for end in torn), after]:
        path.write_bytes(state)
        with TrajectoryReplay(path):
            assert [run(no_model(), n=n) for n in range(roots)] == [f"é{n}" for n in range(roots)]
            assert run(Script(["return 'live'"]), n=roots - 1) == "live"


def test_a_killed_run_is_moved_aside_with_its_journal(path, only_the_journal):
    snapshot = Snapshot(path)
    run(Script(["return 'killed'"]), snapshot, TrajectoryRecorder(path))
    snapshot.restore()
    run(Script(["return 'new'"]), TrajectoryRecorder(path))
    assert [run(no_model(), TrajectoryReplay(file)) for file in (path.with_stem("run.1"), path)] == ["killed", "new"]


def test_a_damaged_journal_is_named(path):
    path.write_bytes(KILLED.read_bytes())
    journal_of(path).write_bytes(journal_of(KILLED).read_bytes().replace(b'"step": {', b'"step": ', 1))
    with pytest.raises(TrajectoryError, match="record 2 of its journal"):
        TrajectoryReplay(path)


def test_the_stored_journal_of_the_first_format_still_replays():
    replay = TrajectoryReplay(KILLED)
    assert run(Script(["return sum(parts), len(prev_history)"]), replay, double=double) == TREE_RESULT
    assert replay.replayed == 6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_replays(path, encoding):
    path.write_text(json.dumps(valid(STORED), indent=2, sort_keys=True), encoding=encoding, newline="\r\n")
    assert run(no_model(), TrajectoryReplay(path), double=double) == TREE_RESULT


def edited(change):
    document = valid(STORED)
    change(document)
    return json.dumps(document).encode()


BAD_FILES = {
    "No such file": lambda: None,
    "is empty": lambda: b"\n",
    "not UTF-8": lambda: b"\x89PNG\r\n\x1a\n\xff",
    "not one JSON document": lambda: b"name,total\na,1\n",
    "not an ATIF trajectory": lambda: b"[1, 2]",
    "nested too deeply": lambda: b"[" * 200_000,
    "cut short": lambda: STORED.read_bytes()[:3000],
    "the agent 'other'": lambda: edited(lambda d: d["agent"].update(name="other")),
    "has format 2": lambda: edited(lambda d: d["extra"].update(format=2)),
    "its version": lambda: edited(lambda d: d.pop("extra")),
    "steps.2.message": lambda: edited(lambda d: d["steps"][2].update(message=None)),
    "step 3 is missing": lambda: edited(lambda d: d["steps"].pop(2)),
    "does not start with its inputs": lambda: edited(lambda d: d["subagent_trajectories"][0].update(steps=[])),
    "two trajectories": lambda: edited(lambda d: d["subagent_trajectories"].append(d["subagent_trajectories"][0])),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_damaged_or_foreign_file_gets_a_message_that_names_the_cause(path, cause, capsys):
    if content := BAD_FILES[cause]():
        path.write_bytes(content)
    with pytest.raises(TrajectoryError, match=cause):
        TrajectoryReplay(path)
    assert main(["view", str(path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and str(path) in line
    assert not path.with_suffix(".html").exists()
