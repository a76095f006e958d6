"""Feed a long conversation through a small window, ask about its start, and check that no turn was lost.

    python examples/long_conversation.py [locomo10.json]

The file is LoCoMo's (Maharana et al., arXiv:2402.17753). With no file, a generated conversation is used.
Set JAZ_MODEL to a LiteLLM id to use a real model. Without it the model is scripted, and only quotes what it finds.
"""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from jaz_adapters import History, configure, invoke, scope
from jaz_adapters.hooks import BudgetPool, Hook, IterationLimit, ValidateReturn
from jaz_adapters.llm import LiteLLM, MockLLM

WINDOW = 4_000
TURNS_A_STEP = 4
QUESTION = "That was all. What were the words of [turn 3]? Return them."


def read_locomo(path):
    """Each conversation's turns, in order."""
    for sample in json.loads(path.read_bytes()):
        talk = sample["conversation"]
        sessions = sorted((key for key in talk if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:]))
        yield [f"{turn['speaker']}: {turn['text']}" for key in sessions for turn in talk[key]]


def generated():
    lines = [f"I walked {n % 9 + 2} km on day {n}, and then read {n % 40 + 5} pages of my book." for n in range(400)]
    lines[2] = "We adopted a grey cat yesterday, and named her Pepper."
    return [f"{('Ana', 'Ben')[n % 2]}: {line}" for n, line in enumerate(lines)]


def scripted(messages):
    if "prev_history + __history__).search" in messages[-2]["content"] and len(messages) > 2:
        turn = re.search(r"\[turn 3\] (.*?)(?: ¶ \[turn|$)", messages[-1]["content"], re.MULTILINE)
        return f"return {turn and turn[1]!r}"
    if QUESTION in messages[-1]["content"]:
        return "print((prev_history + __history__).search('[turn 3] ', width=500))"
    return "print(listen())"


class KeepHistory(Hook):
    """What the last invoke of the chain could search."""

    history, hand_overs = History(), 0

    def on_invoke_exit(self, event):
        self.history = event.inputs.get("prev_history", History()) + event.history
        self.hand_overs = event.call.hand_overs


def follow(turns):
    """Gives the number of turns that cannot be found at the end."""
    turns = [f"[turn {number}] {turn}" for number, turn in enumerate(turns, 1)]
    unheard = [turns[start : start + TURNS_A_STEP] for start in range(0, len(turns), TURNS_A_STEP)]
    steps, kept = 2 * len(unheard) + 20, KeepHistory()

    def listen() -> str:
        """The next few turns, and after the last one a question."""
        return "\n".join(unheard.pop(0)) if unheard else QUESTION

    def has_heard_all(answer):
        """Listen to the end first."""
        return not unheard

    with scope(listen=listen), BudgetPool(calls_budget=steps):
        hooks = (IterationLimit(steps), ValidateReturn(has_heard_all), kept)
        answer = invoke(*hooks, task="Follow a conversation with print(listen()), once a step, until it asks you.")
    found = sum(bool(kept.history.search(re.compile(re.escape(turn)))) for turn in turns)
    print(f"{kept.hand_overs} hand-overs. Search finds {found} of {len(turns)} turns. The third was: {answer!a}")
    return len(turns) - found


parser = argparse.ArgumentParser(description="Feed long conversations through a small window.")
parser.add_argument("locomo", nargs="?", type=Path, help="a file in LoCoMo's format")
path = parser.parse_args().locomo
try:
    conversations = list(read_locomo(path)) if path else [generated()]
except (OSError, ValueError, KeyError, TypeError) as error:
    parser.error(f"{path} cannot be read as a LoCoMo file. {type(error).__name__}: {error}")
if not conversations or not all(conversations):
    parser.error(f"{path} has no conversation, or one with no turns.")

model = os.environ.get("JAZ_MODEL")
configure(llm=LiteLLM(model, max_input_tokens=WINDOW) if model else MockLLM(scripted, max_input_tokens=WINDOW))
print(f"Model: {model or 'a script, which tests the harness only'}. Window: {WINDOW:,} tokens.")
lost, total = sum(map(follow, conversations)), sum(map(len, conversations))
print(f"In all, search finds {total - lost:,} of {total:,} turns.")
sys.exit(1 if lost else 0)
