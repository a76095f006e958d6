"""A small open model on this machine's CPU, through transformers."""

from __future__ import annotations

import operator
import re
import threading
from functools import partial
from importlib.util import find_spec
from itertools import takewhile
from typing import Any, NamedTuple

from ..context import current
from ..exceptions import ConfigurationError, ContextOverflowError, MissingExtraError
from .base import BaseLLM, LLMResponse, Message

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

# A long prompt is read in parts, so that a cancelled run stops soon.
_TOKENS_AT_ONCE = 256
# Beside the latest conversation. The default model needs 0.4 MB for each.
_TOKENS_REMEMBERED = 2_048
# Weights widened at a time: few enough to stay in the processor's cache.
_TILE = 1 << 20


class _Conversation(NamedTuple):
    """Tokens that the model has read, and each layer's keys and values for them."""

    tokens: list[int]
    layers: list[tuple[Any, Any]]


class LocalLLM(BaseLLM):
    """`model` is a Hugging Face id or a folder. It is loaded here, and downloaded first if need be.

    Decoding is greedy, and calls take turns. The start that a request shares with a recent one is not read again.
    """

    model: str
    max_input_tokens: int

    def __init__(
        self, model: str = DEFAULT_MODEL, *, max_input_tokens: int | None = None, max_new_tokens: int = 256
    ) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise MissingExtraError("LocalLLM", "local")
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.model = model
        self.max_new_tokens = max_new_tokens
        self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
        if not self._tokenizer.chat_template:
            raise ConfigurationError(f"{model!r} has no chat template. LocalLLM needs an instruction-tuned model.")
        self._network: Any = AutoModelForCausalLM.from_pretrained(model, dtype="auto")
        positions = self._network.config.max_position_embeddings
        self.max_input_tokens = positions - max_new_tokens if max_input_tokens is None else max_input_tokens
        if min(self.max_input_tokens, max_new_tokens) < 1 or self.max_input_tokens + max_new_tokens > positions:
            raise ConfigurationError(
                f"max_input_tokens and max_new_tokens must be positive, and together at most the {positions:,} "
                f"tokens that {model!r} can hold."
            )
        _compute_in_float32(self._network)
        ends = self._network.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        marks = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        self._marks = re.compile("|".join(map(re.escape, marks)) or "(?!)")
        self._recent: list[_Conversation] = []
        self._turn = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalLLM({self.model!r})"

    def complete(self, messages: list[Message]) -> LLMResponse:
        with self._turn:
            prompt = self._encode(messages)
            if len(prompt) > self.max_input_tokens:
                raise ContextOverflowError(
                    f"The maximum context length is {self.max_input_tokens} tokens; got {len(prompt)}."
                )
            cache = self._cache_for(prompt)
            cached_tokens = cache.get_seq_length()
            reply = [self._next_token(prompt[cached_tokens:], cache)]
            while reply[-1] not in self._ends and len(reply) < self.max_new_tokens:
                reply.append(self._next_token(reply[-1:], cache))
            self._remember(prompt + reply[:-1], cache)
            return LLMResponse(
                self._tokenizer.decode(reply, skip_special_tokens=True),
                prompt_tokens=len(prompt),
                completion_tokens=len(reply),
                cached_tokens=cached_tokens,
                cost_usd=0.0,
                truncated=reply[-1] not in self._ends,
            )

    def _encode(self, messages: list[Message]) -> list[int]:
        """A zero-width space breaks up a chat marker in a message, which would otherwise end the turn."""
        plain = [
            {**message, "content": self._marks.sub(lambda mark: f"{mark[0][0]}\u200b{mark[0][1:]}", message["content"])}
            for message in messages
        ]
        text = self._tokenizer.apply_chat_template(plain, add_generation_prompt=True, tokenize=False)
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _cache_for(self, prompt: list[int]) -> Any:
        """The longest start that is known. The last token is always read again, because it gives the reply's first."""
        from transformers import DynamicCache

        def shared(earlier: _Conversation) -> int:
            return sum(takewhile(bool, map(operator.eq, earlier.tokens, prompt[:-1])))

        cache = DynamicCache()
        best = max(self._recent, key=shared, default=None)
        if best and (length := shared(best)):
            for number, (keys, values) in enumerate(best.layers):
                cache.update(keys[..., :length, :], values[..., :length, :], number)
        return cache

    def _remember(self, tokens: list[int], cache: Any) -> None:
        others = [earlier for earlier in self._recent if earlier.tokens != tokens[: len(earlier.tokens)]]
        while sum(len(earlier.tokens) for earlier in others) > _TOKENS_REMEMBERED:
            del others[0]
        self._recent = [*others, _Conversation(tokens, [(layer.keys, layer.values) for layer in cache.layers])]

    def _next_token(self, unread: list[int], cache: Any) -> int:
        import torch

        with torch.inference_mode():
            for part in torch.tensor([unread]).split(_TOKENS_AT_ONCE, dim=1):
                if run := current().run:
                    run.check()
                logits = self._network(part, cache=cache, use_cache=True, logits_to_keep=1).logits
        return int(logits[0, -1].argmax())


def _compute_in_float32(network: Any) -> None:
    """Leave the large weights as narrow as they are stored, and widen them a tile at a time as they are used.

    Most CPUs have no 16-bit arithmetic and read a prompt several times slower in it, while wide weights would take
    twice the memory. Replies also depend far less on how a CPU rounds.
    """
    import torch

    scratch = torch.empty(_TILE)

    def linear(layer: Any, inputs: Any) -> Any:
        tiles = layer.weight.split(_TILE // layer.in_features)
        outputs = torch.cat([inputs @ scratch[: tile.numel()].view(tile.shape).copy_(tile).T for tile in tiles], -1)
        return outputs if layer.bias is None else outputs + layer.bias

    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = partial(linear, layer)
        elif isinstance(layer, torch.nn.Embedding):
            layer.register_forward_hook(lambda _layer, _inputs, outputs: outputs.float())
        else:
            for weights in layer.parameters(recurse=False):
                weights.data = weights.data.float()
