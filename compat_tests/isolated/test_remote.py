"""JazAgent through smolagents' remote executors, against a real Jupyter kernel gateway on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest
import requests
import smolagents.agents
from smolagents import CodeAgent, FinalAnswerTool, LogLevel, tool
from smolagents.monitoring import AgentLogger
from smolagents.remote_executors import RemotePythonExecutor, _create_kernel_http, _websocket_run_code_raise_errors
from websocket import create_connection

from jaz_adapters.exceptions import ConfigurationError
from smolagents_ext import JazAgent, retrofit

from ..scripted import Script, ScriptedSmolModel
from .running import CRASH, descendants, eventually

PLACE = "import os\nplace = os.environ.get('JAZ_TEST_PLACE')\n"
# As in a fresh container, which has neither this package nor its dependencies.
BARE = "import sys\nsys.path[:] = [p for p in sys.path if p.startswith(sys.base_prefix) and 'site-packages' not in p]"


class GatewayExecutor(RemotePythonExecutor):
    """smolagents' DockerExecutor without the container."""

    def __init__(self, address, kernel):
        super().__init__([], AgentLogger(LogLevel.OFF))
        self.url = f"ws://{address}/api/kernels/{kernel}/channels"
        self.cleanups = 0

    def run_code_raise_errors(self, code):
        with closing(create_connection(self.url)) as connection:
            return _websocket_run_code_raise_errors(code, connection, self.logger, self.allow_pickle)

    def install_packages(self, additional_imports):
        return additional_imports

    def cleanup(self):
        self.cleanups += 1


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    home = tmp_path_factory.mktemp("gateway")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [f"--KernelGatewayApp.{option}" for option in ("ip=127.0.0.1", f"port={port}", "port_retries=0")]
    environment = {"HOME": str(home), "JAZ_TEST_PLACE": "kernel", "PATH": os.path.dirname(sys.executable)}
    command = [sys.executable, "-m", "kernel_gateway", *options]
    process = subprocess.Popen(command, env=environment, cwd=home, stderr=subprocess.DEVNULL)

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        assert eventually(is_listening) or eventually(is_listening)
        address = f"127.0.0.1:{port}"
        kernel = _create_kernel_http(f"http://{address}/api/kernels", AgentLogger(LogLevel.OFF))
        GatewayExecutor(address, kernel).run_code_raise_errors(BARE)
        yield address, kernel, process.pid
        requests.delete(f"http://{address}/api/kernels/{kernel}")
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def remote(gateway):
    return GatewayExecutor(*gateway[:2])


def options_for(script, tools=()):
    llm = script if isinstance(script, Script) else Script(script)
    return {"tools": list(tools), "model": ScriptedSmolModel(llm), "verbosity_level": LogLevel.OFF}


@tool
def place_of_tool(greeting: str) -> str:
    """Say where tools run.

    Args:
        greeting: What to say first.
    """
    import os

    return f"{greeting} {os.environ.get('JAZ_TEST_PLACE')}"


def test_all_code_runs_remotely_with_children_skills_and_tail_calls(gateway, remote):
    root = (
        PLACE + "def double(n): return 2 * n\nfound = invoke_all([dict(task='child', f=double, n=n) for n in (1, 2)])"
    )
    hand_over = "return invoke(task='successor', found=[place, *found], prev_history=__history__)"
    llm = Script(
        {
            "root": [root, hand_over],
            "child": PLACE + "final_answer((place, f(n)))",
            "successor": PLACE + "final_answer((found, place, len(prev_history)))",
        }
    )
    before = descendants(gateway[2])
    with JazAgent(**options_for(llm), executor=remote) as agent:
        assert agent.run("root") == (["kernel", ("kernel", 2), ("kernel", 4)], "kernel", 2)
        assert descendants(gateway[2]) - before
    assert len(llm.requests) == 5
    assert remote.cleanups == 1
    assert eventually(lambda: descendants(gateway[2]) <= before)


def test_smolagents_tools_run_remotely_and_plain_functions_on_the_host(remote):
    def place_of_function():
        return os.getpid()

    script = ["final_answer((place_of_tool('hello'), place_of_function()))"] * 2
    with JazAgent(**options_for(script, [place_of_tool, place_of_function]), executor=remote) as agent:
        assert agent.run("Go.") == ("hello kernel", os.getpid())
        assert list(agent.run("Again.", stream=True))[-1].output == ("hello kernel", os.getpid())


def test_variables_last_between_runs_and_through_a_crash(remote, monkeypatch):
    monkeypatch.setattr("jaz_adapters.repl.isolated.kernel._MOST_AT_ONCE", 100_000)
    script = ["kept = len(blob)", CRASH, "final_answer(0)", "final_answer((kept, blob[:-1]))"]
    blob = os.urandom(150_000)
    with JazAgent(**options_for(script), executor=remote) as agent:
        agent.run("Go.", additional_args={"blob": blob})
        assert "crashed" in str(agent.memory.steps[2].error)
        assert agent.run("Again.", reset=False) == (len(blob), blob[:-1])


def test_executor_type_makes_smolagents_own_executor(monkeypatch, remote):
    given = {}
    monkeypatch.setattr(smolagents.agents, "DockerExecutor", lambda *_, **options: given.update(options) or remote)
    llm = Script(["while True: pass", PLACE + "final_answer(place)"])
    options = {"executor_type": "docker", "executor_kwargs": {"port": 1, "timeout_seconds": 0.2}}
    with JazAgent(**options_for(llm), **options) as agent:
        assert agent.run("Go.") == "kernel"
    assert given == {"port": 1}
    assert "timed out" in llm.shown()


def test_a_remote_code_agent_that_has_run_can_be_retrofitted(remote, monkeypatch):
    # smolagents changes this for the whole process.
    monkeypatch.setattr(FinalAnswerTool.forward, "__source__", None, raising=False)
    script = ["<code>print(1)</code>", "One.", "answer = invoke('child')\nfinal_answer(answer)", PLACE + "return place"]
    with CodeAgent(**options_for(script), executor=remote) as agent:
        agent.run("Go.", max_steps=1)
        assert type(agent.tools["final_answer"]).__name__ == "_FinalAnswerTool"
        assert retrofit(agent).run("Again.") == "kernel"


def test_a_kernel_that_cannot_be_reached_is_refused_before_any_model_call():
    class Broken(GatewayExecutor):
        def run_code_raise_errors(self, code):
            raise ConnectionError("the sandbox has expired")

    llm = Script(["final_answer(1)"])
    with pytest.raises(ConfigurationError, match=r"(?s)no code was run.*has expired"):
        JazAgent(**options_for(llm), executor=Broken("", "")).run("Go.")
    assert not llm.requests
