"""Answering model calls from a recording.

A recorded reply is given only while the model would have been shown what it was shown then: the same inputs, under
the same replayed step of the same parent, and the same output from each step so far. Once an invoke has gone live,
it stays live, and so do the children that it starts from then on.
"""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ...exceptions import TrajectoryError
from ...fingerprint import Fingerprinter
from ...llm import LLMResponse
from ...repl.base import TailCall
from ..base import Effects, Hook
from ..effects import Abort, HandOver, SupplyResponse
from ..events import InvokeEnter, InvokeExit, LLMQueryEnter, LLMQueryExit, REPLExecEnter, REPLExecExit
from .identity import Start, inputs_of, output_of, resumed_id, shown_in
from .recording import Recording, opening

if TYPE_CHECKING:
    from .schema import Chain, Step

Place = tuple[str | None, int]
"""The recorded parent and its step. A root has (None, 0)."""

_MOST_NOTES = 1_000


class Follower:
    """How far one invoke and its hand-overs have come in the recording. `place` is None below a live step."""

    def __init__(self, replay: TrajectoryReplay, place: Place | None) -> None:
        self.replay = replay
        self.place = place
        self.is_live = place is None
        self.has_begun = False
        self.has_claimed = False
        self.chain: Chain | None = None
        self.read = 0
        self.supplied: Step | None = None
        """The reply to the latest model call, if it came from the recording."""
        self.hand_overs = 0
        self.made_tail_call = False
        self.difference: str | None = None

    def peek(self) -> Step | None:
        return self.chain["steps"][self.read] if self.chain and self.read < len(self.chain["steps"]) else None


