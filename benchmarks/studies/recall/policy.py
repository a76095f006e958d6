"""The scripted student. It is the same with and without history, and takes no notes.

It answers from the tasks in view if it can. Otherwise it searches `prev_history` once, and answers from what that
printed. It hands over when it is warned, with the code that the warning gives.
"""

from __future__ import annotations

import re

from jaz_adapters.llm import Message

from .episode import FINISHED

_TASK = re.compile(r"^Task \d+: (.*)", re.MULTILINE)
_HAND_OVER = re.compile(r"^return invoke\(\n.*?^\)", re.MULTILINE | re.DOTALL)


def reply(messages: list[Message]) -> str:
    return f"```python\n{_code(messages)}\n```"


def _code(messages: list[Message]) -> str:
    last = messages[-1]["content"]
    if FINISHED in last:
        return 'return "done"'
    if recipe := _HAND_OVER.search(last):
        return recipe[0]
    in_view = [task for message in messages[2:] for task in _TASK.findall(message["content"])]
    if not in_view:
        return "print(current_task())"
    task, earlier = in_view[-1], "\n".join(in_view[:-1])
    found = last if messages[-2]["content"].startswith("```python\nprint(prev_history.search(") else None
    if task.startswith("Question: "):
        return _quote(task.removeprefix("Question: "), earlier, found)
    if question := re.search(r"What is the ([\w ]+ of \w+ \w+)\?$", task):
        return _look_up(question[1], earlier, found)
    if pages := re.search(r"read (\d+) pages and have (\d+) to go", task):
        return f"print(submit(str({pages[1]} + {pages[2]})))"
    stamp = re.search(r"Confirm with the number (\d+)", task)
    return _submit(stamp[1] if stamp else "ok")


def _look_up(subject: str, earlier: str, found: str | None) -> str:
    values = re.findall(rf"{subject} is (?:now )?(\w+)\.", earlier if found is None else found)
    if values or found is not None:
        return _submit(values[-1] if values else "unknown")
    return f"print(prev_history.search({subject + ' is'!r}, width=40))"


def _quote(question: str, earlier: str, found: str | None) -> str:
    """A script cannot understand a real question. It quotes the sentence that shares most words with it."""
    words = re.findall(r"[^\W\d]{3,}", question)
    if found is None and words:
        longest = max(words[1:] or words, key=lambda word: (word.islower(), len(word)))
        return f"print(prev_history.search({longest!r}, width=60))"
    passages = [line for line in (found or "").splitlines() if line.startswith("[#")]
    lines = [line for line in [*earlier.splitlines(), *passages] if "Question: " not in line]
    sentences = [sentence.strip() for line in lines for sentence in re.split(r"[.!?\]]|\): ", line)]
    return _submit(max(sentences, key=lambda sentence: sum(word in sentence for word in words), default="unknown"))


def _submit(answer: str) -> str:
    return f"print(submit({answer!r}))"
