"""JazAgent honours an IsolatedREPL, however it is given."""

import gc
import socket

import pytest
from smolagents import CodeAgent, LogLevel

from jaz_adapters import ConfigOverride
from jaz_adapters.repl import IsolatedREPL
from jaz_adapters.repl.isolated import service
from smolagents_ext import JazAgent

from ..scripted import Script, ScriptedSmolModel
from .running import descendants, eventually

WHERE = "import socket\nplace = socket.gethostname()\n"


def agent_of(script, **options):
    model = ScriptedSmolModel(Script(script))
    return JazAgent([], model, additional_authorized_imports=["socket"], verbosity_level=LogLevel.OFF, **options)


@pytest.mark.parametrize("method", ["run", "invoke"])
def test_an_override_among_the_hooks_isolates_the_agent_and_its_children(method):
    script = {"root": WHERE + "inner = invoke('child')\nreturn place, inner", "child": WHERE + "return place"}
    with agent_of(script, hooks=[ConfigOverride(repl=IsolatedREPL())]) as agent:
        assert getattr(agent, method)("root") == ("sandbox", "sandbox")


def test_variables_last_between_runs_until_cleanup_ends_the_worker():
    before = descendants()
    agent = agent_of(["kept = sqrt(number)\nfinal_answer(0)", WHERE + "final_answer((place, kept, number, sent))"])
    agent.python_executor.send_variables({"sent": 1})
    with ConfigOverride(repl=IsolatedREPL()):
        agent.run("Go.", additional_args={"number": 9})
        assert agent.run("Again.", reset=False) == ("sandbox", 3.0, 9, 1)
    agent.cleanup()
    assert descendants() <= before


def test_a_managed_jaz_agent_runs_in_its_managers_sandbox():
    member = agent_of([WHERE + "final_answer(place)"], name="member", description="Says where it is.")
    with agent_of(["final_answer(member('Where?'))"], managed_agents=[member]) as manager, member:  # noqa: SIM117
        with ConfigOverride(repl=IsolatedREPL()):
            assert "sandbox" in manager.run("Go.")


def test_an_agent_built_under_isolation_stays_isolated_outside_it():
    with ConfigOverride(repl=IsolatedREPL()):
        agent = agent_of([WHERE + "final_answer(place)"])
    with agent:
        assert agent.run("Go.") == "sandbox"


def test_an_override_around_a_stock_manager_isolates_its_jaz_member():
    member = agent_of(lambda messages: WHERE + "final_answer(place)", name="member", description="Says where it is.")
    model = ScriptedSmolModel(Script(lambda messages: "<code>final_answer(member('Where?'))</code>"))
    manager = CodeAgent([], model, managed_agents=[member], verbosity_level=LogLevel.OFF)
    with member:
        with ConfigOverride(repl=IsolatedREPL()):
            assert "sandbox" in manager.run("Go.")
        assert socket.gethostname() in manager.run("Go.")


@pytest.fixture
def no_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_that_is_dropped_ends_its_worker_at_once(no_collections, stream):
    before = descendants()
    script = {"root": ["1 / 0", "return [invoke('child')]"], "child": "return 1"}
    agent = agent_of(script, hooks=[ConfigOverride(repl=IsolatedREPL())])
    assert list(agent.run("root", stream=stream)) and descendants() > before
    del agent
    assert eventually(lambda: descendants() <= before)


def test_workers_that_only_garbage_holds_do_not_pile_up(no_collections, monkeypatch):
    monkeypatch.setattr(service, "_FEWEST_TO_COLLECT_AT", 2)
    others, workers = len(service._holds), []
    for _ in range(2 * others + 6):
        agent = agent_of(["return 1"], hooks=[ConfigOverride(repl=IsolatedREPL())])
        agent.itself = agent
        agent.run("Go.")
        workers.append(len(service._holds))
    assert max(workers) <= 2 * others + 3
    agent.cleanup()
    gc.collect()
