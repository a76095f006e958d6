"""Writing what a tree of invokes does to a file, as it happens.

Where the same file is being replayed, the recorder carries that recording on: replayed steps stay as they are, with
what they once cost, and only live ones are written. A kill in the middle of a replay therefore loses nothing.
A durable run that is resumed carries its recording on in the same way.
"""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...exceptions import TrajectoryError
from ...fingerprint import Fingerprinter
from ..base import Effects, Hook
from ..events import (
    InvokeEnter,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    ToolCallEnter,
    ToolCallExit,
)
from ..tracing.outcome import is_pause
from ..tracing.redaction import Redactor
from .file import RecordingFile
from .identity import Start, inputs_of, resumed_id, shown_in
from .recording import Recording, opening
from .replay import Follower
from .steps import Describer

if TYPE_CHECKING:
    from .schema import Chain, Step


class _Track:
    """One invoke and its hand-overs, as they are being written."""

    def __init__(self, parent: _Track | None) -> None:
        self.parent_id = parent.id if parent else None
        self.parent_step = parent.length if parent else 0
        self.id: str | None = None
        self.length: int = 0
        self.system_prompt: str | None = parent.system_prompt if parent else None
        self.redactor: Redactor | None = parent.describer.redactor if parent and parent.id else None
        self.describer: Describer
        self.inputs: dict[str, str] = {}
        self.hand_overs = 0
        self.made_tail_call = False
        self.tools: Counter[str] = Counter()
        self.follower: Follower | None = None
        """Set while the steps are those that the file holds already."""
        self.is_resumed = False
        """Set while a durable run brings back steps that the file holds already."""
        self.new_result: dict[str, Any] | None = None
        """A replayed step's different result. It replaces the recorded one only if the invoke gets further."""


