"""What the journal itself asks a person, when it cannot tell whether something has already happened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..exceptions import JournalError
from ..protocol.preview import brief

if TYPE_CHECKING:
    from .journal import Journal

RETRY, FAIL, RESULT = "retry", "fail", "result"


def about_call(name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], where: str) -> dict[str, Any]:
    arguments = [*(brief(value, 200) for value in args), *(f"{key}={brief(kwargs[key], 200)}" for key in kwargs)]
    call = f"{name}({', '.join(arguments)})"
    return {
        "type": "jaz.unfinished_call",
        "tool": name,
        "call": call,
        "step": where,
        "message": (
            f"{call} was started in {where}, and its end was not recorded. It may or may not have taken effect. Answer "
            f'"{RETRY}" to make the call again, {{"{RESULT}": value}} to go on as if it had returned that, or '
            f'"{FAIL}" to go on as if it had raised an error.'
        ),
    }


def is_decision(answer: object) -> bool:
    return (
        list(answer) == [RESULT] if isinstance(answer, Mapping) else isinstance(answer, str) and answer in (RETRY, FAIL)
    )


def refuse(journal: Journal, question: str, expected: str) -> BaseException:
    """The question stays open."""
    journal.add("refused", question)
    answer = brief(journal.answer(question), 100)
    return journal.stop(JournalError(f"{answer} does not answer the question. Resume again with {expected}."))


def ask_about_step(journal: Journal, key: str, question: str, where: str, action: str) -> BaseException:
    if not journal.has_answer(question):
        message = (
            f"To bring its variables back, {where} has to be run again, and it would {action} again. Answer "
            f'"{RETRY}" to allow that for this step, now and on later resumes, or "{FAIL}" to stop.'
        )
        value = {"type": "jaz.repeated_step", "step": where, "action": action, "message": message}
        journal.add("repeat", key, question)
        return journal.stop(journal.keeper.pause(question, journal.keeper.text_question(value)), key)
    if not (isinstance(answer := journal.answer(question), str) and answer == FAIL):
        return refuse(journal, question, f'"{RETRY}" or "{FAIL}"')
    journal.add("refused", question)  # So that whoever resumes the thread next can still allow it.
    return journal.stop(JournalError(f"The run was stopped, because {where} would {action} again."))
