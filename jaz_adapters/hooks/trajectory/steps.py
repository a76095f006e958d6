"""Events as ATIF steps: with no key in them, and with previews in place of large values."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ...llm import LLMResponse
from ...protocol.preview import brief, describe
from ...repl.base import Continued, Outcome, Raised, Returned
from ...text import BYTES_PER_TOKEN, cut_middle, sendable, size_of
from ..events import Call, InvokeExit, LLMQueryExit, REPLExecExit
from ..tracing.outcome import error_text, is_pause
from ..tracing.redaction import Redactor, clean_and_cut
from .identity import output_of
from .recording import FORMAT, SCHEMA_VERSION, agent

if TYPE_CHECKING:
    from .schema import Chain, End, Metrics, Step, StepExtra

# In characters.
_TEXT_ROOM = 20_000
_VALUE_ROOM = 2_000
_TITLE_ROOM = 120


class Describer:
    """For one invoke and its hand-overs. With no `redactor`, text is stored as it is."""

    def __init__(self, call: Call, redactor: Redactor | None) -> None:
        self.redactor = redactor and redactor.within(call)
        self._counted = self._size = 0

    def chain(self, call: Call, parent_step: int, steps: list[Step]) -> Chain:
        task = call.inputs.get("task")
        title = self._clean(task[:_VALUE_ROOM]) if isinstance(task, str) else f"invoke({', '.join(call.inputs)})"
        title = " ".join(title.split())
        chain: Chain = {
            "schema_version": SCHEMA_VERSION,
            "trajectory_id": call.chain_id,
            "agent": agent(call.llm.model),
            "extra": {
                "format": FORMAT,
                "title": title if len(title) <= _TITLE_ROOM else title[:_TITLE_ROOM] + "...",
                "path": list(map(list, call.path)),
            },
            "steps": steps,
        }
        if parent_step:
            chain["extra"]["parent_step"] = parent_step
        if isinstance(run_id := call.state.get("run_id"), str):
            chain["extra"]["run_id"] = run_id
        if window := call.llm.window:
            chain["extra"]["window"] = int(window)
        return chain

    def prompt(self, text: str) -> Step:
        return _step("system", self._fitted(text, _TEXT_ROOM), {"kind": "prompt"})

    def opening(self, call: Call, digests: dict[str, str], shown: str) -> Step:
        return _step("user", self._previews(call.inputs), {"kind": "opening", "inputs": digests, "shown": shown})

    def hand_over(self, call: Call, before: dict[str, str], digests: dict[str, str], by_model: bool) -> Step:
        """It shows only the inputs that are new."""
        self.redactor = self.redactor and self.redactor.within(call)
        self._counted = self._size = 0
        changed = {name: value for name, value in call.inputs.items() if digests[name] != before.get(name)}
        extra: StepExtra = {"kind": "hand_over", "by": "model" if by_model else "harness", "inputs": digests}
        # Without ATIF's mark, a reader takes every earlier step to be in the model's context still.
        extra["context_management"] = {"type": "pruning", "boundary": "truncate"}
        return _step("system", self._previews(changed), extra)

    def reply(self, event: LLMQueryExit, response: LLMResponse) -> Step:
        """The reply is kept whole, since a replay runs it."""
        text = self._clean(response.content or "")
        tokens = int(response.prompt_tokens or self._estimate(event))
        step = _step("agent", text, {"kind": "reply", "purpose": event.enter.purpose, "context_tokens": tokens})
        step["llm_call_count"] = int(event.sent)
        if event.sent and (model := response.model or event.call.llm.model):
            step["model_name"] = sendable(model)
        if event.sent and (metrics := _metrics(response)):
            step["metrics"] = metrics
        if response.truncated:
            step["extra"]["truncated"] = True
        if text != (response.content or ""):
            step["extra"]["redacted"] = True
        return step

    def given_code(self, code: str) -> Step:
        step = _step("agent", self._clean(code), {"kind": "reply", "purpose": "step"})
        step["llm_call_count"] = 0
        return step

    def result(self, event: REPLExecExit, step_id: int, tools: Mapping[str, int]) -> dict[str, Any]:
        """The fields that running a reply adds to its step."""
        output = {"content": self._fitted(event.entry.repl_output, _TEXT_ROOM)}
        extra = {"outcome": _word_for(event.outcome), "output_digest": output_of(event), "tools": dict(tools)}
        result = {"observation": {"results": [output]}, "extra": extra}
        if not event.code:
            return result
        output["source_call_id"] = call_id = f"step-{step_id}"
        arguments = {"code": self._clean(event.code)}
        return result | {"tool_calls": [{"tool_call_id": call_id, "function_name": "python", "arguments": arguments}]}

    def end(self, event: InvokeExit) -> End:
        if event.error is not None:
            text = self._fitted(error_text(event.error), _VALUE_ROOM)
            return {"status": "paused" if is_pause(event.error) else "raised", "text": text, "timestamp": _now()}
        text = event.value if isinstance(event.value, str) else brief(event.value, _VALUE_ROOM)
        return {"status": "returned", "text": self._fitted(text, _TEXT_ROOM), "timestamp": _now()}

    def _previews(self, inputs: Mapping[str, object]) -> str:
        lines = [
            f"Task: {self._fitted(value, _TEXT_ROOM // 2)}"
            if name == "task" and isinstance(value, str)
            else self._fitted(describe(name, value, _VALUE_ROOM), 2 * _VALUE_ROOM)
            for name, value in inputs.items()
        ]
        return cut_middle("\n".join(lines), _TEXT_ROOM)

    def _estimate(self, event: LLMQueryExit) -> int:
        """Each request extends the one before it, so only the new messages are measured."""
        messages = event.enter.messages
        if event.enter.purpose != "step":
            return sum(size_of(message["content"]) for message in messages) // BYTES_PER_TOKEN
        if len(messages) <= self._counted:  # The host has pruned its memory.
            self._counted = self._size = 0
        self._size += sum(size_of(message["content"]) for message in messages[self._counted :])
        self._counted = len(messages)
        return self._size // BYTES_PER_TOKEN

    def _clean(self, text: str) -> str:
        return sendable(self.redactor(text) if self.redactor else text)

    def _fitted(self, text: str, room: int) -> str:
        return clean_and_cut(text, room, self._clean)


def _step(source: Any, message: str, extra: StepExtra) -> Step:
    return {"step_id": 0, "timestamp": _now(), "source": source, "message": message, "extra": extra}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _metrics(response: LLMResponse) -> Metrics:
    metrics: Any = {
        name: kind(value)
        for name, kind in (
            ("prompt_tokens", int),
            ("completion_tokens", int),
            ("cached_tokens", int),
            ("cost_usd", float),
        )
        if (value := getattr(response, name)) is not None
    }
    return metrics  # type: ignore[no-any-return]


def _word_for(outcome: Outcome) -> str:
    if isinstance(outcome, Continued):
        return "continued" if outcome.error is None else "failed"
    return {Returned: "returned", Raised: "raised"}.get(type(outcome), "handed_over")
