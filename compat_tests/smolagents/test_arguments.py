"""Every argument of CodeAgent and of its `run`."""

import asyncio
import io
import json
import sqlite3
from types import SimpleNamespace

import PIL.Image
import pytest
from rich.console import Console
from smolagents import (
    ActionStep,
    AgentError,
    AgentExecutionError,
    AgentGenerationError,
    AgentLogger,
    AgentText,
    CodeAgent,
    FinalAnswerTool,
    LocalPythonExecutor,
    LogLevel,
    OpenAIModel,
    PlanningStep,
    TaskStep,
    Timing,
    TokenUsage,
    Tool,
)
from smolagents.local_python_executor import InterpreterError

from jaz_adapters import ConfigOverride, invoke, scope
from jaz_adapters.exceptions import (
    BudgetPoolExhaustedError,
    ConfigurationError,
    InputError,
    IterationLimitExhaustedError,
)
from jaz_adapters.hooks import BudgetPool, IterationLimit, RecursionLimit
from jaz_adapters.llm import LLMResponse, MockLLM
from smolagents_ext import JazAgent

from ..scripted import Script
from ..server import KEY
from .agents import Model, Note, agent_of, our_threads

DELEGATE = "x = invoke(task='child')\nreturn x"


def test_both_ways_to_finish_give_what_code_agent_gives():
    assert type(agent_of(["return 'hi'"]).run("Go.")) is type(agent_of(["final_answer('hi')"]).run("Go.")) is AgentText
    assert type(agent_of(["final_answer('hi')"]).invoke("Go.")) is str
    assert agent_of(["return [type(invoke(task='child')).__name__]", "final_answer('hi')"]).run("Go.") == ["str"]


def test_an_answer_that_cannot_be_printed_is_still_given():
    class Broken:
        def __repr__(self):
            raise ValueError

    value, judged = Broken(), []
    agent = agent_of(["return [value]"], final_answer_checks=[lambda answer, *_, **__: not judged.append(answer)])
    assert [agent.run("Go.", additional_args={"value": value})] == judged == [[value]]
    endless = "class Endless:\n    def __str__(self):\n        while True: pass\nreturn Endless()"
    assert type(agent_of([endless]).run("Go.")).__name__ == "Endless"


@pytest.mark.parametrize("name", ["task", "invoke"])
def test_a_tool_may_not_hide_a_name_of_the_repl(name):
    note = Note()
    note.name = name
    with pytest.raises(InputError, match="would hide"):
        agent_of([], [note]).run("Go.")


def test_arguments_may_be_positional():
    agent = JazAgent([], Model(["import json\nreturn json.dumps(1)"]), None, ["json"], verbosity_level=LogLevel.OFF)
    assert agent.run("Go.") == "1"


def test_a_model_of_the_core_serves_with_its_cost():
    pool, llm = BudgetPool(max_cost=1), Script([LLMResponse("return 1", 7, 2, cost_usd=0.25)] * 2)
    agent = JazAgent([], llm, hooks=[pool], verbosity_level=LogLevel.OFF)
    agent.run("One.")
    assert agent.run("Two.", reset=False, return_full_result=True).token_usage == TokenUsage(14, 4)
    assert pool.cost == 0.5
    assert [message["role"] for message in llm.requests[1]] == ["system", "user", "assistant", "user"]


def test_a_stream_that_used_all_its_tokens_is_taken_as_cut_off(server):
    note = Note()
    server.llm = Script([LLMResponse("note('half')", completion_tokens=50, truncated=True), "return 1"])
    model = OpenAIModel("scripted", api_base=server.url, api_key=KEY, max_tokens=50)
    assert JazAgent([note], model, stream_outputs=True, verbosity_level=LogLevel.OFF).run("Go.") == 1
    assert note.texts == [] and "cut off" in server.llm.shown()


def test_a_local_models_window_leaves_room_for_its_reply():
    model = Model([])
    model.model, model.kwargs = SimpleNamespace(config=SimpleNamespace(max_position_embeddings=8_192)), {}
    for reply, window in ((192, 8_000), (4_096, 6_144)):
        model.kwargs["max_new_tokens"] = reply
        assert ConfigOverride(llm=model).changes["llm"].window == window


