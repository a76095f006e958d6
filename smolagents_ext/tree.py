"""One run of an agent, with all that it delegates: a `Tree` of `Turn`s, each an invocation on smolagents' loop."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from smolagents import FinalAnswerTool, MultiStepAgent
from smolagents.memory import ActionStep
from smolagents.tools import BaseTool

from jaz_adapters import ConfigOverride, History, HistoryEntry, get_config
from jaz_adapters.context import Scope, bind_all, current, using
from jaz_adapters.exceptions import InputError, IterationLimitExhaustedError, RunCancelledError
from jaz_adapters.hooks import Hook, IterationLimit, effects
from jaz_adapters.hooks.base import Effects
from jaz_adapters.hooks.events import InvokeEnter, REPLExecExit
from jaz_adapters.invocation import Invocation
from jaz_adapters.request import Request, make_request
from jaz_adapters.text import plural
from jaz_adapters.tools import Tool, bindable

from .branch import Branch, branch_of
from .chat import Chat, with_answer
from .executor import JazExecutor, changes, executor_of
from .llm import llm_of
from .prompt import AgentProtocol
from .relay import ABANDONED, Relay
from .team import member_as_tool
from .tools import as_tool

if TYPE_CHECKING:
    from .agent import JazAgent

_PLAIN_FINAL_ANSWER = as_tool("final_answer", FinalAnswerTool(), finishes=True)


class _FinalAnswer(Hook):
    def __init__(self, tool: Tool) -> None:
        self._bind = [effects.AddVariables({tool.name: tool})]

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        return self._bind


class _MaxSteps(IterationLimit):
    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        if not super().on_repl_exec_exit(event):
            return []
        message = (
            f"The invoke did not return within its limit of {plural(self.max_iterations, 'step')}. "
            "Raise the limit with the agent's max_steps, or with IterationLimit(max_iterations)."
        )
        return [effects.Abort(IterationLimitExhaustedError(message))]


def tools_in_scope(agent: JazAgent) -> dict[str, Tool]:
    tools = {name: as_tool(name, tool) for name, tool in agent.tools.items() if name != "final_answer"}
    return tools | {name: member_as_tool(name, member) for name, member in agent.managed_agents.items()}


def configured_executor(agent: JazAgent) -> JazExecutor:
    """The executor, on the REPL that is configured here and now. The system prompt describes that REPL."""
    executor = executor_of(agent)
    overrides = [hook.changes for hook in agent.hooks if isinstance(hook, ConfigOverride) and "repl" in hook.changes]
    executor.use(overrides[-1]["repl"] if overrides else get_config().repl)
    return executor


def _offered(agent: JazAgent, executor: JazExecutor) -> dict[str, Any]:
    """The agent's tools, as `send_tools` has amended them."""
    own = agent.tools | agent.managed_agents
    return {name: tool for name, tool in own.items() if name not in executor.withheld} | executor.sent_tools


