"""Saving and loading an agent and its conversation."""

from __future__ import annotations

import builtins
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smolagents import LogLevel
from smolagents.agents import AGENT_REGISTRY
from smolagents.models import MODEL_REGISTRY

from jaz_adapters import History, HistoryEntry
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.repl.report import one_line

from .internals import is_structured
from .prompt import SHORT_TEMPLATE, is_stock_prompt

if TYPE_CHECKING:
    from .agent import JazAgent

_FORMAT, _VERSION = "jaz-adapters history", 1
_REQUIREMENT = "jaz-adapters[smolagents]"
_SETTINGS = ("instructions", "use_structured_outputs_internally", "sub_model")


def with_our_settings(agent: JazAgent, saved: dict[str, Any]) -> dict[str, Any]:
    """Each key is an argument of the constructor, because the generated app passes them all to it."""
    if agent.hooks:
        agent.logger.log("Hooks are not saved, budgets among them. Pass hooks= when you load.", level=LogLevel.ERROR)
    model = agent.sub_model
    required = {name for name in saved["requirements"] if name != "*"}
    return saved | {
        "class": "JazAgent",
        "requirements": sorted({*required, _REQUIREMENT}),
        "additional_authorized_imports": agent.additional_authorized_imports,
        "instructions": agent.instructions,
        "code_block_tags": agent.code_block_tags,
        "use_structured_outputs_internally": is_structured(agent),
        "sub_model": model and {"class": type(model).__name__, "data": model.to_dict()},
    }


def split_settings(saved: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The dict for smolagents to read, and the arguments that it would miss."""
    settings = {name: saved[name] for name in _SETTINGS if saved.get(name)}
    if tags := saved.get("code_block_tags"):
        settings["code_block_tags"] = tags if isinstance(tags, str) else tuple(tags)
    templates = saved.get("prompt_templates") or {}
    for structured in (False, True):
        if saved.get("class") == "CodeAgent" and is_stock_prompt(templates.get("system_prompt"), structured=structured):
            settings["prompt_templates"] = templates | {"system_prompt": SHORT_TEMPLATE}
            settings["use_structured_outputs_internally"] = structured
    members = saved.get("managed_agents")
    if members and all(member["class"] in AGENT_REGISTRY for member in members):
        # Here, because smolagents would load them with their manager's arguments.
        kinds: Any = AGENT_REGISTRY
        settings["managed_agents"] = [kinds[member["class"]].from_dict(member) for member in members]
        saved = saved | {"managed_agents": []}
    return saved, settings


def model_from(model: Any) -> Any:
    """A model, from itself or from its saved form."""
    if not isinstance(model, dict):
        return model
    kind: Any = MODEL_REGISTRY.get(model.get("class", ""))
    if kind is None:
        raise ConfigurationError(f"The saved sub_model is a {model.get('class')}, which cannot be loaded. Pass one.")
    return kind.from_dict(model["data"])


def mend_app(path: Path, class_name: str) -> None:
    """The generated app imports the agent's class from smolagents."""
    ours = "JazAgent" if class_name == "JazAgent" else f"JazAgent as {class_name}"
    stock = f"from smolagents import GradioUI, {class_name}, "
    mended = f"from smolagents_ext import {ours}\nfrom smolagents import GradioUI, "
    path.write_text(path.read_text(encoding="utf-8").replace(stock, mended, 1), encoding="utf-8")


def write_history(history: History, path: Path) -> None:
    steps = [
        {
            "prompt": entry.prompt,
            "llm_response": entry.llm_response,
            "repl_output": entry.repl_output,
            "repl_exception": None if entry.repl_exception is None else one_line(entry.repl_exception),
        }
        for entry in history
    ]
    # Beside it first, so that a crash cannot leave half a conversation in the place of a whole one.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.write_text(json.dumps({"format": _FORMAT, "version": _VERSION, "steps": steps}, indent=1), encoding="utf-8")
    draft.replace(path)


def read_history(path: Path) -> History:
    try:
        saved = json.loads(path.read_bytes())
        if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
            raise ValueError("save_history did not write it")
        if saved["version"] != _VERSION:
            raise ValueError(f"it has version {saved['version']}, and this release reads version {_VERSION}")
        return History(map(_entry, saved["steps"]))
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigurationError(f"{path} cannot be read as a saved history. {one_line(error)}") from None


def _entry(step: dict[str, Any]) -> HistoryEntry:
    reply, output, prompt, error = step["llm_response"], step["repl_output"], step["prompt"], step["repl_exception"]
    if not all(isinstance(text, str) for text in (reply, output, prompt, error or "")):
        raise TypeError("a step holds something other than text")
    return HistoryEntry(reply, output, _exception(error) if error else None, prompt)


def _exception(line: str) -> Exception:
    """A built-in exception comes back as its own kind, and any other as an Exception that names its kind."""
    name, _, text = line.partition(": ")
    kind = vars(builtins).get(name)
    if isinstance(kind, type) and issubclass(kind, Exception) and not issubclass(kind, UnicodeError | ExceptionGroup):
        return kind(text)
    return Exception(line)
