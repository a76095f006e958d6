"""What the host has in place of an object that stays in the worker."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...exceptions import BoundaryError, ReturnTypeError, StepKilledError, StepTimeoutError
from ...hooks.checks import ReturnType
from ...tools import Held
from .lending import Ref, Twins
from .values import checked

if TYPE_CHECKING:
    from .link import Link
    from .service import Way


class Handle(Held):
    """It has copies of the object's public attributes, as they were when it was made."""

    def __init__(self, way: Way, ref: Ref, summary: str, attributes: dict[str, Any], keeps: object = None) -> None:
        vars(self).update({name: value for name, value in attributes.items() if name[:1] != "_"})
        self._way, self._ref, self._summary, self._keeps = way, ref, summary, keeps

    def __jaz_ref_in__(self, link: Link) -> Ref | None:
        return self._ref if self._way.connection.link is link else None

    def __jaz_describe__(self, name: str, room: int) -> str:
        return checked(self._way.ask("describe", self, name, room), str)[: max(room, 10_000) + 1_000]  # type: ignore[no-any-return]

    def __jaz_fingerprint__(self) -> str:
        return checked(self._way.ask("fingerprint", self), str)  # type: ignore[no-any-return]

    def __jaz_write__(self, inputs: dict[str, object]) -> tuple[str, list[str]]:
        text, needs = self._way.ask("write_skills", inputs)
        return checked(text, str), [checked(name, str) for name in needs]

    def __repr__(self) -> str:
        return self._summary

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> str:
        raise BoundaryError(f"{self._summary} lives in an isolated REPL, and cannot be stored.")


class FunctionHandle(Handle):
    """Calling it runs model code in the worker, under the REPL's limits."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._way.ask("call", self, args, kwargs)


class IteratorHandle(Handle):
    """A generator or the like, which runs in the worker."""

    def __iter__(self) -> IteratorHandle:
        return self

    def __next__(self) -> Any:
        return self._way.ask("next", self)


class HeldChecker:
    """Has the worker check a result against a type that only it knows."""

    def __init__(self, checker: Handle, instructions: str, classes: dict[str, Any], results: Twins) -> None:
        self.instructions = instructions
        self.classes = classes
        self._checker = checker
        self._results = results

    def conform(self, value: Any) -> Any:
        twin = self._results.get(id(value))
        way = self._checker._way
        try:
            return way.ask(
                "conform", self._checker, Handle(way, twin[1], "", {}) if twin else value, twins=self._results
            )
        except (StepKilledError, StepTimeoutError, BoundaryError, ImportError) as error:
            raise ReturnTypeError(f"The result could not be checked: {error}") from None


class HeldReturnType(ReturnType[Any], Held):
    def __init__(self, checker: HeldChecker, max_failures: int | None) -> None:
        super().__init__(str, max_failures=max_failures)
        self.type = self._checker = checker  # type: ignore[assignment]
