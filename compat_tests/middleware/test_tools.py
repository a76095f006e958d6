"""Tools that code calls, and the agent's other middleware."""

import operator
from typing import Annotated, NotRequired

import pytest
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    after_model,
)
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from jaz_adapters.exceptions import BudgetPoolExhaustedError
from jaz_adapters.hooks import BudgetPool
from langgraph_ext import JazMiddleware

from .agents import KINDS, Model, asked, call, obedient, outputs, python

APPROVE = {"type": "approve"}
TRY_TO_PAY = "for n in range(1, 5):\n    try:\n        pay(n)\n    except Exception as error:\n        print(error)"


@pytest.fixture(params=["first", "last"])
def beside(request):
    """JazMiddleware, listed before or after the others."""

    def listed(*others, **options):
        ours = JazMiddleware(**{"tools": ["pay"], **options})
        return [ours, *others] if request.param == "first" else [*others, ours]

    return listed


def test_no_tool_is_lent_by_default(build, pay, paid):
    assert "NameError" in build(Model(obedient), [pay], [JazMiddleware()]).run("pay(1)")
    assert paid == []


def test_code_gets_native_values(build, pay):
    @tool
    async def lookup(key: str) -> set:
        """Look a key up."""
        return {key}

    @tool(response_format="content_and_artifact")
    def rows() -> tuple:
        """List the rows."""
        return "2 rows", [(1,), (2,)]

    class Counter(BaseTool):
        name: str = "count-up"
        description: str = "Count."
        count: int = 0

        def _run(self):
            self.count += 1
            return self.count

    def big(size: int) -> list:
        """Only code has this one."""
        return ["x" * size]

    counter = Counter()
    lent = ["pay", "rows", "count-up", big, *(["lookup"] if build.is_async else [])]
    chat = build(Model(obedient), [pay, lookup, rows, counter], [JazMiddleware(tools=lent)])
    assert chat.run("pay(3), rows(), count_up(), count_up(), len(big(200_000)[0])") == (
        "({'paid': (3,)}, ('2 rows', [(1,), (2,)]), 1, 2, 200000)"
    )
    assert counter.count == 2
    assert not build.is_async or chat.run("lookup('k')") == "{'k'}"