class TrajectoryReplay(Hook):
    """Gives the model's recorded replies, at no cost, for as long as the run matches; then the model takes over.

    The replies' code runs again, and so do its tools. Each recorded invoke is given out once. With `live=False` a
    mismatch raises `TrajectoryError`, and no model is called. `missing_ok` takes a missing file as an empty one.
    """

    covers_descendants = True

    def __init__(self, path: str | os.PathLike[str], *, live: bool = True, missing_ok: bool = False) -> None:
        from .reading import parse, read_bytes

        self.path = Path(path).resolve()
        self.live = live
        self.replayed = 0
        """The model calls that the recording has answered."""
        self.went_live: list[str] = []
        """Where and why the recording had no reply."""
        is_missing = missing_ok and not self.path.exists()
        self.content = b"" if is_missing else read_bytes(Path(path))
        recording = Recording() if is_missing else parse(self.content, Path(path))
        self._lock = threading.Lock()
        self._fingerprinter = Fingerprinter()
        self._running: dict[str, Follower] = {}
        self._unclaimed: defaultdict[Place, dict[frozenset[tuple[str, str]], list[Chain]]] = defaultdict(dict)
        self._claimed: dict[tuple[Place, str | None], Chain] = {}
        """By run id, so that a resumed invoke goes on with the one that it followed before."""
        for parent, children in recording.children.items():
            for child in children:
                chain, place = recording.chains[child], (parent, recording.parent_step(child))
                inputs = frozenset(opening(chain)["extra"]["inputs"].items())
                self._unclaimed[place].setdefault(inputs, []).append(chain)

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        state = event.call.state
        if self not in state:
            place: Place | None = (None, 0)
            if parent := self._running.get(event.parent_invoke_id or ""):
                chain, step = parent.chain, parent.supplied
                place = (chain["trajectory_id"], step["step_id"]) if chain and step else None
            state[self] = state[Follower, self.path] = Follower(self, place)
        self._running[event.invoke_id] = state[self]
        return []

    def on_invoke_exit(self, event: InvokeExit) -> Effects:
        self._running.pop(event.invoke_id, None)
        if not self._running and not event.handed_over:
            self._fingerprinter = Fingerprinter()  # The old one keeps inputs alive.
        return []

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        follower: Follower = event.call.state[self]
        follower.has_begun, follower.supplied = True, None
        self.claim(event)
        if follower.is_live:
            return []
        if difference := follower.difference or self._pass_hand_over(follower, event) or _lack(follower.peek(), event):
            follower.is_live = True
            return self._go_live(event, difference)
        step = follower.supplied = follower.peek()
        assert step is not None
        follower.read += 1
        return [SupplyResponse(LLMResponse(step["message"], truncated=step["extra"].get("truncated", False)))]

    def on_llm_query_exit(self, event: LLMQueryExit) -> Effects:
        if event.call.state[self].supplied and event.error is None and not event.enter.is_recorded:
            with self._lock:
                self.replayed += 1
        return []

    def on_repl_exec_enter(self, event: REPLExecEnter) -> Effects:
        follower: Follower = event.call.state[self]
        if follower.has_begun:
            return []
        # The host brought this code. There is no reply to give, but the step's children may be on record.
        follower.has_begun = True
        if self.claim(event) and (step := follower.peek()):
            follower.supplied = step
            follower.read += 1
        elif follower.place is not None:
            follower.is_live = True
            return self._go_live(event, follower.difference or "the recording ends here")
        return []

    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        follower: Follower = event.call.state[self]
        if follower.supplied is None or follower.chain is None:
            return []
        follower.made_tail_call = isinstance(event.outcome, TailCall)
        recorded = follower.supplied["extra"].get("output_digest")
        if recorded != output_of(event):
            follower.difference = "the step before gave another output" if recorded else "the recording ends here"
            return []
        # With no usage, and perhaps no window, the harness cannot tell by itself when it handed over.
        steps = follower.chain["steps"]
        ahead = (steps[number]["extra"] for number in range(follower.read, len(steps)))
        following = next((extra for extra in ahead if extra.get("purpose", "step") == "step"), None)
        return [HandOver()] if following and following.get("by") == "harness" else []

    def claim(self, event: Start) -> Chain | None:
        """The recorded invoke that this one follows. It is chosen once, at the first model call."""
        follower: Follower = event.call.state[self]
        if follower.place is None or follower.has_claimed:
            return follower.chain
        follower.has_claimed = True
        inputs, shown = inputs_of(event, self._fingerprinter), shown_in(event)
        with self._lock:
            here = self._unclaimed.get(follower.place, {})
            candidates = here.get(frozenset(inputs.items()))
            chain = self._claimed.get((follower.place, resumed_id(event)))
            if chain := chain or (candidates.pop(_closest(candidates, shown, event)) if candidates else None):
                follower.chain, follower.read = chain, opening(chain)["step_id"]
                if run_id := event.call.state.get("run_id"):
                    self._claimed[follower.place, run_id] = chain
            elif candidates is not None or not here:
                follower.difference = "the recording has no further such invoke"
            else:
                nearest = min((_differing(inputs, dict(other)) for other in islice(here, 100)), key=len)
                follower.difference = f"no recorded invoke has these inputs (different: {', '.join(nearest)})"
        return follower.chain

    def _pass_hand_over(self, follower: Follower, event: LLMQueryEnter) -> str | None:
        if follower.hand_overs == event.call.hand_overs:
            return None
        follower.hand_overs = event.call.hand_overs
        step = follower.peek()
        if step is None or step["extra"]["kind"] != "hand_over":
            # A smaller window makes the harness hand over more often, and that keeps every variable.
            return "the recording has no hand-over here" if step and follower.made_tail_call else None
        if names := _differing(inputs_of(event, self._fingerprinter), step["extra"].get("inputs", {})):
            return f"the hand-over has other inputs (different: {', '.join(names)})"
        follower.read += 1
        return None

    def _go_live(self, event: Start, difference: str) -> Effects:
        who = f"the invoke at {event.call.path}" if event.call.path else "the root invoke"
        note = f"step {event.iteration} of {who}: {difference}"
        if not self.live:
            return [Abort(TrajectoryError(f"{self.path} has no reply for {note}."))]
        if self.content and not self.went_live:
            import logging

            logging.getLogger("jaz_adapters").warning("The replay of %s calls the model from %s.", self.path, note)
        if len(self.went_live) < _MOST_NOTES:
            self.went_live.append(note)
        return []


def _closest(candidates: list[Chain], shown: str, event: Start) -> int:
    """Among equal inputs. A call's number comes last, because threads are numbered as they happen to start."""
    path, best, best_score = list(map(list, event.call.path)), 0, -1
    for number, chain in enumerate(candidates):
        score = 2 * (opening(chain)["extra"].get("shown") == shown) + (chain["extra"]["path"][-1:] == path[-1:])
        if score == 3:
            return number
        if score > best_score:
            best, best_score = number, score
    return best


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def _lack(step: Step | None, event: LLMQueryEnter) -> str | None:
    if step is None:
        return "the recording ends here"
    if step["extra"].get("purpose") != event.purpose:
        return f"the recording has no model call for {event.purpose!r} here"
    return "part of the recorded reply was redacted" if step["extra"].get("redacted") else None
