import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


@pytest.fixture
def only_the_journal(monkeypatch):
    """As in a run that is too fast for the document to keep up."""
    monkeypatch.setattr("jaz_adapters.hooks.trajectory.file._COST_OF_A_FILE", 10**15)
