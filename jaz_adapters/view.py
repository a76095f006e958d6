"""What one invoke shows its model, kept inside the window."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import hand_over
from .context import Scope
from .exceptions import WindowTooSmallError
from .history import History, HistoryEntry
from .llm import BaseLLM
from .protocol import Abilities, BaseProtocol
from .text import BYTES_PER_TOKEN, cut_middle, size_of
from .transcript import Transcript, message
from .window import Window

# Shares of the window. An output must be smaller than the gap between the warning and the harness's hand-over.
INPUTS_SHARE, OUTPUT_SHARE, RECENT_SHARE = 0.3, 0.15, 0.2
_REPEATED = "(The same step, with the same result. Return the answer if you have it, or try another way.)"
_STILL_NO_CODE = "Write a Python `return` statement with your answer, or the code for your next step."


class Restart(NamedTuple):
    """What survives a hand-over by the harness."""

    variables: list[str]
    steps: History
    earlier_turns: History


class Briefing(NamedTuple):
    """All that a first message is written from, so that it can be written again for a smaller window."""

    abilities: Abilities
    scope: Scope
    inputs: Mapping[str, Any]
    notes: Sequence[str]
    last_step: HistoryEntry | None = None
    """The step that made the tail call."""
    restart: Restart | None = None


class View:
    def __init__(self, llm: BaseLLM, protocol: BaseProtocol, transcript: Transcript) -> None:
        self.transcript = transcript
        self.window = Window(llm)
        self.llm = llm
        self._protocol = protocol
        self._may_warn = False
        self._last_step = "", ""
        self._repeats = 0
        self._cues_given: set[str] = set()
        self._cue = ""

    def use_model(self, llm: BaseLLM) -> None:
        before, self.llm, self.window = self.window, llm, Window(llm)
        self.window.watch, self.window.fixed_size = before.watch, before.fixed_size

    def show(self, briefing: Briefing, *, is_first: bool = False) -> None:
        self._briefing, self._cue = briefing, ""
        window, protocol, abilities = self.window, self._protocol, briefing.abilities
        prompts = briefing.scope.prompts
        if (system := prompts.get((protocol, abilities))) is None:
            system = protocol.system_prompt(abilities, briefing.scope.values)
            if briefing.scope.values:  # The empty scope lasts for good, and would keep every protocol alive.
                prompts[protocol, abilities] = system
        window.fixed_size = size_of(system)
        window.restart()
        notes, recent = [*self._printed_note(briefing.last_step), *briefing.notes], []
        if restart := briefing.restart:
            room = window.room(RECENT_SHARE)
            recent = hand_over.steps_in_view(restart.steps, room)
            earlier_turns = self.transcript.as_edited(restart.earlier_turns)
            notes += hand_over.restart_notes(restart.variables, bool(recent), earlier_turns, room)
        opening = protocol.opening(briefing.inputs, briefing.scope.values, notes, window.room(INPUTS_SHARE))
        if is_first:
            self.transcript.open(system, opening)
        else:
            self.transcript.restart(system, opening, [self._shown(reply, output) for reply, output in recent])
        self._may_warn = abilities.can_delegate and abilities.has_history

    def _printed_note(self, step: HistoryEntry | None) -> list[str]:
        if step is None or not step.repl_output.strip():
            return []
        printed = "".join(entry.repl_output for entry in self.transcript.as_edited(History([step])))
        return hand_over.printed_note(printed, self.window.room(OUTPUT_SHARE))

    def add_step(self, reply: str, output: str, *, was_run: bool, went_well: bool) -> str:
        """Gives the observation as the model will see it."""
        reply, observation = self._shown(
            reply if was_run else cut_middle(reply, self.window.room(OUTPUT_SHARE)), output
        )
        self._repeats = self._repeats + 1 if output and self._last_step == (reply, observation) else 0
        self._last_step = reply, observation
        if self._repeats == 1:
            observation = f"{observation.rstrip()}\n{_REPEATED if was_run else _STILL_NO_CODE}"
        self.transcript.add_step(reply, observation)
        self._cue = self._protocol.cue(output) if went_well else ""
        return observation

    def _shown(self, reply: str, output: str) -> tuple[str, str]:
        # Providers refuse a message with no text.
        return reply if reply.strip() else "(empty reply)", self._protocol.observation(
            output, self.window.room(OUTPUT_SHARE)
        )

    @property
    def is_full(self) -> bool:
        return not self.transcript.is_fresh and self.window.is_full(self.transcript.size)

    def make_ready(self) -> None:
        """Refuse a first message that cannot fit, warn once when the window is filling, and give each cue once."""
        transcript, window = self.transcript, self.window
        cue, self._cue = self._cue, ""
        if transcript.is_fresh:
            if window.cannot_hold(transcript.size):
                raise self._too_small()
        elif self._may_warn and window.is_filling(transcript.size):
            self._may_warn = False
            transcript.add(message("user", window.watch.warning_text or hand_over.warning(self._briefing.inputs)))
        elif cue and cue not in self._cues_given and transcript.ends_with_output:
            self._cues_given.add(cue)
            transcript.add(message("user", cue))

    def shrink(self, overflow: BaseException) -> None:
        """Write the first message again, after even that was refused."""
        before = self.transcript.size
        self.show(self._briefing)
        if self.transcript.size >= before:
            raise self._too_small() from overflow

    def _too_small(self) -> WindowTooSmallError:
        known = f" of {self.llm.window:,} tokens" if self.llm.window else ""
        return WindowTooSmallError(
            f"The model's context window{known} is too small: the instructions, tools and inputs alone take about "
            f"{self.transcript.size // BYTES_PER_TOKEN:,} tokens. Use a model with a larger window, fewer tools or "
            "shorter docstrings."
        )
