"""`JazAgent`: smolagents' loop, memory and callbacks around the core's invocation."""

from __future__ import annotations

import copy
import inspect
import sys
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from smolagents import ActionStep, AgentError, ChatMessage, CodeAgent, Model, MultiStepAgent, TaskStep
from smolagents.agents import AGENT_REGISTRY
from smolagents.memory import FinalAnswerStep

from jaz_adapters import ConfigOverride, History, HistoryEntry
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.history import holds_entries
from jaz_adapters.hooks import Hook
from jaz_adapters.repl import Session
from jaz_adapters.request import Request
from jaz_adapters.text import cut_middle
from jaz_adapters.tools import Tool

from . import results, saving
from .branch import count_tokens
from .chat import Chat, entries_of, steps_of
from .executor import JazExecutor, refusal
from .inputs import described, images_among, run_inputs
from .internals import fork, instrumented
from .llm import SmolLLM
from .metered import MeteredModel
from .prompt import AgentProtocol, default_templates
from .relay import within
from .sharing import Seat
from .step import take_step
from .team import member_as_tool
from .tools import as_tool, smolagents_tools
from .tree import Tree, Turn

Events = Generator[Any, None, None]

_DEFAULT_MAX_STEPS = inspect.signature(MultiStepAgent.__init__).parameters["max_steps"].default
_TASK_SHARE = 0.2


class _Asked(NamedTuple):
    """What `run` was given, kept for `_run_stream` while smolagents sets the run up."""

    task: str
    additional_args: Mapping[str, Any] = {}
    streams: bool = False
    has_max_steps: bool = False


