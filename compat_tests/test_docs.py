"""Every Python sample in the manual runs, and every link in it leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from .scripted import Script
from .server import KEY

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# The README's samples begin with what a user already has. Here the models are scripted, behind the real clients.
ALREADY_THERE = """
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from smolagents import OpenAIModel
model, chat_model = OpenAIModel("gpt-5.4-nano"), ChatOpenAI(model="gpt-5.4-nano")
tools, builder, listings = [], StateGraph(MessagesState), [3.0]
def search(query: str) -> str:
    "Search the web."
    return "Nothing found."
def next_order():
    "The next order to file, or None."
"""


def samples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=lambda page: page.name)
def test_the_samples_run(page, server, tmp_path, monkeypatch):
    server.llm = Script(lambda messages: "return 3")
    for name, value in {"OPENAI_BASE_URL": server.url, "OPENAI_API_BASE": server.url, "OPENAI_API_KEY": KEY}.items():
        monkeypatch.setenv(name, value)
    program = tmp_path / "samples.py"
    program.write_text("\n".join([ALREADY_THERE if page.name == "README.md" else "", *samples(page)]))
    done = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
