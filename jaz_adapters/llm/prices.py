"""Listed prices and windows, offline. The list is slow to load, so a model with no id never loads it."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


@lru_cache(maxsize=256)
def _listing(model: str) -> PriceCalculation | None:
    from genai_prices import Usage, calc_price

    provider, _, name = model.partition("/")
    # "openai/claude-..." is a proxy that speaks OpenAI's protocol, so the bare name is tried as well.
    guesses = [(name, provider), (name, None)] if name else [(model, None)]
    for reference, provider_id in guesses:
        if provider_id in _SELF_HOSTED:
            return None
        try:
            return calc_price(Usage(input_tokens=1, output_tokens=1), reference, provider_id=provider_id)
        except LookupError:
            continue
    return None


_SELF_HOSTED = frozenset({"ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile"})


def is_listed(model: str | None) -> bool:
    return bool(model and _listing(model))


def listed_window(model: str | None) -> int | None:
    listing = _listing(model) if model else None
    return listing.model.context_window if listing else None


def listed_cost(model: str | None, prompt_tokens: int, completion_tokens: int, cached_tokens: int) -> float | None:
    listing = _listing(model) if model else None
    if listing is None:
        return None
    from genai_prices import Usage

    usage = Usage(
        input_tokens=prompt_tokens, output_tokens=completion_tokens, cache_read_tokens=min(cached_tokens, prompt_tokens)
    )
    return float(listing.model.calc_price(usage, listing.provider).total_price)