class Tree:
    """What a root and its children share. It reads the ambient hooks and scope where it is made."""

    def __init__(
        self,
        agent: JazAgent,
        run_child: Callable[[Tree, Request], Any],
        max_steps: int,
        *,
        streams: bool = False,
        images: Sequence[Any] = (),
    ) -> None:
        self.agent = agent
        self.max_steps = max_steps
        self.images = images
        self.relay = Relay() if streams else None
        self.executor = configured_executor(agent)
        self.tools = {name: self.executor.placed(tool) for name, tool in tools_in_scope(agent).items()}
        self.protocol = AgentProtocol(agent, self.tools, self.executor)
        self.root: Turn | None = None
        self.interruption = RunCancelledError("Agent interrupted.")
        self._run_child = run_child
        self._context = current()
        self._hooks = list(agent.hooks)
        self._calling_back = threading.RLock()

    def request(self, arguments: Sequence[object], inputs: Mapping[str, Any], *, is_run: bool) -> Request:
        agent, context, above = self.agent, self._context, branch_of(self._context)
        self.protocol.frame = agent.memory.system_prompt.system_prompt if is_run else agent.system_prompt
        # A managed agent has its own tools, and must not get its manager's.
        scope = {name: value for name, value in context.scope.values.items() if not above or name not in above.tools}
        if "task" in self.tools:
            raise InputError("A tool named 'task' would hide the variable that holds the task. Give it another name.")
        scope |= bind_all({name: self._relayed(tool) for name, tool in self.tools.items() if name not in inputs})
        children = ConfigOverride(
            llm=llm_of(agent.sub_model or agent.model),
            repl=self.executor.repl,
            protocol=self.protocol.for_children(),
        )
        own = ConfigOverride(llm=llm_of(agent.model))
        if is_run:
            own = ConfigOverride(llm=llm_of(agent.model), protocol=self.protocol)
        defaults = context.defaults and context.defaults._replace(inputs={}, scope={})
        context = context._replace(scope=Scope(scope), overrides=children.changes, defaults=defaults)
        # Last, because the executor has made its own version of a REPL among the agent's hooks.
        repl = ConfigOverride(repl=self.executor.root_repl if is_run else self.executor.repl)
        return make_request((own, *agent.hooks, repl, *arguments), inputs, context)

    @property
    def is_out_of_date(self) -> bool:
        """Whether a tree made now would have other hooks, or another scope or configuration."""
        return current()._replace(outer=None) != self._context._replace(outer=None) or self.agent.hooks != self._hooks

    def late_tool(self, name: str, given: Any) -> object:
        """What was offered after the tree was made, as model code gets it."""
        if isinstance(given, MultiStepAgent):
            return member_as_tool(name, given)
        tool = as_tool(name, given) if isinstance(given, BaseTool) else bindable(name, given)
        return self._relayed(self.executor.placed(tool)) if isinstance(tool, Tool) else tool

    def drive(self, request: Request) -> Any:
        """Run a child, on a fork of the agent."""
        return copy_context().run(self._run_child, self, request)

    def interrupt(self) -> None:
        if root := self.root:
            root.branch.agent.interrupt_switch = True
            if not root.invocation.finished:
                root.invocation.run.abort(self.interruption)

    def call_back(self, callbacks: Callable[[], None]) -> None:
        """Run a child's callbacks as the root's are run: one at a time, on the caller's thread, outside the tree."""

        def in_turn() -> None:
            with self._calling_back, using(self._context):
                callbacks()

        self.relay.call(in_turn) if self.relay else in_turn()

    def _relayed(self, tool: Tool) -> Tool:
        relay, function = self.relay, tool.function
        if relay is None or tool.name in self.agent.managed_agents:
            return tool

        def on_consumers_thread(*args: Any, **kwargs: Any) -> Any:
            # A function that model code wrote must stay on the thread that the step's clock watches.
            call = partial(function, *args, **kwargs)
            return call() if any(map(callable, (*args, *kwargs.values()))) else relay.call(call)

        relayed = copy.copy(tool)
        relayed.function = on_consumers_thread
        on_consumers_thread.__wrapped__ = function  # type: ignore[attr-defined]
        on_consumers_thread.__doc__ = function.__doc__
        return relayed


