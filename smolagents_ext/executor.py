"""The core's REPL, with smolagents' rules, in the place of smolagents' interpreter."""

from __future__ import annotations

import copy
import math
from functools import partial
from typing import Any, Self

from smolagents import CodeAgent
from smolagents.local_python_executor import (
    BASE_PYTHON_TOOLS,
    DEFAULT_MAX_LEN_OUTPUT,
    CodeOutput,
    InterpreterError,
    LocalPythonExecutor,
    PythonExecutor,
)

from jaz_adapters import ConfigOverride
from jaz_adapters.api import drive
from jaz_adapters.context import Context
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.hooks import RecursionLimit
from jaz_adapters.invocation import Invocation
from jaz_adapters.llm import LLMResponse, MockLLM
from jaz_adapters.protocol import Reply
from jaz_adapters.repl import BaseREPL, Continued, PythonREPL, Returned, Session
from jaz_adapters.repl.imports import ImportPolicy
from jaz_adapters.repl.isolated.repl import WorkerREPL
from jaz_adapters.request import make_request
from jaz_adapters.tools import Tool, bindable

from .tools import as_tool

_BARE_MATH = {name: function for name, function in BASE_PYTHON_TOOLS.items() if function is vars(math).get(name)}
_BARE_MATH_PATHS = {name: f"math.{name}" for name in _BARE_MATH}
_INTERPRETERS_OWN = ("__name__", "_print_outputs", "_operations_count")


class AgentREPL(PythonREPL):
    """It allows exactly the imports that smolagents would, and has the same extra builtins."""

    def __init__(self, settings: LocalPythonExecutor, *, allow_raise: bool) -> None:
        super().__init__(exec_timeout=settings.timeout_seconds, allow_raise=allow_raise)
        self.imports = ImportPolicy(sorted(settings.authorized_imports))
        self.builtins = {**self.builtins, **_BARE_MATH, **settings.additional_functions}

    def describe(self) -> str:
        if self.imports.allows_all:
            return super().describe()
        return f"You can import only {', '.join(self.imports.patterns)}."


class JazExecutor(PythonExecutor):
    """An agent's `python_executor`. `session` holds the root's variables, and children open their own in `repl`."""

    def __init__(self, settings: LocalPythonExecutor) -> None:
        self._own: tuple[BaseREPL, BaseREPL] = (
            AgentREPL(settings, allow_raise=True),
            AgentREPL(settings, allow_raise=False),
        )
        self.repl, self.root_repl = self._own
        self._configured: BaseREPL | None = None
        self.session: Session = self.root_repl.open()
        self.authorized_imports = settings.authorized_imports
        self.additional_functions = settings.additional_functions
        length = settings.max_print_outputs_length
        self.max_print_outputs_length = None if length == DEFAULT_MAX_LEN_OUTPUT else length
        self.static_tools: dict[str, Any] = {}
        self.sent: dict[str, Any] = {}
        self._unsent: dict[str, Any] = {}
        held = settings.custom_tools | settings.state
        self.send_variables({name: value for name, value in held.items() if name not in _INTERPRETERS_OWN})

    @property
    def state(self) -> dict[str, Any]:
        """The live variables."""
        namespace: dict[str, Any] = getattr(self.session, "namespace", {})
        return namespace

    def send_variables(self, variables: dict[str, Any]) -> None:
        self.sent |= variables
        variables, self._unsent = self._unsent | variables, {}
        self.session.bind({name: bindable(name, value) for name, value in variables.items()})

    def send_tools(self, tools: dict[str, Any]) -> None:
        self.session.unbind(name for name in self.static_tools if name not in tools)
        self.static_tools = {**tools, **self.additional_functions}

    def use(self, configured: BaseREPL) -> None:
        """A REPL that the user has configured, such as an isolated one, is never quietly swapped for the agent's."""
        chosen = None if type(configured) in (PythonREPL, AgentREPL) else configured
        if chosen is not self._configured:
            self._configured = chosen
            self.move_to(chosen)

    def move_to(self, repl: BaseREPL | None) -> None:
        """What the user has sent comes along, and what model code made does not."""
        self.repl, self.root_repl = self._own if repl is None else (repl, repl)
        if isinstance(repl, WorkerREPL):
            widened = partial(repl.widened, self.authorized_imports, _BARE_MATH_PATHS)
            self.repl, self.root_repl = widened(allow_raise=repl.allow_raise), widened(allow_raise=False)
        self.session.close()
        self.session = self.root_repl.open()
        functions = {} if repl is None else self.additional_functions
        self._unsent = functions | self.sent
        self.send_variables({})

    def placed(self, tool: Tool) -> Tool:
        """One of the agent's tools, made to run where this executor runs them."""
        return tool

    def cleanup(self) -> None:
        self.session.close()

    def follow(self, session: Session) -> None:
        """Move to a tail call's successor. What the user has sent reaches it with the next run."""
        if session is not self.session:
            self.session.close()
            self.session, self._unsent = session, self.sent

    def on(self, session: Session) -> Self:
        """The same settings over other variables."""
        twin = copy.copy(self)
        twin.session, twin.sent, twin._unsent = session, {}, {}
        return twin

    def __call__(self, code_action: str) -> CodeOutput:
        """Run the user's own code among the agent's variables."""
        tools = {name: tool for name, tool in self.static_tools.items() if name not in self.additional_functions}
        if "final_answer" in tools:
            tools["final_answer"] = as_tool("final_answer", tools["final_answer"], finishes=True)
        arguments = ConfigOverride(llm=MockLLM([]), repl=self.root_repl), RecursionLimit(max_depth=1)
        with Invocation(make_request(arguments, tools, Context()), drive, session=self.session) as invocation:
            finished = invocation.step(LLMResponse(code_action), Reply(code_action))
        entry, outcome = finished.entry, finished.outcome
        if isinstance(outcome, Returned):
            return CodeOutput(outcome.value, entry.repl_output, True)
        assert isinstance(outcome, Continued)
        if outcome.error is not None:
            raise InterpreterError(entry.repl_output) from outcome.error
        return CodeOutput(outcome.echoed, entry.repl_output, False)


def executor_of(agent: CodeAgent) -> JazExecutor:
    if not isinstance(agent.python_executor, JazExecutor):
        raise refusal(f"a {type(agent.python_executor).__name__}")
    return agent.python_executor


def refusal(what: str) -> ConfigurationError:
    return ConfigurationError(
        f"JazAgent cannot run code through {what}, and will not run it in this process instead. "
        "Keep CodeAgent for this agent, or use one of smolagents' own executors."
    )
