"""One tool call under a journal: made and recorded, or answered from the record, or put to a person."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from ..context import current, using
from ..exceptions import JournalError, UnfinishedCallError
from ..fatal import is_fatal
from ..hosts import active_hosts
from ..tools import Tool
from . import questions
from .arguments import Arguments
from .codec import CodecError, Tree, decode, encode, encode_or_lose, is_lost
from .keeper import Asked
from .lane import Lane
from .marks import Reading, is_repeatable
from .objects import holder_of
from .records import CallRecord, End, Pause
from .uses import Entering

if TYPE_CHECKING:
    from .recorder import Recorder

Runner = Callable[[Tool, tuple[Any, ...], dict[str, Any]], Any]


class ToolCall:
    def __init__(
        self, recorder: Recorder, lane: Lane, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any], run: Runner
    ) -> None:
        self._recorder = recorder
        self._journal = journal = recorder.journal
        self._tool, self._run = tool, run
        self._arguments = Arguments(args, kwargs, journal.objects)
        self._place = lane.branch()
        self._key = f"{self._place.key}:"
        self._lane = self._place.inner(self._key)
        self._identity = tool.name, journal.fingerprints.of((args, kwargs) if kwargs else args)[:16]
        if isinstance(tool, Entering):
            tool.key = self._key
        self._holder = holder = holder_of(tool.original)
        if holder is not None and id(holder) not in journal.objects.by_id:
            journal.objects.bind(self._key, holder)

    @property
    def _name(self) -> str:
        return f"the call of {self._tool.name} in {self._recorder.where}"

    def result(self) -> Any:
        journal, name = self._journal, self._tool.name
        record = journal.past.calls.get(self._key)
        if record is None:
            if self._place.is_settled or journal.replay_only or self._is_place_taken():
                raise self._recorder.unexpected(f"called {name} where it did not before")
            return self._live([], {})
        if (record.tool, record.digest) != self._identity:
            change = "with other arguments than before" if record.tool == name else f"where it had called {record.tool}"
            raise journal.diverged(self._recorder.where, f"called {name} {change}")
        if record.end is not None:
            return self._from_record(record.end)
        if journal.replay_only:
            raise journal.stop(JournalError(f"The step cannot be run again, because {self._name} never ended."))
        return self._carry_on(record)

    def _is_place_taken(self) -> bool:
        past = self._journal.past
        return bool(past.attempts) and past.has_anything_at(self._place.key) and not past.has_anything_at(self._key)

    def _record(self, kind: str, *fields: Any) -> None:
        self._journal.add(kind, self._key, *self._identity, *fields)
        if not isinstance(self._tool, Reading):
            self._journal.flush()

    # A call that has no end.

    def _carry_on(self, record: CallRecord) -> Any:
        journal = self._journal
        last = record.pauses[-1] if record.is_paused else None
        if (last is None or last.kind == "doubt") and not is_repeatable(self._tool):
            decision = self._decision(record, last)
            if decision != questions.RETRY:
                return self._settle(decision)
        elif last and last.kind == "asked" and last.question is not None and not journal.has_answer(last.ids[0]):
            with suppress(CodecError):
                raise journal.stop(journal.keeper.pause(last.ids[0], decode(last.question)), self._key)
        own = dict.fromkeys(pause.ids[0] for pause in record.pauses if pause.kind == "asked")
        inner = filter(journal.has_answer, last.ids) if last and last.kind == "inner" else ()
        return self._live(list(filter(journal.has_answer, own)), {name: journal.answer(name) for name in inner})

    def _decision(self, record: CallRecord, doubt: Pause | None) -> Any:
        journal = self._journal
        question = doubt.ids[0] if doubt else journal.name_for(self._key, "doubt", len(record.pauses))
        if not journal.has_answer(question):
            if doubt is None:
                self._record("pause", "doubt", [question], None)
            value = questions.about_call(self._tool.name, *self._arguments.given, self._recorder.where)
            raise journal.stop(journal.keeper.pause(question, journal.keeper.text_question(value)), self._key)
        if not questions.is_decision(answer := journal.answer(question)):
            raise questions.refuse(journal, question, '"retry", "fail" or {"result": value}')
        return answer

    def _settle(self, decision: Any) -> Any:
        self._journal.objects.end_rewinds()
        self._place.reach_new_ground()
        if decision != questions.FAIL:
            self._record("end", *self._stored(decision[questions.RESULT], []), {})
            return decision[questions.RESULT]
        error = UnfinishedCallError(
            f"{self._tool.name}() was cut off by a restart. It may or may not have taken effect, and was not repeated."
        )
        self._record("end", "error", encode(error), {})
        raise error

    # A call that is made now.

    def _live(self, answered: list[str], inner_answers: dict[str, Any]) -> Any:
        journal, may_repeat = self._journal, is_repeatable(self._tool)
        with journal.doing("repeatable" if may_repeat else "tool"):
            self._place.reach_new_ground()
            held = self._arguments.watch()
            try:
                entered = journal.objects.enter(held if self._holder is None else [self._holder, *held])
            except CodecError as problem:
                raise journal.stop(JournalError(f"The run cannot be resumed. {problem}")) from None
            if not may_repeat:
                self._start(entered)
            answers = list(map(journal.answer, answered))
            with journal.keeper.calling(self._key, answers, inner_answers) as read_pause:
                result, error = self._attempt()
            numbers = journal.objects.leave(entered, self._name) if entered else {}
            error = journal.cut_off.pop(self._key, error)  # Even if the tool caught it, its work is not done.
            if error is None:
                self._record("end", *self._stored(result, entered), self._memory(numbers))
                return result
            if error is journal.stopped:
                if journal.paused_by.startswith(self._key):
                    self._record("pause", "inner", [], None)
            elif asked := read_pause(error):
                error = self._pause(asked, error, len(answers))
            elif answered and journal.keeper.is_refused_answer(error):
                journal.add("refused", answered[-1])
                self._record("pause", "asked", [answered[-1]], None)
            elif isinstance(error, Exception | SystemExit) and not is_fatal(error):
                self._record("end", "error", encode(error), self._memory(numbers))
            raise error

    def _start(self, entered: list[Any]) -> None:
        journal = self._journal
        self._record("start")
        if journal.has_been_taken_over():
            journal.objects.leave(entered, self._name)
            self._record("withdrawn")
            raise cast(BaseException, journal.stopped)

    def _attempt(self) -> tuple[Any, BaseException | None]:
        try:
            with using(current()._replace(lane=self._lane)):
                return self._run(self._tool, *self._arguments.passed), None
        except BaseException as error:
            return None, error

    def _pause(self, asked: Asked, error: BaseException, answered: int) -> BaseException:
        journal = self._journal
        if not asked.is_own:
            self._record("pause", "inner", asked.ids, None)
            return journal.stop(error, self._key)
        question, stored = journal.name_for(self._key, answered), None
        with suppress(CodecError):  # Then the tool is run again to ask it.
            stored = encode(asked.question)
        self._record("pause", "asked", [question], stored)
        return journal.stop(journal.keeper.pause(question, asked.question), self._key)

    def _stored(self, result: object, entered: list[Any]) -> tuple[str, Tree]:
        def refer(value: object) -> Tree:
            return self._arguments.refer(value) or self._journal.objects.part_of(entered, value)

        return "value", encode_or_lose(result, refer)

    def _resolve(self, reference: Tree) -> object:
        is_part = isinstance(reference, dict)
        return self._journal.objects.part(reference) if is_part else self._arguments.resolve(reference)

    def _memory(self, numbers: dict[str, int]) -> dict[str, Any]:
        memory = self._arguments.changes()
        if numbers:
            memory["objects"] = numbers
            memory["holder"] = self._journal.objects.refer(self._holder)
        return memory

    # A call that has ended.

    def _from_record(self, end: End) -> Any:
        objects, numbers = self._journal.objects, end.memory.get("objects", {})
        if end.memory.get("holder") and self._holder is not None:
            objects.bind(end.memory["holder"], self._holder)
        if isinstance(self._tool, Entering) and end.how == "value" and self._key not in self._journal.past.left:
            if not is_repeatable(self._tool):
                self._recorder.confirm_repeat(current(), f"call {self._tool.name}()")
                self._recorder.run.check()
            return self._again(numbers)
        try:
            if is_lost(end.value):
                raise CodecError(f"The result of {self._name} could not be stored: {end.value[1]}.")
            self._replay_inner_calls()
            objects.replay(numbers)
            value = self._recorded_value(end)
            with using(current()._replace(lane=self._lane)):
                self._arguments.redo(end.memory, self._name)
        except CodecError as problem:
            if not is_repeatable(self._tool):
                advice = "If the call can safely be made again, mark the tool @repeatable."
                raise self._journal.stop(JournalError(f"The run cannot be resumed. {problem} {advice}")) from None
            return self._again(numbers)
        if end.how == "error":
            raise value
        return value

    def _recorded_value(self, end: End) -> Any:
        try:
            return decode(end.value, self._resolve, _Likely(self._tool, self._arguments))
        except CodecError as error:
            raise CodecError(f"The result of {self._name} cannot be brought back: {error}.") from None

    def _replay_inner_calls(self) -> None:
        """The tool may have invoked. What those calls did to objects, or told the host, must not be lost with it."""
        for inner in self._journal.past.calls_below(self._key):
            if (end := inner.end) is not None:
                self._journal.objects.replay(end.memory.get("objects", {}))
                if end.how == "value" and isinstance(end.value, list) and end.value[0] == "object":
                    with suppress(CodecError):
                        value = decode(end.value)
                        for host in active_hosts():
                            host.take_result(value)

    def _again(self, numbers: dict[str, int]) -> Any:
        journal = self._journal
        try:
            journal.objects.pass_over(numbers, self._name)
        except CodecError as problem:
            raise journal.stop(JournalError(f"The run cannot be resumed. {problem}")) from None
        record = journal.past.calls[self._key]
        own = dict.fromkeys(pause.ids[0] for pause in record.pauses if pause.kind == "asked")
        with journal.keeper.calling(self._key, list(map(journal.answer, filter(journal.has_answer, own))), {}):
            result, error = self._attempt()
        if error is not None:
            raise error
        return result


class _Likely:
    """The classes that a result most likely has. They are looked for only if it turns out to need one."""

    def __init__(self, tool: Tool, arguments: Arguments) -> None:
        self._tool, self._arguments = tool, arguments

    def __iter__(self) -> Iterator[type]:
        yield from self._tool.classes if isinstance(self._tool, Reading) else ()
        yield from self._arguments.classes()
        function = getattr(self._tool.original, "func", None) or self._tool.original
        for cell in getattr(function, "__closure__", None) or ():
            with suppress(ValueError):
                if isinstance(cell.cell_contents, type):
                    yield cell.cell_contents
