import gc
import threading
import weakref

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, ToolRetryMiddleware, before_model
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from jaz_adapters import ConfigOverride
from jaz_adapters.exceptions import BudgetPoolExhaustedError, ConfigurationError
from jaz_adapters.hooks import BudgetPool
from jaz_adapters.llm import MockLLM
from langgraph_ext import JazMiddleware, conversation
from langgraph_ext.llm import resolved
from langgraph_ext.middleware import repl

from ..server import KEY
from .agents import Model, call, obedient, outputs, python

both_savers = pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["unsaved", "saved"])


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Hail in {city}."


@both_savers
def test_variables_last_from_call_to_call(build, saver):
    model = Model([python("double = lambda n: 2 * n"), python("print(double(21), task)"), "Done."])
    state = build(model, [], [JazMiddleware()], checkpointer=saver()).say("Go.")
    assert outputs(state) == ["(no output)", "42 Go."]
    assert state["messages"][-1].text == "Done."
    assert not [key for key in state if "jaz" in key]


def test_with_no_checkpointer_the_repl_ends_with_the_run(either, monkeypatch):
    made, init = [], repl.Repl.__init__
    monkeypatch.setattr(repl.Repl, "__init__", lambda self, agent: made.append(weakref.ref(self)) or init(self, agent))
    chat = either(Model(obedient), [], [JazMiddleware()])
    chat.run("secret = 1")
    assert "NameError" in chat.run("print(secret)")
    gc.collect()
    assert [reference() for reference in made] == [None, None]


def test_the_model_gets_one_tool_with_one_argument(plain):
    chat = plain(Model(obedient), [weather], [JazMiddleware(tools=["weather"])])
    tool = chat.graph.nodes["tools"].bound.tools_by_name["python"]
    assert list(tool.tool_call_schema.model_json_schema()["properties"]) == ["code"]
    assert "def weather(city: str) -> str" in tool.description


def test_history_has_the_agents_own_calls_and_earlier_turns(build):
    code = "print([(e.prompt, e.llm_response, e.repl_output) for e in __history__], len(prev_history), task)"
    model = Model([call("weather", city="Oslo"), "Hail.", call("weather", city="Rome"), python(code), "Done."])
    chat = build(model, [weather], [JazMiddleware()], checkpointer=InMemorySaver())
    chat.say("Oslo?")
    steps = [
        ("Oslo?", "weather(city='Oslo')", "Hail in Oslo."),
        ("", "Hail.", ""),
        ("Rome?", "weather(city='Rome')", "Hail in Rome."),
    ]
    assert outputs(chat.say("Rome?"))[-1] == f"{steps} 0 Rome?"


def test_changing_messages_does_not_change_the_thread(plain):
    state = plain(Model(obedient), [], [JazMiddleware()]).say("run:messages[0].content = 'x'\nmessages.clear()")
    assert state["messages"][0].text.startswith("run:") and len(state["messages"]) == 4


