"""What a hook is told. Every enter event is followed by its exit event, on the same thread, whatever goes wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..config import Config
    from ..context import Path
    from ..history import History, HistoryEntry
    from ..llm.base import BaseLLM, LLMResponse, Message
    from ..repl.base import Outcome
    from ..tools import Tool

TRACED = "traced"
"""A key of `Call.state`. A hook records this invoke in the app's own trace, so a host's tracer need not."""

REPLAYED_STEPS = "replayed_steps"
"""A key of `Call.state`: how many steps an earlier attempt of a durable run finished."""

SPENT = "spent"
"""A key of `Call.state`: the `Spending` of earlier attempts, for this invoke and all below it."""


class Spending(NamedTuple):
    """One model call that was paid for. No other call has its `receipt`."""

    receipt: str
    tokens: int
    cost_usd: float


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """One invoke. A hand-over starts a new one with the same parent, path, `chain_id` and `state`."""

    invoke_id: str
    parent_invoke_id: str | None
    chain_id: str
    hand_overs: int
    depth: int
    path: Path
    inputs: Mapping[str, Any]
    scope: Mapping[str, Any]
    config: Config
    llm: BaseLLM
    state: dict[Any, Any]
    """Scratch space that lasts for the chain. A hook uses itself as the key, so that runs can share the hook."""


@dataclass(frozen=True, slots=True, eq=False)
class Event:
    call: Call

    @property
    def invoke_id(self) -> str:
        return self.call.invoke_id

    @property
    def parent_invoke_id(self) -> str | None:
        return self.call.parent_invoke_id

    @property
    def depth(self) -> int:
        return self.call.depth

    @property
    def inputs(self) -> Mapping[str, Any]:
        return self.call.inputs

    @property
    def scope(self) -> Mapping[str, Any]:
        return self.call.scope

    @property
    def config(self) -> Config:
        return self.call.config


@dataclass(frozen=True, slots=True, eq=False)
class InvokeEnter(Event):
    @property
    def spent(self) -> Sequence[Spending]:
        """When a durable run is resumed, the model calls that this invoke and those below it have already made."""
        return self.call.state.get(SPENT, ())  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True, eq=False)
class InvokeExit(Event):
    """With `handed_over`, the chain goes on in a new invoke. `history` has this invoke's own steps."""

    history: History
    value: Any
    error: BaseException | None
    handed_over: bool


@dataclass(frozen=True, slots=True, eq=False)
class StepEvent(Event):
    iteration: int
    """The step's number, from 0. It keeps counting through hand-overs."""

    @property
    def replayed(self) -> bool:
        """Whether an earlier attempt finished this step, so that it runs only to bring its variables back."""
        return bool(self.iteration < self.call.state.get(REPLAYED_STEPS, 0))


@dataclass(frozen=True, slots=True, eq=False)
class LLMQueryEnter(StepEvent):
    """`purpose` is "step", or a host's word for a call of its own, such as "planning"."""

    messages: tuple[Message, ...]
    purpose: str
    is_recorded: bool = False
    """The reply will come from a durable run's journal, and costs nothing."""


@dataclass(frozen=True, slots=True, eq=False)
class LLMQueryExit(StepEvent):
    """`messages` include what hooks added. `sent` is false if a hook stopped the call or supplied its response."""

    enter: LLMQueryEnter
    messages: tuple[Message, ...]
    response: LLMResponse | None
    error: BaseException | None
    sent: bool
    tokens: int
    """Prompt and completion together: as reported, or else estimated from the text."""
    receipt: str | None = None
    """Set if a later attempt will be told of this call as a `Spending`."""


@dataclass(frozen=True, slots=True, eq=False)
class REPLExecEnter(StepEvent):
    """`code` is empty when the reply held none."""

    code: str


@dataclass(frozen=True, slots=True, eq=False)
class ReturnAttempt(StepEvent):
    """The code returned `value`. This comes before the step's exit event."""

    value: Any


@dataclass(frozen=True, slots=True, eq=False)
class REPLExecExit(StepEvent):
    enter: REPLExecEnter
    code: str
    entry: HistoryEntry
    outcome: Outcome


@dataclass(frozen=True, slots=True, eq=False)
class ToolCallEnter(StepEvent):
    tool: Tool
    name: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class ToolCallExit(StepEvent):
    enter: ToolCallEnter
    name: str
    result: Any
    error: BaseException | None
