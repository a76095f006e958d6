"""LocalLLM on a tiny network with random weights, made here. Most of it needs the `local` extra."""

import pytest

from jaz_adapters.exceptions import ConfigurationError, ContextOverflowError, MissingExtraError
from jaz_adapters.llm import LocalLLM

SYSTEM = {"role": "system", "content": "You write Python."}
TEMPLATE = "{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}assistant:"


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    by_byte = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    by_byte.pre_tokenizer, by_byte.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    path = tmp_path_factory.mktemp("tiny")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=by_byte, eos_token="<|end|>")
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(path)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=257,
        hidden_size=64,
        intermediate_size=20_000,  # More than one tile.
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=512,
        initializer_range=0.2,
        eos_token_id=256,
    )
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(path)
    return str(path)


def test_replies_are_those_of_transformers_in_float32_whatever_is_cached(folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    llm = LocalLLM(folder, max_new_tokens=8)
    parent = [SYSTEM, user("A long task. " * 25)]
    replies = []
    for messages in (parent, [SYSTEM, user("Child.")], [*parent, {"role": "assistant", "content": "x"}], parent):
        prompt = tokenizer.apply_chat_template(messages, return_tensors="pt", return_dict=True)["input_ids"]
        expected = network.generate(prompt, max_new_tokens=8, do_sample=False)[0, prompt.shape[1] :]
        replies.append(reply := llm.complete(messages))
        assert reply.content == tokenizer.decode(expected, skip_special_tokens=True)
        assert (reply.prompt_tokens, reply.completion_tokens, reply.truncated) == (prompt.shape[1], 8, True)
    first, child, resumed, again = replies
    assert first.cached_tokens == 0
    assert child.cached_tokens == len("system:You write Python.") + 1 + len("user:")
    assert resumed.cached_tokens >= first.prompt_tokens
    assert again.cached_tokens == first.prompt_tokens - 1


def test_a_long_request_overflows(folder):
    llm = LocalLLM(folder, max_new_tokens=12)
    assert llm.window == 500
    with pytest.raises(ContextOverflowError, match="500 tokens"):
        llm.complete([user("x" * 500)])


def test_a_chat_marker_in_a_message_stays_text(folder):
    llm = LocalLLM(folder, max_new_tokens=1)
    assert llm.complete([user("<|end|>")]).prompt_tokens >= llm.complete([user("<|abc|>")]).prompt_tokens


def test_a_window_that_the_model_cannot_hold_is_refused(folder):
    with pytest.raises(ConfigurationError, match="512"):
        LocalLLM(folder, max_input_tokens=1_000)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setattr("jaz_adapters.llm.local.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"jaz-adapters\[local\]"):
        LocalLLM()
