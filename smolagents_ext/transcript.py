"""The prompt, written from `memory.steps`, so that a callback which prunes or edits them is obeyed.

Each step's messages are made once and shared by every request. A hand-over takes steps out of view, not out of memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, overload
from weakref import WeakValueDictionary

from smolagents import AgentMemory, ChatMessage
from smolagents.memory import ActionStep, MemoryStep, PlanningStep, SystemPromptStep, TaskStep
from smolagents.utils import AgentMaxStepsError, AgentParsingError

from jaz_adapters import History, HistoryEntry
from jaz_adapters.hand_over import steps_in_view
from jaz_adapters.llm import Message
from jaz_adapters.text import size_of
from jaz_adapters.transcript import Transcript, message

from .llm import chat_message, from_chat_message
from .repl import TRACEBACK

_TOLD = "jaz_told_error"
_AFTER_A_TAIL_CALL = "That invoke had variables of its own. Only the end of its work follows."

# What an image is taken to cost, in bytes of text, until the provider has reported a count.
_IMAGE_SIZE = 3_000
_ROOM_FOR_EDITS = 300
_MOST_QUOTED = 10


class SentMessages(Sequence[ChatMessage]):
    """A step's `model_input_messages`: the start of a shared list. A list for each step would be quadratic."""

    def __init__(self, shared: list[ChatMessage], extra: list[ChatMessage]) -> None:
        self._shared, self._length, self._extra = shared, len(shared), extra

    def __len__(self) -> int:
        return self._length + len(self._extra)

    def __iter__(self) -> Iterator[ChatMessage]:
        return iter(self.copy())

    @overload
    def __getitem__(self, index: int) -> ChatMessage: ...
    @overload
    def __getitem__(self, index: slice) -> list[ChatMessage]: ...
    def __getitem__(self, index: int | slice) -> ChatMessage | list[ChatMessage]:
        return self.copy()[index]

    def __add__(self, other: Sequence[ChatMessage]) -> list[ChatMessage]:
        return [*self, *other]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SentMessages | list) and self.copy() == other.copy()

    def __repr__(self) -> str:
        return f"<{len(self):,} messages>"

    def copy(self) -> list[ChatMessage]:
        return self._shared[: self._length] + self._extra


class _Shown:
    """A step in view. `content` is what its messages were made from."""

    def __init__(self, step: MemoryStep | None, messages: Sequence[Message] = ()) -> None:
        self.step = step
        self.content: object = None
        self.messages = list(messages)
        self.notes: list[Message] = []
        self.openings: dict[str, str] = {}


class _Told(NamedTuple):
    """How a step's observations told its error, before any callback ran."""

    kind: str
    report: str
    message: str


class _Bookmark(NamedTuple):
    start: int
    head: _Shown
    shown: dict[int, _Shown]
    dropped: WeakValueDictionary[int, MemoryStep]
    caller: MemoryStep


