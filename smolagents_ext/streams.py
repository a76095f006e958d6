"""A model's stream, with what smolagents drops from it: the provider's reason for ending, and its details of usage."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial
from typing import Any

from smolagents import ChatMessage
from smolagents.models import ChatMessageStreamDelta, agglomerate_stream_deltas

from jaz_adapters.llm.completions import field, finish_reasons, read_completion

from .internals import hearing_streams

_ABOUT_THE_REPLY = ("usage", "model", "service_tier")


class ReplyStream:
    """`read` calls the model's `generate_stream`. `deltas` are those so far."""

    def __init__(self, model: Any, *args: Any, **kwargs: Any) -> None:
        self.deltas: list[ChatMessageStreamDelta] = []
        self._start = partial(model.generate_stream, *args, **kwargs)
        self._events: list[object] = []

    def read(self) -> Generator[ChatMessageStreamDelta, None, None]:
        with hearing_streams(self._events):
            stream = iter(self._start())
        try:
            while True:
                with hearing_streams(self._events):  # Never across a yield, as the reader shares this context.
                    delta = next(stream, None)
                if delta is None:
                    return
                self.deltas.append(delta)
                yield delta
        finally:
            if hasattr(stream, "close"):
                stream.close()

    def reply(self) -> ChatMessage:
        reply: ChatMessage = agglomerate_stream_deltas(self.deltas)
        # A custom model may have made the stream for an end of its own, such as choosing who is to reply.
        if self._events and str(reply.content).endswith("".join(map(_text_of, self._events))):
            reply.raw = _as_completion(self._events)
        return reply


def _text_of(event: object) -> str:
    text = field(next(iter(field(event, "choices") or ()), None), "delta", "content")
    return text if isinstance(text, str) else ""


def _as_completion(events: list[object]) -> dict[str, Any]:
    completion = {name: value for event in events for name in _ABOUT_THE_REPLY if (value := field(event, name))}
    if endings := list(filter(finish_reasons, events)):
        completion["choices"] = field(max(endings, key=lambda event: read_completion(event).truncated), "choices")
    return completion
