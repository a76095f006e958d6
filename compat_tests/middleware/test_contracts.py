"""What the middleware assumes of LangChain, LangGraph and Deep Agents beyond their public API."""

import inspect
import threading

from deepagents import create_deep_agent
from deepagents.middleware import FilesystemMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore

from langgraph_ext import JazMiddleware
from langgraph_ext.middleware import deep_agents, private

from .agents import Model, obedient, outputs


def test_create_agent_reads_a_middlewares_tools_once_while_its_arguments_are_in_reach():
    seen = []

    class Looking(AgentMiddleware):
        @property
        def tools(self):
            seen.append(dict(private.create_agent_frame().f_locals))
            return []

    model, middleware = Model([]), [Looking()]
    create_agent(model, middleware=middleware)
    (given,) = seen
    assert (given["model"], given["middleware"], given["tools"], given["state_schema"]) == (model, middleware, [], None)
    assert private.create_agent_frame() is None


def test_an_after_model_hook_is_given_what_its_signature_asks_for():
    class Asking(AgentMiddleware):
        def after_model(self, state, runtime, config: RunnableConfig):
            return {"messages": [("ai", f"{runtime.context} {config['configurable']['colour']}")]}

    node = private.after_model_node(Asking())
    graph = (
        StateGraph(MessagesState).add_node("a", lambda state, config: node.invoke(state, config)).add_edge(START, "a")
    )
    assert private.after_model_node(AgentMiddleware()) is None
    state = graph.compile().invoke({"messages": []}, {"configurable": {"colour": "red"}}, context="dark")
    assert state["messages"][0].text == "dark red"


def test_a_reviewers_edits_are_under_the_known_key():
    assert private.EDITS_KEY in HumanInTheLoopMiddleware.state_schema.__annotations__


def test_deep_agents_has_a_switch_for_moving_large_results():
    theirs = FilesystemMiddleware()
    ours = deep_agents.keeping_results_whole(theirs)
    assert [key for key in vars(ours) if vars(ours)[key] is not vars(theirs)[key]] == ["_tool_token_limit_before_evict"]
    assert deep_agents.backend_of([theirs]) is theirs.backend


def test_the_middleware_has_its_own_name_once_deep_agents_has_placed_it():
    middleware = JazMiddleware()
    graph = create_deep_agent(Model([]), middleware=[middleware])
    assert middleware.name == "JazMiddleware" and "JazMiddleware.before_model" in graph.nodes
    assert "middleware" in inspect.signature(create_deep_agent).parameters


def test_the_python_tool_is_given_its_runtime_although_its_schema_has_none():
    agent = create_agent(Model(obedient), middleware=[JazMiddleware()])
    assert list(agent.nodes["tools"].bound.tools_by_name["python"].args_schema.model_fields) == ["code"]
    assert outputs(agent.invoke({"messages": "run:len(messages)"})) == ["2"]


def test_a_one_call_node_gives_a_tool_what_a_tool_node_does_but_on_the_callers_thread():
    seen = []

    def look(runtime: ToolRuntime[str]) -> str:
        """Look."""
        given = vars(runtime) | {"config": runtime.config["metadata"], "tools": [one.name for one in runtime.tools]}
        seen.append((given, threading.current_thread()))
        return "seen"

    def both(state):
        results = [kind([look]).invoke(state) for kind in (ToolNode, private.OneCallNode)]
        assert results[0] == results[1] and seen[1][1] is threading.current_thread()

    graph = StateGraph(MessagesState).add_node(both).add_edge(START, "both").compile(store=InMemoryStore())
    graph.invoke({"messages": [AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])]}, context="dark")
    assert seen[0][0] == seen[1][0]
