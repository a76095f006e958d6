"""From a model's reply to the outcome of its step: finding the code, running it, and the hooks that may refuse."""

from __future__ import annotations

from collections.abc import Iterable

from .door import Door
from .exceptions import ReplyError
from .hooks.checks import ReturnType
from .hooks.effects import Effect, Reject, ReplaceResult
from .hooks.events import REPLExecEnter, ReturnAttempt
from .llm import LLMResponse
from .protocol import BaseProtocol, Reply
from .repl.base import Continued, Returned, Session, StepResult
from .repl.report import forget_frames, one_line
from .tools import Held

_NO_CODE = "Your reply held no code. Reply with Python only. To answer in words, `return` them as a string."
_CUT_OFF = "Your reply was cut off by the token limit or the provider, so none of it was run. Write a shorter step."


def read_reply(protocol: BaseProtocol, response: LLMResponse) -> Reply:
    if response.truncated:
        return Reply("", _CUT_OFF)
    reply = protocol.parse(response.content or "")
    return reply if reply.code else Reply("", reply.remark or _nudge(response.content or ""))


def refuse(reply: Reply, enter: REPLExecEnter, door: Door) -> StepResult | None:
    """The step's result, if its code is not to be run."""
    asked = door.hooks.send("on_repl_exec_enter", enter)
    if asked and (rejection := _rejection(asked)):
        return StepResult(f"Your code was not run. {one_line(rejection)}\n", Continued(rejection))
    if (error := door.run.error) is not None:
        return StepResult("", Continued(error))
    return None if reply.code else StepResult(reply.remark, Continued(ReplyError(reply.remark)))


def execute(reply: Reply, enter: REPLExecEnter, door: Door, session: Session) -> StepResult:
    try:
        result = session.execute(reply.code, door)
        if isinstance(result.outcome, Returned):
            result = _checked(result.output, result.outcome, enter, door)
    except BaseException as error:
        door.run.halt(error)
        return StepResult("", Continued(error))
    if reply.remark and isinstance(result.outcome, Continued):
        return StepResult(f"{result.output}({reply.remark})\n", result.outcome)
    return result


def _checked(output: str, returned: Returned, enter: REPLExecEnter, door: Door) -> StepResult:
    for hook in door.hooks.listeners.get("on_return", ()):
        asked = door.hooks.send_to(hook, "on_return", ReturnAttempt(enter.call, enter.iteration, returned.value))
        if error := _rejection(asked) or door.run.error:
            return StepResult(f"{output}Your answer was not accepted. {one_line(error)}\n", Continued(error))
        for effect in asked:
            if isinstance(effect, ReplaceResult):
                # Isolated code converts to its own types, and keeps the result.
                recorder = door.recorder if isinstance(hook, ReturnType) and not isinstance(hook, Held) else None
                returned = Returned(recorder.converted(returned.value, effect.value) if recorder else effect.value)
    return StepResult(output, returned)


def _nudge(prose: str) -> str:
    """A small model repeats a right answer in words for ever, unless it is given the code to copy."""
    if 0 < len(prose := prose.strip()) <= 300 and "<think" not in prose:
        return f"Your reply held no code. If that was your final answer, reply with:\nreturn {prose!r}"
    return _NO_CODE


def _rejection(asked: Iterable[Effect]) -> Exception | None:
    error = next((effect.error for effect in asked if isinstance(effect, Reject)), None)
    forget_frames(error)
    return error
