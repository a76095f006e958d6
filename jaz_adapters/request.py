"""The arguments of one `invoke`, checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .config import ConfigOverride
from .context import Context, Defaults, Path, bind_all, branched
from .exceptions import ConfigurationError, InputError
from .history import History, holds_entries
from .hooks.base import Hook
from .hooks.checks import ReturnType
from .repl.base import WantedType
from .tools import Held


class Request(NamedTuple):
    """`delegated` means that model code made the call."""

    hooks: tuple[Hook, ...]
    overrides: Mapping[str, Any]
    inputs: dict[str, Any]
    context: Context
    path: Path
    delegated: bool


def make_request(
    arguments: Iterable[object], inputs: Mapping[str, object], context: Context, *, delegated: bool = False
) -> Request:
    if defaults := context.defaults:
        arguments = (*defaults.positional, *arguments)
    hooks: list[Hook] = []
    overrides: dict[str, Any] = {}
    for argument in arguments:
        if isinstance(argument, str):
            if "task" in inputs:
                raise InputError("The task was given twice. Pass one string, and every other input by name.")
            inputs = {"task": argument, **inputs}
        elif isinstance(argument, WantedType):
            hooks.append(_return_type(argument))
        elif delegated:
            raise InputError(
                f"invoke() takes its inputs by name, as in invoke(task=..., data=...), not a positional "
                f"{type(argument).__name__}. Only the task and ReturnType(...) may be positional."
            )
        elif isinstance(argument, Hook):
            hooks.append(argument)
        elif isinstance(argument, ConfigOverride):
            overrides |= argument.changes
        else:
            what = f"the class {argument.__name__}" if isinstance(argument, type) else type(argument).__name__
            raise InputError(
                f"Positional arguments are hooks, a ConfigOverride or the task, not {what}. Name each input."
            )
    if defaults:
        inputs, context = _with_defaults(defaults, inputs, context)
    if twice := [name for name in inputs if name in context.scope.values]:
        raise InputError(f"{', '.join(twice)}: both in scope and in the inputs. What is in scope need not be passed.")
    bound = bind_all(inputs)
    if "prev_history" in bound and holds_entries(earlier := bound["prev_history"] or ()):
        bound["prev_history"] = History(earlier)
    context = branched(context)
    path = context.caller.next_path() if context.caller else ()
    return Request(tuple(hooks), overrides, bound, context, path, delegated)


def _with_defaults(
    defaults: Defaults, inputs: Mapping[str, object], context: Context
) -> tuple[Mapping[str, object], Context]:
    scope = context.scope.plus({name: value for name, value in defaults.scope.items() if name not in inputs})
    lent = {name: value for name, value in defaults.inputs.items() if name not in scope.values}
    return {**lent, **inputs}, context._replace(scope=scope, defaults=None)


def checked_hooks(hooks: Any) -> list[Hook | ConfigOverride]:
    """A host's `hooks=`, refused when the host is built and not when it first runs."""
    listed = list(hooks) if isinstance(hooks, Iterable) else [hooks]
    if wrong := [hook for hook in listed if not isinstance(hook, Hook | ConfigOverride)]:
        message = f"hooks= takes instances of Hook, not {wrong[0]!r}."
        if hasattr(wrong[0], "on_chain_start"):
            message += " A LangChain handler goes in the run's config, as callbacks=[...]."
        raise ConfigurationError(message)
    return listed


def _return_type(wanted: WantedType) -> Hook:
    if isinstance(wanted.type, Held) and isinstance(wanted.type, ReturnType):  # Only isolated code knows the type.
        return wanted.type
    try:
        return ReturnType(wanted.type, max_failures=wanted.max_failures)
    except ConfigurationError as error:  # The model's own mistake, which it can mend.
        raise InputError(str(error)) from None
