"""Putting a recording, the style and the script into one page.

The recording goes in as JSON, and the script only ever sets text. The page's policy allows nothing but that script
and that style, so it can load and send nothing.
"""

from __future__ import annotations

import json
import os
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template

from ..exceptions import TrajectoryError
from ..hooks.trajectory.reading import parse, read_bytes
from ..hooks.trajectory.recording import Recording
from ..hooks.trajectory.schema import Step

_SCRIPTS = ("model.js", "lists.js", "chart.js", "page.js")
_NOT_SHOWN = ("inputs", "shown", "output_digest", "context_management")


def write_page(recording: str | os.PathLike[str], output: str | os.PathLike[str] | None = None) -> Path:
    """Gives the page's path. By default that is the recording's, ending in `.html`."""
    source = Path(recording)
    page = _page(parse(read_bytes(source), source), source.name)
    target = source.with_suffix(".html") if output is None else Path(output)
    try:
        if target.exists() and target.samefile(source):
            raise TrajectoryError(f"The page would overwrite the recording {source}. Give the page another name.")
        target.write_text(page, encoding="utf-8")
    except OSError as error:
        raise TrajectoryError(f"Cannot write the page {target}: {error.strerror}.") from None
    return target


def _page(recording: Recording, name: str) -> str:
    parents = {child: parent for parent, children in recording.children.items() for child in children}
    invokes = [
        chain["extra"]
        | {"id": chain_id, "parent": parents[chain_id], "model": chain["agent"].get("model_name")}
        | {"steps": list(map(_shown, chain["steps"]))}
        for chain_id, chain in recording.chains.items()
        if chain_id in parents
    ]
    # No "<" may reach the page, or text could end the element that holds it.
    data = json.dumps({"name": name, "invokes": invokes}, separators=(",", ":")).replace("<", "\\u003c")
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        data=data, style=style, script=script, style_hash=_hash(style), script_hash=_hash(script)
    )


def _shown(step: Step) -> dict[str, object]:
    code = step["tool_calls"][0]["arguments"]["code"] if step.get("tool_calls") else None
    shown = {
        **{key: value for key, value in step["extra"].items() if key not in _NOT_SHOWN},
        **{name: value for name, value in step.get("metrics", {}).items() if value == value and value != float("inf")},
        "time": step["timestamp"],
        "code": code,
        "text": None if code and step["message"].strip() == code.strip() else step["message"],
        "output": step["observation"]["results"][0].get("content") if "observation" in step else None,
        "replayed": (step.get("llm_call_count") == 0 and "context_tokens" in step["extra"]) or None,
    }
    return {key: value for key, value in shown.items() if value is not None}


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()
