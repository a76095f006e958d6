"""examples/approval_server, in process and under `langgraph dev`. Its model is scripted."""

import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from ..langgraph.graphs import asking
from .threads import Thread

EXAMPLE = Path(__file__).parents[2] / "examples" / "approval_server"
OUTCOME = "A-1 paid, A-2 paid, A-3 paid, A-4 declined"


def transfers(output):
    return [output.count(f"euros for A-{number}.") for number in range(1, 5)]


def test_the_graph(capsys):
    thread = Thread(runpy.run_path(str(EXAMPLE / "payables.py"))["graph"].builder.compile(InMemorySaver()))
    thread.run(asking("Pay the invoices."))
    thread.resume("yes")
    assert thread.resume("no")["messages"][-1].content == OUTCOME
    assert transfers(capsys.readouterr().out) == [1, 1, 1, 0]


@pytest.fixture
def dev_server(tmp_path):
    if not (program := os.environ.get("JAZ_LANGGRAPH_CLI") or shutil.which("langgraph")):
        pytest.skip("Install langgraph-cli[inmem] and langgraph-api[inmem], or set JAZ_LANGGRAPH_CLI to a `langgraph`.")
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path / "log"
    command = [program, "dev", "--no-browser", "--no-reload", "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, start_new_session=True)
    try:
        while True:
            assert server.poll() is None, log.read_text()
            try:
                httpx.get(f"{url}/ok").raise_for_status()
                break
            except httpx.HTTPError:
                time.sleep(0.2)
        yield url, log
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_approvals_over_http(dev_server):
    url, log = dev_server
    command = [sys.executable, EXAMPLE / "client.py", url]
    done = subprocess.run(command, input="yes\nno\n", capture_output=True, text=True)
    assert done.stdout == f"Pay 4,800 euros for A-2? Pay 9,500 euros for A-4? {OUTCOME}\n", (
        done.stderr + log.read_text()
    )
    assert transfers(log.read_text()) == [1, 1, 1, 0]
    (thread,) = httpx.post(f"{url}/threads/search", json={}).json()
    history = httpx.post(f"{url}/threads/{thread['thread_id']}/history", json={"limit": 10}).json()
    assert [state["next"] for state in history] == [[], ["solve"], ["__start__"]]
    assert thread["values"]["messages"][-1]["content"] == OUTCOME
