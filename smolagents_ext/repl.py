"""The core's REPL with the rules of smolagents' interpreter, whose settings may change at any time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Self

from smolagents.local_python_executor import BASE_PYTHON_TOOLS, LocalPythonExecutor, PrintContainer

from jaz_adapters.repl import Continued, PythonREPL
from jaz_adapters.repl.base import Door, StepResult
from jaz_adapters.repl.imports import ImportPolicy
from jaz_adapters.repl.python import PythonSession
from jaz_adapters.repl.step import active_output

BARE_MATH = {name: function for name, function in BASE_PYTHON_TOOLS.items() if function is vars(math).get(name)}
PRINTED, OPERATIONS = "_print_outputs", "_operations_count"
TRACEBACK = "Traceback (most recent call last):"


class _Imports(ImportPolicy):
    """It changes in place, because open sessions hold it."""

    def follow(self, patterns: Iterable[str]) -> None:
        if (wanted := tuple(sorted(set(patterns)))) != self.patterns:
            vars(self).update(vars(ImportPolicy(wanted)))


class _Printed(PrintContainer):
    """The last step's output. A function that smolagents' interpreter made prints by adding to it."""

    def __init__(self, value: str = "") -> None:
        self.value = value

    def __iadd__(self, text: object) -> Self:
        if output := active_output():
            output.write(str(text))
        return self


class AgentREPL(PythonREPL):
    """It allows exactly the imports that smolagents would, and has the same extra builtins."""

    imports: _Imports

    def __init__(self, settings: LocalPythonExecutor, *, allow_raise: bool) -> None:
        super().__init__(exec_timeout=settings.timeout_seconds, allow_raise=allow_raise)
        self.settings, self.imports = settings, _Imports(())
        self.builtins = {**self.builtins, **BARE_MATH}

    def describe(self) -> str:
        self.imports.follow(self.settings.authorized_imports)
        if self.imports.allows_all:
            return super().describe()
        return f"You can import only {', '.join(self.imports.patterns)}."

    def open(self) -> AgentSession:
        return AgentSession(self)


class AgentSession(PythonSession):
    repl: AgentREPL

    def __init__(self, repl: AgentREPL) -> None:
        super().__init__(repl)
        self._functions: dict[str, Any] = {}

    def names(self) -> list[str]:
        return [name for name in super().names() if name not in (PRINTED, OPERATIONS)]

    def execute(self, code: str, door: Door) -> StepResult:
        self._follow_settings()
        self.namespace.pop(OPERATIONS, None)
        printed = self.namespace[PRINTED] = _Printed()
        result = super().execute(code, door)
        has_failed = isinstance(result.outcome, Continued) and result.outcome.error is not None
        printed.value = result.output.partition(TRACEBACK)[0] if has_failed else result.output
        return result

    def _follow_settings(self) -> None:
        repl, settings = self.repl, self.repl.settings
        repl.imports.follow(settings.authorized_imports)
        repl.exec_timeout = settings.timeout_seconds
        wanted = {name: value for name, value in settings.additional_functions.items() if not self._is_ours(name)}
        for name in self._functions.keys() - wanted.keys():
            del self._builtins[name]
            if name in repl.builtins:
                self._builtins[name] = repl.builtins[name]
        self._builtins.update(wanted)
        self._functions = wanted

    def _is_ours(self, name: str) -> bool:
        """The session's own `print`, `getattr` and the like carry its guard and its output."""
        return name not in self._functions and self._builtins.get(name) is not self.repl.builtins.get(name)
