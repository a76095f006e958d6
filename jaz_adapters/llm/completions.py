"""Reading a reply in the shape of OpenAI's chat completions, whichever client fetched it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from .base import LLMResponse, is_cut_off

T = TypeVar("T")


def read_completion(reply: object) -> LLMResponse:
    """What a provider leaves out stays None, and so does all of a reply that has another shape."""
    choice, usage = _first_choice(reply), field(reply, "usage")
    prompt_tokens = _given(int, usage, "prompt_tokens") or None
    # LiteLLM's private record of the cost, which is 0 for a model whose price it does not know.
    cost = field(reply, "_hidden_params", "response_cost") or field(usage, "cost")
    return LLMResponse(
        field(choice, "message", "content"),
        prompt_tokens=prompt_tokens,
        completion_tokens=_given(int, usage, "completion_tokens") if prompt_tokens else None,
        cached_tokens=_given(int, usage, "prompt_tokens_details", "cached_tokens"),
        cost_usd=cost if isinstance(cost, int | float) else None,
        truncated=any(map(is_cut_off, finish_reasons(reply))),
        cache_write_tokens=_given(int, usage, "prompt_tokens_details", "cache_write_tokens"),
        model=_given(str, reply, "model"),
        service_tier=_given(str, reply, "service_tier"),
    )


def finish_reasons(reply: object) -> list[object]:
    """LiteLLM turns some failures into "stop", and keeps the provider's own word beside that."""
    choice = _first_choice(reply)
    reasons = field(choice, "finish_reason"), field(choice, "provider_specific_fields", "native_finish_reason")
    return [reason for reason in reasons if reason]


def field(value: object, *names: str) -> Any:
    """Clients give replies as objects or as dicts."""
    for name in names:
        if value is None:
            break
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _given(kind: type[T], value: object, *names: str) -> T | None:
    value = field(value, *names)
    return value if isinstance(value, kind) else None


def _first_choice(reply: object) -> object:
    choices = field(reply, "choices")
    return choices[0] if isinstance(choices, list) and choices else None
