"""`JazAgent`: smolagents' loop, memory and callbacks around the core's invocation."""

from __future__ import annotations

import copy
import inspect
import time
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, Self

from smolagents import ChatMessage, CodeAgent, Model
from smolagents.agents import AGENT_REGISTRY
from smolagents.memory import ActionStep, FinalAnswerStep

from jaz_adapters import ConfigOverride, History, HistoryEntry
from jaz_adapters.exceptions import ConfigurationError
from jaz_adapters.history import holds_entries
from jaz_adapters.hooks import Hook
from jaz_adapters.llm import BaseLLM
from jaz_adapters.request import checked_hooks
from jaz_adapters.text import cut_middle

from . import results, running, saving
from .chat import Chat, steps_of
from .executor import JazExecutor, executor_of
from .internals import carry_context_into_stock_code, tap_provider_streams
from .llm import model_of
from .metered import MeteredModel
from .prompt import AgentProtocol, default_templates
from .relay import within
from .remote import executor_for, stock_executor
from .running import Asked, Events, Work
from .tools import smolagents_tools
from .tree import Tree, tools_in_scope

Hooks = Iterable[Hook | ConfigOverride]

_TASK_SHARE = 0.2


class JazAgent(CodeAgent):
    """A `CodeAgent` whose code can call `invoke`, and whose task, inputs and history are variables.

    It takes every argument of `CodeAgent`. `hooks` apply to each run, `sub_model` serves nested invokes, and
    `history` is a conversation to carry on.
    """

    hooks: list[Hook | ConfigOverride]
    sub_model: Model | None
    jaz: Work
    python_executor: Any

    def __init__(
        self,
        tools: Iterable[Any],
        model: Model | BaseLLM | str,
        *args: Any,
        hooks: Hooks = (),
        sub_model: Model | BaseLLM | str | None = None,
        history: Sequence[HistoryEntry] | None = None,
        **kwargs: Any,
    ) -> None:
        if "sub_llm" in kwargs:
            raise ConfigurationError("JazAgent calls that argument sub_model, to go with smolagents' model.")
        by_position = inspect.signature(CodeAgent.__init__).bind_partial(self, tools, model, *args).arguments
        kwargs = dict(list(by_position.items())[3:], **kwargs)
        if not kwargs.get("prompt_templates"):
            kwargs["prompt_templates"] = default_templates(bool(kwargs.get("use_structured_outputs_internally")))
        self.hooks, self.sub_model = checked_hooks(hooks), checked_sub_model(saving.model_from(sub_model))
        super().__init__(smolagents_tools(tools), model_of(model), **kwargs)
        if not isinstance(self.python_executor, JazExecutor):
            self.python_executor = executor_for(self, self.python_executor)
        take_over(self, has_max_steps="max_steps" in kwargs)
        if history is not None:
            self.history = history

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
        asked, started = Asked(task, stream, reset, images, additional_args or {}, max_steps), time.time()
        if stream:
            return within(copy_context(), running.stream(self, asked))
        with self.jaz.seat.taken(self, running.forked, reset=reset) as agent:
            output = copy_context().run(running.start, agent, asked, self)
            if self.return_full_result if return_full_result is None else return_full_result:
                return results.full_result(agent, output, started, agent.jaz.chat.usage_is_known)
            return output

    def __call__(self, task: str, **kwargs: Any) -> Any:
        # The report's summary is read from memory after the run, so the agent stays taken until then.
        seat = self.jaz.seat.taken(self, running.forked, reset=kwargs.get("reset", True))
        with seat as agent, agent.jaz.seat.kept_for_this_thread():
            return agent.as_code_agent().__call__(task, **kwargs)

    def invoke(self, /, *hooks: Hook | ConfigOverride | str, **inputs: Any) -> Any:
        """The core's `invoke`, with this agent's model, tools, hooks and callbacks. It leaves the memory alone."""
        tree = Tree(self, running.run_child, self.max_steps)
        with self.jaz.seat.interruptible(tree):
            return tree.drive(tree.request(hooks, inputs, is_run=False))

    @property
    def history(self) -> History:
        """Every step of the conversation, whatever has been pruned from memory or has left the window."""
        work = self.jaz
        is_at_rest = not work.seat.is_taken and (work.turn is None or work.is_by_hand)
        if is_at_rest and not work.chat.is_in(self.memory):
            work.follow_memory(self.memory)
        return work.history

    @history.setter
    def history(self, entries: Sequence[HistoryEntry]) -> None:
        if not holds_entries(entries):
            raise ConfigurationError(f"history takes a History or a list of its entries, not {type(entries).__name__}.")
        self.jaz.end_turn_by_hand()
        self.memory.steps, self.jaz.chat = [], Chat(self.memory)
        self.jaz.remember(self.memory, entries, steps_of(entries))
        self.jaz.chat.was_handed_over = True

    def save_history(self, path: str | Path) -> None:
        """Write the conversation as JSON."""
        saving.write_history(self.history, Path(path))

    def load_history(self, path: str | Path) -> None:
        """Carry on the conversation that `save_history` wrote."""
        self.history = saving.read_history(Path(path))

    def interrupt(self) -> None:
        """Stop the running code, every child and managed agent, and every caller's run.

        A callback or a tool stops only the run that it belongs to.
        """
        own = running.RUNS.get().get(id(self))
        agent = own or self
        agent.as_code_agent().interrupt()
        if turn := agent.jaz.turn:
            turn.tree.interrupt()
        if own is None:
            self.jaz.seat.interrupt()

    def cleanup(self) -> None:
        self.jaz.end_turn_by_hand()
        super().cleanup()  # type: ignore[no-untyped-call]

    def visualize(self) -> None:
        super().visualize()  # type: ignore[no-untyped-call]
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

    def create_python_executor(self) -> JazExecutor:
        return executor_for(self, stock_executor(self))

    def initialize_system_prompt(self) -> str:
        if not hasattr(self, "jaz") or self.jaz.is_child:
            return ""  # It is written once the abilities are known.
        return AgentProtocol(self, tools_in_scope(self), executor_of(self)).fill(super().initialize_system_prompt())

    def write_memory_to_messages(self, summary_mode: bool = False) -> list[ChatMessage]:
        transcript = self.jaz.chat.transcript
        transcript.memory = self.memory
        if summary_mode:
            return transcript.summary()
        transcript.refresh()
        return [results.own_copy(message) for message in transcript.chat_messages]

    def provide_final_answer(self, task: str) -> ChatMessage:
        answerer, task = _aside(self, "final_answer", task)
        answer: ChatMessage = answerer.provide_final_answer(task)
        if turn := self.jaz.turn:
            turn.invocation.run.check()  # smolagents turns any error into the answer, a spent budget too.
            turn.invocation.result = answer.content
        return answer

    def as_code_agent(self) -> Any:
        """This agent with smolagents' own methods."""
        return super()

    def writes_its_own_messages(self) -> bool:
        return getattr(self.write_memory_to_messages, "__func__", None) is not JazAgent.write_memory_to_messages

    def _generate_planning_step(self, task: str, is_first_step: bool, step: int) -> Events:
        planner, task = _aside(self, "planning", task)
        yield from planner._generate_planning_step(task, is_first_step, step)

    def _run_stream(self, task: str, max_steps: int, images: list[Any] | None = None) -> Events:
        work = self.jaz
        work.events = (
            running.child_events(self, task) if work.is_child else running.root_events(self, task, max_steps, images)
        )
        return work.events

    def _step_stream(self, memory_step: ActionStep) -> Events:
        yield from running.step_events(self, memory_step)

    def _validate_final_answer(self, final_answer: Any) -> None:
        super()._validate_final_answer(results.unwrapped(final_answer))

    def _finalize_step(self, memory_step: Any) -> None:
        turn = self.jaz.turn
        if isinstance(memory_step, FinalAnswerStep):
            memory_step.output = results.unwrapped(memory_step.output)
        elif isinstance(memory_step, ActionStep) and memory_step.error is not None:
            # Its frames are the loop's. They hold the agent, which would then keep its worker after it was dropped.
            memory_step.error.__traceback__ = None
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


