"""Old turns leave the request, and nothing is lost. The scripted model refuses a tool call that has no result."""

import random
from itertools import pairwise

import pytest
from deepagents.backends import FilesystemBackend
from langchain.agents.middleware import SummarizationMiddleware, before_model, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from jaz_adapters.exceptions import WindowTooSmallError
from jaz_adapters.hooks import ContextWindowWarning, Hook
from jaz_adapters.llm import MockLLM
from langgraph_ext import JazMiddleware
from langgraph_ext.conversation import text_of
from langgraph_ext.middleware import groups

from ..server import KEY
from .agents import KINDS, Model, call, obedient, outputs, python, tokens

FILLER = "The order was packed and sent on time. "


@tool
def fetch(number: int, size: int = 1_500) -> str:
    """Get a record."""
    half = (FILLER * (size // 70))[: size // 2]
    return f"{half} The code of record {number} is K{number}X. {half}"


def fetching(messages):
    if isinstance(messages[-1], HumanMessage) and "Fetch " in messages[-1].text:
        return call("fetch", number=int(messages[-1].text.rpartition(" ")[2]))
    return obedient(messages)


def moves(requests):
    """How many requests do not extend the one before."""
    texts = [[(message.type, message.text) for message in request] for request in requests]
    return sum(after[: len(before)] != before for before, after in pairwise(texts))


def test_a_long_thread_stays_in_the_window_and_stays_searchable(either):
    model = Model(fetching, window=12_000)
    chat = either(model, [fetch], [JazMiddleware()], system_prompt="Be brief.", checkpointer=InMemorySaver())
    for number in range(36):
        state = chat.say(f"Fetch {number}")
    assert len(state["messages"]) == 36 * 4 and len(model.requests) == 72
    assert model.other_requests == []
    assert 1 <= moves(model.requests) <= 4
    last = model.requests[-1]
    assert last[0].text.startswith("Be brief.") and "left the context window" in last[1].text
    assert not any("K0X" in message.text for message in last)
    assert "K0X" in chat.run("print(messages.search('record 0 is'))")
    code = "sum(f'K{n}X' in e.repl_output for e in prev_history + __history__ for n in range(1, 36))"
    assert chat.run(f"{code}, 'K1X' in prev_history.search('record 1 is')") == "(35, True)"


def test_a_client_that_sends_the_whole_thread_gets_a_steady_cut(plain):
    model = Model(fetching, window=8_000)
    chat, messages = plain(model, [fetch], [JazMiddleware()]), []
    for number in range(40):
        messages = chat.invoke({"messages": [*messages, HumanMessage(f"Fetch {number}")]})["messages"]
    assert 1 <= moves(model.requests) <= 6


def test_one_long_turn_keeps_the_users_request_and_instructions_in_view(plain):
    model = Model([*(call("fetch", number=number) for number in range(40)), "Done."], window=6_000)
    plain(model, [fetch], [JazMiddleware()]).invoke({"messages": [SystemMessage("In French."), "Audit the records."]})
    assert all(r[0].text == "In French." and r[1].text.endswith("Audit the records.") for r in model.requests)
    assert len(model.requests[-1]) < 40 and "K39X" in model.requests[-1][-1].text


@pytest.mark.parametrize("window", [None, 10_000])
def test_a_huge_result_is_previewed_and_kept_whole(build, window):
    code = "len(messages[2].text), len(__history__[0].repl_output), 'K7X' in messages.search('record 7')"
    model = Model([call("fetch", number=7, size=300_000), python(code), "Done."], window=window)
    state = build(model, [fetch], [JazMiddleware()]).say("Go.")
    whole = len(fetch.invoke({"number": 7, "size": 300_000}))
    assert outputs(state)[1] == f"({whole}, {whole}, True)"
    assert len(model.requests[1][-1].text) < 21_000 and moves(model.requests) == 0
    assert model.other_requests == []


def test_a_huge_message_and_a_huge_output_are_previewed_and_kept_whole(either):
    model = Model([python("print(task.upper())"), python("len(task), len(messages[2].text)"), "Done."], window=10_000)
    state = either(model, [], [JazMiddleware()]).say("x" * 70_000)
    assert outputs(state)[1] == "(70000, 70001)"
    assert "all 70,000 characters are in messages[0].text" in model.requests[0][-1].text
    assert model.other_requests == []


def test_many_large_results_at_once_fit(plain):
    model = Model([[call("fetch", number=n, size=9_000) for n in range(12)], "Done."], window=6_000)
    assert len(outputs(plain(model, [fetch], [JazMiddleware()]).say("Go."))) == 12
    assert len(model.requests) == 2


def test_an_unknown_window_is_learned_from_an_overflow(either):
    class Counting(Model):
        def _generate(self, messages, *given, **options):
            attempts.append(tokens(messages))
            return super()._generate(messages, *given, **options)

    attempts, model = [], Counting(fetching, refuses_over=8_000)
    chat = either(model, [fetch], [JazMiddleware()], checkpointer=InMemorySaver())
    for number in range(40):
        chat.say(f"Fetch {number}")
    assert sum(used > 8_000 for used in attempts) == 1
    assert model.other_requests == []


def test_a_window_that_nothing_fits_is_named(plain):
    chat = plain(Model(obedient, window=500), [], [JazMiddleware()], system_prompt=FILLER * 100)
    with pytest.raises(WindowTooSmallError, match="larger window"):
        chat.say("Hello.")


def test_context_window_warning_sets_when_the_cut_moves(plain):
    def largest(*hooks):
        model = Model([*(call("fetch", number=number) for number in range(30)), "Done."], window=10_000)
        plain(model, [fetch], [JazMiddleware(hooks=hooks)]).say("Go.")
        return max(map(tokens, model.requests))

    assert largest(ContextWindowWarning(0.4)) < 4_000 < 6_000 < largest() < 7_000


@pytest.mark.parametrize("seed", range(20))
def test_no_cut_parts_a_call_from_its_result(plain, seed):
    chance, thread = random.Random(seed), []

    def text():
        return FILLER * chance.choice([1, 1, 10, 60, 900])

    for number in range(60):
        calls = [call("fetch", number=n) | {"id": f"{number}-{n}"} for n in range(chance.randrange(5))]
        thread += [HumanMessage(text())] * (not number or chance.random() < 0.4)
        thread += [AIMessage("", tool_calls=calls), *(ToolMessage(text(), tool_call_id=one["id"]) for one in calls)]
    model = Model(["Done."], window=8_000)
    plain(model, [fetch], [JazMiddleware()]).invoke({"messages": thread})
    (request,) = model.requests
    assert request[0].type == "human" and request[-1].text[:30] == thread[-1].text[:30]


def test_thinking_that_was_tied_to_hidden_messages_is_not_sent(plain):
    def thinking(number):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Next."}]
        calls = [call("fetch", number=number) | {"id": str(number)}]
        return AIMessage(content, tool_calls=calls, response_metadata={"model_provider": "anthropic"})

    model = Model([*map(thinking, range(14)), "Done."], window=6_000)
    plain(model, [fetch], [JazMiddleware()]).say("Go.")
    blocks = [[len(message.content) for message in request if message.type == "ai"] for request in model.requests]
    cut = next(n for n, request in enumerate(model.requests) if "left the context" in request[0].text)
    assert set(blocks[cut - 1]) == {2} and set(blocks[cut]) == {1}
    assert blocks[cut + 1] == [*blocks[cut], 2]


def test_deep_agents_keeps_a_summariser_that_the_user_passes():
    model = Model(fetching)
    middleware = [JazMiddleware(), SummarizationMiddleware(model, trigger=("messages", 6), keep=("messages", 2))]
    chat = KINDS[2](model, [fetch], middleware, checkpointer=InMemorySaver())
    for number in range(3):
        chat.say(f"Fetch {number}")
    assert model.other_requests and chat.run("6 * 7") == "42"


def test_a_result_that_deep_agents_moved_to_disk_is_whole_in_messages(tmp_path):
    model = Model([call("fetch", number=7, size=300_000), python("'K7X' in messages[2].text"), "Done."])
    backend = FilesystemBackend(root_dir=tmp_path, virtual_mode=True)
    moved, found = outputs(KINDS[3](model, [fetch], [JazMiddleware()], backend=backend).say("Go."))
    assert "K7X" not in moved and found == "True"


def test_a_search_does_not_find_itself(plain):
    model = Model([python("bool(messages.search('walrus'))"), "Done."])
    assert outputs(plain(model, [], [JazMiddleware()]).say("Go.")) == ["False"]


@pytest.mark.parametrize("build", KINDS[:2], ids=lambda kind: kind.name)
def test_a_real_client_streams_its_reply_and_recovers_from_an_overflow(build, server):
    server.llm = MockLLM(lambda messages: "That is all in order.", max_input_tokens=3_000)
    model = ChatOpenAI(model="unlisted", base_url=server.url, api_key=KEY, max_retries=0)
    chat = build(model, [], [JazMiddleware()], checkpointer=InMemorySaver())
    chat.graph.update_state({"configurable": {"thread_id": "one"}}, {"messages": [FILLER * 10, ("ai", "Noted.")] * 40})
    pieces = [message.text for message, _ in chat.stream("Is it in order?", "messages") if message.text]
    assert pieces == ["That is ", "all in o", "rder."]
    refused, answered = server.bodies
    assert len(answered["messages"]) < len(refused["messages"]) == 81
    assert answered["tools"][0]["function"]["name"] == "python"


def test_deep_agents_general_subagent_pays_for_no_summary_either():
    errand = call("task", description="Audit.", subagent_type="general-purpose")
    model = Model([errand, *(call("fetch", number=n) for n in range(36)), "Audited.", "Done."], window=12_000)
    assert outputs(KINDS[2](model, [fetch], [JazMiddleware(tools=["task"])]).say("Go.")) == ["Audited."]
    assert model.other_requests == [] and "left the context window" in model.requests[-2][1].text


def test_with_no_checkpointer_a_turn_starts_from_the_last_ones_cut(plain, monkeypatch):
    class Dense(Model):
        def _generate(self, *given, **options):
            result = super()._generate(*given, **options)
            result.generations[0].message.usage_metadata["input_tokens"] *= 2
            return result

    model = Dense(fetching, window=16_000)
    chat, messages, read = plain(model, [fetch], [JazMiddleware()]), [], []
    monkeypatch.setattr(groups, "text_of", lambda message: read.append(message) or text_of(message))
    for number in range(40):
        read.clear()
        messages = chat.invoke({"messages": [*messages, HumanMessage(f"Fetch {number}")]})["messages"]
    assert 1 <= moves(model.requests) <= 4 and 2 * max(map(tokens, model.requests)) < 12_000
    assert not any(message is messages[2] for message in read)


def test_a_preview_names_the_right_message_when_other_middleware_changes_the_request(plain):
    notes = HumanMessage(FILLER * 400)
    trim = wrap_model_call(lambda request, handler: handler(request.override(messages=[notes, *request.messages[2:]])))
    model = Model([call("fetch", number=7, size=300_000), "Done."], window=10_000)
    plain(model, [fetch], [trim, JazMiddleware(hooks=[ContextWindowWarning(0.9)])]).invoke(
        {"messages": ["Hello.", ("ai", "Hello."), "Go."]}
    )
    assert model.requests[-1][-1].text.endswith("in messages[4].text.]")
    assert model.requests[-1][0].text == notes.text  # Code could not reach the rest of it.


def test_a_cut_at_a_message_between_two_results_hides_both(plain):
    remind = before_model(lambda state, runtime: {"messages": [HumanMessage("Be careful.")]})
    model = Model([*[[python("'a' * 3_000"), python("1")]] * 12, "Done."], window=6_000)
    assert len(outputs(plain(model, [], [remind, JazMiddleware()]).say("Go."))) == 24
    assert "left the context window" in model.requests[-1][0].text


def test_short_messages_count_for_more_than_their_text(plain):
    model = Model(["Done."], window=4_000)
    plain(model, [], [JazMiddleware()]).invoke({"messages": [*["y", ("ai", "k")] * 600, "Go."]})
    assert len(model.requests[0]) < 700


def test_an_unfinished_python_call_gets_a_result_beside_a_malformed_one(plain):
    seen = []
    record = wrap_model_call(lambda request, handler: seen.extend(request.messages) or AIMessage("Done."))
    malformed = {"name": "python", "args": "{", "id": "bad", "error": None}
    asking = AIMessage("", tool_calls=[python("1") | {"id": "good"}], invalid_tool_calls=[malformed])
    plain(Model([]), [], [JazMiddleware(), record]).invoke({"messages": ["Go.", asking, "Stop."]})
    assert sorted(message.tool_call_id for message in seen if message.type == "tool") == ["bad", "good"]


def test_the_cut_moves_sooner_when_the_user_speaks_than_within_a_turn(plain):
    model = Model(fetching, window=10_000)
    chat = plain(model, [fetch], [JazMiddleware()], checkpointer=InMemorySaver())
    for number in range(30):
        chat.say(f"Fetch {number}")
    assert 4_000 < max(map(tokens, model.requests)) < 5_200 and 2 <= moves(model.requests) <= 4
    assert moves(model.requests[:2]) == sum(moves(model.requests[n : n + 2]) for n in range(0, 60, 2)) == 0


def test_a_request_reads_only_its_new_messages(plain, monkeypatch):
    read = []
    monkeypatch.setattr(groups, "text_of", lambda message: read.append(message) or text_of(message))
    model = Model([*(call("fetch", number=number) for number in range(30)), "Done."])
    plain(model, [fetch], [JazMiddleware()]).say("Go.")
    assert len(model.requests[-1]) == 61 and len(read) <= 2 * 61


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("size", [1_500, 300_000])
def test_an_earlier_message_that_other_middleware_changes_is_read_again(plain, in_place, size):
    @before_model
    def redact(state, runtime):
        if len(state["messages"]) == 9:
            first = state["messages"][2] if in_place else state["messages"][2].model_copy()
            first.content = "Removed."
            return {"messages": [first]}

    class Reading(Hook):
        def on_llm_query_enter(self, event):
            seen.append([message["content"] for message in event.messages])

    seen, model = [], Model([*(call("fetch", number=number, size=size) for number in range(4)), "Done."])
    plain(model, [fetch], [redact, JazMiddleware(hooks=[Reading()])]).say("Go.")
    assert model.requests[-1][2].text == seen[-1][2] == "Removed." != seen[-2][2]
