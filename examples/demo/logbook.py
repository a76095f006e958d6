"""The long run before the question of far recall. A script plays it, because a model on a CPU would take an hour."""

import random

from jaz_adapters.llm import BaseLLM, LLMResponse, Message

from .witness import Witness

PAGES = 60
WINDOW = 4_000
PASSWORD = "marzipan"

_PAGE_OF_THE_FACT = 4
_HAND_OVER = "return invoke(task=task, prev_history=prev_history + __history__, logbook=logbook)"
_LAST_HAND_OVER = "return invoke(task=task, prev_history=prev_history + __history__)"


def page(number: int) -> str:
    rng = random.Random(number)
    winds, jobs = ("north", "south", "east", "west"), ("Trimmed the wicks", "Painted the rail", "Oiled the clockwork")
    lines = [f"Wind from the {rng.choice(winds)}. {rng.choice(jobs)} and slept until noon." for _ in range(12)]
    if number == _PAGE_OF_THE_FACT:
        lines[6] = f"The boathouse password is now {PASSWORD}."
    return "\n".join(lines)


class ScriptedReader(BaseLLM):
    """Prints each page, and hands over when it is warned and at the end. Every later request goes to `llm`.

    The last hand-over leaves the logbook behind, so that only the history holds its pages.
    """

    def __init__(self, llm: BaseLLM, witness: Witness) -> None:
        self.model, self.max_input_tokens = llm.model, WINDOW
        self._llm, self._witness = llm, witness
        self._pages_read = 0
        self._hand_overs_before = 0
        self.hand_overs_since = 0
        self.first_request = ""

    def complete(self, messages: list[Message]) -> LLMResponse:
        is_fresh = all(message["role"] != "assistant" for message in messages)
        if self.first_request or (self._pages_read == PAGES and is_fresh):
            return self._ask_the_model(messages)
        self._witness.is_quiet = True
        if self._pages_read == PAGES or "return invoke(" in messages[-1]["content"]:
            return LLMResponse(_LAST_HAND_OVER if self._pages_read == PAGES else _HAND_OVER, cost_usd=0.0)
        self._pages_read += 1
        if self._pages_read - 1 == _PAGE_OF_THE_FACT:
            self._hand_overs_before = self._witness.hand_overs
        return LLMResponse(f"print(logbook[{self._pages_read - 1}])", cost_usd=0.0)

    def _ask_the_model(self, messages: list[Message]) -> LLMResponse:
        if not self.first_request:
            self.first_request = "\n".join(message["content"] for message in messages)
            self.hand_overs_since = self._witness.hand_overs - self._hand_overs_before
            self._witness.is_quiet = False
        return self._llm.complete(messages)
