"""Trace a tree of invokes to Langfuse, and watch it on the terminal.

Set LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and LANGFUSE_BASE_URL to send the trace to your project. Without them it
is kept in memory and listed. Set JAZ_MODEL to use a real model; without it, the model is a script.
"""

import os
import re

from langfuse import Langfuse
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jaz_adapters import configure, invoke
from jaz_adapters.hooks import LangfuseTracing, PrintLogger
from jaz_adapters.llm import LLMResponse, MockLLM

TICKETS = ["grace@example.com: I was charged twice.", "alan@example.com: The export button does nothing."]


def fetch_tickets() -> list[str]:
    """The open support tickets."""
    return TICKETS


def scripted(messages):
    opening = messages[1]["content"]
    if "Name the team" in opening:
        code = "return 'billing' if 'charged' in ticket else 'engineering'"
    else:
        code = "return invoke_all([dict(task='Name the team.', ticket=t) for t in fetch_tickets()])"
    return LLMResponse(code, prompt_tokens=400, completion_tokens=20)


def hide_emails(*, data):
    if isinstance(data, dict):
        return {key: hide_emails(data=value) for key, value in data.items()}
    if isinstance(data, list):
        return [hide_emails(data=item) for item in data]
    return re.sub(r"[\w.+-]+@[\w.-]+", "[email]", data) if isinstance(data, str) else data


if not os.environ.get("JAZ_MODEL"):
    print("The model is scripted.")
configure(llm=os.environ.get("JAZ_MODEL") or MockLLM(scripted))

in_memory = InMemorySpanExporter()
if os.environ.get("LANGFUSE_PUBLIC_KEY"):
    client = Langfuse()
else:
    client = Langfuse(public_key="pk-demo", secret_key="sk-demo", base_url="http://127.0.0.1", span_exporter=in_memory)

with LangfuseTracing(client, name="triage", tags=["example"], mask=hide_emails) as tracing, PrintLogger():
    teams = invoke("Give the team for each ticket, asking one sub-agent for each.", fetch_tickets=fetch_tickets)
tracing.flush()

print(teams)
for span in sorted(in_memory.get_finished_spans(), key=lambda span: span.start_time):
    kind, output = (span.attributes.get(f"langfuse.observation.{name}", "") for name in ("type", "output"))
    print(f"{kind:<11} {span.name:<14} {output!r:.80}")