def test_a_smolagents_model_and_tool_serve_a_plain_invoke():
    note, model = Note(), Model(["return note('a')"])
    assert invoke(ConfigOverride(llm=model), task="Go.", note=note) == "noted"
    assert "def note(text: str) -> str" in model.llm.text() and "What to write." in model.llm.text()


def test_additional_args_are_variables_and_are_not_pasted():
    rows, agent = list(range(1_000_000)), agent_of(["return rows, task, task_, my_file_txt"])
    got, *texts = agent.run("Go.", additional_args={"rows": rows, "task": "other", "my file.txt": "text"})
    assert got is rows is agent.state["rows"] and texts == ["Go.", "other", "text"]
    assert len(agent.model.llm.text()) < 5_000 and len(agent.task) < 1_000


def test_the_executor_shares_its_variables_with_the_user():
    script = ["total = a + b + c\nreturn total", "return invoke(task='Go on.', n=total)", "return n", "return a + b"]
    agent = agent_of(script)
    agent.state["a"] = 1
    agent.python_executor.send_variables({"b": 2})
    assert agent.python_executor("c = 3\nprint(c)").logs == "3\n"
    assert agent.run("Go.") == agent.python_executor.state["total"] == 6
    assert agent.run("Hand over.") == agent.python_executor.state["total"] == 6
    assert agent.run("Again.") == 3
    with pytest.raises(InterpreterError, match="ZeroDivisionError"):
        agent.python_executor("1 / 0")


def test_tools_can_change_between_runs():
    agent = agent_of(["return note('a')", "return 'note' in globals()"], [Note()])
    agent.run("Go.")
    del agent.tools["note"]
    assert agent.run("Go.") is False and "note(" not in agent.system_prompt


def test_images_are_sent_once_and_reach_a_child_that_is_given_them():
    script = ["print(1)", "a = invoke(task='See.', pictures=images)\nb = invoke(task='Blind.')", *["return 1"] * 3]
    agent, image = agent_of(script), PIL.Image.new("RGB", (2, 2))
    agent.run("Look.", images=[image])
    sent = [[part["image"] for m in call for part in m.content if "image" in part] for call in agent.model.calls]
    assert sent == [[image], [image], [image], [], [image]]


def test_code_is_sent_once():
    agent = agent_of(["unusual_name = 1", "return 2"])
    agent.run("Go.")
    assert agent.model.llm.text().count("unusual_name") == 1


def test_the_full_result_counts_the_tree_and_can_be_saved_as_json():
    agent = agent_of(["The plan.", DELEGATE, "print(1)", "return 5"], planning_interval=5, return_full_result=True)
    result = agent.run("Go.")
    assert (result.output, result.state, result.token_usage) == (5, "success", TokenUsage(40, 4))
    assert agent.monitor.get_total_token_counts() == TokenUsage(40, 4)
    assert json.loads(json.dumps(result.dict()))["steps"] == json.loads(json.dumps(agent.memory.get_full_steps()))


def test_invoke_adds_to_the_monitor_and_leaves_the_memory():
    agent = agent_of([DELEGATE, "return 5"])
    assert agent.invoke("Go.") == 5
    assert agent.monitor.get_total_token_counts() == TokenUsage(20, 2) and agent.memory.steps == []


def test_plans_are_shown_to_the_model_and_only_the_root_plans():
    agent = agent_of(["Plan A.", "invoke(task='child')", "return 1", "Plan B.", "return 2"], planning_interval=1)
    assert agent.run("Go.") == 2
    assert [type(step) for step in agent.memory.steps] == [TaskStep, *[PlanningStep, ActionStep] * 2]
    assert "Plan A." in agent.model.llm.text() and "Plan B." in agent.model.llm.text()