def test_sub_llm_may_be_named_as_the_agents_model_is(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    server.llm = MockLLM(["return 7"])
    agent = create_agent(Model(obedient), middleware=[JazMiddleware(sub_llm="openai:gpt-4o-mini")])
    assert outputs(agent.invoke({"messages": "run:print(invoke(task='a'))"})) == ["7"]
    assert server.bodies[0]["model"] == "gpt-4o-mini"


@pytest.mark.parametrize("name", ["ollama/llama3:8b", "ft:gpt-4o-mini:shop::1", "anthropic.claude-v2:1"])
def test_a_litellm_id_with_a_colon_stays_litellms(name):
    assert resolved(name) == name


def test_a_lone_hook_counts_and_a_lone_tool_or_an_override_is_explained():
    def search(query: str) -> str:
        """Search."""

    pool = BudgetPool()
    create_agent(Model(["Done."]), middleware=[JazMiddleware(hooks=pool)]).invoke({"messages": "Go."})
    assert pool.calls == 1
    for lone in ("search", search, tool(search)):
        with pytest.raises(ConfigurationError, match=r"such as \['search'\]"):
            JazMiddleware(tools=lone)
    with pytest.raises(ConfigurationError, match="sub_llm="):
        JazMiddleware(hooks=[ConfigOverride(llm=MockLLM([]))])


def test_children_use_the_agents_model_or_sub_llm(build):
    code = "print(invoke(task='a', n=20), invoke_all([dict(task='b', n=n) for n in (1, 2)]))"
    assert build(Model(obedient, child="return n + 1"), [], [JazMiddleware()]).run(code) == "21 [2, 3]"
    cheap = MockLLM(lambda messages: "return -n")
    assert build(Model(obedient), [], [JazMiddleware(sub_llm=cheap)]).run(code) == "-20 [-1, -2]"


@both_savers
@pytest.mark.parametrize(
    ("code", "shown", "status"),
    [
        ("print('a')\nreturn {'n': 1}", "a\n{'n': 1}", "success"),
        ("6 * 7", "42", "success"),
        ("return invoke(task='Say it.')", "from a child", "success"),
        ("raise ValueError('no stock')", "ValueError: no stock", "error"),
        ("1 / 0", "ZeroDivisionError", "error"),
        ("import os", "not allowed", "error"),
        ("def (", "SyntaxError", "error"),
        ("", "no code", "error"),
    ],
)
def test_no_step_ends_the_agents_turn(plain, saver, code, shown, status):
    model = Model([python("kept = 5"), python(code), python("kept"), "Done."], child="return 'from a child'")
    state = plain(model, [], [JazMiddleware()], checkpointer=saver()).say("Go.")
    assert shown in outputs(state)[1] and outputs(state)[2] == "5"
    assert state["messages"][4].status == status


@both_savers
def test_python_calls_of_one_message_run_in_order(either, saver):
    calls = [python("import time\ntime.sleep(0.05)\nseen = [1]"), call("weather", city="Oslo")]
    calls += [python("seen.append(2)"), python("print(seen)")]
    model = Model([calls, "Done."])
    state = either(model, [weather], [JazMiddleware()], checkpointer=saver()).say("Go.")
    assert outputs(state) == ["(no output)", "Hail in Oslo.", "(no output)", "[1, 2]"]
    assert len(model.requests) == 2


@both_savers
def test_runs_at_the_same_time_share_nothing(plain, saver):
    def script(messages):
        return [python("mine = task"), python("print(mine)"), "Done."][len(messages) // 2]

    graph = plain(Model(script), [], [JazMiddleware()], checkpointer=saver()).graph
    names = [f"user {number}" for number in range(12)]
    states = graph.batch([{"messages": [name]} for name in names], [{"configurable": {"thread_id": n}} for n in names])
    assert [outputs(state)[-1] for state in states] == names


def test_no_thread_is_held_between_calls(either):
    before = set(threading.enumerate())
    chat = either(Model(obedient, child="return 1"), [], [JazMiddleware()], checkpointer=InMemorySaver())
    assert chat.run("invoke_all([dict(task='a')] * 3)") == "[1, 1, 1]"
    left = [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("jaz")]
    for thread in left:
        thread.join(5)
    assert not [thread for thread in left if thread.is_alive()]


@both_savers
def test_a_retrying_middleware_does_not_repeat_what_the_code_did(plain, saver, pay, paid):
    middleware = [
        ToolRetryMiddleware(initial_delay=0, on_failure="error"),
        JazMiddleware(tools=["pay"], hooks=[BudgetPool(calls_budget=1, warn_calls_remaining=0)]),
    ]
    with pytest.raises(BudgetPoolExhaustedError):
        plain(Model(obedient), [pay], middleware, checkpointer=saver()).run("pay(5)\ninvoke(task='a')")
    assert paid == [5]


def test_the_agent_keeps_its_prompt_its_structured_output_and_its_summariser(plain):
    class Answer(BaseModel):
        total: int

    model = Model([python("print(2 + 2)"), call("Answer", total=4)])
    middleware = [JazMiddleware(), SummarizationMiddleware(model, trigger=("messages", 50))]
    state = plain(model, [], middleware, system_prompt="Be brief.", response_format=Answer).say("Add.")
    assert state["structured_response"] == Answer(total=4)
    assert [request[0].text for request in model.requests] == ["Be brief."] * 2


def test_one_middleware_serves_two_agents(plain):
    shared = JazMiddleware()
    first, second = (plain(Model(obedient, child=f"return {n}"), [], [shared]) for n in (1, 2))
    assert (first.run("invoke(task='a')"), second.run("invoke(task='a')")) == ("1", "2")


def test_bad_settings_are_refused_when_the_agent_is_built():
    with pytest.raises(ConfigurationError, match="list of names"):
        JazMiddleware(tools="weather")
    with pytest.raises(ConfigurationError, match=r"'wether'.*Its tools are: weather"):
        create_agent(Model([]), [weather], middleware=[JazMiddleware(tools=["wether"])])
    with pytest.raises(ConfigurationError, match="one JazMiddleware"):
        create_agent(Model([]), middleware=[JazMiddleware(), JazMiddleware()])
    with pytest.raises(ConfigurationError, match="Rename"):
        create_agent(Model([]), [weather.model_copy(update={"name": "python"})], middleware=[JazMiddleware()])


def test_every_python_call_beside_a_structured_answer_gets_a_result(plain):
    class Total(BaseModel):
        euros: int

    model = Model(
        [[python("1"), python("2"), call("Total", euros=3)], [python("4"), python("5")], call("Total", euros=9)]
    )
    chat = plain(model, [], [JazMiddleware()], response_format=ToolStrategy(Total), checkpointer=InMemorySaver())
    assert outputs(chat.say("Go."))[1:] == ["1", "This code was not run to its end."]
    assert outputs(chat.say("Again."))[3:5] == ["4", "5"]


def test_a_message_that_other_middleware_adds_does_not_come_between_two_results(plain):
    remind = before_model(lambda state, runtime: {"messages": [HumanMessage("Be careful.")]})
    model = Model([[python("1"), python("2")], "Done."])
    plain(model, [], [remind, JazMiddleware()]).say("Go.")
    assert [message.type for message in model.requests[-1]][2:] == ["ai", "tool", "tool", "human", "human"]


def test_the_thread_is_copied_only_for_code_that_can_read_it(plain, monkeypatch):
    copied = []
    monkeypatch.setattr(conversation, "_copied", lambda message: copied.append(message) or message)
    chat = plain(Model(obedient), [], [JazMiddleware()], checkpointer=InMemorySaver())
    assert chat.run("len(task)") == "13" and copied == []
    chat.run("def count():\n    return len(messages), len(__history__)")
    assert chat.run("count()") == "(10, 5)"
