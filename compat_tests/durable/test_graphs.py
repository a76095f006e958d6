"""Durable invokes among LangGraph's own features. Models are scripted."""

import asyncio
import operator
import threading
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.llm import MockLLM
from langgraph_ext import invoke_node

from ..langgraph.graphs import asking, both_ways
from ..scripted import Script
from .threads import Counted, Invoking, Thread, approve, one_node


def paying(counted, llm):
    def node(state):
        return {"result": invoke(ConfigOverride(llm=llm), task="go", pay=counted.tool(), approve=approve)}

    return node


PAY_THEN_ASK = "return pay(1), approve()"


@both_ways
@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
@pytest.mark.parametrize("shape", ["node", "subgraph", "subgraph with its own memory"])
def test_an_interrupt_resumes(is_async, durability, shape):
    counted = Counted()
    graph = one_node(paying(counted, Script([PAY_THEN_ASK])))
    if shape != "node":
        graph.checkpointer = True if "memory" in shape else None
        graph = one_node(graph)
    thread = Thread(graph, is_async, durability=durability)
    thread.start()
    assert (list(thread.resume("yes")["result"]), counted.calls) == ([1, "yes"], [1])


def test_in_the_functional_api():
    counted = Counted()
    node = paying(counted, Script([PAY_THEN_ASK] * 2))

    @entrypoint(InMemorySaver())
    def flow(_):
        return {"result": [*node({})["result"], *task(node)({}).result()["result"]]}

    thread = Thread(flow)
    thread.start()
    thread.resume("a")
    assert (thread.resume("b")["result"], counted.calls) == ([1, "a", 1, "b"], [1, 1])


def test_a_subgraph_that_opts_out_of_checkpoints_has_no_journal():
    subgraph = one_node(paying(Counted(), Script(["return pay(1)"])), saver=False)
    thread = Thread(one_node(subgraph))
    assert thread.start()["result"] == 1
    assert list(thread.graph.checkpointer.storage["1"]) == [""]


@both_ways
def test_nothing_starts_before_the_nodes_checkpoint_is_stored(is_async):
    class Slow(InMemorySaver):
        def put(self, config, *args):
            threading.Event().wait(0.1)
            return super().put(config, *args)

        async def aput(self, *args):
            return await asyncio.to_thread(self.put, *args)

    def reply(messages):
        return f"return {run.graph.get_state(run.config).next}"

    run = Invoking(Script(reply), saver=Slow(), is_async=is_async)
    run.start()
    assert run.result == ("solve",)


def test_a_tool_does_not_run_unless_its_start_is_stored():
    class Failing(InMemorySaver):
        is_down = True

        def put_writes(self, config, writes, *args):
            if self.is_down and writes[0][0] == "jaz" and b'"start"' in writes[0][1]:
                raise ConnectionError("the database is down")
            super().put_writes(config, writes, *args)

    counted, saver = Counted(), Failing()
    run = Invoking(["try: pay(1)\nexcept Exception: pay(2)\nreturn 3"], lambda: {"pay": counted.tool()}, saver=saver)
    with pytest.raises(ConnectionError):
        run.start()
    assert counted.calls == []
    saver.is_down = False
    run.resume()
    assert (run.result, counted.calls) == (3, [1])


@both_ways
def test_send_fan_out(is_async):
    class Fan(TypedDict):
        paid: Annotated[list, operator.add]

    counted = Counted()
    llm = Script({"": "return [pay(name), approve(name)]"})

    def work(name):
        return {"paid": [invoke(ConfigOverride(llm=llm), task="go", name=name, pay=counted.tool(), approve=approve)]}

    builder = StateGraph(Fan).add_node(work).add_conditional_edges(START, lambda _: [Send("work", n) for n in "abc"])
    thread = Thread(builder.compile(InMemorySaver()), is_async)
    questions = thread.run({"paid": []})["__interrupt__"]
    thread.resume({question.id: question.value.upper() for question in questions})
    assert thread.state["paid"] == [["a", "A"], ["b", "B"], ["c", "C"]]
    assert (sorted(counted.calls), len(llm.requests)) == ([*"abc"], 3)


def test_a_fork_runs_afresh_and_history_and_delete_thread_are_as_ever():
    counted = Counted()
    thread = Thread(one_node(paying(counted, Script([PAY_THEN_ASK] * 2))))
    thread.start()
    thread.resume("yes")
    history = list(thread.graph.get_state_history(thread.config))
    assert [state.next for state in history] == [(), ("solve",), ("__start__",)]
    thread.run(None, history[1].config)
    assert (thread.resume("no")["result"], counted.calls) == ((1, "no"), [1, 1])
    saver = thread.graph.checkpointer
    saver.delete_thread("1")
    assert not saver.storage
    assert not saver.writes


def test_a_node_that_loops_starts_afresh_each_time():
    node = paying(Counted(), Script(["return 1", "return 2"]))
    builder = StateGraph(dict).add_node("solve", node).add_edge(START, "solve")
    builder.add_conditional_edges("solve", lambda state: END if state["result"] == 2 else "solve")
    assert Thread(builder.compile(InMemorySaver())).start() == {"result": 2}


