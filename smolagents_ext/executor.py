"""What stands in the place of smolagents' interpreter: the conversation's variables, and the REPL that holds them."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from smolagents import CodeAgent
from smolagents.local_python_executor import (
    DEFAULT_MAX_LEN_OUTPUT,
    CodeOutput,
    InterpreterError,
    LocalPythonExecutor,
    PythonExecutor,
)

from jaz_adapters import ConfigOverride, get_config
from jaz_adapters.api import drive
from jaz_adapters.context import RESERVED_NAMES, Context
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.hooks import RecursionLimit
from jaz_adapters.invocation import Invocation
from jaz_adapters.llm import LLMResponse, MockLLM
from jaz_adapters.protocol import Reply
from jaz_adapters.repl import BaseREPL, Continued, PythonREPL, Returned, Session
from jaz_adapters.repl.isolated.repl import WorkerREPL
from jaz_adapters.repl.python import PythonSession
from jaz_adapters.request import make_request
from jaz_adapters.tools import Tool, bindable

from .repl import BARE_MATH, OPERATIONS, PRINTED, AgentREPL
from .tools import as_tool

_BARE_MATH_PATHS = {name: f"math.{name}" for name in BARE_MATH}
_NOT_THE_USERS = {"__name__", PRINTED, OPERATIONS, "final_answer", "prev_history", *RESERVED_NAMES}


def _setting(name: str) -> Any:
    return property(
        lambda self: getattr(self._settings, name), lambda self, value: setattr(self._settings, name, value)
    )


class JazExecutor(PythonExecutor):
    """An agent's `python_executor`. `session` holds the root's variables, and children open their own in `repl`."""

    authorized_imports = _setting("authorized_imports")
    additional_functions = _setting("additional_functions")
    timeout_seconds = _setting("timeout_seconds")
    repl: BaseREPL
    root_repl: BaseREPL

    def __init__(self, settings: LocalPythonExecutor) -> None:
        self._settings = settings
        self._own: tuple[BaseREPL, BaseREPL] = (
            AgentREPL(settings, allow_raise=True),
            AgentREPL(settings, allow_raise=False),
        )
        self.repl, self.root_repl = self._own
        self._built_under = get_config().repl
        self._configured: BaseREPL | None = None
        self._imports_in_worker: set[str] | None = None
        length = settings.max_print_outputs_length
        self.max_print_outputs_length = None if length == DEFAULT_MAX_LEN_OUTPUT else length
        self.static_tools: dict[str, Any] = {}
        self._not_tools: set[str] = set()
        self.withheld: set[str] = set()
        """The tools that were sent once, and left out since."""
        self._start_on(self.root_repl.open())
        held = _variables(settings.custom_tools | settings.state)
        if PRINTED in settings.state:  # It has run code, whose functions read their globals from this very dict.
            self.state = settings.state
        self.send_variables(held)
        self.state.update({name: value for name, value in held.items() if hasattr(value, "__ast__")})

    def _start_on(self, session: Session) -> None:
        self.session = session
        self._home: Session | None = None
        """The conversation's session, while a tail call runs in another."""
        self._from_earlier_turns: set[str] = set()
        self._sent: dict[str, Any] = {}
        self._for_worker: dict[str, Any] = {}
        self._functions_sent: dict[str, Any] = {}
        self._left: dict[str, int] | None = {}
        """The ids of the values that the last turn left, and None during a turn."""

    @property
    def state(self) -> dict[str, Any]:
        """The live variables. A worker's cannot be read, but what is set here reaches it."""
        return self.session.namespace if isinstance(self.session, PythonSession) else self._for_worker

    @state.setter
    def state(self, variables: dict[str, Any]) -> None:
        needed = set() if self._left is not None else {"task", *_NOT_THE_USERS, *self.static_tools}
        if isinstance(session := self.session, PythonSession):
            for name in {"__name__", *needed} & session.namespace.keys():
                variables.setdefault(name, session.namespace[name])
            session.namespace = variables
        else:
            session.unbind([name for name in session.names() if name not in needed])
            self._for_worker = dict(variables)
        self._sent, self._left = {}, None if self._left is None else {}

    def users_variables(self) -> dict[str, Any]:
        """What the user has sent, or has put in `state` between turns."""
        if self._left is not None:
            now = _variables(self.state)
            for name in self._left.keys() - now.keys():
                self._sent.pop(name, None)
            self._sent |= {name: value for name, value in now.items() if self._left.get(name) != id(value)}
        return dict(self._sent)

    def send_variables(self, variables: dict[str, Any]) -> None:
        self._sent |= variables
        for session in filter(None, (self.session, self._home)):
            _bind(session, variables)

    def send_tools(self, tools: dict[str, Any]) -> None:
        left_out = self.sent_tools.keys() - tools.keys()
        for session in filter(None, (self.session, self._home)):
            session.unbind(left_out)
        self.withheld = (self.withheld | left_out) - tools.keys()
        self.static_tools = {**tools, **self.additional_functions}
        self._not_tools = self.additional_functions.keys() - tools.keys()

    @property
    def sent_tools(self) -> dict[str, Any]:
        """`static_tools` without the additional functions, which are builtins here."""
        return {name: tool for name, tool in self.static_tools.items() if name not in self._not_tools}

    def catch_up(self) -> None:
        """Pass on what the user has changed to a REPL that is not the agent's own, and cannot see it."""
        if self.repl is self._own[0]:
            return
        if self._imports_in_worker not in (None, set(self.authorized_imports)):
            raise ConfigurationError(
                "authorized_imports has changed, but isolated code keeps the imports that it started with. "
                "Set them before the first run, or make a new agent."
            )
        added, removed = changes(self._functions_sent, self.additional_functions)
        self._functions_sent = dict(self.additional_functions)
        waiting, self._for_worker = self._for_worker, {}
        for session in filter(None, (self.session, self._home)):
            if removed:
                session.unbind(removed)
            if added or waiting:
                _bind(session, added | waiting)

    def use(self, configured: BaseREPL) -> None:
        """A REPL that the user has configured, such as an isolated one, is never quietly swapped for the agent's."""
        asked_for = (configured, self._built_under)
        chosen = next((repl for repl in asked_for if type(repl) not in (PythonREPL, AgentREPL)), None)
        if chosen is not self._configured:
            self._configured = chosen
            self.move_to(chosen)

    def move_to(self, repl: BaseREPL | None) -> None:
        """What the user has sent comes along, and what model code made does not."""
        self.repl, self.root_repl = self._own if repl is None else (repl, repl)
        self._imports_in_worker = None
        if isinstance(repl, WorkerREPL):
            widened = partial(repl.widened, self.authorized_imports, _BARE_MATH_PATHS)
            self.repl, self.root_repl = widened(allow_raise=repl.allow_raise), widened(allow_raise=False)
            self._imports_in_worker = set(self.authorized_imports)
        variables = self.users_variables()
        self.session.close()
        self._start_on(self.root_repl.open())
        self.catch_up()
        self.send_variables(variables)

    def placed(self, tool: Tool) -> Tool:
        """One of the agent's tools, made to run where this executor runs them."""
        return tool

    def cleanup(self) -> None:
        self.session.close()

    def begin_turn(self) -> None:
        self.users_variables()
        self._left = None
        self._from_earlier_turns = set(self.session.names())

    def follow(self, session: Session, *, is_run: bool) -> None:
        """Move to a tail call's successor. Of a run's first caller, what earlier turns made is kept for the next."""
        if session is self.session:
            return
        if is_run and self._home is None:
            self._home = self.session
            kept = {*self._from_earlier_turns, *self._sent, *self.static_tools, *_NOT_THE_USERS}
            self._home.unbind([name for name in self._home.names() if name not in kept])
        else:
            self.session.close()
        self.session = session

    def end_turn(self, *, was_handed_over: bool) -> None:
        """A successor that carried the conversation on adds its variables to the conversation's."""
        if (home := self._home) is not None:
            if was_handed_over:
                _bind(home, _variables(self.state))
            self.session.close()
            self.session, self._home = home, None
        self._left = {name: id(value) for name, value in _variables(self.state).items()}

    def on(self, session: Session) -> Self:
        """The same settings over other variables."""
        twin = copy.copy(self)
        twin._start_on(session)
        return twin

    def __call__(self, code_action: str) -> CodeOutput:
        """Run the user's own code among the agent's variables."""
        self.catch_up()
        tools = self.sent_tools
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


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """What is new or replaced, and what is gone."""
    added = {name: value for name, value in now.items() if name not in before or before[name] is not value}
    return added, before.keys() - now.keys()


def _variables(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in list(state.items()) if name not in _NOT_THE_USERS}


def _bind(session: Session, variables: Mapping[str, Any]) -> None:
    session.bind({name: bindable(name, value) for name, value in variables.items()})


def executor_of(agent: CodeAgent) -> JazExecutor:
    if not isinstance(agent.python_executor, JazExecutor):
        raise refusal(f"a {type(agent.python_executor).__name__}")
    return agent.python_executor


def refusal(what: str) -> ConfigurationError:
    return ConfigurationError(
        f"JazAgent cannot run code through {what}, and will not run it in this process instead. "
        "Keep CodeAgent for this agent, or use one of smolagents' own executors."
    )
