"""Listed prices and windows, offline. The list is slow to load, so a model with no id never loads it."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

    from .base import LLMResponse

_SELF_HOSTED = frozenset({"ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile"})

# For these, the listed window includes 128,000 tokens that only the reply may use.
_INPUT_LIMITS = {("openai", 400_000): 272_000, ("azure", 400_000): 272_000}


@lru_cache(maxsize=256)
def _listing(model: str) -> PriceCalculation | None:
    from genai_prices import Usage, calc_price

    provider, _, name = model.partition("/")
    if name and provider in _SELF_HOSTED:
        return None
    # The list finds OpenAI's fine-tuned models only under their provider.
    provider_id = provider if name else "openai" if model.startswith("ft:") else None
    try:
        return calc_price(Usage(input_tokens=1, output_tokens=1), name or model, provider_id=provider_id)
    except LookupError:
        # "openai/claude-..." is a proxy that speaks OpenAI's protocol, so what follows a prefix is tried as well.
        return _listing(name) if name else None


def provider_at(url: object) -> str | None:
    """The listed provider whose API is at a client's base URL, which may be of the client's own type."""
    if not (address := str(url)).startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, address).id
    except LookupError:
        return None


def is_listed(model: str | None) -> bool:
    return bool(model and _listing(model))


def listed_window(model: str | None) -> int | None:
    listing = _listing(model) if model else None
    if listing is None or (window := listing.model.context_window) is None:
        return None
    return _INPUT_LIMITS.get((listing.provider.id, window), window)


def cost_of(response: LLMResponse, model: str | None, prompt_tokens: int, completion_tokens: int) -> float | None:
    """At the price of the model that replied, or else of `model`, which was asked. The counts may be estimates."""
    provider, slash, _ = (model or "").partition("/")
    replied = response.model and (f"{provider}/{response.model}" if slash else response.model)
    listing = next(filter(None, (_listing(name) for name in (replied, model) if name)), None)
    if listing is None:
        return None
    from genai_prices import Usage

    read, written = response.cache_use(prompt_tokens)
    usage = Usage(
        input_tokens=prompt_tokens, output_tokens=completion_tokens, cache_read_tokens=read, cache_write_tokens=written
    )
    tier = {"service_tier": response.service_tier} if response.service_tier else None
    return float(listing.model.calc_price(usage, listing.provider, price_context=tier).total_price)
