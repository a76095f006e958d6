"""PrintLogger and FileLogger."""

import io
import re
import sys
import threading

import pytest
from rich.console import Console

from jaz_adapters import ConfigOverride, invoke_all
from jaz_adapters.exceptions import BudgetPoolExhaustedError, ConfigurationError
from jaz_adapters.hooks import BudgetPool, FileLogger, IterationLimit, PrintLogger
from jaz_adapters.llm import MockLLM

from ..scripted import Script
from .trees import double, reply, run, tree

LINES = [
    "[1] invoke: root",
    "[1] step 0 model replied (110 tokens)",
    r"[1] step 0 code: x = double(20)\ny = invoke(task='child')\nprint('sum', x + y)",
    "[1] step 0 tool: double(20) -> 40",
    "[1.1] invoke: child",
    "[1.1] step 0 model replied (110 tokens)",
    "[1.1] step 0 code: return 2",
    "[1.1] done (1 step, 110 tokens): 2",
    "[1] step 0 output: sum 42",
    "[1] step 1 model replied (110 tokens)",
    "[1] step 1 code: return x + y",
    "[1] done (2 steps, 330 tokens): 42",
]
HOSTILE = "[bold red]x[/nope] :smile: \x1b]0;title\x07\x1b[2J\r\x9b\u202e\u2028\ud800"
ESCAPED = r"[bold red]x[/nope] :smile: \x1b]0;title\x07\x1b[2J\r\x9b\u202e\u2028\ud800"


class Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True

    def frame(self):
        """What was drawn after the last erasure."""
        drawn = self.getvalue().rpartition("\x1b[2K")[2]
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", drawn).splitlines()


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"TERM": "xterm", "COLUMNS": "120", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    return Terminal()


def untimed(text):
    return [re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (.*)", line)[1] for line in text.splitlines()]


def test_plain_lines_on_every_host(host, capsys, tmp_path):
    llm, path = tree(), tmp_path / "new" / "run.log"
    assert host(llm, PrintLogger(), FileLogger(path), double=double) == 42
    assert untimed(capsys.readouterr().out) == untimed(path.read_text()) == LINES
    assert "[1.1]" not in llm.text()


def test_a_live_tree_on_every_host(host, terminal):
    assert host(tree(), PrintLogger(file=terminal), double=double) == 42
    assert terminal.frame() == ["✓ 1 root       2 steps, 330 tokens  42", "└ ✓ 1.1 child  1 step, 110 tokens   2"]


def test_a_long_run_with_hand_overs_is_one_row(terminal):
    steps = [reply("x = 1", 0.001)] * 99 + [reply("return invoke(task='root')", 0.001)]
    run([*steps * 50, reply("return 7", 0.001)], PrintLogger(file=terminal), IterationLimit(10_000))
    assert terminal.frame() == ["✓ 1 root  5,001 steps, 50 hand-overs, 550,110 tokens, $5.0010  7"]


def test_64_children_fit_the_screen_and_a_failure_stays_in_view(terminal):
    logger, frames = PrintLogger(file=terminal), []

    def look():
        logger._tree._live.refresh()
        frames.append(terminal.frame())

    everyone = threading.Barrier(64, look, timeout=60)
    script = {
        "root": "try:\n    invoke(task='bad')\nexcept ValueError:\n    pass\n"
        "return len(invoke_all([dict(task='child', meet=meet)] * 64, max_concurrency=64))",
        "bad": "raise ValueError('no such order')",
        "child": "meet()\nreturn 1",
    }
    assert run(Script(script), logger, meet=everyone.wait) == 64
    (running,), finished = frames, terminal.frame()
    assert (len(running), running[-1]) == (22, "└ and 45 running")
    assert (len(finished), finished[-1]) == (13, "└ and 54 done")
    for frame in (running, finished):
        assert re.fullmatch(r"├ ✗ 1\.1 bad .* ValueError: no such order", frame[1])
        assert max(map(len, frame)) <= 120


def test_parallel_roots_share_one_tree(terminal):
    with ConfigOverride(llm=MockLLM(lambda messages: reply("meet()\nreturn 1"))), PrintLogger(file=terminal):
        invoke_all([{"task": "root", "meet": threading.Barrier(3, timeout=60).wait}] * 3)
    assert terminal.frame()[0] == "3 done: 330 tokens"
    assert len(terminal.frame()) == 4


@pytest.mark.parametrize("ending", ["return 1", "raise ValueError"])
def test_the_streams_are_left_as_they_were_found(ending, terminal, monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "stderr", terminal)
    replies = iter(["print('step ' + 'output')\ninvoke(task='child')", "return 1", ending])

    def model(messages):
        print("from the program")
        Console().print("from rich")
        seen.append(messages[-1]["content"])
        return next(replies)

    seen = []
    try:
        run(model, PrintLogger())
    except ValueError:
        assert "raise" in ending
    assert (sys.stdout, sys.stderr) == (terminal, terminal)
    assert "step output" in seen[-1]
    assert "step output" not in terminal.getvalue()
    # Each is written where the tree has just been erased, and the tree is drawn again below it.
    assert terminal.getvalue().count("\x1b[2Kfrom rich\n") >= 2
    assert terminal.getvalue().count("\x1b[2Kfrom the program\n") >= 2
    assert terminal.getvalue().endswith("\x1b[?25h")


def test_a_second_logger_on_the_terminal_prints_lines(terminal):
    other = Terminal()
    run(tree(), PrintLogger(file=terminal), PrintLogger(file=other), double=double)
    assert untimed(other.getvalue()) == LINES


def test_model_text_stays_text(terminal, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    lines, path = io.StringIO(), tmp_path / "run.log"
    loggers = PrintLogger(file=terminal), PrintLogger(file=lines), FileLogger(path)
    with pytest.raises(ValueError, match="nope"):
        run([f"print({HOSTILE!r})", "raise ValueError(task)"], *loggers, task=HOSTILE)
    assert terminal.frame()[0].count(ESCAPED) == 2
    assert "\x1b]" not in terminal.getvalue()
    for text in (lines.getvalue(), path.read_text()):
        assert text.replace("\n", "").isprintable()
        assert f"[1] step 0 output: {ESCAPED}" in untimed(text)


def test_a_stream_that_is_not_utf8_gets_escapes():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    run(["return 'é'"], PrintLogger(file=stream))
    assert stream.buffer.getvalue().endswith(b"'\\xe9'\n")


def test_the_file_is_appended_to_as_things_happen_cut_and_without_keys(tmp_path):
    path = tmp_path / "run.log"
    path.write_text("earlier\n")
    script = ["print(api_key, 'x' * 5000)", "return read()"]
    so_far = run(script, FileLogger(path), read=path.read_text, api_key="correct-horse-battery")
    assert so_far.startswith("earlier\n")
    assert re.search(r"output: \[redacted\] x+\\n\[\.\.\. 4,0\d\d characters cut", so_far)
    assert "correct-horse" not in path.read_text()


def test_a_refused_call_is_told_and_not_counted(capsys):
    with pytest.raises(BudgetPoolExhaustedError):
        run([reply("x = 1")] * 2, PrintLogger(), BudgetPool(calls_budget=1))
    refused, failed = untimed(capsys.readouterr().out)[-2:]
    assert refused.startswith("[1] step 1 model refused: BudgetPoolExhaustedError")
    assert failed.startswith("[1] failed (1 step, 110 tokens): BudgetPoolExhaustedError")


def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(ConfigurationError, match=r"cannot write to .*Is a directory"):
        FileLogger(tmp_path)