class TrajectoryRecorder(Hook):
    """Records every invoke that it covers in one ATIF file, which is usable after a kill at any moment.

    A file that is at `path` already moves to `run.1.json` and so on, unless this run replays or resumes it.
    Keys, and text that looks like a key or password, are left out unless `redact` is off.
    """

    covers_descendants = True

    def __init__(self, path: str | os.PathLike[str], *, redact: bool = True) -> None:
        self.redact = redact
        self.path = Path(path).resolve()
        if self.path.exists() and not self.path.is_file():
            raise TrajectoryError(f"Cannot record to {path}: it is not a regular file.")
        self._lock = threading.RLock()
        self._fingerprinter = Fingerprinter()
        self._file: RecordingFile
        self._has_file = False
        self._copied_for: object = None
        self._running: dict[str, _Track] = {}
        self._unfinished = 0

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        state = event.call.state
        with self._lock:
            if self not in state:
                state[self] = _Track(self._running.get(event.parent_invoke_id or ""))
                self._unfinished += 1
            self._running[event.invoke_id] = state[self]
        return []

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        track: _Track = event.call.state[self]
        if track.id is None:
            first = event.messages[0]
            self._begin(track, event, first["content"] if first["role"] == "system" else None)
        return []

    def on_repl_exec_enter(self, event: REPLExecEnter) -> Effects:
        track: _Track = event.call.state[self]
        if track.id is not None:
            return []
        # The host brought this code, which its own model wrote.
        self._begin(track, event, None)
        if track.follower and len(self._chain(track)["steps"]) > track.length:
            track.length += 1
        else:
            self._stop_following(track)
            self._add(track, track.describer.given_code(event.code))
        return []

    def _begin(self, track: _Track, event: Start, system_prompt: str | None) -> None:
        follower: Follower | None = event.call.state.get((Follower, self.path))
        recorded = follower.replay.claim(event) if follower else None
        track.inputs = inputs_of(event, self._fingerprinter)
        track.describer = Describer(event.call, (track.redactor or Redactor.for_a_root()) if self.redact else None)
        inherited, track.system_prompt = track.system_prompt, system_prompt
        with self._writing():
            self._open(follower, resumed_id(event))
            recording = self._file.recording
            resumed = recording.durable.get((track.parent_id, resumed_id(event)))
            known = resumed or (recorded and recording.chains.get(recorded["trajectory_id"]))
        if known:
            track.id, track.length = known["trajectory_id"], opening(known)["step_id"]
            track.is_resumed, track.follower = bool(resumed), None if resumed else follower
            return
        steps = [track.describer.opening(event.call, track.inputs, shown_in(event))]
        if system_prompt and system_prompt != inherited:
            steps.insert(0, track.describer.prompt(system_prompt))
        for number, step in enumerate(steps, 1):
            step["step_id"] = number
        chain = track.describer.chain(event.call, track.parent_step, steps)
        self._write({"begin": chain, "parent": track.parent_id})
        track.id, track.length = chain["trajectory_id"], len(steps)

    def on_llm_query_exit(self, event: LLMQueryExit) -> Effects:
        track: _Track = event.call.state[self]
        if track.id is None or event.response is None or (event.error is not None and not event.sent):
            return []
        has_handed_over, track.hand_overs = track.hand_overs != event.call.hand_overs, event.call.hand_overs
        if track.follower and (supplied := track.follower.supplied):
            track.length = supplied["step_id"]
            return []
        self._stop_following(track)
        before = track.inputs
        if has_handed_over:
            track.inputs = inputs_of(event.enter, self._fingerprinter)
        if track.is_resumed and self._pass_reply(track, event.enter):
            return []
        if has_handed_over:
            self._add(track, track.describer.hand_over(event.call, before, track.inputs, track.made_tail_call))
        self._add(track, track.describer.reply(event, event.response))
        return []

    def _pass_reply(self, track: _Track, event: LLMQueryEnter) -> bool:
        """Whether the file has this reply from an earlier attempt. A hand-over may come before it."""
        for step in self._chain(track)["steps"][track.length : track.length + 2]:
            if event.is_recorded and step["source"] == "agent":
                track.length = step["step_id"]
                return True
        track.is_resumed = False
        self._write({"id": track.id, "keep": track.length})
        return False

    def on_tool_call_enter(self, event: ToolCallEnter) -> Effects:
        with self._lock:
            event.call.state[self].tools[event.name] += 1
        return []

    def on_tool_call_exit(self, event: ToolCallExit) -> Effects:
        track: _Track = event.call.state[self]
        if track.id is not None and (redactor := track.describer.redactor):
            track.describer.redactor = redactor.after(event)
        return []

    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        track: _Track = event.call.state[self]
        if track.id is None:
            return []
        with self._lock:
            tools, track.tools = track.tools, Counter()
        if (error := event.entry.repl_exception) is not None and is_pause(error):
            return []  # The step has no result yet.
        result = track.describer.result(event, track.length, tools)
        track.made_tail_call = result["extra"]["outcome"] == "handed_over"
        change = {"id": track.id, "step_id": track.length, "result": result}
        if track.follower is None:
            self._write(change)
        elif (step := track.follower.supplied) and any(
            step["extra"].get(key) != result["extra"][key] for key in ("output_digest", "outcome")
        ):
            track.new_result = change
        return []

    def on_invoke_exit(self, event: InvokeExit) -> Effects:
        with self._writing():
            track = self._running.pop(event.invoke_id)
            if event.handed_over:
                return []
            self._unfinished -= 1
            try:
                # A replay that was stopped has nothing to add, and must not cut the recording short.
                if track.id is not None and not (track.follower and event.error is not None and self._keeps(track)):
                    self._end(track, event)
            finally:
                if not self._unfinished and self._has_file:
                    self._fingerprinter = Fingerprinter()  # The old one keeps inputs alive.
                    self._file.finish()
        return []

    def _keeps(self, track: _Track) -> bool:
        """Whether the file says more than a replay that ended in an error would."""
        chain = self._chain(track)
        return "end" in chain["extra"] or len(chain["steps"]) > track.length

    def _end(self, track: _Track, event: InvokeExit) -> None:
        end = track.describer.end(event)
        recorded = self._chain(track)["extra"].get("end")
        if track.new_result or not recorded or (recorded["status"], recorded["text"]) != (end["status"], end["text"]):
            self._stop_following(track)
            self._file.write({"id": track.id, "end": end})

    def _chain(self, track: _Track) -> Chain:
        return self._file.recording.chains[track.id or ""]

    def _open(self, follower: Follower | None, resumed: str | None) -> None:
        if self._has_file:
            return
        self._file, self._has_file = RecordingFile(self.path, Recording()), True
        content = follower.replay.content if follower else b""
        if content or resumed:
            from .reading import parse, read_bytes

            with suppress(TrajectoryError):  # What is no recording is moved aside.
                earlier = content or read_bytes(self.path)
                recording = parse(earlier, self.path)
                if content or (None, resumed) in recording.durable:
                    self._file = RecordingFile(self.path, recording, earlier)

    def _stop_following(self, track: _Track) -> None:
        follower, track.follower = track.follower, None
        if follower is None:
            return
        with self._writing():
            dropped = self._chain(track)["steps"][track.length :]
            if any(step["source"] == "agent" for step in dropped) and self._copied_for is not follower.replay:
                self._file.keep_copy()
                self._copied_for = follower.replay
            # In this order, or a kill in between would leave a recorded reply after an output that it never saw.
            self._file.write({"id": track.id, "keep": track.length})
            if track.new_result:
                self._file.write(track.new_result)

    def _add(self, track: _Track, step: Step) -> None:
        step["step_id"] = track.length + 1
        self._write({"id": track.id, "step": step})
        track.length += 1

    def _write(self, change: dict[str, Any]) -> None:
        with self._writing():
            self._file.write(change)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except OSError as error:
                raise TrajectoryError(f"Cannot record to {self.path}: {error.strerror or error}.") from error
