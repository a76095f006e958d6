"""Calling hooks in order, and turning their failures and aborts into a stopped run."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from ..exceptions import ConfigurationError
from ..fatal import is_fatal
from ..run import Run
from .base import Hook
from .effects import Abort, Effect
from .events import Event

POINTS = tuple(name for name in vars(Hook) if name.startswith("on_"))


class Dispatcher:
    def __init__(self, hooks: Iterable[Hook], run: Run) -> None:
        self._run = run
        self.listeners: dict[str, list[Hook]] = {}
        for hook in hooks:
            for point in points_of(hook):
                self.listeners.setdefault(point, []).append(hook)

    def put_first(self, hook: Hook) -> None:
        for point in points_of(hook):
            if hook not in (listeners := self.listeners.setdefault(point, [])):
                listeners.insert(0, hook)

    def send(self, point: str, event: Event) -> list[Effect]:
        """Every listener is called even after one has failed, so that each sees its exits match its enters."""
        effects: list[Effect] = []
        for hook in self.listeners.get(point, ()):
            effects += self.send_to(hook, point, event)
        return effects

    def send_to(self, hook: Hook, point: str, event: Event) -> Sequence[Effect]:
        try:
            returned = getattr(hook, point)(event)
            effects = _checked(hook, point, returned) if returned else ()
        except BaseException as error:
            self._run.halt(error, hook)
            return ()
        for effect in effects:
            if isinstance(effect, Abort) and is_fatal(effect.error):
                self._run.halt(effect.error, hook)
            elif isinstance(effect, Abort):
                self._run.abort(effect.error)
        return effects


def points_of(hook: Hook) -> tuple[str, ...]:
    """The methods that a hook overrides. One that would never be called is an error: it may be a guard."""
    kind: type = type(hook)
    return _points_of(kind)


@lru_cache(maxsize=256)
def _points_of(kind: type) -> tuple[str, ...]:
    for name in dir(kind):
        if name.startswith(("on_invoke", "on_llm_", "on_repl_", "on_tool_", "on_any")) and name not in POINTS:
            raise ConfigurationError(f"{kind.__name__}.{name} would never be called. Hooks have: {', '.join(POINTS)}.")
        if name in POINTS and inspect.iscoroutinefunction(getattr(kind, name)):
            raise ConfigurationError(f"{kind.__name__}.{name} must be a plain method, also for ainvoke.")
    return tuple(point for point in POINTS if getattr(kind, point) is not getattr(Hook, point))


def _checked(hook: Hook, point: str, returned: object) -> Sequence[Effect]:
    effects: Sequence[Any] = returned if isinstance(returned, list | tuple) else [returned]
    for effect in effects:
        if not isinstance(effect, Abort) and not (isinstance(effect, Effect) and point in effect.points):
            raise ConfigurationError(f"{type(hook).__name__}.{point} returned {effect!r}, which is no effect for it.")
    return effects
