"""From the arguments of `run` to the inputs of an invoke."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaz_adapters.protocol import CodeOnlyProtocol
from jaz_adapters.protocol.preview import PREVIEW_ROOM, brief, describe
from jaz_adapters.text import cut_middle
from jaz_adapters.tools import bindable

from .chat import Chat

_LONGEST_TASK = CodeOnlyProtocol().max_input_length


def run_inputs(task: object, given: Mapping[str, Any], images: list[Any] | None, chat: Chat) -> dict[str, Any]:
    inputs: dict[str, Any] = {"task": task}
    if images:
        inputs["images"] = images
    if chat.earlier:
        inputs["prev_history"] = chat.earlier
    return inputs | _variables(given)


def described(task: object, given: Mapping[str, Any]) -> str:
    """The task for smolagents' memory, logs and spans, with previews where it would paste the values whole."""
    text = cut_middle(task, _LONGEST_TASK) if isinstance(task, str) else brief(task, PREVIEW_ROOM)
    previews = [describe(name, bindable(name, value), PREVIEW_ROOM) for name, value in _variables(given).items()]
    return "\n".join([text, "Variables:", *previews]) if previews else text


def images_among(inputs: Mapping[str, Any], images: Sequence[Any]) -> list[Any] | None:
    """The run's images that a child was passed, alone or in a list."""
    if not images:
        return None
    passed = {id(item) for value in inputs.values() for item in (value if type(value) is list else [value])}
    return [image for image in images if id(image) in passed] or None


def _variables(given: Mapping[str, Any]) -> dict[str, Any]:
    """smolagents takes any key. One that cannot be a variable, or is `task`, gets the nearest name that is free."""
    variables = {}
    for key, value in given.items():
        name = key if isinstance(key, str) and key.isidentifier() else re.sub(r"\W|^(?=\d|$)", "_", str(key))
        while name == "task" or keyword.iskeyword(name) or name in variables or (name != key and name in given):
            name += "_"
        variables[name] = value
    return variables
