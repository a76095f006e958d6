"""What the model is shown."""

import functools
import itertools
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import litellm
import numpy as np
import pandas as pd
import pydantic
import pytest

from jaz_adapters import ConfigOverride, History, HistoryEntry, invoke, scope
from jaz_adapters.protocol import CodeOnlyProtocol, prompt
from jaz_adapters.protocol.preview import describe
from jaz_adapters.tools import bindable

from .scripted import Script


def get_price(item: str, currency: str = "EUR") -> float:
    """Look up what one item costs."""
    return 1.0


def test_the_first_request_with_one_tool_is_at_most_650_tokens(host, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(Path(litellm.__file__).parent / "litellm_core_utils" / "tokenizers"))
    import tiktoken

    llm = Script(["return 0"])
    with scope(get_price=get_price):
        host(llm, task="What do an apple and a pear cost together?")
    assert len(tiktoken.get_encoding("o200k_base").encode(llm.text())) <= 650
    assert "- get_price(item: str, currency: str = 'EUR') -> float" in llm.text()
    assert "Look up what one item costs." in llm.text()


def test_the_fixed_prompt_is_the_same_bytes_and_each_request_extends_the_last(host):
    llm = Script({"root": ["seen.append(1)", "1/0", "invoke('child', other=2)", "return 0"], "child": "return 0"})
    with scope(get_price=get_price, seen=[]):
        host(llm, data=[1])
    assert len({request[0]["content"] for request in llm.requests}) == 1
    own = [request for request in llm.requests if request[1] == llm.requests[0][1]]
    assert len(own) == 4
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(own))


def test_each_cue_is_given_once_and_only_after_a_step_that_worked(host):
    steps = ["print(1); 1 / 0", "print(__history__.search('none'))", "x = 2", "print(x)", "y = 3", "print(y)"]
    llm = Script([*steps, "return [entry.repl_output for entry in __history__[2:]]"])
    assert host(llm) == ["", "2\n", "", "3\n"]
    cues = (prompt.AFTER_FIRST_SILENCE, prompt.AFTER_FIRST_OUTPUT)
    assert [[step for step in range(7) if cue in llm.shown(step)] for cue in cues] == [[3], [4]]
    assert [llm.text().count(cue) for cue in cues] == [1, 1]


def test_a_remark_on_the_reply_gets_no_cue_for_output(host):
    llm = Script(["```python\nx = 1\n```\n```python\nprint(x)\n```", "return 0"])
    host(llm)
    assert llm.shown().strip() == "(Only the first code block of your reply was run.)"


def test_tools_are_shown_as_a_list_with_examples_of_their_own(host):
    def book(seat: int) -> str:
        """Book a seat.

        Args:
            seat: Its number.
        """

    without, with_tools = Script(["return 0"]), Script(["return 0"])
    host(without)
    with scope(book=book):
        host(with_tools)
    assert "- book(seat: int) -> str: Book a seat.\n  Args:\n      seat: Its number." in with_tools.text()
    for part in (prompt.TOOL_EXAMPLES, prompt.USE_TOOLS):
        assert (part in without.text(), part in with_tools.text()) == (False, True)


@pytest.mark.parametrize(
    ("inputs", "ending"),
    [
        ({}, f"Task: go\n\n{prompt.USE_TOOLS}"),
        ({"rows": [1]}, "Task: go"),
        ({"prev_history": History([HistoryEntry("x = 1", "")])}, f"Task: go\n\n{prompt.RECALL}"),
    ],
    ids=["tools", "data", "history"],
)
def test_the_line_after_the_task_fits_the_inputs(host, inputs, ending):
    llm = Script(["return 0"])
    with scope(get_price=get_price):
        host(llm, task="go", **inputs)
    assert llm.shown().endswith(ending)


