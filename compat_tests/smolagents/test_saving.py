"""Saving and loading agents and conversations, and `retrofit`."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from smolagents import CodeAgent, LocalPythonExecutor, LogLevel, OpenAIModel, ToolCallingAgent, tool
from smolagents.remote_executors import RemotePythonExecutor

from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.hooks import BudgetPool
from smolagents_ext import JazAgent, retrofit

from ..scripted import Script
from ..server import KEY
from .agents import agent_of

DELEGATE = "x = invoke(task='child')\nreturn x"


@tool
def double(n: int) -> int:
    """Twice a number.

    Args:
        n: The number.
    """
    return 2 * n


@pytest.fixture
def hosted(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.llm = Script(["[py]import json\nreturn json.dumps(invoke(task='child'))[/py]", "return double(2)"])

    def build(kind=JazAgent, **options):
        return kind([double], OpenAIModel("large"), verbosity_level=LogLevel.OFF, **options)

    return build


def full(hosted):
    members = [
        hosted(kind, name=name, description="Works.") for kind, name in ((ToolCallingAgent, "a"), (JazAgent, "b"))
    ]
    return hosted(
        sub_model=OpenAIModel("small"),
        managed_agents=members,
        instructions="Be brief.",
        code_block_tags=("[py]", "[/py]"),
        additional_authorized_imports=["json"],
        max_steps=7,
    )


@pytest.mark.parametrize("through", ["dict", "folder"])
def test_a_saved_agent_comes_back_with_its_settings(hosted, server, tmp_path, through):
    agent = full(hosted)
    agent.save(tmp_path)
    saved = json.loads(json.dumps(agent.to_dict()))
    loaded = JazAgent.from_dict(saved) if through == "dict" else JazAgent.from_folder(tmp_path)
    assert (loaded.system_prompt, loaded.max_steps) == (agent.system_prompt, 7)
    assert [(type(m), m.instructions) for m in loaded.managed_agents.values()] == [
        (ToolCallingAgent, None),
        (JazAgent, None),
    ]
    assert loaded.run("Go.") == "4"
    assert [body["model"] for body in server.bodies] == ["large", "small"]


def test_the_generated_app_starts_and_answers(hosted, tmp_path):
    full(hosted).save(tmp_path)
    assert "jaz-adapters[smolagents]" in (tmp_path / "requirements.txt").read_text()
    # smolagents' own `launch` opens a public tunnel and never returns.
    program = """
import runpy, urllib.request, smolagents
def launch(ui):
    _, url, _ = ui.create_app().launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
    print(urllib.request.urlopen(url).status, type(ui.agent).__name__, ui.agent.run("Go."))
