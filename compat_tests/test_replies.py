"""Finding the code in whatever a model sends."""

import json
import os
from pathlib import Path

import pytest

from jaz_adapters.protocol import CodeOnlyProtocol

from .scripted import Script

IN_A_STRING = 'text = """\n```python\npay(1)\n```\n"""\nreturn text'


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("x = 1\r\nreturn x\r\n", "x = 1\nreturn x"),
        ("    x = 1\n    return x", "x = 1\nreturn x"),
        ("```\nreturn 1\n```\nThat is all.", "return 1"),
        ("Here: ```python\nreturn 1```", "return 1"),
        ("```python return 1```", "return 1"),
        ("I'll look at it first.\n\nprint(rows)", "print(rows)"),
        ("Let me add them:\ntotal = 1 + 2\nreturn total", "total = 1 + 2\nreturn total"),
        ("The data:\n```json\n{}\n```\nSo:\n```python\nreturn 1\n```", "return 1"),
        ("The data:\n```json\n{}\n```\nSo:\n```\nreturn 1\n```", "return 1"),
        ("Use <code>len</code>:\n```python\nreturn len(x)\n```", "return len(x)"),
        ("Thought: it's easy.\n<code>\nreturn 1\n", "return 1"),
        ("<code>\n```python\nreturn 1\n```\n</code>", "return 1"),
        ("return 1\n</code>", "return 1"),
        ("<think>```python\npay(1)\n```</think>return 1", "return 1"),
        ("maybe ```python\npay(1)\n```\n</think>\nreturn 1", "return 1"),
        ("<think>I could write\npay(1)", ""),
        ("return '</think>'", "return '</think>'"),
        (IN_A_STRING, IN_A_STRING),
        (f"```python\n{IN_A_STRING}\n```", IN_A_STRING),
        (f"```python\n{IN_A_STRING}", IN_A_STRING),
        (f"Here it is.\n{IN_A_STRING}", IN_A_STRING),
        (f"{IN_A_STRING} +", f"{IN_A_STRING} +"),
        ("total amount = 5\npay(total)", "total amount = 5\npay(total)"),
        ("return max(rows)\n\nOutput:\nAccra and Lima", "return max(rows)"),
        ("So:\nprint(rows)\nObservation: no rows at all\nwipe()", "print(rows)"),
        ("x = 1\nOutput: int = 2", "x = 1\nOutput: int = 2"),
        ("x = (1,\nOutput:\n2", "x = (1,\nOutput:\n2"),
        ("Sorry, I cannot do that.", ""),
        ("if len(rows) > 100\n    wipe()", "if len(rows) > 100\n    wipe()"),
        ("I will not run this:\n```text\nwipe()\n```", ""),
        ("```python\nreturn 'a</think>b'\n```", "return 'a</think>b'"),
        ("```python\nx = 1  # no ``` here\nreturn x\n```", "x = 1  # no ``` here\nreturn x"),
        ("<code>return 1  # easy</code> That is all.", "return 1  # easy</code> That is all."),
        ("x = 3 is wrong.\n```python\nwipe()\n```\n</think>\n```python\nreturn 1\n```", "return 1"),
    ],
)
def test_the_code_is_found(reply, code):
    assert CodeOnlyProtocol().parse(reply).code == code


def test_only_the_first_of_two_blocks_runs_and_the_model_is_told(host):
    paid = []
    llm = Script(["```python\nprint(1)\n```\nIf that prints 2:\n```python\npay()\n```", "return 0"])
    host(llm, pay=lambda: paid.append(1))
    assert not paid
    assert "Only the first code block" in llm.shown()


def test_a_small_models_real_replies_end_in_an_answer_or_a_message(host):
    path = os.environ.get("JAZ_SMALL_MODEL_REPLIES") or pytest.skip("JAZ_SMALL_MODEL_REPLIES names no file")
    for line in Path(path).read_text().splitlines():
        llm = Script([json.loads(line)["reply"], "return 'told'"])
        result = host(llm, numbers=[311, 47], word="harness", log="SECRET_CODE=7", get_price=lambda item: 2)
        if result == "told":
            assert any(word in llm.shown() for word in ("Error", "held no code"))
        else:
            assert result in (1234 * 5678, 2, 4, 358, "7", "ssenrah")
