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
from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.trajectory import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.hooks.trajectory import file as recording_file

from ..scripted import Script
from .runs import TREE_RESULT, double, no_model, replies, run, valid

STORED = Path(__file__).with_name("format_1.json")
KILLED = Path(__file__).with_name("format_1_killed.json")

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
    chance, calls, kills = random.Random(0), 0, 6
    for _ in range(kills):
        with subprocess.Popen([sys.executable, "-c", RESUMING, path], stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(chance.randint(1, 12))]
            process.send_signal(signal.SIGKILL)
            calls += [*lines, *process.stdout].count("call\n")
        assert main(["view", str(path)]) == 0
    *lines, total = subprocess.check_output([sys.executable, "-c", RESUMING, path], text=True).split()
    assert int(total) == sum(range(80))
    assert 161 <= calls + len(lines) <= 161 + kills
    assert (len(replies(valid(path))), len(valid(path)["subagent_trajectories"])) == (81, 80)


def test_a_journal_torn_anywhere_replays_every_reply_that_it_holds_whole(path):
    class Snapshot(Hook):
        def on_invoke_exit(self, event):
            self.content = path.read_bytes()

    script, snapshot = ["print('é')", "print(2)", "return 3"], Snapshot()
    run(Script(script), snapshot, TrajectoryRecorder(path))
    content = snapshot.content
    for end in range(content.index(b"\x1e"), len(content), 29):
        path.write_bytes(content[:end])
        whole = sum(
            b'"source": "agent"' in record and record.endswith(b"\n") for record in content[: end + 1].split(b"\x1e")
        )
        replay = TrajectoryReplay(path)
        assert run(Script(script[whole:]), replay) == 3
        assert replay.replayed == whole


def test_a_kill_while_a_further_root_is_folded_in_loses_nothing(path, monkeypatch):
    recorder, seen, make_record = TrajectoryRecorder(path), [], recording_file._record

    def spy(change):
        seen[:] = path.read_bytes(), change, make_record(change)
        return seen[2]

    monkeypatch.setattr(recording_file, "_record", spy)
    for n in range(3):
        run(Script([f"return 'é{n}'"]), recorder, n=n)
    before, change, record = seen
    start, patch = change["overwrite_from"], change["text"].encode()
    announced = before.ljust(start + len(patch)) + record
    states = [announced[:end] for end in range(len(before), len(announced), 211)]
    states += [announced[:start] + patch[:n] + announced[start + n :] for n in (*range(0, len(patch), 211), len(patch))]
    for state in states:
        path.write_bytes(state)
        with TrajectoryReplay(path):
            assert [run(no_model(), n=n) for n in range(3)] == ["é0", "é1", "é2"]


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
    "of its journal": lambda: KILLED.read_bytes().replace(b'"step": {', b'"step": ', 1),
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
