"""The part of ATIF that a recording uses, and what it keeps under `extra`. Reading checks a file against this."""

from typing import Any, Literal, NotRequired, Required

from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.


class Metrics(TypedDict, total=False):
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cost_usd: float


class Code(TypedDict):
    code: str


class ToolCall(TypedDict):
    tool_call_id: str
    function_name: str
    arguments: Code


class Output(TypedDict):
    source_call_id: NotRequired[str]
    content: NotRequired[str]


class Observation(TypedDict):
    results: list[Output]


class StepExtra(TypedDict, total=False):
    kind: Required[Literal["prompt", "opening", "hand_over", "reply"]]
    # An opening or a hand-over.
    inputs: dict[str, str]
    shown: str
    by: Literal["model", "harness"]
    context_management: dict[str, str]
    # A reply.
    purpose: str
    context_tokens: int
    truncated: bool
    redacted: bool
    # A reply that was run.
    outcome: Literal["continued", "failed", "returned", "raised", "handed_over"]
    output_digest: str
    tools: dict[str, int]


class Step(TypedDict):
    step_id: int
    timestamp: str
    source: Literal["system", "user", "agent"]
    message: str
    model_name: NotRequired[str]
    llm_call_count: NotRequired[int]
    metrics: NotRequired[Metrics]
    tool_calls: NotRequired[list[ToolCall]]
    observation: NotRequired[Observation]
    extra: StepExtra


class End(TypedDict):
    status: Literal["returned", "raised", "paused"]
    text: str
    timestamp: str


class ChainExtra(TypedDict):
    format: int
    title: str
    path: list[list[int]]
    parent_step: NotRequired[int]
    window: NotRequired[int]
    run_id: NotRequired[str]
    end: NotRequired[End]


class Agent(TypedDict):
    name: str
    version: str
    model_name: NotRequired[str]


class Chain(TypedDict):
    """One invoke and its hand-overs. Its children are nested only in the file."""

    schema_version: str
    trajectory_id: str
    agent: Agent
    extra: ChainExtra
    steps: list[Step]
    subagent_trajectories: NotRequired[list[Any]]