class Turn:
    """One agent's invocation. With a `prompt` it is a `run`, and follows smolagents' conventions, not the core's."""

    def __init__(self, tree: Tree, agent: JazAgent, request: Request, chat: Chat, *, prompt: str | None = None) -> None:
        self.tree, self.chat, self.is_run = tree, chat, prompt is not None
        is_root, tree.root = tree.root is None, tree.root or self
        self.branch = Branch(agent, request.context, tree.tools, tree.relay if is_root else None)
        given = (*request.context.hooks, *request.hooks)
        self.iteration_limit = min((h.max_iterations for h in given if isinstance(h, IterationLimit)), default=None)
        final_answer = _PLAIN_FINAL_ANSWER
        if self.is_run and "final_answer" in agent.tools:
            final_answer = as_tool("final_answer", agent.tools["final_answer"], finishes=True)
        hooks: list[Hook] = [self.branch, _FinalAnswer(final_answer), *request.hooks]
        if not self.is_run and self.iteration_limit is None:
            hooks.append(_MaxSteps(tree.max_steps))
        self.invocation = Invocation(
            request._replace(hooks=tuple(hooks)),
            tree.drive,
            transcript=chat.transcript,
            session=tree.executor.session if self.is_run else None,
            history=chat.recent.copy(),
            prompt=prompt or "",
            step_limit=max(tree.max_steps, self.iteration_limit or 0),
        )
        self._first_history = self.invocation.history
        self._prompt = prompt
        self._is_open = False
        self.failure: Exception | None = None
        self._agent = agent
        self._models: tuple[object, object] = agent.model, agent.sub_model
        self._tools = agent.tools | agent.managed_agents if self.is_run else _offered(agent, tree.executor)
        self._has_pinned_model = is_root and any(
            isinstance(hook, ConfigOverride) and "llm" in hook.changes for hook in agent.hooks
        )
        self._has_made_tail_call = self._was_handed_over = False
        self._out_of_view: int | None = None
        """How many of this turn's steps had left the window at a tail call that the window did not call for."""

    def open(self) -> None:
        if self.is_run:
            self.tree.executor.begin_turn()
        try:
            self.invocation.__enter__()
        except BaseException:
            if self.is_run:
                self.tree.executor.end_turn(was_handed_over=False)
            raise
        self._is_open, self._models = True, (self._agent.model, self._agent.sub_model)
        if self.chat.last_request:
            self.invocation.view.window.answered(*self.chat.last_request)

    def catch_up(self) -> None:
        """Obey what a callback, or a user between two steps, has changed on the agent."""
        agent, invocation, executor = self._agent, self.invocation, executor_of(self._agent)
        executor.catch_up()
        if agent.model is not self._models[0] or agent.sub_model is not self._models[1]:
            self._models = agent.model, agent.sub_model
            pinned = invocation.config.llm if self._has_pinned_model else None
            invocation.use_model(pinned or llm_of(agent.model), llm_of(agent.sub_model or agent.model))
        before, self._tools = self._tools, _offered(agent, executor)
        added, removed = changes(before, self._tools)
        if (final_answer := added.pop("final_answer", None)) and self.is_run:
            invocation.session.bind({"final_answer": as_tool("final_answer", final_answer, finishes=True)})
        if added or removed:
            self.branch.tools = {*self.branch.tools, *added}
            invocation.change_scope({name: self.tree.late_tool(name, tool) for name, tool in added.items()}, removed)

    def before_tail_call(self, step: ActionStep, request: Request) -> None:
        """A run's first tail call decides what the conversation's next turn finds."""
        if self._has_made_tail_call:
            return
        invocation, transcript = self.invocation, self.chat.transcript
        is_filling = invocation.view.window.is_filling(transcript.size)
        self._has_made_tail_call, self._was_handed_over = True, is_filling or "prev_history" in request.inputs
        if not is_filling:
            self._out_of_view = len(invocation.log) - len(invocation.history)
            transcript.bookmark(step)

    def outcome(self) -> Any:
        failure, self.failure = self.failure, None
        if failure is not None:
            raise failure
        return self.invocation.result

    def close(self, error: BaseException | None = None) -> None:
        if not self._is_open:
            return
        self._is_open, invocation = False, self.invocation
        error = RunCancelledError(ABANDONED) if isinstance(error, GeneratorExit) else error
        try:
            invocation.__exit__(type(error), error, None)
        finally:
            if self.tree.root is self:
                self.tree.root = None
            if self.is_run:
                self.tree.executor.end_turn(was_handed_over=self._was_handed_over)
                self._add_to_chat(answered=error is None and (invocation.finished or invocation.result is not None))

    def _add_to_chat(self, *, answered: bool) -> None:
        invocation, entries = self.invocation, self.invocation.log
        if answered and entries:
            entries = entries[:-1] + History([with_answer(entries[-1], invocation.result)])
        elif not entries and self._prompt:  # The user's message is kept even if the model never replied.
            entries = History([HistoryEntry("", prompt=self._prompt)])
        in_view = None if invocation.history is self._first_history else len(invocation.history)
        if self._out_of_view is not None:
            in_view = len(entries) - self._out_of_view
            self.chat.transcript.return_to_bookmark()
        self.chat.add(entries, in_view)
        self.chat.usage_is_known &= self.branch.usage_is_known
