"""What the recorder stores, and the replay compares, to tell that a model would be asked the same thing."""

from __future__ import annotations

from ...fingerprint import Fingerprinter, fingerprint, without_addresses
from ..events import LLMQueryEnter, REPLExecEnter, REPLExecExit

Start = LLMQueryEnter | REPLExecEnter
"""An invoke starts with a model call, unless a host brings code that its own model wrote."""

# None is an identifier, so none can be an input's name.
_SCOPE = "the scope"
_CONVERSATION = "the earlier conversation"
_CODE = "the code"


def inputs_of(event: Start, fingerprinter: Fingerprinter) -> dict[str, str]:
    """Taken at an invoke's first model call, before its code can change anything, and once for both hooks."""
    call = event.call
    known = call.state.get(inputs_of)
    if known is None or known[0] != call.invoke_id:
        digests = fingerprinter.of_inputs(call.inputs)
        if call.scope:
            digests[_SCOPE] = fingerprint(fingerprinter.of_inputs(call.scope))
        if isinstance(event, REPLExecEnter):
            digests[_CODE] = fingerprint(event.code)
        # A host may carry a chat on in its own memory, where no input shows it.
        elif not call.hand_overs and any(message["role"] == "assistant" for message in event.messages):
            digests[_CONVERSATION] = _of_texts([message["content"] for message in event.messages[1:-1]])
        known = call.state[inputs_of] = call.invoke_id, digests
    return dict(known[1])


def resumed_id(event: Start) -> str | None:
    """Set when a durable run brings back an invoke that an earlier attempt began."""
    return event.call.state.get("run_id") if isinstance(event, LLMQueryEnter) and event.is_recorded else None


def shown_in(event: Start) -> str:
    """The first message. It tells apart calls with equal inputs, but is not steady enough to refuse a match."""
    return _of_texts([event.messages[-1]["content"] if isinstance(event, LLMQueryEnter) else event.code])


def output_of(event: REPLExecExit) -> str:
    return fingerprint(without_addresses(event.entry.repl_output))


def _of_texts(texts: list[str]) -> str:
    return fingerprint(list(map(without_addresses, texts)))
