"""The saved file. Saving runs no model code. Loading runs all of it, with no guard."""

from __future__ import annotations

import ast
import builtins
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import syntax
from ..context import bind_all
from ..exceptions import InputError
from ..repl.guard import SOURCES_NAME
from ..repl.step import strands
from ..tools import Held
from .origin import FORMAT_NAME
from .writer import Writer

_FORMAT = 1
_HEADER = '''\
"""Instructions and skills that a model wrote.

WARNING: importing this file runs model-written code with no guard, no time limit and all your permissions.
Read it first.

`jaz_adapters.skills.load_skills(path, **needs)` gives the names in `__all__` as inputs for `invoke`.
`__needs__` names the tools and inputs that the skills use. Those are not saved.
"""'''


def save_skills(path: str | os.PathLike[str], /, **inputs: object) -> list[str]:
    """Write text, plain data and model-written functions to `path`, with the imports, helpers and constants they use.

    A tool or an input that a function uses is saved by name alone. The result lists those names.
    """
    bind_all(inputs)
    held = next(_held_among(inputs), None)
    text, needs = held.__jaz_write__(inputs) if held else module_text(inputs)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return needs


def module_text(inputs: dict[str, object]) -> tuple[str, list[str]]:
    """The file's text, and the names that it needs."""
    writer = Writer(inputs)
    needs = sorted(writer.needs)
    about = f"{FORMAT_NAME} = {_FORMAT}\n__all__ = {list(inputs)!r}\n__needs__ = {needs!r}"
    top = "\n\n".join(filter(None, [_HEADER, "\n".join(sorted(writer.imports)), about]))
    return "\n\n\n".join([top, *writer.blocks]) + "\n", needs


def _held_among(value: object, depth: int = 5) -> Iterator[Any]:
    """What isolated code wrote. Only its own process can see its source, so that one writes the text."""
    if isinstance(value, Held):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _held_among(item, depth - 1)


def load_skills(path: str | os.PathLike[str], /, **needs: object) -> dict[str, Any]:
    """Run a saved file, unguarded, and give what was saved by name. `needs` are the tools and inputs that it uses."""
    try:
        source = Path(path).read_text(encoding="utf-8-sig")
        tree = syntax.parse(source, path)
        about = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
        version = ast.literal_eval(about[FORMAT_NAME])
        wanted = ast.literal_eval(about["__needs__"]) if version == _FORMAT else []
    except (KeyError, ValueError, SyntaxError) as error:
        cause = f"it does not set {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a file of saved skills: {cause}.") from None
    if version != _FORMAT:
        raise InputError(f"{path} has format {version!r}, and this release reads format {_FORMAT}.")
    if missing := [name for name in wanted if name not in needs]:
        arguments = ", ".join(f"{name}=..." for name in missing)
        raise InputError(f"The skills in {path} use what was not saved. Pass it: load_skills(path, {arguments}).")
    module = ModuleType(f"jaz_skills_{os.urandom(4).hex()}")
    own_builtins = vars(builtins) | {"print": _print, SOURCES_NAME: {os.fspath(path): source}}
    vars(module).update({name: needs[name] for name in wanted}, __builtins__=own_builtins)
    sys.modules[module.__name__] = module  # A dataclass looks its module up while it is being defined.
    try:
        exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules[module.__name__]
    return {name: getattr(module, name) for name in module.__all__}


def _print(*values: object, file: Any = None, **options: Any) -> None:
    """A loaded skill runs as a tool, whose prints the model would not see. It saw them before the skill was saved."""
    if file is None and (strand := strands.get(threading.get_ident())):
        file = strand.step.output
    print(*values, file=file, **options)
