"""One invoke's side of the journal: its replies, its steps, and the check that a resumed step does as it did."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from ..context import current
from ..exceptions import JazException, JournalError, StepTimeoutError
from ..fatal import is_fatal
from ..fingerprint import without_addresses
from ..history import History
from ..hooks.base import Effects, Hook
from ..hooks.effects import Abort, HandOver, ReplaceInputs
from ..hooks.events import (
    REPLAYED_STEPS,
    SPENT,
    Call,
    InvokeEnter,
    InvokeExit,
    LLMQueryEnter,
    LLMQueryExit,
    REPLExecEnter,
    REPLExecExit,
    Spending,
)
from ..llm import LLMResponse
from ..repl.base import Returned, TailCall
from ..repl.steady import VARIABLES
from ..run import Run
from ..text import cut_middle
from ..tools import Tool
from .calls import Runner, ToolCall
from .codec import decode, encode
from .facets import SCALARS
from .marks import Reading
from .objects import Bound
from .questions import RETRY, ask_about_step
from .readings import Readings
from .shapes import in_place, reshaped, shape_of
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..context import Context
    from .journal import Journal

_TIMED_OUT = "timed out: "
_WARNING = re.compile(r"^.*:\d+: \w*Warning: .*\n(?:  .*\n)?", re.MULTILINE)
_FRAMES = r"Traceback \(most recent call last\):\n  File .*\n(?:  .*\n)*"
_TRACEBACK = re.compile(rf"{_FRAMES}(?:(?:(?!Traceback).+\n)+\n(?:The above exception|During handling) .*\n\n)?")
_PRINTED_SET = re.compile(r"(?<=\{)[^{}:]+(?=\})")


class Recorder(Hook):
    """It hears each event before any other hook. `lane` is the present step's."""

    def __init__(self, journal: Journal, context: Context, run: Run) -> None:
        assert context.lane is not None
        self.journal = journal
        self.run = run
        self._origin = context.lane
        self._above: Recorder | None = context.caller.call.state.get(Recorder) if context.caller else None
        self._known: dict[int, tuple[object, str, str]] = {}
        self.lane = context.lane.inner()
        self._key = ""
        self._step = -1
        self._finished = 0
        self._timeout: str | None = None
        self._is_asking = False
        self._hand_overs = 0
        self.watch: Any = None
        """The session's own, kept here for its children to find."""
        self._bound: Bound | None = None

    @property
    def where(self) -> str:
        above = self._above
        return f"step {max(self._step, 0)}" + (f" of an invoke made in {above.where}" if above else "")

    @property
    def owns_its_inputs(self) -> bool:
        """A child's are its caller's variables, which other children may be changing."""
        return self._origin.group is not None and self.journal.compare_inputs

    @property
    def callers_watch(self) -> Any:
        return self._above and self._above.watch

    def on_invoke_enter(self, event: InvokeEnter) -> Effects:
        call, journal = event.call, self.journal
        if self._bound is not None:
            call.state.pop(SPENT, None)
            self._bound.add(call.inputs, f"{call.hand_overs}#")
            return []
        journal.open(self.run.check)
        origin, past = self._origin, journal.past
        is_users = origin.group is not None
        values = {**call.scope, **call.inputs} if journal.compare_inputs or self._above else {}
        inputs = self._digests(values, None if is_users else self._above)
        restored = self._in_their_old_shapes(values, inputs) if is_users else {}
        if restored:
            inputs = self._digests(values | restored, None)
        self._key, recorded = journal.claims.claim(origin.key, origin.group, inputs, self.run.check)
        if recorded is None and origin.is_settled:
            # After one of its children fails, invoke_all starts no more, and how far it had got is a matter of timing.
            return [Abort(JazException("This invoke was not started before the run was resumed."))]
        if recorded is None and not is_users and past.has_anything_at(origin.key):
            raise journal.diverged(self.where, "took the place of another call")
        if recorded is not None and recorded.inputs != inputs:
            names = sorted({name for name, _ in recorded.inputs.items() ^ inputs.items()})
            raise journal.diverged(self.where, f"has other inputs than before ({', '.join(names)})")
        had_company = is_users and journal.user_invoke_starts(origin)
        if recorded is None:
            shapes = {name: shape for name in values if is_users and (shape := shape_of(values[name]))}
            journal.add("invoke", self._key, origin.key, inputs, had_company, shapes)
        self._bound = Bound(journal.objects, self._key, is_root=is_users)
        self._bound.add({**call.scope, **call.inputs}, "#")
        self._tell_hooks(call)
        return [ReplaceInputs(restored)] if restored else []

    def _in_their_old_shapes(self, values: Mapping[str, Any], digests: Mapping[str, str]) -> dict[str, Any]:
        recorded, restored = self.journal.past.invokes.get(f"{self._origin.key}/"), {}
        for name, shape in recorded.shapes.items() if recorded else ():
            if name in values and recorded and recorded.inputs[name] != digests[name]:
                with suppress(Exception):  # Then it has really changed, and the comparison will say so.
                    value, old = values[name], reshaped(values[name], shape)
                    if self.journal.fingerprints.of(old).startswith(recorded.inputs[name]):
                        restored[name] = in_place(value, old)
        return restored

    def _tell_hooks(self, call: Call) -> None:
        journal, steps = self.journal, 0
        call.state.setdefault("run_id", journal.name_for(self._key))
        while f"{self._key}{steps}." in journal.past.steps:
            steps += 1
        call.state[REPLAYED_STEPS] = steps
        if not journal.replay_only:
            call.state[SPENT] = [
                Spending(journal.keeper.name + key, reply.tokens, reply.cost_usd or 0.0)
                for key, reply in journal.past.replies_below(self._key)
                if reply.tokens is not None
            ]

    def _digests(self, values: Mapping[str, Any], caller: Recorder | None) -> dict[str, str]:
        """What the calling code was itself given has been compared already, and so has each step of its history."""
        known, digests, self._known = caller._known if caller else {}, {}, {}
        for name, value in values.items():
            value = value.original if isinstance(value, Tool) else value
            if id(value) in known and known[id(value)][1] == name:
                digests[name] = known[id(value)][2]
            else:
                seen = len(value) if caller and isinstance(value, History) else value
                digests[name] = self.journal.fingerprints.of_inputs({name: seen})[name][:16]
            self._known[id(value)] = value, name, digests[name]
        return digests

    def on_invoke_exit(self, event: InvokeExit) -> None:
        if event.handed_over or self._bound is None:
            return
        journal, origin, error = self.journal, self._origin, event.error
        failure = None
        if isinstance(error, Exception) and not is_fatal(error):
            failure = f"{self._key}{self._finished}.", encode(error)
        if origin.group is None:
            if failure and not origin.is_settled:
                journal.add("failure", *failure, True)
            return
        if error is not None and (error is journal.stopped or (self.run.parent and error is self.run.parent.error)):
            journal.cut_off[origin.group] = error
        journal.objects.end_rewinds()
        self._bound.close()
        journal.user_invoke_ends(origin, failure)
        if error is journal.stopped and journal.paused_by and not origin.group:
            journal.wait_until_quiet()
        journal.flush()
        if error is None and not origin.group and journal.has_been_taken_over():
            raise cast(BaseException, journal.stopped)  # Or both would go on to the next node.

    def begin_step(self, step: int) -> None:
        if step != self._step:
            self._step, key, past = step, f"{self._key}{step}.", self.journal.past
            digest = past.steps.get(key)
            self._timeout = digest.removeprefix(_TIMED_OUT) if digest and digest.startswith(_TIMED_OUT) else None
            self.lane.restart(key, is_settled=digest is not None)
            self.lane.is_new = not past.attempts

    def reply(self, step: int) -> LLMResponse | None:
        if (reply := self.journal.past.replies.get(f"{self._key}{step}.")) is None:
            return None
        usage = reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens, reply.cost_usd
        return LLMResponse(reply.content, *usage, reply.truncated)

    def receipt(self, step: int) -> str:
        return f"{self.journal.keeper.name}{self._key}{step}."

    def on_llm_query_enter(self, event: LLMQueryEnter) -> Effects:
        journal, key = self.journal, self.lane.key
        if event.purpose != "step" or event.is_recorded:
            return []
        if key in journal.past.failures:
            return [Abort(decode(journal.past.failures[key]))]
        if self._origin.is_settled or journal.replay_only:
            raise journal.diverged(self.where, "was never reached before")
        journal.begin("model")
        self._is_asking = True
        self.lane.reach_new_ground()
        return []

    def on_llm_query_exit(self, event: LLMQueryExit) -> None:
        if not self._is_asking or event.enter.purpose != "step":
            return
        self._is_asking = False
        try:
            if (reply := event.response) is not None:
                usage = reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens, reply.cost_usd
                paid_for = event.tokens if event.sent else None
                self.journal.add(
                    "reply", self.lane.key, event.call.hand_overs, reply.content, reply.truncated, *usage, paid_for
                )
                self.journal.flush()
        finally:
            self.journal.finish("model")

    def on_repl_exec_enter(self, event: REPLExecEnter) -> None:
        assert self._bound is not None
        self.begin_step(event.iteration)
        self._bound.note(event.code)
        self._hand_overs = event.call.hand_overs

    def on_repl_exec_exit(self, event: REPLExecExit) -> Effects:
        journal, lane = self.journal, self.lane
        if self.run.error is not None:
            return []
        self._finished = event.iteration + 1
        digest, recorded = self._digest(event), journal.past.steps.get(lane.key)
        if recorded is None:
            if journal.past.attempts and journal.past.has_anything_at(f"{lane.key}{lane.branches}."):
                raise journal.diverged(self.where, "ended without a call that it made before")
            journal.add("step", lane.key, digest)
        elif digest != recorded and not (self._timeout and digest.startswith(_TIMED_OUT)):
            output = cut_middle(event.entry.repl_output.strip(), 300)
            now = f" (its output is now {output!r})" if output else ""
            raise journal.diverged(self.where, f"printed, returned or called something other than before{now}")
        following = journal.past.replies.get(f"{self._key}{self._finished}.")
        return [HandOver(following.hand_overs > event.call.hand_overs)] if following else []

    def _digest(self, event: REPLExecExit) -> str:
        outcome, error = event.outcome, event.entry.repl_exception
        if isinstance(error, StepTimeoutError):  # Where it was stopped is a matter of timing.
            return f"{_TIMED_OUT}{error}"
        value = outcome.value if isinstance(outcome, Returned) else None
        if isinstance(outcome, TailCall):
            value = self._digests({**outcome.request.context.scope.values, **outcome.request.inputs}, self)
        output = without_addresses(event.entry.repl_output)
        if "Warning: " in output:  # Python shows each only once in a process.
            output = _WARNING.sub("", output)
        if "  File " in output:  # A recorded exception comes back without its frames and its cause.
            output = _TRACEBACK.sub("", output)
        if "{" in output:  # A set inside an object prints in the order of its hashes.
            output = _PRINTED_SET.sub(lambda members: ", ".join(sorted(members[0].split(", "))), output)
        summary = f"{type(outcome).__name__} {self.lane.branches} {len(event.code)} {event.code}{output}"
        return self.journal.fingerprints.of(summary if value is None else (summary, value))[:16]

    def call_tool(
        self, context: Context, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any], run: Runner
    ) -> Any:
        try:
            return ToolCall(self, context.lane or self.lane, tool, args, kwargs, run).result()
        except BaseException as error:
            if error is self.journal.stopped:  # It may be the checkpointer's own, which model code must not catch.
                self.run.halt(error)
            raise

    def converted(self, given: object, value: object) -> Any:
        """What `ReturnType` made of a result. On a resume, it has the defaults that it got the first time."""
        if value is given or type(value) in SCALARS:
            return value
        tool = Reading("ReturnType", lambda given: value, Snapshot(value).classes)
        return self.call_tool(current(), tool, (given,), {}, lambda tool, args, kwargs: tool.function(*args))

    def unexpected(self, what: str) -> BaseException:
        """A finished step is doing something new. If its time ran out before it got here, it runs out again."""
        return StepTimeoutError(self._timeout) if self._timeout else self.journal.diverged(self.where, what)

    def observe(self, context: Context, kind: str, value: Any) -> Any:
        journal, lane = self.journal, context.lane or self.lane
        if kind == VARIABLES:
            return self._compare_variables(*value.split()) if value else self._plan_for_variables()
        if lane.readings is None:
            lane.readings = Readings(lane.key, journal.past.seen.get(lane.key, ()))
        recorded = lane.readings.next_kind
        if recorded == kind:
            return lane.readings.replay()
        if recorded is None and not lane.is_settled:
            return journal.record_reading(lane.readings, kind, value)
        error = self.unexpected(f"read the {kind} where it did not before")
        if is_fatal(error):
            self.run.halt(error)
        raise error

    def _plan_for_variables(self) -> str:
        lane = self.lane
        return "" if lane.is_new else json.dumps([lane.is_settled, self.journal.past.held.to_check.get(lane.key, {})])

    def _compare_variables(self, moment: str, *words: str) -> str:
        key, recorded, new = self.lane.key, self.journal.past.held.digests, {}
        for name, digest in zip(words[::2], words[1::2], strict=True):
            if (before := recorded.get((key, int(moment), name))) is None:
                new[name] = digest
            elif before != digest:
                self.run.halt(error := self.journal.diverged(self.where, f"has another value than before in {name}"))
                raise error
        if new:
            self.journal.add("held", key, self._hand_overs, int(moment), new)
        return ""

    def confirm_repeat(self, context: Context, action: str) -> None:
        journal, lane = self.journal, context.lane or self.lane
        if lane.is_new:
            return
        question = journal.name_for(self.lane.key, "repeat")
        if journal.has_answer(question) and journal.answer(question) == RETRY:
            return
        if journal.replay_only:
            error = journal.stop(JournalError(f"{self.where.capitalize()} cannot be run again: it would {action}."))
        else:
            error = ask_about_step(journal, self.lane.key, question, self.where, action)
        self.run.halt(error)
