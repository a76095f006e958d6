"""What isolated code can reach, checked on files, variables and listeners that each test sets up."""

import os
import socket
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic
import pytest

from jaz_adapters import ConfigOverride, invoke, scope
from jaz_adapters.exceptions import BoundaryError, ConfigurationError, ToolCallLimitError
from jaz_adapters.hooks import ReturnType
from jaz_adapters.repl import IsolatedREPL

from ..scripted import Script
from .running import error_of, run

WHERE = "import socket\nreturn socket.gethostname()"
API_KEY = "sk-test-global"


def test_the_hosts_environment_is_not_there(monkeypatch):
    monkeypatch.setenv("JAZ_TEST_KEY", "sk-test")
    code = "import os, pathlib\nreturn dict(os.environ), pathlib.Path('/proc/self/environ').read_bytes()"
    environment, raw = run([code])
    assert "HOME" in environment
    assert "sk-test" not in f"{environment}{raw}"


def test_the_hosts_files_are_not_there(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("sk-test")
    assert run(["return [path.exists() for path in paths]"], inputs={"paths": [secret, Path(__file__)]}) == [False] * 2


def test_what_is_written_stays_in_the_sandbox(tmp_path):
    code = "path.parent.mkdir(parents=True)\npath.write_text('x')\nreturn path.read_text()"
    path = Path("/tmp") / tmp_path.name / "jaz-test" / "made.txt"
    assert run([code], inputs={"path": path}) == "x"
    assert not path.exists()


def test_python_and_this_package_cannot_be_changed():
    code = "import os, sys\nreturn [os.access(p, os.W_OK) for p in [sys.path[0], sys.argv[0], sys.path[-1], '/']]"
    assert run([code]) == [False] * 4


def test_a_mount_is_read_only_unless_it_is_writable(tmp_path):
    (data := tmp_path / "data").mkdir()
    (out := data / "out").mkdir()
    (data / "in.txt").write_text("hello")
    copy = "with open(out / 'copy.txt', 'w') as file:\n    file.write(open(data / 'in.txt').read())"
    llm = Script([copy, "open(data / 'in.txt', 'w')", "return 0"])
    run(llm, inputs={"data": data, "out": out}, mounts=[data], writable_mounts=[out])
    assert (out / "copy.txt").read_text() == (data / "in.txt").read_text() == "hello"
    assert "Read-only" in llm.shown()
    assert f"you can read {data}" in llm.text()


def test_a_listener_on_the_hosts_loopback_cannot_be_reached():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        error = error_of("import socket\nsocket.create_connection(address)", inputs={"address": listener.getsockname()})
        assert isinstance(error, ConnectionRefusedError)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_memory_limit_cannot_be_raised():
    error = error_of("import resource\nresource.setrlimit(resource.RLIMIT_DATA, (-1, -1))")
    assert "not allowed" in str(error)


@pytest.mark.parametrize("program", [None, "#!/bin/sh\necho 'No permissions to create a namespace' >&2\nexit 1\n"])
def test_without_a_working_bubblewrap_nothing_runs(program, tmp_path, monkeypatch):
    if program:
        (tmp_path / "bwrap").write_text(program)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    llm = Script(["return 0"])
    with pytest.raises(ConfigurationError, match="apt install bubblewrap") as caught:
        run(llm)
    assert ("No permissions" if program else "not found") in str(caught.value)
    assert not llm.requests


@pytest.mark.parametrize(
    "options",
    [{"memory_limit_mb": 1}, {"mounts": "/tmp"}, {"writable_mounts": ["/no/such/folder"]}, {"exec_timeout": 0}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        IsolatedREPL(**options)


def test_whatever_isolated_code_invokes_is_isolated_though_the_override_was_positional():
    def helper():
        return invoke("leaf")

    async def async_helper():
        from jaz_adapters import ainvoke

        return await ainvoke("leaf")

    root = "places = [invoke('leaf'), *invoke_all([dict(task='leaf')]), helper(), async_helper()]\n"
    script = {"root": root + "return invoke('next', places=places)", "leaf": WHERE}
    script["next"] = "import socket\nreturn [*places, socket.gethostname()]"
    assert run(script, inputs={"helper": helper, "async_helper": async_helper}) == ["sandbox"] * 5
    assert socket.gethostname() != "sandbox"


def test_two_runs_of_one_repl_share_nothing():
    override = ConfigOverride(repl=IsolatedREPL(allowed_imports=["*"]))
    code = "import pathlib\nmark = pathlib.Path('mark')\nseen = mark.exists()\nmark.touch()\nreturn seen"
    assert [invoke(override, ConfigOverride(llm=Script([code]))) for _ in range(2)] == [False, False]


class Client:
    def __init__(self):
        self.key, self._token = "sk-test", "sk-test"
        self.database = sqlite3.connect(":memory:").cursor()

    def fetch(self):
        return os.getpid()

    def connect(self):
        return self.database


def test_an_objects_methods_run_on_the_host_and_its_attributes_stay_there():
    attempts = ["client.key", "client._token", "client.database", "client.connect().execute", "client.key = 1"]
    llm = Script([*attempts, "return client.fetch(), repr(vars(client)), [e.repl_exception for e in __history__]"])
    pid, held, errors = run(llm, inputs={"client": Client()})
    assert pid == os.getpid()
    assert [type(error) for error in errors] == [AttributeError] * len(attempts)
    assert "sk-test" not in held + llm.text()


@dataclass
class Note:
    path: Path

    def read(self):
        return self.path.read_text()

    def signed(self):
        return API_KEY


def test_a_data_classs_methods_run_in_the_sandbox_without_the_hosts_globals(tmp_path):
    (tmp_path / "note").write_text("sk-test")
    llm = Script(["note.read()", "note.signed()", "return [type(e.repl_exception).__name__ for e in __history__]"])
    assert run(llm, inputs={"note": Note(tmp_path / "note")}) == ["FileNotFoundError", "BoundaryError"]
    assert "sk-test" not in llm.text()


class Login(pydantic.BaseModel):
    tries: int = pydantic.Field(gt=0)
    password: pydantic.SecretStr | None = None


def test_a_secret_field_makes_the_round_trip_without_being_readable():
    login = Login(tries=1, password="sk-test")
    llm = Script(["login.password.get_secret_value()", "print(login.model_dump_json())", "return login"])
    assert run(llm, inputs={"login": login}) == login
    assert "AttributeError" in llm.shown(1)
    assert "sk-test" not in llm.text()


def test_the_host_validates_a_model_that_the_worker_changed():
    got = []
    error = error_of("login.tries = -1\nuse(login)", inputs={"login": Login(tries=1), "use": lambda x: got.append(x)})
    assert isinstance(error, BoundaryError)
    assert "greater than 0" in str(error)
    assert not got


def test_a_client_that_is_a_dataclass_keeps_its_fields_even_from_pydantic():
    @dataclass
    class AsyncClient:
        key: str

        async def fetch(self):
            return len(self.key)

    class Box(pydantic.BaseModel):
        content: Any

    llm = Script(["client.key", "print(Box.model_construct(content=client).model_dump())", "return client.fetch()"])
    assert run(llm, inputs={"client": AsyncClient("sk-test"), "Box": Box}) == 7
    assert all("Error" in llm.shown(number) and "sk-test" not in llm.shown(number) for number in (1, 2))


def test_the_host_does_not_spread_a_range_for_pydantic():
    class Numbers(pydantic.BaseModel):
        values: list[int]

    for code in ("Numbers(values=range(10**6))", "return Numbers.model_construct(values=range(10**6))"):
        assert "too long" in str(error_of(code, inputs={"Numbers": Numbers}))


# The next tests play a worker whose guard has been got round, by using its own machinery.
DOOR = "import sys\ndoor = sys.modules['jaz_adapters.repl.isolated.proxies'].open_doors[-1]\n"


def test_the_host_counts_tool_calls_itself():
    calls = []
    code = DOOR + "tool = sys.modules['jaz_adapters.tools'].original(ping)\nwhile True: door.run_tool(tool, (), {})"
    error = error_of(code, inputs={"ping": lambda: calls.append(1)}, max_tool_calls=5)
    assert isinstance(error, ToolCallLimitError)
    assert len(calls) == 5


def test_the_host_keeps_the_clock_itself():
    code = DOOR + "sys.modules['jaz_adapters.repl.step'].strands.clear()\nwhile True: pass"
    assert "was killed" in str(error_of(code, exec_timeout=0.1))


@pytest.mark.parametrize(
    "call",
    [
        "door.ask('operator', number, '__getattribute__', ['key'])",
        "door.ask('operator', number, 'fetch', [])",
        "door.ask('model', Login, 'parse_file', ('/nowhere',), {})",
        "door.ask('tool', 10**6, None, (), {})",
    ],
)
def test_the_worker_can_call_only_what_it_was_offered(call):
    with scope(client=Client()):
        number = "number = sys.modules['builtins'].getattr(client, '__jaz_token__').number\n"
        llm = Script([DOOR + number + call, "return Login(tries=1)"])
        run(llm, ReturnType(Login))
    assert "BoundaryError" in llm.shown()
    assert "sk-test" not in llm.text()


@pytest.mark.parametrize(
    "junk", ["b'\\xff' * 64", "b'\\x09' + bytes(7) + b'\\x63' + door.serial.to_bytes(8) + bytes(16)"]
)
def test_a_worker_that_breaks_the_protocol_is_replaced(junk):
    llm = Script(
        ["kept = 1", DOOR + f"door._exchange._socket.sendall({junk})\nimport time\ntime.sleep(60)", "return kept"]
    )
    assert run(llm, exec_timeout=None) == 1
    assert "crashed" in llm.shown()


def test_a_result_that_is_too_large_is_the_steps_error():
    llm = Script(["return ['x' * 1_000] * 70_000", "return 0"])
    run(llm)
    assert "Too much data" in llm.shown()
