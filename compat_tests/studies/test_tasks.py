"""The tasks study, with scripted models."""

import threading
from collections import Counter
from importlib.util import find_spec

import pytest

from benchmarks.studies.cli import main
from benchmarks.studies.setting import Setting
from benchmarks.studies.tasks import policy
from benchmarks.studies.tasks.catalogue import Task, tasks
from benchmarks.studies.tasks.harnesses import HARNESSES, MOST_CALLS, MOST_STEPS, PEER_MODULES, Meter, attempt
from benchmarks.studies.tasks.world import Shop
from jaz_adapters.llm import LLMResponse, MockLLM

from ..server import KEY
from .command import study

pytestmark = pytest.mark.filterwarnings("ignore:GitWildMatchPattern")  # From jaz-lang.

INSTALLED = [name for name in HARNESSES if name not in PEER_MODULES or find_spec(PEER_MODULES[name])]


def test_the_halves_are_balanced_and_apart_for_any_seed():
    held_out = [task.text for task in tasks("held-out")]
    assert list(Counter(task.kind for task in tasks("held-out")).values()) == [4] * 6
    assert held_out == [task.text for task in tasks("held-out", seed=5)]
    assert len({*held_out, *(task.text for task in tasks("development"))}) == 48


@pytest.mark.parametrize("harness", INSTALLED)
def test_every_task_that_code_can_solve_is_passed(harness, capsys):
    result = study(capsys, "tasks", "--split", "all", "--harness", harness, "--window", 4_000)["harnesses"][harness]
    assert [done["kind"] for done in result["attempts"] if not done["is_right"]] == ["delegation"] * 8
    assert result["calls"] == 48 and result["tokens"] > 48 * 300


@pytest.mark.parametrize("host", ["smolagents", "langgraph"])
def test_it_runs_on_each_host(host, capsys):
    result = study(capsys, "tasks", "--harness", "jaz-adapters", "--host", host, "--tasks", 6)
    assert (result["tasks"], result["failures"]) == (6, 1)


def test_the_ablation_loses_the_recall_tasks(capsys):
    assert study(capsys, "tasks", "--harness", "jaz-adapters", "--no-history")["failures"] == 8


@pytest.mark.parametrize("answer", [None, "", "I cannot tell.", -1.5, []])
def test_no_task_is_passed_without_doing_it(answer):
    assert not any(task.is_right(answer, Shop()) for task in tasks("all"))


@pytest.mark.parametrize(
    ("expected", "returns", "right", "wrong"),
    [
        (1234.5, None, [1234.5, "It costs $1,234.50."], [1234, [7, 1234.5], "word " * 40 + "1234.5"]),
        ("rug -chair", None, ["The Rug."], ["drug", "rug or chair"]),
        (21.0, float, [21.0], ["21.0"]),
        (True, bool, [True], [1]),
    ],
)
def test_what_counts_as_right(expected, returns, right, wrong):
    task = Task("typed", "", expected, returns=returns)
    assert [answer for answer in right + wrong if task.is_right(answer, Shop())] == right


@pytest.mark.parametrize("harness", INSTALLED)
def test_each_harness_has_the_same_steps(harness):
    reply = "<code>print(1)</code>" if harness == "CodeAgent" else "print(1)"
    done = attempt(harness, tasks("all")[0], MockLLM(lambda messages: reply), Setting())
    # At its cap CodeAgent asks once more, for an answer in words.
    assert (done.is_right, done.calls) == (False, MOST_STEPS + (harness == "CodeAgent"))


def test_helpers_share_a_cap_on_calls():
    llm = MockLLM(lambda messages: 'print(invoke(task="Again."))')
    done = attempt("jaz-adapters", tasks("all")[0], llm, Setting())
    assert (done.is_right, done.delegated, done.calls) == (False, True, MOST_CALLS)


def test_what_follows_a_stop_string_is_not_counted():
    meter = Meter(MockLLM([LLMResponse("abcde</code>abc", 100, 15, truncated=True)]))
    reply = meter.complete([], ("</code>",))
    assert (reply.content, reply.truncated, meter.tokens) == ("abcde", False, 105)


@pytest.fixture
def provider(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.llm = MockLLM(policy.reply)
    return server


def test_the_cost_cap_stops_a_peer_too(provider, capsys):
    result = study(capsys, "tasks", "--harness", "CodeAgent", "--max-cost", 0.001, model="openai/gpt-4o", status=1)
    assert result["tasks"] == len(provider.bodies) == 1
    assert "cost cap" in result["stopped"]


def test_a_wrong_key_is_no_failure_of_a_task(provider, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    assert main(["tasks", "--model", "openai/gpt-4o", "--json"]) == 2
    assert "Incorrect API key" in capsys.readouterr().err


def test_parallel_tasks_overlap_and_are_reported_in_order(monkeypatch, capsys):
    arguments = "tasks", "--harness", "jaz-adapters", "--tasks", 6
    in_turn = study(capsys, *arguments)
    together, reply = threading.Barrier(3, timeout=60), policy.reply
    monkeypatch.setattr(policy, "reply", lambda messages: (together.wait(), reply(messages))[1])
    assert study(capsys, *arguments, "--parallel", 3) == in_turn


def test_a_halted_task_makes_no_further_call():
    halt = threading.Event()
    llm = MockLLM(lambda messages: halt.set() or "print(1)")
    assert attempt("jaz-adapters", tasks("all")[0], llm, Setting(), halt).calls == 1


def test_parameters_reach_the_provider(provider, capsys):
    params = "--param", "temperature=0", "--param", 'stop=["</code>"]', "--param", "user=ada"
    study(capsys, "tasks", "--harness", "jaz-adapters", "--tasks", 1, *params, model="openai/gpt-4o")
    assert [provider.bodies[0][name] for name in ("temperature", "stop", "user")] == [0, ["</code>"], "ada"]


def test_a_parameter_that_cannot_be_used_is_refused(capsys):
    assert main(["tasks", "--model", "scripted", "--param", "temperature=0"]) == 2
    assert "--param is for a LiteLLM id" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["tasks", "--model", "openai/gpt-4o", "--param", "temperature"])
    assert "NAME=VALUE" in capsys.readouterr().err
