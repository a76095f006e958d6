"""smolagents' own tests, from its source distribution, with JazAgent in the place of CodeAgent."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import smolagents

FILES = ("test_agents.py", "test_memory.py", "test_monitoring.py")
ABOUT_NAMES_AND_WORDING = {
    # It looks for a sentence of CodeAgent's prompt. Ours lists managed agents among the tools.
    "test_agents.py::TestAgent::test_agent_description_gets_correctly_inserted_in_system_prompt",
    # It looks for `def name(` and a docstring. Ours has the same name and description, as an item of a list.
    "test_agents.py::TestAgent::test_tool_descriptions_get_baked_in_system_prompt",
    # It expects to_dict() to give the class as "CodeAgent".
    "test_agents.py::TestMultiStepAgent::test_multiagent_to_dict_from_dict_roundtrip",
}


def passing(folder, agent_class):
    outcomes = folder / f"{agent_class}.json"
    # This one downloads a model.
    command = ["-p", "compat_tests.smolagents.upstream_plugin", "-k", "not test_transformers_toolcalling_agent"]
    settings = {"AGENT_CLASS": agent_class, "OUTCOMES": str(outcomes), "PYTHONPATH": str(Path(__file__).parents[2])}
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "--show-capture=no", *command, *FILES],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    print(finished.stdout[-20_000:], finished.stderr[-2_000:])
    return {name for name, outcome in json.loads(outcomes.read_text()).items() if outcome == "passed"}


@pytest.mark.upstream
@pytest.mark.timeout(600)
def test_what_passes_with_code_agent_passes_with_jaz_agent(tmp_path):
    download = ["download", "-q", "--no-deps", "--no-binary", "smolagents", f"smolagents=={smolagents.__version__}"]
    subprocess.run([sys.executable, "-m", "pip", *download], cwd=tmp_path, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        for name in FILES:
            source = archive.extractfile(f"smolagents-{smolagents.__version__}/tests/{name}")
            (tmp_path / name).write_bytes(source.read())

    stock, ours = passing(tmp_path, "CodeAgent"), passing(tmp_path, "JazAgent")
    print(f"{len(stock)} pass with CodeAgent, and {len(stock & ours)} of those with JazAgent.")
    assert len(stock) >= 90
    assert stock - ours == ABOUT_NAMES_AND_WORDING
