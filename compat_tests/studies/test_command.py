"""What the studies share: the options, the cost cap, and what is printed and drawn."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.studies.cli import main
from benchmarks.studies.hosts import HOSTS
from benchmarks.studies.improve import policy as improve_policy
from benchmarks.studies.plot import Plot
from benchmarks.studies.recall import policy
from jaz_adapters.llm import MockLLM

from ..server import KEY
from .command import study

ROOT = Path(__file__).parents[2]
MODEL = "openai/gpt-4o"


@pytest.fixture
def provider(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.llm = MockLLM(policy.reply)
    return server


def test_json_is_one_object_and_needs_no_host_and_no_tests(tmp_path):
    program = (
        "import sys; from benchmarks.studies.cli import main; assert main() == 0;"
        "assert sys.modules.keys().isdisjoint(['smolagents', 'langgraph', 'litellm', 'compat_tests'])"
    )
    arguments = ["recall", "--model", "scripted", "--tasks", "20", "--json", "--plot", tmp_path / "plot.svg"]
    run = subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, capture_output=True, check=True)
    assert json.loads(run.stdout)["scripted"] is True
    assert b"20/20" in run.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [["recall", "--tasks", "60"], ["improve", "--batches", "2"]])
def test_the_table_and_the_plot_say_that_the_model_is_scripted(name, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*name, "--model", "scripted"]) == 0
    printed = capsys.readouterr().out
    assert "100.0%" in printed and "fixed script" in printed
    drawn = list(ElementTree.parse(f"{name[0]}.svg").getroot().itertext())
    assert "100" in drawn and any("scripted model" in text for text in drawn)


def test_text_in_a_plot_stays_text():
    name = "<script>&"
    root = ElementTree.fromstring(Plot(name, name, [name], {name: [0.5], "none": [None]}).svg(name))
    assert list(root.itertext()).count(name) == 6


@pytest.mark.parametrize("host_name", HOSTS)
def test_the_cost_cap_stops_a_provider_and_the_part_done_is_reported(host_name, provider, capsys):
    result = study(capsys, "recall", "--host", host_name, "--max-cost", 0.02, model=MODEL, status=1)
    assert "--max-cost" in result["stopped"] and not result["scripted"]
    assert 0.02 <= result["cost"] < 0.03 and result["calls"] == len(provider.bodies)
    assert 0 < result["answered"] < 20 and result["far_recall"] == 0


def test_a_model_with_no_price_runs_only_without_a_cap(provider, capsys):
    arguments, model = ("recall", "--tasks", 12), "openai/home-made"
    assert "--max-cost inf" in study(capsys, *arguments, model=model, status=1)["stopped"]
    assert study(capsys, *arguments, "--max-cost", "inf", model=model)["far_recall"] == 1


def test_solvers_run_on_the_cheaper_model(provider, capsys):
    def reply(messages):
        return (improve_policy.meta_agent if "Teach" in messages[1]["content"] else improve_policy.solver)(messages)

    provider.llm = MockLLM(reply)
    arguments = ("--batches", 2, "--batch-size", 6, "--solver-model", f"{MODEL}-mini")
    assert study(capsys, "improve", *arguments, model=MODEL)["last_batch"] == 1
    used = {("Teach" in body["messages"][1]["content"], body["model"]) for body in provider.bodies}
    assert used == {(True, "gpt-4o"), (False, "gpt-4o-mini")}


def test_a_run_that_cannot_start_gives_an_error_and_no_score(provider, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    assert main(["recall", "--model", MODEL, "--json"]) == 2
    printed = capsys.readouterr()
    assert not printed.out and "Incorrect API key" in printed.err


@pytest.mark.parametrize("bad", [["--tasks", "3"], ["--max-cost", "nan"], ["--plot", "no/such/folder/plot.svg"]])
def test_a_bad_option_is_refused_before_the_run(bad, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["recall", "--model", "scripted", *bad])
    assert f"argument {bad[0]}: must be" in capsys.readouterr().err
