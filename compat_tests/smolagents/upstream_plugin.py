"""A pytest plugin for smolagents' own tests. It keeps them offline, records outcomes, and can swap JazAgent in."""

import json
import os
import socket
from pathlib import Path

import pytest
import smolagents

outcomes = {}

if os.environ["AGENT_CLASS"] == "JazAgent":
    from smolagents_ext import JazAgent

    smolagents.CodeAgent = smolagents.agents.CodeAgent = JazAgent


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("These tests run offline.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        outcomes[report.nodeid.rpartition("/")[2].replace("[JazAgent]", "[CodeAgent]")] = report.outcome


def pytest_sessionfinish():
    Path(os.environ["OUTCOMES"]).write_text(json.dumps(outcomes))
