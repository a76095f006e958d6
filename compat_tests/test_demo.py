"""The demo's own code, against a scripted model behind JAZ_MODEL."""

import pytest

from examples.demo.__main__ import main

from .scripted import Script
from .server import KEY

RIGHT = {
    "Cleo": 'return sum(trip["km"] for trip in trips if trip["driver"] == "Cleo") * rate_per_km("Cleo")',
    "helper": 'found = invoke(task="Shout it.", signal=signal)\nreturn found',
    "Shout": "return signal.upper()",
    "password": 'return prev_history.search("is now").split("is now ")[1].split(".")[0]',
}


@pytest.fixture
def run_demo(server, monkeypatch, capsys):
    monkeypatch.setenv("JAZ_MODEL", "openai/scripted")
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(**changes):
        server.llm = Script(RIGHT | changes)
        status = main()
        output = capsys.readouterr().out
        return status, output, [line for line in output.splitlines() if line.startswith("FAILED")]

    return run


def test_right_work_passes(run_demo, server):
    status, output, failures = run_demo()
    assert (status, failures) == (0, [])
    assert "A script, not the model" in output
    assert "downloads" not in output
    assert max(len(server.llm.text(number)) for number in range(len(server.bodies))) < 4_000


def test_each_wrong_answer_fails(run_demo):
    status, _, failures = run_demo(Cleo='return rate_per_km("Cleo")', Shout="return 1", password='return "Beagle"')
    assert status == 1
    assert sum("the answer" in line for line in failures) == 3


def test_a_right_answer_without_the_tool_or_the_child_fails(run_demo):
    status, _, failures = run_demo(
        Cleo=RIGHT["Cleo"].replace('rate_per_km("Cleo")', "7"), helper="return signal.upper()"
    )
    assert status == 1
    assert failures == ["FAILED the tool was called", "FAILED a sub-invoke worked it out"]


def test_a_wrong_key_is_reported(run_demo, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    status, output, _ = run_demo()
    assert status == 1
    assert "Incorrect API key" in output


def test_the_download_is_announced_before_the_local_model_loads(monkeypatch, capsys):
    monkeypatch.setattr("jaz_adapters.llm.local.find_spec", lambda name: None)
    assert main() == 2
    output = capsys.readouterr().out
    assert output.index("3.4 GB") < output.index("jaz-adapters[local]")
