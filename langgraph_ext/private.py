"""The private API of LangGraph's tasks and LangChain's models and tools. That of `create_agent` is in `middleware`.

Each use has a contract test in compat_tests/langgraph/.
"""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, get_type_hints

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool

from jaz_adapters.exceptions import ConfigurationError

_CALL = "__pregel_call"
_CHECKPOINTER = "__pregel_checkpointer"
_READ = "__pregel_read"
_RESUME_MAP = "__pregel_resume_map"
_RUNTIME = "__pregel_runtime"
_SCRATCHPAD = "__pregel_scratchpad"
_SEND = "__pregel_send"
_STREAM = "__pregel_stream"
_TASK_ID = "__pregel_task_id"
_ERROR, _INTERRUPT, _RESUME = "__error__", "__interrupt__", "__resume__"

Write = tuple[str, Any]

_CALL_NUMBERS: ContextVar[tuple[str, Iterator[int]] | None] = ContextVar("jaz_call_numbers", default=None)


def custom_stream_writer(config: RunnableConfig) -> Callable[[Any], None] | None:
    """The graph's writer, if anyone reads the "custom" stream. The writer that drops everything closes over nothing."""
    runtime = config.get("configurable", {}).get(_RUNTIME)
    writer = runtime and runtime.stream_writer
    return writer if writer and getattr(writer, "__closure__", True) else None


def subgraph_stream_config(config: RunnableConfig) -> RunnableConfig | None:
    """If subgraphs are being streamed, a config for one that shares the node's stream and nothing else."""
    configurable = config.get("configurable", {})
    if configurable.get(_STREAM) is None:
        return None
    return {"configurable": {key: configurable[key] for key in (_STREAM, _TASK_ID, _RUNTIME, "checkpoint_ns")}}


def task_id(*, checkpointed: bool = False) -> str | None:
    """That of the graph's task which is running here. This much is cheap, and is all that most invokes need."""
    config = var_child_runnable_config.get()
    configurable = config.get("configurable", {}) if config else {}
    return None if checkpointed and not configurable.get(_CHECKPOINTER) else configurable.get(_TASK_ID)


