"""The real OpenInference, a real MCP server, and GradioUI in a real browser."""

import shutil
import sys
import threading

import pytest
from smolagents import CodeAgent, GradioUI, LogLevel, MCPClient, OpenAIModel

from smolagents_ext import JazAgent

from ..scripted import Script
from ..server import KEY
from .agents import Note, agent_of

MCP_SERVER = """
from mcp.server.fastmcp import FastMCP
server = FastMCP("sums", log_level="ERROR")

@server.tool()
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b

server.run()
"""


@pytest.fixture
def spans():
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    SmolagentsInstrumentor().instrument(tracer_provider=provider)
    yield exporter.get_finished_spans
    SmolagentsInstrumentor().uninstrument()


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


@pytest.mark.parametrize("stream", [False, True])
def test_openinference_spans_nest(spans, server, stream):
    root = "worker('Work.')\nreturn invoke_all([dict(task='child')], return_exceptions=True)"
    server.llm = Script([root, "<code>final_answer(1)</code>", "note('a')\nraise KeyError"])
    model = OpenAIModel("scripted", api_base=server.url, api_key=KEY)
    worker = CodeAgent([], model, name="worker", description="Works.", verbosity_level=LogLevel.OFF)
    agent = JazAgent([Note()], model, managed_agents=[worker], verbosity_level=LogLevel.OFF)
    list(agent.run("Go.", stream=stream, additional_args={"big": "x" * 1_000_000}))
    below = [
        "OpenAIModel.generate",
        "JazAgent.run",
        "JazAgent.run > Step 1",
        "JazAgent.run > Step 1 > OpenAIModel.generate",
        "JazAgent.run > Step 1 > Note",
        "worker.run",
        "worker.run > Step 1",
        "worker.run > Step 1 > OpenAIModel.generate",
        "worker.run > Step 1 > FinalAnswerTool",
    ]
    step = "JazAgent.run > Step 1"
    assert paths(spans()) == sorted(["JazAgent.run", step, *(f"{step} > {path}" for path in below)])
    assert max(len(span.to_json()) for span in spans()) < 100_000


def test_an_abandoned_stream_ends_its_spans(spans):
    events = agent_of({"Go": "invoke(task='child')", "child": "print(1)"}).run("Go.", stream=True)
    next(events), next(events)
    events.close()
    assert "JazAgent.run > Step 1 > JazAgent.run > Step 1" in paths(spans())


def test_tools_of_an_mcp_server_reach_parallel_children():
    from mcp import StdioServerParameters

    script = {"Go": "return [add(a=1, b=2), *invoke_all([dict(task='child')] * 2)]", "child": "return add(a=3, b=4)"}
    with MCPClient(
        StdioServerParameters(command=sys.executable, args=["-c", MCP_SERVER]), structured_output=True
    ) as tools:
        agent = agent_of(script, tools)
        assert agent.run("Go.") == [{"result": 3}, {"result": 7}, {"result": 7}]
    assert "- add(a: int, b: int) -> dict" in agent.system_prompt


@pytest.mark.skipif(not shutil.which("chromium"), reason="Needs the chromium program on the PATH.")
def test_gradio_shows_a_childs_steps_while_it_works():
    from playwright.sync_api import expect, sync_playwright

    seen = threading.Event()

    def wait():
        return seen.wait(90)

    script = [
        "```python\ntotal = invoke(task='Count the zebras.')\nreturn f'{total} zebras'\n```",
        "```python\nprint('half', 'way')\n```",
        "```python\nwait()\nreturn 12\n```",
    ]
    app = GradioUI(agent_of(script, [wait])).create_app()
    _, url, _ = app.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page()
            page.route(lambda address: not address.startswith(url), lambda route: route.abort())
            page.goto(url, wait_until="domcontentloaded")
            page.get_by_test_id("textbox").fill("How many zebras?", timeout=60_000)
            page.keyboard.press("Enter")
            chat = page.get_by_role("log")
            chat.get_by_text("Execution Logs").click(timeout=60_000)
            expect(chat).to_contain_text("half way", timeout=60_000)
            assert "Step 1.1" in chat.inner_text() and "Final answer" not in chat.inner_text()
            seen.set()
            expect(chat).to_contain_text("Final answer", timeout=60_000)
            assert chat.inner_text().count("Final answer") == 1 and "12 zebras" in chat.inner_text()
    finally:
        seen.set()
        app.close(verbose=False)