def test_text_that_fits_is_shown_whole_and_a_50_mb_input_keeps_the_prompt_small(host):
    contract = "".join(f"Clause {n}: the buyer pays.\n" for n in range(500))
    llm = Script(["return len(log), len(rows)"])
    assert host(llm, contract=contract, log="x" * 50_000_000, rows=["y" * 500] * 100_000) == (50_000_000, 100_000)
    assert contract in llm.text()
    assert "50,000,000 characters" in llm.text()
    assert len(llm.text()) < len(contract) + 5_000


def test_a_value_whose_repr_raises_is_still_bound(host):
    class Awkward:
        size = 3

        def __repr__(self):
            raise RuntimeError("no repr")

    llm = Script(["odd", "return odd.size + len(several)"])
    assert host(llm, odd=Awkward(), several=[Awkward()]) == 4
    assert "RuntimeError: no repr" in llm.shown()


def test_a_task_larger_than_the_window_is_cut_and_whole_as_a_variable(host):
    llm = Script(["return len(task)"], window=4_000)
    assert host(llm, task="word " * 100_000) == 500_000
    assert "characters cut" in llm.text()


class Mailbox:
    """The team's mail."""

    def __init__(self):
        self.password = "hunter2"

    def send(self, to: str, body: str = "") -> None:
        """Send one message."""

    @property
    def unread(self):
        raise AssertionError("A preview ran a property.")


@dataclass
class Point:
    x: int
    trail: list


class Account(pydantic.BaseModel):
    owner: str
    key: pydantic.SecretStr


def call_api(query, api_key="sk-default", region="eu"):
    pass


@pytest.mark.parametrize(
    ("value", "shown", "hidden"),
    [
        (Mailbox(), ["x.send(to: str, body: str = '') -> None", "Send one message.", "The team's mail"], "hunter2"),
        (list(range(1_000_000)), ["list of 1,000,000 items", "[0, 1, 2", "more]"], "999999"),
        (Point(1, list(range(9_000))), ["Point(x=1, trail=[0, 1"], "8999"),
        (Account(owner="ops", key="sk-1"), ["Account(owner='ops'"], "sk-1"),
        (pd.DataFrame({"price": [1.5] * 70}), ["DataFrame of shape (70, 1)", "'price': float64"], "Name:"),
        (np.arange(10_000).reshape(100, 100), ["shape (100, 100)", "[0, 1, 2"], "9999"),
        (10**100_000, ["bits"], "0000"),
        (functools.partial(call_api, region="private-7"), ["def x(query"], "private-7"),
        (call_api, ["region='eu'"], "sk-default"),
        (
            Point(1, [{"Authorization": "Bearer sk-2", "tokens": 5}]),
            ["'Authorization': <hidden>", "'tokens': 5"],
            "sk-2",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_preview_is_short_and_says_what_the_value_is(value, shown, hidden):
    text = describe("x", bindable("x", value), 10_000)
    assert all(part in text for part in shown), text
    assert hidden not in text
    assert len(text) < 700


def test_a_preview_does_not_print_the_whole_value_or_use_up_an_iterator():
    value = {"pages": [{"body": "x" * 20_000_000}], "rest": (rest := iter([1, 2]))}
    tracemalloc.start()
    describe("value", value, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    assert list(rest) == [1, 2]


def test_a_protocol_can_be_replaced():
    class Shouting(CodeOnlyProtocol):
        def observation(self, output, room):
            return super().observation(output, room).upper()

        def cue(self, output):
            return "NEXT"

    llm = Script(["print('quiet')", "return 0"])
    invoke(ConfigOverride(llm=llm, protocol=Shouting()), "go")
    assert llm.shown() == "QUIET\n\n\nNEXT"


def test_text_that_cannot_be_encoded_is_escaped_for_the_provider():
    llm = Script(["print(name)", "return name"])
    assert invoke(ConfigOverride(llm=llm), name="caf\udce9") == "caf\udce9"
    assert b"caf\\udce9" in llm.shown().encode()
