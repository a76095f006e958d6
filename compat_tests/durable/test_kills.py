"""kill -9 at seeded random moments, and a resume in another process with another hash seed. The model is scripted.

JAZ_KILL_POINTS=200 runs the full test; it is shared between SQLite and PostgreSQL, sync and async.
"""

import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from ..langgraph.graphs import both_ways
from .savers import postgres_server, saver_at
from .worker import MODEL_CALLS, RESULT, TOOL_CALLS

POINTS = int(os.environ.get("JAZ_KILL_POINTS", 12))
WAYS = [("sqlite", False), ("postgres", True), ("sqlite", True), ("postgres", False)]
MOMENTS = 210
"""A run passes more than this many, so each of them kills."""


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    return str(tmp_path / "db") if request.param == "sqlite" else request.getfixturevalue("postgres")


@pytest.fixture(scope="module")
def machines():
    """Two interpreters that fork workers."""
    command, root = [sys.executable, "-m", "compat_tests.durable.worker"], Path(__file__).parents[2]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    first, second = (
        subprocess.Popen(command, cwd=root, env={**os.environ, "PYTHONHASHSEED": seed}, **pipes) for seed in "12"
    )
    with first, second:
        yield first, second


def run_on(machine, **job):
    print(json.dumps(job), file=machine.stdin, flush=True)
    return int(machine.stdout.readline())


def check(log, thread):
    events = [event[1:] for event in map(json.loads, log.read_text().splitlines()) if event[0] == thread]
    assert [event[1] for event in events if event[0] == "finished"][-1] == [RESULT, MODEL_CALLS]
    calls = Counter(tuple(event[1:]) for event in events if event[0] == "tool")
    assert list(calls.values()) == [1] * TOOL_CALLS
    nonces = [arguments for name, arguments in calls if name in ("reserve", "release")]
    assert nonces[0] == nonces[1]
    # Only a model call whose reply had not come back may be made again.
    answered = set()
    for kind, name, *_ in events:
        assert kind != "model" or name not in answered
        if kind == "reply":
            answered.add(name)
    assert len(answered) == MODEL_CALLS
    return Counter(event[0] for event in events)


@both_ways
@pytest.mark.timeout(30 * POINTS)
def test_a_run_killed_anywhere_ends_the_same_with_nothing_repeated_or_lost(machines, address, is_async, tmp_path):
    chance = random.Random(f"{address.startswith('postgres')} {is_async}")
    totals = Counter()
    for point in chance.sample(range(MOMENTS), POINTS // 4):
        thread, log = f"{is_async} {point}", tmp_path / f"{point}.log"
        job = {"address": address, "log": str(log), "threads": [thread], "is_async": is_async}
        # Half die a little after their moment, wherever that falls. The resumed run may be killed as well.
        delay = chance.choice([None, chance.uniform(0, 0.003)])
        assert run_on(machines[0], **job, kill_at=point, kill_after=delay) == -signal.SIGKILL
        second = run_on(machines[1], **job, kill_at=chance.randrange(2 * MOMENTS))
        assert second == 0 or (second == -signal.SIGKILL and run_on(machines[0], **job) == 0)
        totals += check(log, thread) + Counter(kills=1 + bool(second))
    print(dict(totals))


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("address", "is_async"), WAYS if POINTS > 12 else WAYS[:2], indirect=["address"])
def test_fifty_threads_start_on_one_worker_and_finish_on_another(machines, address, is_async, tmp_path):
    threads, log = [f"{is_async} of fifty {number}" for number in range(50)], tmp_path / "log"
    job = {"address": address, "log": str(log), "threads": threads, "is_async": is_async}
    assert run_on(machines[0], **job, kill_at=50 * MOMENTS // 2) == -signal.SIGKILL
    in_flight = {event[0] for event in map(json.loads, log.read_text().splitlines()) if event[1] == "model"}
    assert len(in_flight) > 25
    assert run_on(machines[1], **job) == 0
    for thread in threads:
        check(log, thread)
    with saver_at(address) as saver:
        config = {"configurable": {"thread_id": threads[0]}}
        assert any(saved.config["configurable"]["checkpoint_ns"].startswith("jaz:") for saved in saver.list(config))
        saver.delete_thread(threads[0])
        assert not list(saver.list(config))