smolagents.GradioUI.launch = launch
runpy.run_path("app.py", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip().endswith("200 JazAgent 4"), done.stderr


def test_an_agent_saved_as_a_code_agent_loads_as_a_jaz_agent(hosted, server, tmp_path):
    hosted(CodeAgent).save(tmp_path)
    server.llm = Script([DELEGATE, "final_answer(double(2))"])
    loaded = JazAgent.from_folder(tmp_path)
    assert loaded.run("Go.") == 4 and loaded.system_prompt == hosted().system_prompt


def test_a_saved_remote_agent_comes_back_remote(hosted, monkeypatch):
    monkeypatch.setattr("smolagents.agents.E2BExecutor", RemotePythonExecutor)
    agent = JazAgent.from_dict(hosted(CodeAgent).to_dict() | {"executor_type": "e2b"})
    assert isinstance(agent.python_executor.remote, RemotePythonExecutor)


def test_saving_says_what_it_cannot_keep(hosted, capsys):
    agent = hosted(hooks=[BudgetPool(max_cost=1)])
    agent.logger.level = LogLevel.ERROR
    agent.to_dict()
    assert "Hooks are not saved" in capsys.readouterr().out
    with pytest.raises(ConfigurationError, match="plain function"):
        agent_of([], [len]).to_dict()


def test_a_conversation_goes_on_in_another_process(tmp_path):
    agent = agent_of(["class Odd(Exception): pass\nraise Odd('\\ud800')", "return 'stri' + 'pes'"])
    agent.run("My zebra is called Zed.")
    agent.save_history(tmp_path / "chat.json")
    program = """
from jaz_adapters.llm import MockLLM
from smolagents_ext import JazAgent
def reply(messages):
    assert "Zed" in str(messages) and "stripes" in str(messages)
    return "return len(__history__), __history__[0].prompt"
agent = JazAgent([], MockLLM(reply), verbosity_level=-1)
agent.load_history("chat.json")
print(agent.run("And then?", reset=False), len(agent.history))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "(2, 'My zebra is called Zed.') 3\n", done.stderr
    assert os.listdir(tmp_path) == ["chat.json"]


def test_a_history_that_is_handed_over_outlasts_one_reset_and_any_window():
    first = agent_of(lambda messages: "return 1")
    for turn in range(200):
        first.run(f"Fact {turn}: " + "x" * 100, reset=False)
    history = pickle.loads(pickle.dumps(first.history))
    agent = agent_of(
        lambda messages: "return sum('Fact 0:' in e.prompt for e in prev_history)", window=2_000, history=history
    )
    assert [agent.run("Recall."), agent.run("Recall.")] == [1, 0]
    assert len(agent.model.calls) == 2


def test_the_first_format_of_history_opens():
    agent = agent_of([])
    agent.load_history(Path(__file__).parent / "fixtures" / "history-v1.json")
    assert agent.history.search("Zed") and isinstance(agent.history[0].repl_exception, ZeroDivisionError)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": "jaz-ad', "JSONDecodeError"),
        ("[]", "did not write it"),
        ('{"format": "jaz-adapters history", "version": 9}', "version 9"),
        ('{"format": "jaz-adapters history", "version": 1, "steps": [{}]}', "llm_response"),
    ],
)
def test_a_damaged_history_names_the_cause(tmp_path, text, cause):
    (tmp_path / "chat.json").write_text(text)
    with pytest.raises(ConfigurationError, match=cause):
        agent_of([]).load_history(tmp_path / "chat.json")


def test_retrofit_keeps_the_object_its_memory_variables_prompt_and_callbacks():
    script = [
        "<code>def f():\n    return 5\nn = 1\nfinal_answer('zebra')</code>",
        "return f() + n + invoke(task='child')",
        "return 1",
    ]
    steps = []
    agent = agent_of(script, kind=CodeAgent, step_callbacks=[steps.append])
    agent.run("One.")
    prompt, memory = agent.system_prompt, agent.memory
    assert retrofit(agent) is agent and type(agent) is JazAgent
    assert agent.run("Two.", reset=False) == 7
    assert agent.memory is memory and len(memory.steps) == 4 and len(steps) == 3
    assert agent.model.llm.text(1).startswith(prompt) and "invoke_all" in agent.model.llm.text(1)
    assert "zebra" in agent.model.llm.text(1) and agent.history.search("zebra")


def test_retrofit_keeps_a_subclasss_overrides_and_is_harmless_twice():
    class Polite(CodeAgent):
        def initialize_system_prompt(self):
            return "Be polite. " + super().initialize_system_prompt()

        def run(self, task, **options):
            return f"Sir: {super().run(task, **options)}"

    agent, pool = agent_of([DELEGATE, "return 1"], kind=Polite), BudgetPool()
    prompt = retrofit(agent, hooks=[pool]).system_prompt
    assert retrofit(retrofit(agent), hooks=[pool]).system_prompt == prompt and agent.hooks == [pool]
    assert agent.run("Go.") == "Sir: 1" and pool.calls == 2
    assert isinstance(agent, Polite) and agent.model.llm.requests[1][0]["content"] == prompt


def test_a_retrofitted_agent_stops_before_it_invents_an_observation(hosted, server):
    server.llm = Script(["Thought: so.\n<code>\nfinal_answer('Observation: </code>')\n"])
    assert retrofit(hosted(CodeAgent)).run("Go.") == "Observation: </code>"
    assert server.bodies[0]["stop"] == ["</code>\nObservation:"]


def test_retrofit_refuses_what_it_cannot_upgrade_and_leaves_it_as_it_was():
    class Audited(LocalPythonExecutor):
        pass

    audited, clashing = agent_of([], kind=CodeAgent, executor=Audited([])), agent_of([], kind=CodeAgent)
    clashing.history = []
    refused = {"ToolCallingAgent": agent_of([], kind=ToolCallingAgent), "Audited": audited, "history": clashing}
    for cause, agent in refused.items():
        with pytest.raises(ConfigurationError, match=cause):
            retrofit(agent)
        assert not isinstance(agent, JazAgent)