class MemoryTranscript(Transcript):
    def __init__(self, memory: AgentMemory) -> None:
        super().__init__()
        self.memory = memory
        self.chat_messages: list[ChatMessage] = []
        self.last_step = ("", "")
        """The latest reply and observation, as the core would show them."""
        self.repeats_a_role = False
        """As when a chat's next task follows an observation. Some chat templates refuse that."""
        self._system = self._core_system = ""
        self._head = _Shown(None)
        self._shown: dict[int, _Shown] = {}
        self._contents: list[object] | None = None
        self._task_images: Sequence[Any] = ()
        self._dropped: WeakValueDictionary[int, MemoryStep] = WeakValueDictionary()
        self._hidden: WeakValueDictionary[int, MemoryStep] = WeakValueDictionary()
        self._start = 0
        self._bookmark: _Bookmark | None = None

    def open(self, system: str, opening: str) -> None:
        self._set_system(system, is_new_run=True)
        steps = self._steps_in_view()
        task = next((step for step in reversed(steps) if isinstance(step, TaskStep)), None)
        if task is None or len(self.memory.steps) == 1:
            self._head, self._contents = _Shown(None, [] if task else [_message("user", opening)]), None
        if task is not None:
            if id(task) in self._shown:
                self._contents = None
            self._shown[id(task)] = _Shown(task)
            self._shown[id(task)].openings[task.task] = opening
        self._task_images = (task and task.task_images) or ()
        self.refresh()
        self.is_fresh = len(self.messages) <= 2

    def restart(self, system: str, opening: str, recent: Sequence[tuple[str, str]]) -> None:
        self._set_system(system, is_new_run=False)
        steps = self._steps_since_restart()
        if steps and isinstance(steps[-1], PlanningStep):  # It was made for the step that comes next.
            steps.pop()
        self._dropped.update((id(step), step) for step in steps)
        self._start += len(steps)
        head = [_message("user", opening, self._task_images), *self._as_remembered(recent)]
        self._head, self._contents = _Shown(None, head), None
        self.refresh()
        self.is_fresh = True

    def bookmark(self, caller: MemoryStep) -> None:
        """Keep what is in view, before the tail call that this step has made replaces it."""
        self._bookmark = _Bookmark(self._start, self._head, dict(self._shown), self._dropped.copy(), caller)

    def return_to_bookmark(self) -> None:
        """Bring that back, followed by the callee's last step."""
        mark, self._bookmark = self._bookmark, None
        if mark is None or mark.head is self._head:
            return
        self._start, self._head, self._shown, self._dropped, caller = mark
        self._shown[id(caller)], self._contents = _Shown(caller), None
        self._shown[id(caller)].notes.append(message("user", _AFTER_A_TAIL_CALL))
        callees = [step for step in self._steps_in_view() if id(step) not in self._shown]
        self._hidden.update((id(step), step) for step in callees[:-1] if not isinstance(step, TaskStep))

    def as_edited(self, steps: History) -> History:
        entries: list[HistoryEntry] = []
        for step in reversed(self.memory.steps):
            if isinstance(step, TaskStep) and entries:
                entries[-1] = replace(entries[-1], prompt=step.task)
            elif _is_plain_action(step):
                if len(entries) == min(len(steps), _MOST_QUOTED):
                    break
                entries.append(_entry(step))
        return History(reversed(entries))

    def add_step(self, reply: str, observation: str) -> None:
        """It comes into view once smolagents has put it in memory, and the callbacks have had their say."""
        self.last_step, self.is_fresh = (reply, observation), False

    @property
    def ends_with_output(self) -> bool:
        step = next(reversed(self._shown.values()), self._head).step
        return isinstance(step, ActionStep) and step.error is None

    def add(self, note: Message) -> None:
        last = next(reversed(self._shown.values()), self._head)
        if count := len(last.messages):
            self.size -= sum(map(_size, last.messages))
            del self.messages[-count:], self.chat_messages[-count:]
        last.notes.append(note)
        last.messages = _with_note(last.messages, note)
        self._show(last.messages)

    def refresh(self) -> None:
        """Catch up with the memory."""
        steps, before = self._steps_in_view(), self._contents
        contents = [
            (id(step), step.model_output, step.observations)
            if type(step) is ActionStep and not step.observations_images and step.error is None
            else _content(step)
            for step in steps
        ]
        system, known = self.memory.system_prompt.system_prompt, self._shown
        if before is None or system != self._system or contents[: len(before)] != before:
            before, self._system, self._shown = [], system, {}
            self.messages, self.chat_messages, self.size = [], [], 0
            self._show([_message("system", system), *self._head.messages])
        for step, content in zip(steps[len(before) :], contents[len(before) :], strict=True):
            shown = known.pop(id(step), None) or _Shown(step)
            self._shown[id(step)] = shown
            if shown.content != content:
                shown.content, shown.messages = content, _messages(step, shown.openings)
                for note in shown.notes:
                    shown.messages = _with_note(shown.messages, note)
            self._show(shown.messages)
        self._contents = list(contents)

    def summary(self) -> list[ChatMessage]:
        """What is in view, in the form that smolagents gives its planner."""
        head = [chat_message(shown["role"], shown["content"]) for shown in self._head.messages]
        return head + [shown for step in self._steps_in_view() for shown in step.to_messages(summary_mode=True)]

    def _show(self, messages: list[Message]) -> None:
        if messages and self.messages and messages[0]["role"] == self.messages[-1]["role"]:
            self.repeats_a_role = True
        self.messages += messages
        for shown in messages:
            self.chat_messages.append(shown.native)
            self.size += _size(shown)

    def _set_system(self, system: str, *, is_new_run: bool) -> None:
        if is_new_run or system != self._core_system:
            self._core_system, self.memory.system_prompt = system, SystemPromptStep(system)

    def _steps_in_view(self) -> list[Any]:
        steps, hidden = self._steps_since_restart(), self._hidden
        return [step for step in steps if id(step) not in hidden] if hidden else steps

    def _steps_since_restart(self) -> list[Any]:
        steps, start = self.memory.steps, self._start
        if start and (start > len(steps) or id(steps[start - 1]) not in self._dropped):
            start = self._start = max((at for at, step in enumerate(steps, 1) if id(step) in self._dropped), default=0)
        return steps[start:]

    def _as_remembered(self, recent: Sequence[tuple[str, str]]) -> list[Message]:
        """The last steps as the memory has them, in about the room that the core gave its own version."""
        actions = (step for step in reversed(self.memory.steps) if _is_plain_action(step))
        last: list[Any] = list(islice(actions, len(recent)))
        last.reverse()
        entries = History(map(_entry, last))
        kept = steps_in_view(entries, sum(size_of(text) for pair in recent for text in pair) + _ROOM_FOR_EDITS)
        messages = []
        for number, (reply, observation) in enumerate(kept, 1):
            images = last[-1].observations_images if number == len(kept) else None
            messages += [_message("assistant", reply), _message("user", observation, images)]
        return messages


