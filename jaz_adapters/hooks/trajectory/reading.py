"""Reading a recording, finished or not, and saying what is wrong with a file that is none."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...exceptions import TrajectoryError
from .file import content_of
from .recording import AGENT_NAME, FORMAT, RECORD_MARK, Recording
from .schema import Chain

_CHAIN = TypeAdapter(Chain)


class _Unusable(Exception):
    """Its text ends a sentence that starts with the file's name."""


def read_bytes(path: Path) -> bytes:
    try:
        return content_of(path)
    except OSError as error:
        raise TrajectoryError(f"Cannot read the recording {path}: {error.strerror}.") from None


def parse(data: bytes, path: Path) -> Recording:
    try:
        document, *journal = _text(data).split(RECORD_MARK)
        recording = _from_document(document)
        _apply(journal, recording)
    except _Unusable as cause:
        raise TrajectoryError(f"{path} {cause}.") from None
    except RecursionError:
        raise TrajectoryError(f"{path} is nested too deeply to read.") from None
    return recording


def _text(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise _Unusable(f"is not a recording: it is not UTF-8 text (at byte {error.start:,})") from None


def _from_document(text: str) -> Recording:
    document = _json(text)
    _check_origin(document)
    recording = Recording()
    roots = document.get("subagent_trajectories") if document["extra"].get("collection") else [document]
    if not isinstance(roots, list):
        raise _Unusable("is damaged: its list of root invokes is missing")
    waiting: list[tuple[Any, str | None]] = [(root, None) for root in reversed(roots)]
    while waiting:
        given, parent = waiting.pop()
        chain = _checked(given)
        if chain["trajectory_id"] in recording.chains:
            raise _Unusable(f"is damaged: two trajectories have the id {chain['trajectory_id']!r:.60}")
        waiting += [(child, chain["trajectory_id"]) for child in reversed(chain.pop("subagent_trajectories", []))]
        recording.add(chain, parent)
    return recording


def _json(text: str) -> Any:
    if not text.strip():
        raise _Unusable("is empty")
    try:
        return json.loads(text)
    except ValueError as error:
        if f'"{AGENT_NAME}"' in text:
            raise _Unusable(f"is damaged or cut short: its JSON is not valid ({error})") from None
        raise _Unusable(f"is not a recording: it is not one JSON document ({error})") from None


def _check_origin(document: Any) -> None:
    match document:
        case {"agent": {"name": name}, "extra": {"format": int(version)}} if name == AGENT_NAME:
            if version != FORMAT:
                raise _Unusable(f"has format {version}, and this release reads format {FORMAT}. Upgrade {AGENT_NAME}")
        case {"agent": {"name": name}} if name == AGENT_NAME:
            raise _Unusable("is damaged: extra.format, its version, is missing or not a number")
        case {"schema_version": str(schema), "agent": {"name": name}} if schema.startswith("ATIF"):
            raise _Unusable(f"is an ATIF trajectory of the agent {name!r:.60}, not one that TrajectoryRecorder wrote")
        case _:
            raise _Unusable("is not a recording: it is JSON, but not an ATIF trajectory")


def _checked(given: Any) -> Chain:
    where = f"trajectory {given.get('trajectory_id')!r:.60}" if isinstance(given, dict) else "a trajectory"
    try:
        chain = _CHAIN.validate_python(given, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise _Unusable(f"is damaged: in {where}, {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    for number, step in enumerate(chain["steps"], 1):
        if step["step_id"] != number:
            raise _Unusable(f"is damaged: in {where}, step {number} is missing or out of order")
        if "observation" in step and not step["observation"]["results"]:
            raise _Unusable(f"is damaged: in {where}, the observation of step {number} has no result")
    if not any(step["extra"]["kind"] == "opening" and "inputs" in step["extra"] for step in chain["steps"][:2]):
        raise _Unusable(f"is damaged: {where} does not start with its inputs")
    return chain


def _apply(journal: list[str], recording: Recording) -> None:
    for number, record in enumerate(journal, 1):
        try:
            recording.apply(json.loads(record))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            # A kill can tear only the last record.
            if number < len(journal) or not isinstance(error, json.JSONDecodeError):
                raise _Unusable(f"is damaged: record {number:,} of its journal is not valid ({error})") from None
    if journal:
        recording.chains = {chain_id: _checked(chain) for chain_id, chain in recording.chains.items()}