@pytest.mark.parametrize("stream_outputs", [False, True])
@pytest.mark.parametrize("options", [{"planning_interval": 1}, {"max_steps": 2}])
def test_planning_and_the_last_resort_answer_count_toward_a_budget(options, stream_outputs):
    hooks = [BudgetPool(calls_budget=2)]
    agent = agent_of(lambda messages: "print(1)", hooks=hooks, stream_outputs=stream_outputs, **options)
    with pytest.raises(BudgetPoolExhaustedError):
        agent.run("Go.")
    assert len(agent.model.calls) == 2


def test_at_the_root_a_raise_is_recoverable_and_max_steps_ends_in_prose():
    agent = agent_of(["raise KeyError('k')", "print(1)", "My best guess."], max_steps=2)
    result = agent.run("Go.", return_full_result=True)
    assert (result.output, result.state, result.token_usage) == ("My best guess.", "max_steps_error", TokenUsage(30, 3))
    assert type(agent.memory.steps[1].error) is AgentExecutionError


def test_max_steps_limits_a_child_with_an_exception():
    script = {"Go": "try:\n    invoke(task='child')\nexcept Exception as error:\n    return error", "child": "print(1)"}
    agent = agent_of(script, max_steps=3)
    error = agent.run("Go.")
    assert isinstance(error, IterationLimitExhaustedError) and "max_steps" in str(error)
    assert len(agent.model.calls) == 4


def test_an_iteration_limit_replaces_only_the_default_max_steps():
    script = [*["print(1)"] * 30, "return 'done'"]
    assert agent_of(script, hooks=[IterationLimit(50)]).run("Go.") == "done"
    with IterationLimit(50):
        assert agent_of(script).run("Go.") == "done"
        assert agent_of(script, max_steps=20).run("Go.", return_full_result=True).state == "max_steps_error"


def test_a_failing_model_is_an_agent_generation_error():
    with pytest.raises(AgentGenerationError, match="division") as caught:
        agent_of(lambda messages: 1 / 0).run("Go.")
    assert isinstance(caught.value.__cause__, ZeroDivisionError) and our_threads() == []


def test_a_child_that_raises_an_agent_error_ends():
    def fail():
        return AgentError("no", AgentLogger(LogLevel.OFF))

    agent = agent_of(["raise fail()"], [fail])
    with pytest.raises(AgentError, match="no"):
        agent.invoke("Go.")


def test_final_answer_checks_judge_the_root_alone():
    def is_even(answer, memory, agent):
        judged.append(answer)
        return answer % 2 == 0

    judged, agent = [], agent_of([DELEGATE, "return 1", "final_answer(x + 1)"], final_answer_checks=[is_even])
    assert agent.run("Go.") == 2
    assert judged == [1, 2] and "is_even failed" in agent.model.llm.shown()


def test_a_custom_final_answer_tool_is_the_roots():
    class Shout(FinalAnswerTool):
        description = "Shouts the answer."

        def forward(self, answer):
            return answer + "!"

    agent = agent_of(["x = invoke(task='child')\nfinal_answer(x)", "final_answer('hi')"], [Shout()])
    assert agent.run("Go.") == "hi!"
    assert ["Shouts the answer." in agent.model.llm.text(n) for n in (0, 1)] == [True, False]


def test_no_cue_leads_past_a_custom_final_answer_tool():
    class Shout(FinalAnswerTool):
        def forward(self, answer):
            return answer + "!"

    agent = agent_of(["print(1)", "final_answer('hi')"], [Shout()])
    assert agent.run("Go.") == "hi!"
    assert agent.model.llm.shown() == "1\n"


def refuse(step, agent):
    step.error = AgentError("Not approved", agent.logger)


@pytest.mark.parametrize(
    ("script", "options", "last_words"),
    [
        (["return 1", "return 2"], {"final_answer_checks": [lambda answer, *_, **__: answer == 2]}, "failed"),
        (["print(1)", "return 2"], {"step_callbacks": [refuse]}, "Not approved"),
        (["Plan A.", "print(1)", "Plan B.", "return 2"], {"planning_interval": 1}, "carry out this plan"),
    ],
)
def test_no_cue_follows_a_refusal_or_a_plan(script, options, last_words):
    agent = agent_of(script, **options)
    assert agent.run("Go.") == 2
    assert last_words in agent.model.llm.shown().rstrip().splitlines()[-1]