def note_told_error(step: ActionStep, line: str) -> None:
    """Mark that the step's observations end with a report of its error, of which `line` is the gist."""
    text, kind = step.observations or "", line.partition(":")[0]
    setattr(step, _TOLD, _Told(kind, text.removeprefix(before_report(text, line)).rstrip(), str(step.error)))


def before_report(observation: str, line: str) -> str:
    start = observation.find(TRACEBACK) if TRACEBACK in observation else observation.rfind(line.partition(":")[0])
    return observation[:start] if start >= 0 else observation


def observation_of(step: ActionStep) -> str:
    """The error is told once. If a callback has changed or cleared it, the traceback gives way to its version."""
    text, error, told = step.observations or "", step.error, getattr(step, _TOLD, None)
    said = None if error is None else str(error)
    if told is not None:
        if said == told.message:
            said = str(getattr(error, "message", said))
        if said != told.message:
            text = text.replace(told.report, "").rstrip()
        elif told.kind in text:
            return text
    if said is None:
        return text or "(no output)"
    return f"{text}\n{'' if isinstance(error, AgentParsingError) else 'Error: '}{said}".lstrip()


def _entry(step: Any) -> HistoryEntry:
    return HistoryEntry(step.model_output, observation_of(step))


def _is_plain_action(step: object) -> bool:
    return type(step) is ActionStep and isinstance(step.model_output, str)


def _error_of(step: ActionStep) -> tuple[object, ...]:
    error = step.error
    return (error, getattr(error, "args", None), getattr(error, "message", None))


def _content(step: Any) -> object:
    if type(step) is ActionStep:
        return (
            id(step),
            step.model_output,
            step.observations,
            *_error_of(step),
            *map(id, step.observations_images or ()),
        )
    if type(step) is TaskStep:
        return id(step), step.task, *map(id, step.task_images or ())
    return id(step), step.plan if type(step) is PlanningStep else step.to_messages()


def _messages(step: Any, openings: dict[str, str]) -> list[Message]:
    if _is_plain_action(step):
        reply = step.model_output.strip() or "(empty reply)"
        return [_message("assistant", reply), _message("user", observation_of(step), step.observations_images)]
    if type(step) is ActionStep and isinstance(step.error, AgentMaxStepsError):  # smolagents would ask for a retry.
        return [_message("user", f"You ran out of steps, and this answer was given: {step.action_output}")]
    if type(step) is TaskStep:
        return [_message("user", openings.get(step.task) or f"Task: {step.task}", step.task_images)]
    return [from_chat_message(given) for given in step.to_messages()]


def _message(role: str, text: str, images: Sequence[Any] | None = None) -> Message:
    made = message(role, text)
    made.native = chat_message(role, made["content"])
    made.native.content += [{"type": "image", "image": image} for image in images or ()]
    return made


def _images(shown: Message) -> list[Any]:
    content = shown.native.content
    return [part["image"] for part in content if "image" in part] if isinstance(content, list) else []


def _size(shown: Message) -> int:
    return size_of(shown["content"]) + _IMAGE_SIZE * len(_images(shown))


def _with_note(messages: list[Message], note: Message) -> list[Message]:
    if not messages or messages[-1]["role"] != note["role"]:
        return [*messages, _message(note["role"], note["content"])]
    *earlier, last = messages
    return [*earlier, _message(last["role"], f"{last['content']}\n\n{note['content']}", _images(last))]
