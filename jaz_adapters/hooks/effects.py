"""What a hook can ask for. Each effect names the hook methods that may return it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ..llm.base import LLMResponse


class Effect:
    points: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class Abort(Effect):
    """End this invoke with `error`, from any method. A `FatalError` ends the whole tree."""

    error: BaseException


@dataclass(frozen=True)
class AddInstructions(Effect):
    """Add text to the first message."""

    points = ("on_invoke_enter",)
    text: str


@dataclass(frozen=True)
class AddVariables(Effect):
    """Bind variables without showing them. An input of the same name comes first."""

    points = ("on_invoke_enter",)
    values: Mapping[str, object]


@dataclass(frozen=True)
class ReplaceInputs(Effect):
    """Show and bind these values in place of the inputs of the same names."""

    points = ("on_invoke_enter",)
    values: Mapping[str, object]


@dataclass(frozen=True)
class DisableRecursion(Effect):
    """Take `invoke` out of the prompt and the REPL."""

    points = ("on_invoke_enter",)


@dataclass(frozen=True)
class WithholdPromptAndHistory(Effect):
    """Show the task and the steps, but do not bind them as variables."""

    points = ("on_invoke_enter",)


@dataclass(frozen=True)
class WatchWindow(Effect):
    """Say how full the window may get before the model is asked to hand over, and in which words."""

    points = ("on_invoke_enter",)
    warn_fraction: float = 0.7
    warning_text: str | None = None


@dataclass(frozen=True)
class AddMessages(Effect):
    """Add messages to the end of this request. With `persistent` they stay, which keeps provider caches warm."""

    points = ("on_llm_query_enter",)
    messages: Sequence[Mapping[str, str]]
    persistent: bool = False


@dataclass(frozen=True)
class SupplyResponse(Effect):
    """Use this response, and do not call the model."""

    points = ("on_llm_query_enter",)
    response: LLMResponse


@dataclass(frozen=True)
class Reject(Effect):
    """Refuse the step's code or its result. The model is shown `error` and tries again."""

    points = ("on_repl_exec_enter", "on_return")
    error: Exception


@dataclass(frozen=True)
class ReplaceResult(Effect):
    """Return `value` instead, from the invoke or from the tool. Later hooks see it in `on_return`."""

    points = ("on_return", "on_tool_call_exit")
    value: Any


@dataclass(frozen=True)
class HandOver(Effect):
    """Have the harness hand over before the next step, as it does when the window is full.

    With `wanted=False` it does not, however full the window is.
    """

    points = ("on_repl_exec_exit",)
    wanted: bool = True


def tell_model(text: str) -> AddMessages:
    return AddMessages([{"role": "user", "content": text}], persistent=True)