def test_a_variable_may_be_named_final_answer():
    assert agent_of(["final_answer = 3\nfinal_answer(final_answer)"]).run("Go.") == 3
    assert agent_of(["text = 'final_answer = 3'\nfinal_answer(text)"]).run("Go.") == "final_answer = 3"


def test_instructions_and_additions_to_the_template_reach_every_depth():
    agent = agent_of([DELEGATE, "return 1"], [Note()], instructions="Be {{brief}}.")
    agent.prompt_templates["system_prompt"] += "\nUse metres."
    agent.run("Go.")
    root, child = (request[0]["content"] for request in agent.model.llm.requests)
    assert root == child == agent.system_prompt and root.endswith("Be {{brief}}.\nUse metres.")


def test_custom_templates_get_a_section_that_fits_each_depth():
    templates = agent_of([]).prompt_templates | {"system_prompt": "You are a pirate with {{ tools | list }}."}
    agent = agent_of([DELEGATE, "return 1"], prompt_templates=templates, hooks=[RecursionLimit(max_depth=2)])
    with scope(measure=len):
        agent.run("Go.")
    root, child = (request[0]["content"] for request in agent.model.llm.requests)
    assert root.startswith("You are a pirate with ['final_answer'].") and child.startswith("You are a pirate")
    assert "invoke(" in root and "invoke(" not in child and "def measure(" in child


def test_structured_outputs_at_every_depth():
    script = [json.dumps({"thought": "Hm.", "code": code}) for code in (DELEGATE, "return '</code>'")]
    agent = agent_of(script, use_structured_outputs_internally=True)
    assert agent.run("Go.") == "</code>"
    assert [options["response_format"]["type"] for options in agent.model.options] == ["json_schema"] * 2


@pytest.mark.parametrize(
    ("tags", "form"),
    [
        ("markdown", "```python\n{}\n```"),
        (("[py]", "[/py]"), "[py]{}[/py]"),
        ((r"<run \d>", "</run>"), "<run 1>{}</run>"),
    ],
)
def test_code_block_tags_at_every_depth(tags, form):
    agent = agent_of([f"Thought: so.\n{form.format(code)}" for code in (DELEGATE, "return 4")], code_block_tags=tags)
    assert agent.run("Go.") == 4


@pytest.mark.parametrize(
    ("authorized", "module", "is_allowed"),
    [
        ([], "statistics", True),
        ([], "json", False),
        (["xml"], "xml.dom", False),
        (["xml.*"], "xml.dom.minidom", True),
        (["os.path"], "os", True),
        (["*"], "sqlite3", True),
    ],
)
def test_imports_are_allowed_as_code_agent_allows_them(authorized, module, is_allowed):
    attempt = [f"<code>import {module}\nfinal_answer(True)</code>", "<code>final_answer(False)</code>"]
    for kind, script in ((CodeAgent, attempt), (JazAgent, attempt), (JazAgent, [DELEGATE, *attempt])):
        assert agent_of(script, kind=kind, additional_authorized_imports=authorized).run("Go.") is is_allowed


def test_executor_kwargs_at_every_depth():
    settings = {"additional_functions": {"double": lambda n: 2 * n}, "timeout_seconds": 0.1}
    script = [DELEGATE, "import time\ntime.sleep(1000)", "print('a' * 5000)", "return double(sqrt(4))"]
    agent = agent_of(script, executor_kwargs=settings, max_print_outputs_length=200)
    assert agent.run("Go.") == 4
    assert "timed out" in agent.model.llm.shown(2) and len(agent.model.llm.printed(3)) < 300