class Graph:
    """One run of a graph or subgraph: LangGraph's `PregelLoop`."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self.saver: Any = loop.checkpointer or None
        self.checkpoint_id: str = loop.checkpoint["id"]
        stored = loop.checkpoint_config["configurable"]
        self.thread_id: str | None = stored.get("thread_id")
        self.namespace: str = stored["checkpoint_ns"]
        self.stored_checkpoint_id: str | None = stored.get("checkpoint_id")
        """Under durability="exit" it is the one that the run started from, and not the present one."""
        self.event_loop: asyncio.AbstractEventLoop | None = getattr(loop.submit.__self__, "loop", None)
        self.checkpoint_write: Any = getattr(loop, "_put_checkpoint_fut", None)
        """The future of the write that LangGraph makes in the background."""

    @property
    def lineage(self) -> list[Graph]:
        """This one and the graphs that it runs in, outermost last."""
        call = self._loop.is_nested and self._loop.config["configurable"].get(_CALL)
        return [self, *Graph(_loop_of(_unguarded(call))).lineage] if call else [self]

    @property
    def was_given_an_answer(self) -> bool:
        return getattr(self._loop.input, "resume", None) is not None


def _unguarded(call: Any) -> Any:
    """A node with a timeout gets a wrapper."""
    return call if isinstance(call, partial) else inspect.getclosurevars(call).nonlocals["call"]


def _loop_of(call: Any) -> Any:
    return call.keywords["schedule_task"].__self__


class Task:
    """One attempt at a node. Its `notes` last as long as the attempt."""

    @classmethod
    def running(cls) -> Task | None:
        config = var_child_runnable_config.get()
        if not config or _CALL not in config.get("configurable", {}):
            return None
        try:
            call = _unguarded(config["configurable"][_CALL])
            return None if (task := call.args[0]()) is None else cls(config, call, task)
        except (AttributeError, LookupError, TypeError) as error:
            raise ConfigurationError(
                f"This release of jaz-adapters cannot work with the installed LangGraph ({error!r}), so an invoke "
                "could not be made durable. Upgrade jaz-adapters, or install the LangGraph that it was released with."
            ) from error

    def __init__(self, config: RunnableConfig, call: Any, task: Any) -> None:
        self.config = config
        self._configurable = config["configurable"]
        self._task, self._loop = task, _loop_of(call)
        self._scratchpad = self._configurable[_SCRATCHPAD]
        self.runtime = self._configurable[_RUNTIME]
        self.id: str = task.id
        self.name: str = task.name
        self.attempt: int = self.runtime.execution_info.node_attempt
        self.graph = Graph(self._loop)
        self.notes: dict[object, Any] = vars(call).setdefault(f"jaz_attempt_{self.attempt}", {})

    # Interrupts.

    def _stored(self, channel: str) -> list[Any]:
        writes = self._loop.checkpoint_pending_writes
        return [value for owner, name, value in writes if owner == self.id and name == channel]

    @property
    def has_failed_before(self) -> bool:
        return self.attempt > 1 or bool(self._stored(_ERROR))

    @property
    def shown_interrupts(self) -> list[str]:
        """The ids of those with which this task last paused the graph."""
        return [interrupt.id for interrupts in self._stored(_INTERRUPT) for interrupt in interrupts]

    @property
    def answers_by_id(self) -> Mapping[str, Any]:
        return self._configurable.get(_RESUME_MAP) or {}

    def take_lone_answer(self) -> Any:
        """The value of a `Command(resume=...)` with no id. It stays stored, and is offered again to later runs."""
        return self._scratchpad.get_null_resume(True)

    @contextmanager
    def apart(self, number: int, answers: Sequence[Any], by_id: Mapping[str, Any]) -> Iterator[Callable[[], bool]]:
        """Run code with its own counts of interrupts, subgraphs and `@task` calls, which LangGraph matches by order.

        `number` is unique to that code. The function says whether the code itself called `interrupt()` unanswered.
        """
        asked = itertools.count()
        scratchpad = dataclasses.replace(
            self._scratchpad,
            resume=list(answers),
            interrupt_counter=asked.__next__,
            subgraph_counter=itertools.count(number).__next__,
            get_null_resume=lambda consume=False: None,
        )
        if "numbers" not in self.notes:
            self.notes["numbers"] = self._number_calls_apart()
        if by_id:  # A @task looks in its node's config.
            own = self._task.config["configurable"]
            own[_RESUME_MAP] = {**(own.get(_RESUME_MAP) or {}), **by_id}
        config = var_child_runnable_config.get() or self.config
        changes = {_SCRATCHPAD: scratchpad, _RESUME_MAP: dict(by_id), _SEND: self._send_all_but_answers}
        token = var_child_runnable_config.set({**config, "configurable": {**config["configurable"], **changes}})
        numbers = _CALL_NUMBERS.set((self.id, itertools.count(number)))
        try:
            yield lambda: next(asked) > len(answers)
        finally:
            _CALL_NUMBERS.reset(numbers)
            var_child_runnable_config.reset(token)

    def _number_calls_apart(self) -> bool:
        scratchpad, own_id = self._task.config["configurable"][_SCRATCHPAD], self.id
        in_order = scratchpad.call_counter

        def counter() -> int:
            numbers = _CALL_NUMBERS.get()
            return next(numbers[1]) if numbers and numbers[0] == own_id else in_order()

        object.__setattr__(scratchpad, "call_counter", counter)
        return True

    def _send_all_but_answers(self, writes: Sequence[Write]) -> None:
        self._configurable[_SEND]([write for write in writes if write[0] != _RESUME])

    # State.

    def has_key(self, key: str) -> bool:
        return key in self._loop.channels

    def state_after(self, commands: Sequence[Any]) -> Any:
        """The node's input, with what the task has written so far and what these commands would."""
        state = _tool_node()._extract_state(self._task.input, self.config)
        channels: dict[str, Any] = {}
        for key, value in [*self._task.writes, *self._updates(commands)]:
            if key in self._loop.channels and not key.startswith(("__", "branch:")):
                if key not in channels:
                    channels[key] = self._loop.channels[key].copy()
                channels[key].update([value])
        changed = {key: channel.get() for key, channel in channels.items()}
        if not changed or isinstance(state, Mapping):
            return {**state, **changed} if changed else state
        changed = {key: value for key, value in changed.items() if hasattr(state, key)}
        return (
            state.model_copy(update=changed) if hasattr(state, "model_copy") else dataclasses.replace(state, **changed)
        )

    def _updates(self, commands: Sequence[Any]) -> list[Write]:
        own = [command for command in commands if command.graph is None]
        return [write for command in own for write in updates_of(command) if write[0] in self._loop.channels]

    def write(self, commands: Sequence[Any]) -> None:
        """As if the node had returned them. Of several values for a key with no reducer, the last one counts."""
        from langgraph.channels import LastValue
        from langgraph.graph.state import _control_branch

        writes: list[Write] = []
        for key, value in self._updates(commands):
            if isinstance(self._loop.channels[key], LastValue):
                writes = [write for write in writes if write[0] != key]
                kept = [write for write in self._task.writes if write[0] != key]
                self._task.writes.clear()
                self._task.writes.extend(kept)
            writes.append((key, value))
        self._keep_unfinished_on_error()
        self._configurable[_SEND]([*writes, *_control_branch(list(commands))])

    def _keep_unfinished_on_error(self) -> None:
        """LangGraph takes a task with any output for finished, and would not run it again after it had failed."""
        loop = self._loop
        if loop.checkpointer_put_writes is None:
            return
        if not isinstance(loop.checkpointer_put_writes, _WithoutFailedOutput):
            loop.checkpointer_put_writes = _WithoutFailedOutput(loop.checkpointer_put_writes)
        loop.checkpointer_put_writes.tasks.add(self.id)


