"""Where spans go, and in whose words they are written."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

    from ...llm import LLMResponse
    from .values import Mask

Kind = Literal["chain", "agent", "span", "tool"]
Metadata = Mapping[str, str | int | bool]


class Destination(ABC):
    """The text that it is given is already redacted, masked and cut."""

    identity: object
    """Equal for two destinations that would deliver the same span to the same place."""

    input_attribute: str
    output_attribute: str

    is_apart = False
    """True for an exporter of the hook's own, which no other instrumentation in the process writes to."""

    reaches_host_tracers_backend = False
    """Whether its spans arrive where those of a host's own tracer do, so that it can take that tracer's place."""

    masks: Sequence[Mask] = ()
    secrets: Sequence[str] = ()

    @abstractmethod
    def start(self, name: str, kind: Kind, parent: Context) -> Span: ...

    @abstractmethod
    def describe(self, span: Span, metadata: Metadata) -> None: ...

    @abstractmethod
    def mark_generation(self, span: Span, model: str | None, response: LLMResponse | None) -> None:
        """Only the end of a model call tells whether it was sent, so until then it is a plain span."""

    @abstractmethod
    def mark_problem(self, span: Span, text: str, *, is_recoverable: bool) -> None: ...

    @abstractmethod
    def flush(self) -> None: ...

    def root_context(self, context: Context) -> Context:
        """The context that the whole tree starts from."""
        return context
