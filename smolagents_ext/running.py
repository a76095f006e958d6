"""Driving a turn on smolagents' loop: for `run`, for a child, and for a user who calls `step` by hand."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from smolagents import AgentError, MultiStepAgent
from smolagents.agents import ActionOutput
from smolagents.memory import ActionStep, AgentMemory, FinalAnswerStep, TaskStep

from jaz_adapters import History, HistoryEntry
from jaz_adapters.request import Request

from .branch import count_tokens
from .chat import Chat, entries_of
from .console import ChildLogger
from .inputs import described, images_among, run_inputs
from .internals import fork, instrumented
from .llm import model_of
from .results import unwrapped
from .sharing import Seat
from .step import take_step
from .tree import Tree, Turn, configured_executor

if TYPE_CHECKING:
    from .agent import JazAgent

Events = Generator[Any, None, None]

RUNS: ContextVar[Mapping[int, JazAgent]] = ContextVar("jaz_agent_runs", default=MappingProxyType({}))
"""The runs that the present code is part of: by the id of the agent that was called, the one that is at work."""

_DEFAULT_MAX_STEPS = inspect.signature(MultiStepAgent.__init__).parameters["max_steps"].default


class Asked(NamedTuple):
    """The arguments of `run`."""

    task: str
    streams: bool = False
    reset: bool = False
    images: list[Any] | None = None
    additional_args: Mapping[str, Any] = {}
    max_steps: int | None = None


class Work:
    """All that a JazAgent holds beyond a CodeAgent, in one attribute, so that it clashes with none of a subclass's."""

    def __init__(self, memory: AgentMemory, *, has_max_steps: bool = False) -> None:
        self.chat = Chat(memory)
        self.seat = Seat()
        self.turn: Turn | None = None
        self.has_max_steps = has_max_steps
        self.is_child = False
        self.is_by_hand = False
        self.task_by_hand: TaskStep | None = None
        self.asked: Asked | None = None
        """Kept for `_run_stream` while smolagents sets the run up."""
        self.events: Events | None = None

    @property
    def history(self) -> History:
        turn = self.turn
        return self.chat.history + turn.invocation.log if turn else self.chat.history.copy()

    def remember(self, memory: AgentMemory, entries: Sequence[HistoryEntry], steps: Sequence[Any]) -> None:
        """Add steps that were taken elsewhere to the conversation."""
        memory.steps += steps
        self.chat.add(entries)
        if steps:
            self.chat.last_steps = memory.steps[-1:]

    def follow_memory(self, memory: AgentMemory, *, but_for: TaskStep | None = None) -> None:
        """If the user has put another conversation in the memory, nothing of the last one may show in it."""
        if not self.chat.is_in(memory):
            self.end_turn_by_hand()
            self.chat = Chat(memory)
        if self.chat.history or self.turn is not None:
            return
        if entries := entries_of(step for step in memory.steps if step is not but_for):
            self.chat.add(entries)
            self.chat.last_steps = memory.steps[-1:]

    def close_turn(self, error: BaseException | None = None) -> None:
        turn, self.turn, self.is_by_hand = self.turn, None, False
        if turn is not None:
            turn.close(error)

    def end_turn_by_hand(self) -> None:
        if self.turn is not None and self.is_by_hand:
            self.turn.invocation.session.start()
            self.close_turn()


def forked(agent: JazAgent) -> JazAgent:
    twin = fork(agent)
    twin.jaz = Work(twin.memory, has_max_steps=agent.jaz.has_max_steps)
    return twin


def start(agent: JazAgent, asked: Asked, called: JazAgent) -> Any:
    """Call smolagents' `run` on an agent whose seat is taken: the one that was `called`, or its fork."""
    RUNS.set({**RUNS.get(), id(called): agent})
    work = agent.jaz
    work.end_turn_by_hand()
    reset = asked.reset and not work.chat.was_handed_over
    if reset:
        work.chat = Chat(agent.memory)
    else:
        work.follow_memory(agent.memory)
    work.chat.was_handed_over, work.asked = False, asked
    configured_executor(agent)
    agent.state.update(asked.additional_args)
    task = described(asked.task, asked.additional_args)
    return agent.as_code_agent().run(
        task, asked.streams, reset, asked.images, max_steps=asked.max_steps, return_full_result=False
    )


def stream(called: JazAgent, asked: Asked) -> Events:
    """The last events come once the agent is free, because a consumer that has its answer may never ask for more."""
    last = []
    with called.jaz.seat.taken(called, forked, reset=asked.reset) as agent:
        events = start(agent, asked, called)
        own = agent.jaz.events
        try:
            for event in events:
                if isinstance(event, FinalAnswerStep) or (isinstance(event, ActionStep) and event.is_final_answer):
                    last.append(event)
                else:
                    yield event
        finally:
            events.close()
            if own is not None:
                own.close()  # A tracer's wrapper does not pass `close` on.
    yield from last