class JazAgent(CodeAgent):
    """A `CodeAgent` whose code can call `invoke`, and whose task, inputs and history are variables.

    It takes every argument of `CodeAgent`. `hooks` apply to each run, `sub_model` serves nested invokes, and
    `history` is a conversation to carry on.
    """

    joins_the_tree = True
    python_executor: Any

    def __init__(
        self,
        tools: Iterable[Any],
        model: Model,
        *args: Any,
        hooks: Iterable[Hook | ConfigOverride] = (),
        sub_model: Model | None = None,
        history: Sequence[HistoryEntry] | None = None,
        **kwargs: Any,
    ) -> None:
        given = inspect.signature(CodeAgent.__init__).bind_partial(self, tools, model, *args).arguments
        kwargs = dict(**{name: given[name] for name in list(given)[3:]}, **kwargs)
        if kwargs.get("executor") is not None:
            raise refusal(f"executor={type(kwargs['executor']).__name__}(...)")
        if not kwargs.get("prompt_templates"):
            kwargs["prompt_templates"] = default_templates(bool(kwargs.get("use_structured_outputs_internally")))
        settings = checked_settings(hooks, saving.model_from(sub_model))
        super().__init__(smolagents_tools(tools), model, **kwargs)
        self.take_over()
        self.hooks, self.sub_model = settings
        self._has_max_steps = "max_steps" in kwargs
        if history is not None:
            self.history = history

    def take_over(self) -> None:
        """Finish what `CodeAgent.__init__` has begun."""
        self.hooks: list[Hook | ConfigOverride] = []
        self.sub_model: Model | None = None
        self._has_max_steps = False
        self._start_afresh()
        self._chat.add(entries_of(self.memory.steps))
        self.memory.system_prompt.system_prompt = self.system_prompt

    def _start_afresh(self) -> None:
        self._chat = Chat(self.memory)
        self._seat = Seat()
        self._turn: Turn | None = None
        self._is_child = self._is_manual = False
        self._asked: _Asked | None = None
        self._events: Events | None = None

    # What users call.

    def run(
        self,
        task: str,
        stream: bool = False,
        reset: bool = True,
        images: list[Any] | None = None,
        additional_args: dict[str, Any] | None = None,
        max_steps: int | None = None,
        return_full_result: bool | None = None,
    ) -> Any:
        """As `CodeAgent.run`. A call that finds the agent at work runs on a copy, so each caller gets its own."""
        asked = _Asked(task, additional_args or {}, stream, max_steps is not None)
        if stream:
            return within(copy_context(), self._stream(asked, reset, images, max_steps))
        started = time.time()
        with self._seat.taken(self, reset) as agent:
            output = copy_context().run(agent._stock_run, asked, reset, images, max_steps)
            if self.return_full_result if return_full_result is None else return_full_result:
                return results.full_result(agent, output, started, agent._chat.usage_is_known)
            return output

    def __call__(self, task: str, **kwargs: Any) -> Any:
        # The report's summary is read from memory after the run, so the agent stays taken until then.
        with self._seat.taken(self, kwargs.get("reset", True)) as agent, agent._seat.kept_for_this_thread():
            return super(JazAgent, agent).__call__(task, **kwargs)

    def invoke(self, *hooks: Hook | ConfigOverride | str, **inputs: Any) -> Any:
        """The core's `invoke`, with this agent's model, tools, hooks and callbacks. It leaves the memory alone."""
        tree = Tree(self, self.max_steps)
        with self._seat.interruptible(tree):
            return tree.drive(tree.request(hooks, inputs, is_run=False))

    @property
    def history(self) -> History:
        """Every step of the conversation, whatever has been pruned from memory or has left the window."""
        return self._chat.history + self._turn.invocation.log if self._turn else self._chat.history.copy()

    @history.setter
    def history(self, entries: Sequence[HistoryEntry]) -> None:
        if not holds_entries(entries):
            raise ConfigurationError(f"history takes a History or a list of its entries, not {type(entries).__name__}.")
        self._end_manual_turn()
        self.memory.reset()
        self._chat = Chat(self.memory)
        self.remember(entries)
        self._chat.was_handed_over = True

    def save_history(self, path: str | Path) -> None:
        """Write the conversation as JSON."""
        saving.write_history(self.history, Path(path))

    def load_history(self, path: str | Path) -> None:
        """Carry on the conversation that `save_history` wrote."""
        self.history = saving.read_history(Path(path))

    def interrupt(self) -> None:
        """Stop now: the running code, every child and managed agent, and every call that is under way."""
        super().interrupt()
        if self._turn is not None:
            self._turn.tree.interrupt()
        self._seat.interrupt()

    def cleanup(self) -> None:
        self._end_manual_turn()
        super().cleanup()

    def visualize(self) -> None:
        super().visualize()
        # smolagents shows this line only for a class that is named CodeAgent.
        self.logger.console.print(f"Authorized imports: {self.additional_authorized_imports}", markup=False)

    def to_dict(self) -> dict[str, Any]:
        return saving.with_our_settings(self, super().to_dict())

    @classmethod
    def from_dict(cls, agent_dict: dict[str, Any], **kwargs: Any) -> Self:
        agent_dict, settings = saving.split_settings(agent_dict)
        return super().from_dict(agent_dict, **settings | kwargs)  # type: ignore[return-value]

    def save(self, output_dir: str | Path, relative_path: str | None = None) -> None:
        super().save(output_dir, relative_path)
        saving.mend_app(Path(output_dir) / "app.py", type(self).__name__)

    # smolagents' seams.

    def create_python_executor(self) -> JazExecutor:
        if self.executor_type in ("blaxel", "docker", "e2b", "modal"):
            raise refusal(f"executor_type={self.executor_type!r}")
        return JazExecutor(super().create_python_executor())  # type: ignore[arg-type]

    def initialize_system_prompt(self) -> str:
        if not hasattr(self, "python_executor") or self._is_child:
            return ""  # It is written once the abilities are known.
        return self.protocol(self.tools_in_scope()).fill(super().initialize_system_prompt())

    def write_memory_to_messages(self, summary_mode: bool = False) -> list[ChatMessage]:
        transcript = self._chat.transcript
        transcript.memory = self.memory
        if summary_mode:
            return transcript.summary()
        transcript.refresh()
        return [results.own_copy(message) for message in transcript.chat_messages]

    def _run_stream(self, task: str, max_steps: int, images: list[Any] | None = None) -> Events:
        self._events = self._child_events(task) if self._is_child else self._root_events(task, max_steps, images)
        return self._events

    def _step_stream(self, memory_step: ActionStep) -> Events:
        if self._turn is None or self._is_manual:
            return self._manual_step(memory_step)
        events: Events = instrumented(self, partial(take_step, self, self._turn))(memory_step)
        return events

    def _finalize_step(self, memory_step: Any) -> None:
        turn = self._turn
        if turn is None or turn.is_run:
            super()._finalize_step(memory_step)
        elif not isinstance(memory_step, FinalAnswerStep):
            try:
                turn.tree.call_back(partial(super()._finalize_step, memory_step))
            except Exception as error:  # It would end a CodeAgent's run, so the parent's code must not catch it.
                turn.invocation.run.halt(error)
                raise
        if turn is not None:
            turn.branch.report(memory_step)

    def _generate_planning_step(self, task: str, is_first_step: bool, step: int) -> Events:
        planner, task = self._aside("planning", task)
        yield from super(JazAgent, planner)._generate_planning_step(task, is_first_step, step)

    def provide_final_answer(self, task: str) -> ChatMessage:
        answerer, task = self._aside("final_answer", task)
        answer = super(JazAgent, answerer).provide_final_answer(task)
        if self._turn is not None:
            self._turn.invocation.run.check()  # smolagents turns any error into the answer, a spent budget too.
            self._turn.invocation.result = answer.content
        return answer

    # The run itself.

    def _stream(self, asked: _Asked, reset: bool, images: list[Any] | None, max_steps: int | None) -> Events:
        with self._seat.taken(self, reset) as agent:
            events = agent._stock_run(asked, reset, images, max_steps)
            own = agent._events
            try:
                yield from events
            finally:
                assert own is not None
                own.close()  # A tracer's wrapper does not pass `close` on.

    def _stock_run(self, asked: _Asked, reset: bool, images: list[Any] | None, max_steps: int | None) -> Any:
        self.checked_executor()
        self._end_manual_turn()
        reset = reset and not self._chat.was_handed_over
        if reset:
            self._chat = Chat(self.memory)
        elif not self._chat.history:
            self._chat.add(entries_of(self.memory.steps))
        self._chat.was_handed_over, self._asked = False, asked
        self.state.update(asked.additional_args)
        task = described(asked.task, asked.additional_args)
        return super().run(task, asked.streams, reset, images, max_steps=max_steps, return_full_result=False)

    def _open_turn(self, asked: _Asked, max_steps: int, images: list[Any] | None) -> Turn:
        tree = Tree(self, max_steps, streams=asked.streams, images=images or ())
        request = tree.request((), run_inputs(asked.task, asked.additional_args, images, self._chat), is_run=True)
        self._chat.transcript.memory = self.memory
        turn = Turn(tree, self, request, self._chat, prompt=str(asked.task))
        turn.open()
        self._turn = turn
        return turn

    def _root_events(self, task: str, max_steps: int, images: list[Any] | None) -> Events:
        asked, self._asked = self._asked or _Asked(task), None
        turn = self._open_turn(asked, max_steps, images)
        if not (asked.has_max_steps or self._has_max_steps or max_steps != _DEFAULT_MAX_STEPS):
            max_steps = turn.iteration_limit or max_steps
        try:
            yield from self._loop(turn, task, max_steps)
        except Exception as error:
            if error is turn.tree.interruption:
                raise AgentError("Agent interrupted.", self.logger) from None
            raise

    def _loop(self, turn: Turn, task: str, max_steps: int) -> Events:
        """smolagents' loop, inside the open turn. The task's images are in its first message, and go in no other."""
        events, last = super()._run_stream(task, max_steps), None
        try:
            for event in events:
                if isinstance(event, FinalAnswerStep):
                    last = event
                    continue
                yield event
                if isinstance(event, ActionStep) and event.error is not None:
                    turn.invocation.run.check()
        except BaseException as error:
            with suppress(RuntimeError):  # The loop yields from a `finally`, so it takes two tries to close.
                events.close()
            events.close()
            self._close_turn(error)
            raise
        self._close_turn()
        yield last

    def _close_turn(self, error: BaseException | None = None) -> None:
        turn, self._turn, self._is_manual = self._turn, None, False
        if turn is not None:
            turn.close(error)

    def _aside(self, purpose: str, task: str) -> tuple[Self, str]:
        """This agent with a metered model, and as much of the task as a prompt of smolagents' own has room for."""
        if self._turn is None:
            return self, task
        invocation, twin = self._turn.invocation, copy.copy(self)
        llm = invocation.config.llm
        model = llm.source if isinstance(llm, SmolLLM) else self.model
        twin.model = MeteredModel(model, invocation, purpose, is_aside=True)  # type: ignore[assignment]
        twin.task = cut_middle(task, invocation.view.window.room(_TASK_SHARE))
        return twin, twin.task

    # Steps that the user's own loop asks for. The turn stays open between them, but holds no thread.

    def _manual_step(self, memory_step: ActionStep) -> Events:
        task = next((step for step in reversed(self.memory.steps) if isinstance(step, TaskStep)), None)
        if self._turn is not None and task is not None and task is not self._manual_task:
            self._end_manual_turn()
        if turn := self._turn:
            turn.invocation.session.start()
        else:
            self.memory.system_prompt.system_prompt = self.system_prompt
            self.checked_executor().send_variables(self.state)
            turn = self._open_turn(_Asked(task.task if task else ""), self.max_steps, task and task.task_images)
            self._is_manual = True
        self._manual_task: TaskStep | None = task
        try:
            yield from instrumented(self, partial(take_step, self, turn))(memory_step)
        except AgentError as error:
            memory_step.error = error  # So that the model is told, if the user's loop carries on.
            raise
        finally:
            if turn.invocation.finished or turn.invocation.run.error:
                self._close_turn(turn.invocation.run.error)
            else:
                turn.invocation.session.release()

    def _end_manual_turn(self) -> None:
        if self._turn is not None and self._is_manual:
            self._turn.invocation.session.start()
            self._close_turn()

    # Children, and copies for callers that come while the agent is at work.

    def run_child(self, tree: Tree, request: Request) -> Any:
        child = self.forked()
        child._is_child, child.python_executor, child.name = True, None, None
        child.planning_interval, child.final_answer_checks = None, []
        is_root = tree.root is None
        turn = child._turn = Turn(tree, child, request, child._chat)
        if isinstance(llm := turn.invocation.config.llm, SmolLLM):
            child.model = child.monitor.tracked_model = llm.source
        task, images = described(request.inputs.get("task", ""), {}), images_among(request.inputs, tree.images)
        try:
            super(JazAgent, child).run(task, images=images, max_steps=sys.maxsize, return_full_result=False)
        finally:
            child.python_executor = child._events = None
            if is_root:
                count_tokens(self, child.monitor.total_input_token_count, child.monitor.total_output_token_count)
        return turn.outcome()

    def _child_events(self, task: str) -> Events:
        turn = self._turn
        assert turn is not None
        try:
            turn.open()
            self.python_executor = turn.tree.executor.on(turn.invocation.session)
            yield from self._loop(turn, task, sys.maxsize)
        except Exception as error:
            turn.failure = error  # OpenInference never ends the span of a `run` that raises.
            yield FinalAnswerStep(None)

    def forked(self) -> Self:
        twin = fork(self)
        twin._start_afresh()
        return twin

    def remember(self, entries: Sequence[HistoryEntry]) -> None:
        """Add steps that were taken elsewhere to the conversation."""
        self.memory.steps += steps_of(entries)
        self._chat.add(entries)

    # What the other modules ask of the agent.

    def checked_executor(self) -> JazExecutor:
        if not isinstance(self.python_executor, JazExecutor):
            raise refusal(f"a {type(self.python_executor).__name__}")
        return self.python_executor

    def follow_session(self, session: Session) -> None:
        """After a tail call the variables are the successor's."""
        if self._turn is not None and not self._turn.tree.configured_repl:
            self.python_executor.follow(session)

    def tools_in_scope(self) -> dict[str, Tool]:
        tools = {name: as_tool(name, tool) for name, tool in self.tools.items() if name != "final_answer"}
        return tools | {name: member_as_tool(name, member) for name, member in self.managed_agents.items()}

    def protocol(self, tools: Mapping[str, Tool]) -> AgentProtocol:
        executor = self.checked_executor()
        return AgentProtocol(self, tools, executor.repl.describe(), executor.max_print_outputs_length)

    def writes_its_own_messages(self) -> bool:
        return getattr(self.write_memory_to_messages, "__func__", None) is not JazAgent.write_memory_to_messages


def checked_settings(hooks: Any, sub_model: Model | None) -> tuple[list[Hook | ConfigOverride], Model | None]:
    listed = list(hooks) if isinstance(hooks, Iterable) else [hooks]
    if wrong := [hook for hook in listed if not isinstance(hook, Hook | ConfigOverride)]:
        raise ConfigurationError(f"hooks= takes instances of Hook, not {wrong[0]!r}.")
    if sub_model is not None and not hasattr(sub_model, "generate"):
        raise ConfigurationError(f"sub_model= takes a smolagents Model, not {type(sub_model).__name__}.")
    return listed, sub_model


AGENT_REGISTRY[JazAgent.__name__] = JazAgent