def test_a_timeout_stops_the_work():
    note = Note()
    agent = agent_of(["while True: pass\nnote('late')", "return 1"], [note], executor_kwargs={"timeout_seconds": 0.1})
    assert agent.run("Go.") == 1
    assert note.texts == [] and our_threads() == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def twice(f):\n    return lambda: 2 * f()\n@twice\ndef one():\n    return 1\nfinal_answer(one())", 2),
        ("for n in [1]:\n    pass\nelse:\n    n = 'else'\nfinal_answer(n)", "else"),
        ("def count():\n    yield 1\n    yield 2\nfinal_answer([*count()])", [1, 2]),
        ("first, *rest = 1, 2, 3\nfinal_answer((n := len(rest)) + n)", 4),
        ("try:\n    final_answer('Observation: </code>')\nexcept Exception:\n    pass", "Observation: </code>"),
    ],
)
def test_valid_python_gives_the_right_answer(code, expected):
    assert agent_of([f"<code>\n{code}\n</code>"]).run("Go.") == expected


def test_async_tools_are_called_like_plain_functions():
    class Slow(Tool):
        name, description, inputs, output_type = "slow", "Waits.", {}, "integer"

        async def forward(self):
            await asyncio.sleep(0)
            return 1

    async def double(n: int) -> int:
        """Twice n."""
        return 2 * n

    script = ["The plan.", "return slow() + invoke(task='child')", "return double(slow())"]
    agent = agent_of(script, [Slow(), double], planning_interval=9)
    assert agent.run("Go.") == 3
    assert "def double(n: int) -> int" in agent.model.llm.text(0) and "Twice n." in agent.system_prompt


def test_code_runs_on_the_callers_thread():
    database = sqlite3.connect(":memory:")
    agent = agent_of(lambda messages: "return db.execute('select 1').fetchone()[0]")
    assert agent.run("Go.", additional_args={"db": database}) == 1
    assert list(agent.run("Go.", stream=True))[-1].output == 1
    database.close()


def test_sub_model_serves_children():
    agent = agent_of([DELEGATE], sub_model=Model(["return 'cheap'"]))
    assert agent.run("Go.") == "cheap"


def test_steps_by_hand_hold_no_thread_between_them():
    script = ["x = note('a')", "1 / 0", "return invoke(task='Go on.', x=x)", "return x + task"]
    agent, outputs = agent_of(script, [Note()]), []
    agent.memory.steps.append(TaskStep("Go."))
    for number in range(1, 5):
        step = ActionStep(number, Timing(0))
        try:
            outputs.append(agent.step(step))
        except AgentExecutionError:
            outputs.append(None)
        agent.memory.steps.append(step)
        assert our_threads() == []
    assert [output and output.is_final_answer for output in outputs] == [False, None, False, True]
    assert outputs[-1].output == "notedGo on." and "ZeroDivisionError" in agent.model.llm.shown(2)
    assert len(agent.history) == 4


def test_logs_replay_and_visualize_show_text_as_it_is():
    console = Console(file=io.StringIO(), width=200)
    script = ["print('[/bold]\\x1b[2J')", DELEGATE, "return 'deep'"]
    agent = agent_of(script, [Note()], logger=AgentLogger(console=console), additional_authorized_imports=["json"])
    agent.run("Go.")
    assert "return 'deep'" in console.file.getvalue() and "\x1b" not in console.file.getvalue()
    for show, expected in ((lambda: agent.replay(detailed=True), "x = invoke"), (agent.visualize, "['json']")):
        with console.capture() as shown:
            show()
        assert expected in shown.get()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"executor": type("Audited", (LocalPythonExecutor,), {})([])}, "Audited"),
        ({"hooks": [BudgetPool]}, "instances of Hook"),
        ({"sub_model": 3}, "sub_model="),
        ({"history": "text"}, "History"),
        ({"tools": ["search"]}, "tools="),
    ],
)
def test_what_cannot_work_is_refused(options, cause):
    with pytest.raises(ConfigurationError, match=cause):
        JazAgent(**{"tools": [], "model": MockLLM([]), **options})


def test_an_executor_that_is_set_later_is_refused_too():
    agent = agent_of([])
    agent.python_executor = LocalPythonExecutor([])
    with pytest.raises(ConfigurationError, match="LocalPythonExecutor"):
        agent.run("Go.")