def take_over(agent: JazAgent, *, has_max_steps: bool = False) -> None:
    """Finish what `CodeAgent.__init__` has begun."""
    agent.jaz = Work(agent.memory, has_max_steps=has_max_steps)
    agent.jaz.follow_memory(agent.memory)
    agent.memory.system_prompt.system_prompt = agent.system_prompt


def checked_sub_model(given: object) -> Model | None:
    model = None if given is None else model_of(given)
    if model is not None and not hasattr(model, "generate"):
        raise ConfigurationError(f"sub_model= takes a smolagents Model, not {type(model).__name__}.")
    return model


def _aside(agent: JazAgent, purpose: str, task: str) -> tuple[Any, str]:
    """For a call with a prompt of smolagents' own: the agent with a metered model, and as much of the task as fits."""
    if agent.jaz.turn is None:
        return agent.as_code_agent(), task
    agent.jaz.turn.catch_up()
    invocation, twin = agent.jaz.turn.invocation, copy.copy(agent)
    model = model_of(invocation.config.llm)
    twin.model = MeteredModel(model, invocation, purpose, is_aside=True)  # type: ignore[assignment]
    twin.task = cut_middle(task, invocation.view.window.room(_TASK_SHARE))
    return twin.as_code_agent(), twin.task


AGENT_REGISTRY[JazAgent.__name__] = JazAgent
carry_context_into_stock_code()
tap_provider_streams()
