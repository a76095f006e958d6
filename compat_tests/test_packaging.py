"""The package installs and runs outside the checkout."""

import subprocess
import sys
import venv
import zipfile
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from jaz_adapters.hosts import FRAMEWORKS

ROOT = Path(__file__).parent.parent
ANSWER = """
from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.llm import MockLLM
print(invoke(ConfigOverride(llm=MockLLM(["return n * 2"])), n=21))
"""


def python(executable, *arguments, cwd):
    done = subprocess.run([executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    python(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def bare(tmp_path):
    """The interpreter of an environment with nothing in it."""
    venv.create(tmp_path / "env")
    return tmp_path / "env" / "bin" / "python"


def install(bare, *arguments):
    python(sys.executable, "-m", "pip", "--python", bare, "install", "--quiet", *arguments, cwd=bare.parent)


def test_the_wheel_has_the_types_and_the_licence_and_nothing_stray(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    packages = {"jaz_adapters", "smolagents_ext", "langgraph_ext"}
    assert {f"{package}/py.typed" for package in packages} <= set(names)
    assert {name.partition("/")[0] for name in names if "dist-info" not in name} == packages
    assert any(name.endswith("licenses/LICENSE") for name in names)


def test_the_core_knows_the_name_of_each_entry_point():
    assert entry_points(group="jaz_adapters.hosts").names == set(FRAMEWORKS)


def test_the_wheel_runs_and_a_missing_extra_names_its_install_command(wheel, bare, tmp_path):
    install(bare, "--no-deps", "--no-index", wheel)
    assert python(bare, "-c", ANSWER, cwd=tmp_path) == "42\n"
    needs = {
        "from smolagents_ext import JazAgent": "smolagents",
        "from langgraph_ext import invoke_node": "langgraph",
        "import jaz_adapters; jaz_adapters.configure(llm='openai/gpt-4o')": "litellm",
        "from jaz_adapters.llm import LocalLLM; LocalLLM()": "local",
        "from jaz_adapters.hooks import LangfuseTracing; LangfuseTracing()": "langfuse",
    }
    for program, extra in needs.items():
        error = subprocess.run([bare, "-c", program], cwd=tmp_path, capture_output=True, text=True).stderr
        assert f"pip install 'jaz-adapters[{extra}]'" in error


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_it_installs_from_a_git_url(bare, tmp_path):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path]
    python(sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert python(bare, "-c", ANSWER, cwd=tmp_path) == "42\n"


ALONE = {
    "smolagents": """
from jaz_adapters.llm import MockLLM
from smolagents_ext import JazAgent
print(JazAgent([], MockLLM(["final_answer(42)"]), verbosity_level=-1).run("go"))
""",
    "langgraph": """
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_ext import JazMiddleware, invoke_node
node = invoke_node(FakeListChatModel(responses=["return 42"]))
graph = StateGraph(MessagesState).add_node("solve", node).add_edge(START, "solve").compile()
print(graph.invoke({"messages": "go"})["messages"][-1].content)
""",
}


@pytest.mark.upstream
@pytest.mark.timeout(900)
@pytest.mark.parametrize("extra", ALONE)
def test_each_hosts_extra_works_alone(wheel, bare, tmp_path, extra):
    install(bare, "--constraint", ROOT / "constraints.txt", f"{wheel}[{extra}]")
    assert python(bare, "-c", ALONE[extra], cwd=tmp_path) == "42\n"


@pytest.mark.timeout(600)
def test_a_type_checker_infers_the_result_from_return_type(tmp_path):
    (tmp_path / "program.py").write_text("""
from jaz_adapters import ainvoke, invoke
from jaz_adapters.hooks import BudgetPool, ReturnType

async def main() -> None:
    reveal_type(invoke(ReturnType(float), task="go"))
    reveal_type(await ainvoke(BudgetPool(max_cost=1), ReturnType(list[int]), task="go"))
    reveal_type(invoke("go"))
""")
    report = python(sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py", cwd=ROOT)
    revealed = [line.split('"')[1].replace("builtins.", "") for line in report.splitlines() if "Revealed" in line]
    assert revealed == ["float", "list[int]", "Any"]
