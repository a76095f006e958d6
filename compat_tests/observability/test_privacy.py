"""What must not leave the process, and how much may."""

import json
import re
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_openai import ChatOpenAI
from smolagents import OpenAIModel

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.hooks import FileLogger, LangfuseTracing, TrajectoryRecorder
from jaz_adapters.hooks.tracing.redaction import Redactor
from jaz_adapters.hooks.tracing.values import MASK_FAILED, Values
from jaz_adapters.llm import LiteLLM, MockLLM

from ..scripted import Script
from .trees import run

SHAPED = "sk-proj-" + "Ab1" * 12
FROM_ENVIRONMENT = "plain0123456789provider0123456789"
FROM_INPUT = "correct-horse-battery"


@dataclass
class Settings:
    note: str


def hide_emails(*, data):
    """As users write them: it walks the structure."""
    if isinstance(data, dict):
        return {key: "[hidden]" if key == "salary" else hide_emails(data=value) for key, value in data.items()}
    if isinstance(data, list):
        return [hide_emails(data=item) for item in data]
    return re.sub(r"\b\w{1,30}@example\.com", "[email]", data) if isinstance(data, str) else data


def test_keys_never_appear(host, project, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", FROM_ENVIRONMENT)
    secrets = [SHAPED, FROM_ENVIRONMENT, FROM_INPUT, project.secret]

    def fail():
        raise PermissionError(f"refused {secrets}")

    script = {
        "root": ["print(password, settings)", "fail()", "return [invoke(task='child', note=password), settings]"],
        "child": "return note",
    }
    inputs = {"password": FROM_INPUT, "settings": Settings(" ".join(secrets)), "fail": fail}
    assert host(Script(script), LangfuseTracing(project.client), **inputs)[0] == FROM_INPUT
    assert project.trace().one("fail").status == f"PermissionError: refused {['[redacted]'] * 4}"
    assert [secret for secret in secrets if secret.encode() in project.receiver.bytes] == []


@pytest.mark.parametrize(
    "make_model",
    [
        lambda url, key: LiteLLM("openai/scripted", api_base=url, api_key=key),
        lambda url, key: OpenAIModel("scripted", api_base=url, api_key=key),
        lambda url, key: ChatOpenAI(model="scripted", base_url=url, api_key=key).with_retry(stop_after_attempt=1),
    ],
    ids=["litellm", "smolagents", "langchain"],
)
def test_the_models_own_key_is_known_whatever_its_shape(make_model, project, server):
    with pytest.raises(Exception, match="Incorrect API key"):
        invoke(
            ConfigOverride(llm=make_model(server.url, FROM_INPUT)), LangfuseTracing(project.client), f"is {FROM_INPUT}"
        )
    assert project.trace().root.json("input") == {"task": "is [redacted]"}
    assert FROM_INPUT.encode() not in project.receiver.bytes


@pytest.mark.parametrize("given_to", ["client", "hook"])
def test_a_mask_covers_error_text_too(given_to, make_project):
    def notify(person):
        raise LookupError(f"no mailbox for {person['email']}")

    project = make_project(mask=hide_emails if given_to == "client" else None)
    hook = LangfuseTracing(project.client, mask=hide_emails if given_to == "hook" else None)
    person = {"email": "grace@example.com", "salary": 10}
    with pytest.raises(ValueError, match="grace"):
        run(["notify(person)", "raise ValueError(person['email'])"], hook, notify=notify, person=person)
    trace = project.trace()
    assert trace.root.json("input")["person"] == {"email": "[email]", "salary": "[hidden]"}
    assert trace.one("notify")["status_message"] == "LookupError: no mailbox for [email]"
    assert trace.root.status == "ValueError: [email]"
    assert b"grace" not in project.receiver.bytes


def test_a_mask_that_fails_withholds_the_value(project, caplog):
    def mask(*, data):
        raise ValueError(data)

    assert run(["return 'private'"], LangfuseTracing(project.client, mask=mask), task="private") == "private"
    assert project.trace().root["output"] == MASK_FAILED
    assert b"private" not in project.receiver.bytes
    assert "mask raised ValueError" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize("wrap", [str, lambda text: {"text": text}], ids=["text", "structure"])
@pytest.mark.parametrize("after", [300, 20_000])
def test_a_cut_never_leaves_half_a_secret(wrap, after):
    values = Values(Redactor(["QZQZQZQZQZ"]), [hide_emails], 200)
    for offset in range(150):
        assert "QZ" not in values.show(wrap("." * offset + "QZQZQZQZQZ QZQZ@example.com " + "." * after))
        assert "QZ" not in values.show(wrap("." * after + "QZQZQZQZQZ QZQZ@example.com " + "." * offset))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Client(api_key='abc123')", "Client(api_key='[redacted]')"),
        ("password: str = 'hunter2'", "password: str = '[redacted]'"),
        ('{"Authorization": "Token abc"}', '{"Authorization": "[redacted]"}'),
        ("Bearer eyJhbGciOiJIUzI1NiJ9.e30.x was refused", "Bearer [redacted] was refused"),
        ("GET /v1?key=abcdef123456&q=1", "GET /v1?key=[redacted]&q=1"),
        ("postgresql://app:hunter2@db/orders", "postgresql://app:[redacted]@db/orders"),
        ("hf_" + "a" * 30, "[redacted]"),
        (repr(f"first line\n{SHAPED}"), r"'first line\n[redacted]'"),
        ("a risk-adjusted-return-on-capital task", None),
        ("Basic internationalization; sorted(rows, key=len); max_tokens='5'", None),
    ],
)
def test_keys_are_known_by_their_shape_and_prose_is_left_alone(text, shown):
    assert Redactor()(text) == (shown or text)