class _WithoutFailedOutput:
    def __init__(self, put_writes: Callable[..., Any]) -> None:
        self._put_writes = put_writes
        self.tasks: set[str] = set()

    def __call__(self, config: RunnableConfig, writes: Sequence[Write], task: str, *path: str) -> Any:
        if task in self.tasks and any(name == _ERROR for name, _ in writes):
            writes = [write for write in writes if write[0].startswith(("__error", _RESUME))]
        return self._put_writes(config, writes, task, *path)


def send(config: RunnableConfig, writes: Iterable[Write]) -> None:
    """Add to the running task's writes. Unlike a `Command`'s dict, these may name a key many times."""
    config["configurable"][_SEND](list(writes))


def with_state_access(
    config: RunnableConfig, keys: Iterable[str], read: Callable[[str], Any], write: Callable[[Write], None]
) -> RunnableConfig:
    """A config whose direct reads and writes of those keys, such as Deep Agents makes for its files, come to us."""
    configurable, ours = config["configurable"], frozenset(keys)

    def sending(writes: Sequence[Write]) -> None:
        for key, value in writes:
            if key in ours:
                write((key, value))
            else:
                configurable[_SEND]([(key, value)])

    def reading(select: str | list[str], fresh: bool = False) -> Any:
        return read(select) if isinstance(select, str) and select in ours else configurable[_READ](select, fresh)

    return {**config, "configurable": {**configurable, _SEND: sending, _READ: reading}}


def updates_of(command: Any) -> Sequence[Write]:
    return command._update_as_tuples()  # type: ignore[no-any-return]


def generate(model: Any, messages: list[BaseMessage], run: object, options: Mapping[str, Any]) -> object:
    """The part of a chat model's `invoke` that is not about its run: cache, rate limiter, streaming and request."""
    return model._generate_with_cache(messages, run_manager=run, **options).generations[0].message


async def agenerate(model: Any, messages: list[BaseMessage], run: object, options: Mapping[str, Any]) -> object:
    return (await model._agenerate_with_cache(messages, run_manager=run, **options)).generations[0].message


def passing_results(tool: BaseTool, through: Callable[[Any], Any]) -> BaseTool:
    """A copy that runs the tool itself, and shows `through` each value before it is made into a message."""

    @wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return through(tool._run(*args, **kwargs))

    @wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return through(await tool._arun(*args, **kwargs))

    twin = tool.model_copy()
    vars(twin).update(_run=_with_settled_signature(run), _arun=_with_settled_signature(arun))
    return twin


def has_async_method(tool: BaseTool) -> bool:
    """Whether a subclass brings one of its own. The inherited one runs the sync method on a thread."""
    return type(tool)._arun is not BaseTool._arun


def _with_settled_signature(function: Any) -> Any:
    """LangChain reads it at each call, and would compile each annotation that is a string again."""
    with suppress(Exception):  # An annotation may name what was never imported, which LangChain puts up with.
        signature, hints = inspect.signature(function, eval_str=True), get_type_hints(function, include_extras=True)
        function.__signature__, function.__annotations__ = signature, hints
    return function


def injected_names(tool: BaseTool) -> frozenset[str]:
    """The arguments that the tool's function has declared as injected, which its schema may leave out."""
    return tool._injected_args_keys


def with_injected(tool: BaseTool, call: dict[str, Any], runtime: Any) -> dict[str, Any]:
    """The tool call with state, store and runtime added, by `ToolNode`'s own rules."""
    return _tool_node()._inject_tool_args(call, runtime, tool)  # type: ignore[no-any-return]


@cache
def _tool_node() -> Any:
    from langgraph.prebuilt import ToolNode

    return ToolNode([])