def root_events(agent: JazAgent, task: str, max_steps: int, images: list[Any] | None) -> Events:
    work = agent.jaz
    asked, work.asked = work.asked or Asked(task, images=images), None
    turn = _open_turn(agent, asked, max_steps)
    if asked.max_steps is None and not work.has_max_steps and max_steps == _DEFAULT_MAX_STEPS:
        max_steps = turn.iteration_limit or max_steps
    try:
        yield from _loop(agent, turn, task, max_steps)
    except Exception as error:
        if error is turn.tree.interruption:
            raise AgentError("Agent interrupted.", agent.logger) from None
        raise
    finally:
        turn.chat.last_steps = agent.memory.steps[-1:]


def _open_turn(agent: JazAgent, asked: Asked, max_steps: int, *, is_resumed: bool = False) -> Turn:
    chat = agent.jaz.chat
    tree = Tree(agent, run_child, max_steps, streams=asked.streams, images=asked.images or ())
    request = tree.request((), run_inputs(asked.task, asked.additional_args, asked.images, chat), is_run=True)
    chat.transcript.memory = agent.memory
    turn = Turn(tree, agent, request, chat, prompt="" if is_resumed else str(asked.task))
    turn.open()
    agent.jaz.turn = turn
    return turn


def _loop(agent: JazAgent, turn: Turn, task: str, max_steps: int) -> Events:
    """smolagents' loop, inside the open turn. It is given no images, because it would add them to every step."""
    events, last = agent.as_code_agent()._run_stream(task, max_steps), None
    try:
        for event in events:
            if isinstance(event, FinalAnswerStep):
                last = event
                continue
            yield ActionOutput(unwrapped(event.output), event.is_final_answer) if type(event) is ActionOutput else event
            if isinstance(event, ActionStep) and event.error is not None:
                turn.invocation.run.check()
    except BaseException as error:
        with suppress(RuntimeError):  # The loop yields from a `finally`, so it takes two tries to close.
            events.close()
        events.close()
        agent.jaz.close_turn(error)
        raise
    agent.jaz.close_turn()
    yield last


def run_child(tree: Tree, request: Request) -> Any:
    child, is_root = forked(tree.agent), tree.root is None
    child.jaz.is_child, child.python_executor, child.name = True, None, None
    child.planning_interval, child.final_answer_checks = None, []
    turn = child.jaz.turn = Turn(tree, child, request, child.jaz.chat)
    if place := turn.branch.place:
        child.logger = child.monitor.logger = ChildLogger(child.logger, place)  # type: ignore[assignment]
    child.model = child.monitor.tracked_model = model_of(turn.invocation.config.llm)
    task, images = described(request.inputs.get("task", ""), {}), images_among(request.inputs, tree.images)
    try:
        child.as_code_agent().run(task, images=images, max_steps=tree.max_steps, return_full_result=False)
    finally:
        child.python_executor = child.jaz.events = None
        if is_root:
            count_tokens(tree.agent, child.monitor.total_input_token_count, child.monitor.total_output_token_count)
    return turn.outcome()


def child_events(child: JazAgent, task: str) -> Events:
    turn = child.jaz.turn
    assert turn is not None
    try:
        turn.open()
        child.python_executor = turn.tree.executor.on(turn.invocation.session)
        yield from _loop(child, turn, task, sys.maxsize)  # An IterationLimit counts a child's steps.
    except Exception as error:
        turn.failure = error  # OpenInference never ends the span of a `run` that raises.
        yield FinalAnswerStep(None)


def step_events(agent: JazAgent, step: ActionStep) -> Events:
    work = agent.jaz
    if work.turn is None or work.is_by_hand:
        return _step_by_hand(agent, step)
    events: Events = instrumented(agent, partial(take_step, agent, work.turn))(step)
    return events


def _step_by_hand(agent: JazAgent, step: ActionStep) -> Events:
    """The turn stays open between such steps, but holds no thread."""
    work = agent.jaz
    task = next((known for known in reversed(agent.memory.steps) if isinstance(known, TaskStep)), None)
    if task is not None and task is not work.task_by_hand:
        work.end_turn_by_hand()
    work.follow_memory(agent.memory, but_for=task)
    is_resumed = work.turn is not None
    if work.turn is not None and work.turn.tree.is_out_of_date:
        work.end_turn_by_hand()  # A hook must see an invoke from its start, so the task goes on in a new one.
    if turn := work.turn:
        turn.invocation.session.start()
    else:
        executor = configured_executor(agent)
        agent.memory.system_prompt.system_prompt = agent.system_prompt
        if not is_resumed:
            executor.send_variables(agent.state)
        asked = Asked(task.task, images=task.task_images) if task else Asked("")
        turn = _open_turn(agent, asked, agent.max_steps, is_resumed=is_resumed)
        work.is_by_hand, work.task_by_hand = True, task
    try:
        yield from instrumented(agent, partial(take_step, agent, turn))(step)
    except AgentError as error:
        step.error = error  # So that the model is told, if the user's loop carries on.
        raise
    finally:
        turn.chat.last_steps = [*agent.memory.steps[-1:], step] if agent.memory.steps else []
        if turn.invocation.finished or turn.invocation.run.error:
            work.close_turn(turn.invocation.run.error)
        else:
            turn.invocation.session.release()