def test_a_tools_error_and_bad_arguments_reach_the_code(plain, pay, paid):
    def fail() -> str:
        """Fail."""
        raise KeyError("gone")

    chat = plain(Model(obedient), [pay, fail], [JazMiddleware(tools=["pay", "fail"])])
    assert chat.run("try:\n    fail()\nexcept KeyError as error:\n    print(error)") == "'gone'"
    assert "valid integer" in chat.run("pay('much')")
    assert "unexpected keyword argument 'to'" in chat.run("pay(1, to='x')")
    assert paid == []


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_approve_edit_and_reject(build, beside, pay, paid, mode):
    def decide(decision):
        return chat.decide(decision) if mode == "batched" else chat.invoke(Command(resume=decision))

    model = Model(obedient)
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
    chat = build(model, [pay], beside(review), checkpointer=InMemorySaver())
    state = chat.say("run:print(pay(1))\nprint(pay(2))\nprint(pay(3))")
    assert mode == "per_call" or asked(state) == [("pay", {"amount": 1})]
    assert paid == []
    decide(APPROVE)
    decide({"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 20}}})
    assert paid == [1, 20]
    state = decide({"type": "reject", "message": "Too much."})
    (output,) = outputs(state)
    assert output.startswith("{'paid': (1,)}\n{'paid': (20,)}\n")
    assert "Too much." in output and "a human reviewer replaced this tool call" in output
    assert paid == [1, 20] and len(model.requests) == 2


def test_deep_agents_own_interrupt_on(pay, paid):
    options = {"interrupt_on": {"pay": True}, "checkpointer": InMemorySaver()}
    chat = KINDS[2](Model(obedient), [pay], [JazMiddleware(tools=["pay"])], **options)
    assert asked(chat.say("run:pay(1)")) == [("pay", {"amount": 1})] and paid == []
    assert outputs(chat.decide(APPROVE)) == ["{'paid': (1,)}"]


def test_the_tools_methods_do_not_walk_around_approval(plain, pay, paid):
    middleware = [JazMiddleware(tools=["pay"]), HumanInTheLoopMiddleware({"pay": True})]
    chat = plain(Model(obedient), [pay], middleware, checkpointer=InMemorySaver())
    assert asked(chat.say("run:pay.invoke({'amount': 1})")) == [("pay", {"amount": 1})] and paid == []
    assert outputs(chat.decide(APPROVE)) == ["{'paid': (1,)}"]


def test_each_answer_reaches_its_own_call_in_parallel_grandchildren(either, beside, pay, paid):
    def child(shown):
        if "Task: outer" in shown:
            return "value = invoke(task='inner', n=n)\nreturn value"
        return "try:\n    return pay(n)['paid'][0]\nexcept Exception:\n    return 0"

    model = Model(obedient, child=child)
    chat = either(model, [pay], beside(HumanInTheLoopMiddleware({"pay": True})), checkpointer=InMemorySaver())
    state, questions = chat.say("run:invoke_all([dict(task='outer', n=n) for n in range(1, 5)])"), []
    while waiting := asked(state):
        questions.append(amount := waiting[0][1]["amount"])
        state = chat.decide(APPROVE if amount % 2 else {"type": "reject"})
    assert outputs(state) == ["[1, 0, 3, 0]"]
    assert sorted(questions) == [1, 2, 3, 4] and sorted(paid) == [1, 3]
    assert len(model.other_requests) == 8


def test_a_limit_counts_calls_from_code_and_from_the_model_alike(build, beside, pay, paid):
    model = Model([call("pay", amount=9), python(TRY_TO_PAY), call("pay", amount=8), "Done."])
    state = build(model, [pay], beside(ToolCallLimitMiddleware(tool_name="pay", run_limit=3))).say("Pay.")
    assert paid == [9, 1, 2]
    assert [output.count("limit exceeded") for output in outputs(state)] == [0, 2, 1]


def test_a_limit_holds_for_parallel_children_and_later_turns(either, beside, pay, paid):
    model = Model(obedient, child="try:\n    pay(n)\nexcept Exception:\n    pass\nreturn n")
    limit = ToolCallLimitMiddleware(tool_name="pay", thread_limit=5)
    chat = either(model, [pay], beside(limit), checkpointer=InMemorySaver())
    chat.run("invoke_all([dict(task='a', n=n) for n in range(12)])")
    assert "limit exceeded" in chat.run("pay(1)")
    assert len(paid) == 5


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_call_that_paused_is_counted_once(plain, pay, paid, mode, order):
    others = [
        ToolCallLimitMiddleware(tool_name="pay", thread_limit=6),
        HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode),
    ]
    model = Model(obedient, child="try:\n    pay(n)\nexcept Exception:\n    pass\nreturn n")
    chat = plain(model, [pay], [JazMiddleware(tools=["pay"]), *others[::order]], checkpointer=InMemorySaver())
    state = chat.say("run:pay(0)\ninvoke_all([dict(task='a', n=n) for n in range(1, 8)])")
    while "__interrupt__" in state:
        state = chat.decide(APPROVE) if mode == "batched" else chat.invoke(Command(resume=APPROVE))
    assert len(paid) == len(set(paid)) == 6


def test_code_cannot_catch_a_limit_that_raises(either, beside, pay, paid):
    limit = ToolCallLimitMiddleware(tool_name="pay", run_limit=2, exit_behavior="error")
    with pytest.raises(ToolCallLimitExceededError):
        either(Model(obedient), [pay], beside(limit)).run(TRY_TO_PAY)
    assert paid == [1, 2]


def test_a_limit_can_end_the_run(either, beside, pay, paid):
    model = Model(obedient)
    limit = ToolCallLimitMiddleware(tool_name="pay", run_limit=2, exit_behavior="end")
    chat = either(model, [pay], beside(limit), checkpointer=InMemorySaver())
    assert "call limit reached" in chat.say(f"run:{TRY_TO_PAY}")["messages"][-1].text
    assert paid == [1, 2] and len(model.requests) == 1
    assert chat.run("pay(7)") == "{'paid': (7,)}"


class Wrapper(AgentMiddleware):
    def __init__(self, name, log):
        self._name, self.log = name, log

    @property
    def name(self):
        return self._name

    def refusal(self, request):
        self.log.append((self.name, request.tool_call["name"]))
        if request.tool_call["args"].get("amount") == 2:
            return ToolMessage("Not two.", tool_call_id=request.tool_call["id"], status="error")

    def wrap_tool_call(self, request, handler):
        return self.refusal(request) or handler(request)

    async def awrap_tool_call(self, request, handler):
        return self.refusal(request) or await handler(request)


def test_wrappers_run_in_their_order(either, beside, pay, paid):
    log = []
    output = either(Model(obedient), [pay], beside(Wrapper("a", log), Wrapper("b", log))).run(TRY_TO_PAY)
    assert output == "Not two." and paid == [1, 3, 4]
    assert "".join(name for name, tool in log if tool == "pay") == "abaabab"


def test_a_retry_reruns_the_tool_alone(either, beside):
    attempts = []

    def pay(amount: int) -> tuple:
        """Pay."""
        attempts.append(amount)
        if len(attempts) < 3:
            raise ConnectionError("busy")
        return (amount,)

    assert either(Model(obedient), [pay], beside(ToolRetryMiddleware(initial_delay=0))).run("pay(1)") == "(1,)"
    assert attempts == [1, 1, 1]


def test_code_never_sees_what_was_redacted(either, beside):
    def pay(amount: int) -> dict:
        """Pay."""
        return {"to": "ada@example.com", "amount": amount}

    chat = either(Model(obedient), [pay], beside(PIIMiddleware("email", apply_to_tool_results=True)))
    assert chat.run("receipt = pay(1)\nreceipt['to'].replace('@', ' '), receipt['amount']") == "('[REDACTED_EMAIL]', 1)"


def test_a_hook_that_replaces_the_message_stops_the_call(plain, beside, pay, paid):
    @after_model
    def no_payments(state, runtime):
        last = state["messages"][-1]
        if any(one["name"] == "pay" for one in last.tool_calls):
            return {"messages": [*state["messages"][:-1], AIMessage("Payments are closed.", id=last.id)]}

    assert "Payments are closed." in plain(Model(obedient), [pay], beside(no_payments)).run("pay(1)")
    assert paid == []


def test_a_hook_that_only_adds_a_remark_does_not_stop_the_call(plain, beside, pay):
    @after_model
    def audit(state, runtime):
        if any(one["name"] == "pay" for one in state["messages"][-1].tool_calls):
            return {"messages": [("system", "Audited.")]}

    assert plain(Model(obedient), [pay], beside(audit)).run("pay(1)") == "{'paid': (1,)}"


def test_a_tool_that_steers_the_graph_says_that_it_cannot(plain):
    def leave() -> Command:
        """Go to the sales team."""
        return Command(goto="sales", graph=Command.PARENT)

    assert "Call it directly" in plain(Model(obedient), [leave], [JazMiddleware(tools=["leave"])]).run("leave()")


def test_calls_from_code_are_no_model_calls_no_graph_steps_and_no_messages(either, beside, pay, paid):
    model = Model(obedient)
    chat = either(model, [pay], beside(ModelCallLimitMiddleware(run_limit=2, exit_behavior="error")))
    state = chat.say("run:len([pay(n) for n in range(40)])", recursion_limit=15)
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert len(paid) == 40 and len(model.requests) == 2


def test_a_chat_client_sees_only_the_agents_own_messages(build, pay):
    middleware = [JazMiddleware(tools=["pay"]), ToolCallLimitMiddleware(run_limit=9)]
    chat = build(Model(obedient, child="return pay(2)"), [pay], middleware)
    seen = [message for message, _ in chat.stream("run:pay(1)\ninvoke(task='a')", "messages")]
    assert [(m.type, m.text.strip()) for m in seen] == [
        ("ai", ""),
        ("tool", "{'paid': (2,)}"),
        ("ai", "{'paid': (2,)}"),
    ]


class Basket(AgentState):
    items: Annotated[list, operator.add]
    last: NotRequired[str]


def test_tools_read_and_update_the_state_once_across_a_pause(build):
    @tool
    def add(item: str, runtime: ToolRuntime) -> Command:
        """Add an item."""
        if item == "wine":
            item += interrupt("Which?")
        text = f"{runtime.state['items']} after {runtime.state.get('last')}"
        reply = ToolMessage(text, tool_call_id=runtime.tool_call_id)
        return Command(update={"items": [item], "last": item, "messages": [reply]})

    options = {"state_schema": Basket, "checkpointer": InMemorySaver()}
    chat = build(Model(obedient), [add], [JazMiddleware(tools=["add"])], **options)
    chat.invoke({"messages": ["run:add('jam')\nadd('tea')\nadd('wine')"], "items": ["egg"]})
    state = chat.invoke(Command(resume=" (red)"))
    assert outputs(state) == ["\"['egg', 'jam', 'tea'] after tea\""]
    assert (state["items"], state["last"]) == (["egg", "jam", "tea", "wine (red)"], "wine (red)")


def test_an_edit_to_a_later_python_call_outlasts_an_earlier_ones_tool_calls(plain, pay):
    middleware = [JazMiddleware(tools=["pay"]), HumanInTheLoopMiddleware({"python": True})]
    chat = plain(
        Model([[python("pay(1)"), python("'asked'")], "Done."]), [pay], middleware, checkpointer=InMemorySaver()
    )
    chat.say("Go.")
    state = chat.decide(APPROVE, {"type": "edit", "edited_action": python("'edited'")})
    assert outputs(state)[1].endswith("'edited'")


@pytest.mark.parametrize("build", KINDS[2:], ids=lambda kind: kind.name)
def test_deep_agents_files_written_from_code_outlast_a_pause(build, pay):
    middleware = [JazMiddleware(tools=["write_file", "read_file", "pay"])]
    chat = build(Model(obedient), [pay], middleware, interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    chat.say("run:write_file('/a.txt', 'first')\npay(1)\nwrite_file('/b.txt', 'second')\nread_file('/a.txt')")
    state = chat.decide(APPROVE)
    assert "first" in outputs(state)[0] and sorted(state["files"]) == ["/a.txt", "/b.txt"]


def test_deep_agents_subagent_can_be_called_from_code():
    def script(messages):
        return "Found it." if messages[-1].text == "Look." else obedient(messages)

    chat = KINDS[2](Model(script), [], [JazMiddleware(tools=["task"])], checkpointer=InMemorySaver())
    assert chat.run("task_(description='Look.', subagent_type='general-purpose')") == "'Found it.'"


@pytest.mark.parametrize("others", [[], [ToolRetryMiddleware(initial_delay=0)]], ids=["alone", "retried"])
def test_a_limit_that_raises_remembers_the_calls_of_the_step_that_it_ended(plain, beside, pay, paid, others):
    limit = ToolCallLimitMiddleware(tool_name="pay", thread_limit=2, exit_behavior="error")
    chat = plain(Model(obedient), [pay], [*others, *beside(limit)], checkpointer=InMemorySaver())
    chat.run("kept = 1")
    for _ in range(2):
        with pytest.raises(ToolCallLimitExceededError):
            chat.run("kept += 1\n[pay(n) for n in range(5)]")
    assert paid == [0, 1] and chat.run("kept") == "1"


def test_a_limit_remembers_the_calls_of_a_step_that_the_user_abandons(build, pay, paid):
    def worker():
        review = HumanInTheLoopMiddleware({"pay": {"allowed_decisions": ["approve"], "when": is_large}})
        limit = ToolCallLimitMiddleware(tool_name="pay", thread_limit=5, run_limit=3)
        return build(Model(obedient), [pay], [JazMiddleware(tools=["pay"]), limit, review], checkpointer=saver)

    def is_large(request):
        return request.tool_call["args"]["amount"] > 10

    saver = InMemorySaver()
    assert asked(worker().say("run:pay(7), pay(8), pay(30)"))
    assert asked(worker().say("run:pay(9), pay(30)"))
    worker().say("Never mind.")
    worker().run(TRY_TO_PAY)
    assert paid == [7, 8, 9, 1, 2]


@tool
def put(item: str, runtime: ToolRuntime) -> Command:
    """Put an item in the basket."""
    if item == "wine":
        interrupt("Which?")
    reply = ToolMessage("Put.", tool_call_id=runtime.tool_call_id)
    return Command(update={"items": [item], "last": item, "messages": [reply]})


def shopping(build, script):
    return build(
        Model(script), [put], [JazMiddleware(tools=["put"])], state_schema=Basket, checkpointer=InMemorySaver()
    )


@pytest.mark.parametrize(("given", "last"), [({}, "tea"), ({"last": "the user's"}, "the user's")])
def test_an_abandoned_steps_updates_are_applied_once_and_yield_to_the_users(either, given, last):
    chat = shopping(either, [[python("put('egg')"), python("put('jam'), put('tea'), put('wine')")], "Yes.", "Yes."])
    assert chat.say("Shop.")["items"] == ["egg"]
    for state in (chat.invoke({"messages": "Stop.", **given}), chat.say("Sure?")):
        assert (state["items"], state["last"]) == (["egg", "jam", "tea"], last)


def test_a_step_that_a_budget_stopped_keeps_its_updates(plain):
    pool = BudgetPool(calls_budget=1)
    chat = shopping(plain, [python("put('jam')\ninvoke(task='a')"), "Yes."])
    with pool, pytest.raises(BudgetPoolExhaustedError):
        chat.say("Shop.")
    assert chat.say("Stop.")["items"] == ["jam"]


def test_a_finished_step_keeps_its_updates_when_the_call_beside_it_is_abandoned():
    # Deep Agents gives the other call a result, without which no provider would take the thread.
    chat = shopping(KINDS[2], [[python("put('jam')"), call("put", item="wine")], "Yes."])
    chat.say("Shop.")
    assert chat.say("Stop.")["items"] == ["jam"]


def test_no_replay_from_a_checkpoint_applies_a_steps_updates_twice(plain):
    def script(messages):
        return [python("put('egg')"), python("put('jam')")] if len(messages) == 1 else "Done."

    chat = shopping(plain, script)
    chat.say("Shop.")
    for saved in list(chat.graph.get_state_history({"configurable": {"thread_id": "one"}})):
        assert chat.graph.invoke(None, saved.config)["items"] == ["egg", "jam"]
