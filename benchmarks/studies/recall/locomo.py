"""LoCoMo's conversations (Maharana et al., arXiv:2402.17753) as episodes: each turn is a task, then each question."""

from __future__ import annotations

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..setting import UsageError
from .episode import Task

_UNANSWERABLE = 5
_TURN_ID = re.compile(r"D:?(\d+):(\d+)")


class _Turn(BaseModel):
    speaker: str
    dia_id: str
    text: str
    blip_caption: str | None = None


class _Question(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    question: str
    answer: str | None = None
    evidence: list[str]
    category: int


class _Sample(BaseModel):
    conversation: dict[str, Any]
    qa: list[_Question]


def read(path: Path, most_turns: int | None) -> tuple[list[list[Task]], int]:
    """The episodes, and how many questions were left out for want of an answer or of their evidence."""
    try:
        samples = TypeAdapter(list[_Sample]).validate_python(json.loads(path.read_bytes()))
        episodes = [_tasks(sample, most_turns) for sample in samples]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise UsageError(f"{path} is not in LoCoMo's format. At {place}: {first['msg']}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not JSON: {error}") from None
    asked = sum(task.answer is not None for tasks in episodes for task in tasks)
    if not asked:
        raise UsageError(f"{path} has no question with an answer whose evidence is among the turns read.")
    return episodes, sum(len(sample.qa) for sample in samples) - asked


def _tasks(sample: _Sample, most_turns: int | None) -> list[Task]:
    talk = sample.conversation
    names = sorted((name for name in talk if re.fullmatch(r"session_\d+", name)), key=lambda name: int(name[8:]))
    sessions = TypeAdapter(dict[str, list[_Turn]]).validate_python({name: talk[name] for name in names})
    turns = [(talk.get(f"{name}_date_time"), turn) for name in names for turn in sessions[name]][:most_turns]
    tasks = [Task(_said(turn, when)) for when, turn in turns]
    places = {key: place for place, (_, turn) in enumerate(turns) for key in _turn_ids(turn.dia_id)}
    for question in sample.qa:
        evidence = _turn_ids(" ".join(question.evidence))
        if question.answer and question.category != _UNANSWERABLE and evidence and evidence <= places.keys():
            distance = len(tasks) - max(places[key] for key in evidence)
            tasks.append(Task(f"Question: {_one_line(question.question)}", question.answer, distance, word_f1))
    return tasks


def _said(turn: _Turn, when: object) -> str:
    photo = f" [shares {turn.blip_caption}]" if turn.blip_caption else ""
    return _one_line(f"{turn.speaker} says ({when or 'undated'}): {turn.text}{photo} Reply with ok.")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _turn_ids(text: str) -> set[tuple[int, int]]:
    return {(int(session), int(turn)) for session, turn in _TURN_ID.findall(text)}


def word_f1(given: str, expected: str) -> float:
    """The overlap of words, ignoring case, punctuation and articles."""
    ours, theirs = (
        Counter(
            word for word in re.findall(r"\w+", normalize("NFKC", text).casefold()) if word not in ("a", "an", "the")
        )
        for text in (given, expected)
    )
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)