def test_large_values_are_cut_to_the_stated_size(project):
    inputs = {"book": "é" * 5_000_000, "rows": [{"id": number} for number in range(100_000)], "last": 7}
    run(["print(book[:100_000])", "return rows"], LangfuseTracing(project.client), **inputs)
    trace = project.trace()
    assert max(len(value) for span in trace for value in span.attributes.values() if isinstance(value, str)) <= 10_000
    shown = trace.root.json("input")
    kept, cut = shown["book"].count("é"), re.search(r"([\d,]+) characters cut", shown["book"])[1]
    assert kept + int(cut.replace(",", "")) == 5_000_000
    assert shown["rows"][-1] == f"... {100_001 - len(shown['rows']):,} more"
    assert shown["last"] == 7


def test_awkward_values_neither_stop_the_run_nor_spoil_the_batch(project):
    class Awkward(dict):
        def __iter__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    llm = MockLLM(["print('\\ud800')", "use(loop, float('nan'), 10**5000, b'\\xff', {1: 2})", "return make()"])
    run(llm, LangfuseTracing(project.client), loop=loop, use=lambda *args: "\ud800", make=Awkward().copy, odd=Awkward())
    trace = project.trace()
    assert len(trace) == 10
    assert trace.one("use")["output"] == "\\ud800"
    assert trace.one("use").json("input")["args"][1:] == ["nan", "<int of 16,610 bits>", "b'\\xff'", {"1": 2}]


_DATA = st.recursive(
    st.none() | st.integers() | st.floats() | st.builds(lambda text, n: text * n, st.text(), st.integers(1, 300)),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=15,
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(_DATA, st.sampled_from([200, 1_000, 10_000]))
def test_no_value_is_longer_than_the_limit(value, limit):
    assert len(Values(Redactor(), [], limit).show(value)) <= limit


def test_small_data_arrives_whole():
    value = {"rows": [{"id": number, "name": f"row {number}"} for number in range(100)], "ok": True}
    assert json.loads(Values(Redactor(), [], 10_000).show(value)) == value


def test_a_token_and_a_key_from_a_tool_are_known_when_printed_alone(project, tmp_path):
    script = ["print(github_token, token, page_token)", "print(settings()['api_key'])", "return 1"]
    hooks = LangfuseTracing(project.client), FileLogger(tmp_path / "log"), TrajectoryRecorder(tmp_path / "run.json")
    inputs = {"github_token": "unshaped-0123456789", "token": "internationalisation", "page_token": "7" * 16}
    run(script, *hooks, settings=lambda: {"api_key": "unshaped-from-a-tool"}, **inputs)
    project.trace()
    for written in (project.receiver.bytes, *(file.read_bytes() for file in tmp_path.iterdir())):
        assert b"unshaped" not in written
        assert b"[redacted] internationalisation 7777" in written