def test_a_retry_after_a_timeout_waits_for_the_tool_that_is_still_running():
    counted, attempts, retried = Counted(), [], threading.Event()

    def inputs():
        attempts.append(1)
        if len(attempts) > 1 and counted.calls:
            threading.Timer(0.1, retried.set).start()
        return {"pay": counted.tool(lambda n: retried.wait(30) and "paid")}

    policy = RetryPolicy(initial_interval=0, jitter=False, max_attempts=20, retry_on=Exception)
    run = Invoking({"root": "return pay(1)"}, inputs, is_async=True, timeout=0.5, retry_policy=policy)
    run.start()
    assert (run.result, counted.calls) == ("paid", [1])
    assert len(attempts) > 1


def test_a_cancelled_run_resumes_and_asks_about_the_async_tool_that_it_cut_off():
    counted = Counted()

    async def cancel():
        started = asyncio.Event()

        async def hang():
            started.set()
            await asyncio.sleep(60)

        run = Invoking(["pay(1)", "return hang()"], lambda: {"pay": counted.tool(), "hang": hang}, is_async=True)
        running = asyncio.create_task(run.graph.ainvoke({"result": None}, run.config))
        await started.wait()
        running.cancel()
        await asyncio.wait([running])
        return run

    run = asyncio.run(cancel())
    run.resume()
    assert run.question["call"] == "hang()"
    run.resume({"result": 5})
    assert (run.result, counted.calls) == (5, [1])


class Shop(MessagesState):
    status: str
    log: Annotated[list, operator.add]


@dataclass
class Customer:
    name: str


@tool
def who(
    runtime: ToolRuntime[Customer],
    status: Annotated[str, InjectedState("status")],
    store: Annotated[object, InjectedStore()],
) -> tuple:
    """Say who is shopping."""
    return runtime.context.name, status, runtime.state["log"], store.get(("shop",), "open").value


@tool
def mark(status: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Set the status."""
    return Command(
        update={"status": status, "log": [status], "messages": [ToolMessage("marked", tool_call_id=call_id)]}
    )


@both_ways
@pytest.mark.parametrize("is_durable", [False, True])
def test_tools_get_the_runtime_and_their_commands_reach_the_state_once(is_async, is_durable):
    script = {
        "root": [
            "a = who()\nb = mark('packed')\ndelegate()",
            f"{'approve()' * is_durable}\nreturn repr((a, b, who()))",
        ],
        "child": "return mark('sent')",
    }

    def delegate():
        return invoke(task="child")

    store = InMemoryStore()
    store.put(("shop",), "open", {"until": 6})
    builder = StateGraph(Shop, context_schema=Customer).add_edge(START, "solve")
    builder.add_node("solve", invoke_node(Script(script), tools=[who, mark, approve, delegate]))
    builder.add_node("notify", lambda state: {"log": ["notified"]})
    builder.add_conditional_edges("solve", lambda state: "notify" if state["status"] == "sent" else END)
    graph = builder.compile(InMemorySaver() if is_durable else None, store=store)
    thread = Thread(graph, is_async, context=Customer("Ann"))
    thread.run({**asking("root"), "status": "new"})
    if is_durable:
        thread.resume("yes")
    assert (thread.state["status"], thread.state["log"]) == ("sent", ["packed", "sent", "notified"])
    before, after = ("Ann", "new", [], {"until": 6}), ("Ann", "sent", ["packed", "sent"], {"until": 6})
    assert [message.content for message in thread.state["messages"]] == ["root", repr((before, "marked", after))]


@both_ways
def test_a_node_that_fails_after_its_tools_commands_is_still_run_again(is_async):
    errors, llm = [ValueError("after the invoke")], Script(["return mark('packed')"])

    def node(state):
        invoke(ConfigOverride(llm=llm), task="go", mark=mark)
        if errors:
            raise errors.pop()
        return {"log": ["done"]}

    thread = Thread(one_node(node, state=Shop), is_async)
    with pytest.raises(ValueError, match="after the invoke"):
        thread.run(asking("go"))
    assert thread.resume()["log"] == ["packed", "done"]


@pytest.mark.parametrize("graph", [None, Command.PARENT])
def test_a_tools_command_can_route(graph):
    def escalate():
        return Command(graph=graph, goto="human", update={"status": "escalated"})

    node = invoke_node(MockLLM(["escalate()\nreturn 'passed on'"]), tools=[escalate])
    builder = StateGraph(Shop).add_node("human", lambda state: {"log": [state["status"]]}).add_edge(START, "solve")
    builder.add_node("solve", one_node(node, state=Shop, saver=False) if graph else node)
    assert Thread(builder.compile(InMemorySaver())).run(asking("go"))["log"] == ["escalated"]


@dataclass
class Route:
    stops: tuple


def test_state_that_the_checkpointer_flattens_is_given_back_as_it_was():
    class Trip(TypedDict):
        start: tuple
        legs: list
        result: str

    script = ["print(start, legs)\nseen = {start}\nlegs.append(0)", "approve()\nreturn repr((seen, legs))"]

    def node(state):
        inputs = {"task": "go", "start": state["start"], "legs": state["legs"], "approve": approve}
        return {"result": invoke(override, **inputs), "legs": state["legs"][-1:]}

    override = ConfigOverride(llm=Script(script))
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=[Route]))
    thread = Thread(one_node(node, saver, Trip), durability="sync")
    legs = [("a", 1), ("b", 2), {"by": Counter("aab")}, Route((1, (2,)))]
    thread.run({"start": (1, 2), "legs": list(legs)})
    assert thread.graph.get_state(thread.config).values["start"] == [1, 2]
    assert thread.resume("yes") == {"start": [1, 2], "legs": [0], "result": repr(({(1, 2)}, [*legs, 0]))}
