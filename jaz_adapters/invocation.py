"""One invoke and the chain of its tail calls, as a state machine that never calls a model itself.

A driver enters it, then alternates `query` and `step` until it is `finished`. Invariants:
- Each finished step is appended to `history` and `log` exactly once, before any hook hears of its end.
- A hand-over happens only at the start of `query`, and changes this object in place, so the stack stays flat.
- Every enter event gets its exit event.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from . import hand_over
from .attempt import execute, read_reply, refuse
from .config import config_with
from .context import CURRENT, RESERVED_NAMES, Driver, Scope, bind_all, using
from .door import Door
from .exceptions import ConfigurationError, JazException
from .fatal import is_fatal
from .history import History, HistoryEntry
from .hooks import ReturnType, effects
from .hooks.defaults import hooks_for
from .hooks.dispatch import Dispatcher
from .hooks.events import Call, InvokeEnter, InvokeExit, REPLExecEnter, REPLExecExit
from .llm import BaseLLM, LLMResponse
from .llm.errors import is_overflow
from .protocol import Abilities, Reply
from .query import Query
from .repl.base import Continued, Outcome, Raised, Returned, Session, TailCall
from .request import Request
from .run import Run
from .tools import Tool
from .transcript import Transcript
from .view import Briefing, Restart, View

_NO_MODEL = (
    'No model is configured. Call jaz_adapters.configure(llm="provider/model") first, '
    "or pass ConfigOverride(llm=...) to invoke."
)
_WITH_ERROR = (Continued, Raised)
_PROMPT_VARIABLES = ("task", "messages", "prev_history", "__history__")


class FinishedStep(NamedTuple):
    entry: HistoryEntry
    observation: str
    outcome: Outcome
    was_run: bool
    """False when the reply held no code, or a hook refused it."""


class Invocation:
    """`driver` runs the children. The keywords are for a host that carries a conversation on from call to call.

    `session` and `history` continue an earlier REPL, and `prompt` is the user's message, which the first entry keeps.
    `step_limit` says that the host's own loop counts the steps (0 if its limit is not known), and `first_step` how many
    it has counted already.
    """

    def __init__(
        self,
        request: Request,
        driver: Driver,
        *,
        transcript: Transcript | None = None,
        session: Session | None = None,
        history: History | None = None,
        prompt: str = "",
        step_limit: int | None = None,
        first_step: int = 0,
    ) -> None:
        context = request.context
        self._parent = parent = context.caller.call if context.caller else None
        self.config = config_with({**context.overrides, **request.overrides})
        llm = self.config.llm or (parent and parent.llm)
        if not llm:
            raise ConfigurationError(_NO_MODEL)
        self._hooks, inherited = hooks_for(context.hooks, request.hooks, step_limit, is_root=parent is None)
        self._context = context._replace(hooks=inherited)
        self.run = Run(context.run, inherited, delegated=request.delegated)
        self._dispatcher = Dispatcher(self._hooks, self.run)
        self._driver = driver
        self._path = request.path
        self._prompt = prompt
        self._iteration = first_step
        self._tail_call: Request | None = None
        self._is_entered = False
        self._hand_over_wanted: bool | None = None
        self.view = View(llm, self.config.protocol, transcript or Transcript())
        self.session = session or self.config.repl.open()
        self._owns_session = session is None
        self.inputs = request.inputs
        self.history = History() if history is None else history
        """The present invoke's `__history__`."""
        self.log = History()
        """Every step of the chain, whatever the model chose to pass on."""
        self.finished = False
        self.result: Any = None

    def __enter__(self) -> Self:
        self.run.check()
        self.session.start()
        try:
            self.view.show(self._begin(None, self.inputs), is_first=True)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and (is_fatal(error) or not isinstance(error, Exception)):
            self.run.abort(error)
        try:
            self._end(error, handed_over=False)
            if error is None:
                self.run.check()
        except BaseException as late:
            error = late
            raise
        finally:
            if isinstance(error, JazException) or (isinstance(error, Exception) and _lacks_history(error)):
                with suppress(AttributeError):
                    error.history = self.log  # type: ignore[attr-defined]
            self.run.close()
            self._let_go(self.session)

    @contextmanager
    def query(self) -> Iterator[Query]:
        """The model call for the next step. If it overflows the window, its response stays None: query again."""
        view, wanted, self._hand_over_wanted = self.view, self._hand_over_wanted, None
        if self._tail_call is not None:
            self._follow_tail_call()
        elif wanted or (wanted is None and view.is_full):
            self._hand_over()
        view.make_ready()
        self._door.begin_step(self._iteration)
        token = CURRENT.set(self._door.context)
        try:
            with Query(self._door, view.transcript, "step") as query:
                size = view.transcript.size
                yield query
        except Exception as error:
            if self.run.error is not None or not is_overflow(error):
                raise
            self._recover_from(error)
        else:
            view.window.answered(size, query.response.prompt_tokens if query.response else None)
        finally:
            CURRENT.reset(token)

    def side_query(self, purpose: str, transcript: Transcript | None = None) -> Query:
        """A model call that the host makes for itself, so that budgets and tracers see it too."""
        self._door.begin_step(self._iteration)
        return Query(self._door, transcript or self.view.transcript, purpose)

    def use_model(self, llm: BaseLLM, for_children: BaseLLM) -> None:
        """Change the models between two steps."""
        door, overrides = self._door, {**self._context.overrides, "llm": for_children}
        self.config = replace(self.config, llm=llm)
        door.call = replace(door.call, llm=llm, config=self.config)
        self._context = self._context._replace(overrides=overrides)
        door.change(overrides=overrides)
        self.view.use_model(llm)

    def change_scope(self, added: Mapping[str, object], removed: Iterable[str]) -> None:
        """Change what is in scope between two steps, for this invoke and all that it starts from now on."""
        added, removed = bind_all(added), set(removed)

        def changed(scope: Scope) -> Scope:
            return Scope({name: value for name, value in scope.values.items() if name not in removed} | added)

        self._context = self._context._replace(scope=changed(self._context.scope))
        self._door.change(scope=self._context.scope)
        if pending := self._tail_call:
            self._tail_call = pending._replace(context=pending.context._replace(scope=changed(pending.context.scope)))
        self.session.unbind(removed)
        self.session.bind(added)

    def step(self, response: LLMResponse, reply: Reply | None = None) -> FinishedStep:
        """Run the reply and record the step. `reply` is from `read_reply`, where the driver has needed it already."""
        door, text, reply = self._door, response.content or "", reply or read_reply(self.config.protocol, response)
        enter = REPLExecEnter(door.call, self._iteration, reply.code)
        token = CURRENT.set(door.context)
        try:
            refused = refuse(reply, enter, door)
            output, outcome = refused or execute(reply, enter, door, self.session)
            error = outcome.error if isinstance(outcome, _WITH_ERROR) else None
            entry = HistoryEntry(text, output, error, self._prompt)
            self._prompt = ""
            self.history.append(entry)
            self.log.append(entry)
            self._iteration += 1
            went_well = isinstance(outcome, Continued) and error is None and not reply.remark
            observation = self.view.add_step(text, output, was_run=bool(reply.code), went_well=went_well)
            exit_ = REPLExecExit(door.call, enter.iteration, enter, enter.code, entry, outcome)
            for effect in door.hooks.send("on_repl_exec_exit", exit_):
                if isinstance(effect, effects.HandOver):
                    self._hand_over_wanted = effect.wanted
        finally:
            CURRENT.reset(token)
        self.run.check()
        if isinstance(outcome, Raised):
            raise outcome.error
        self._tail_call = outcome.request if isinstance(outcome, TailCall) else None
        self.finished, self.result = (True, outcome.value) if isinstance(outcome, Returned) else (False, None)
        return FinishedStep(entry, observation, outcome, refused is None)

    def _begin(self, before: Call | None, to_bind: Mapping[str, Any], *, binds_scope: bool = True) -> Briefing:
        """Start one invoke of the chain."""
        scope = self._context.scope
        call = self._call_after(before)
        self._door = Door(call, self._context, self.run, self._dispatcher, self._driver)
        self._is_entered = True
        with using(self._door.context):
            asked = self._dispatcher.send("on_invoke_enter", InvokeEnter(call))
        self.run.check()
        notes: list[str] = []
        variables: dict[str, Any] = {"prev_history": History()}
        for effect in asked:
            if isinstance(effect, effects.AddInstructions):
                notes.append(effect.text)
            elif isinstance(effect, effects.AddVariables) and binds_scope:
                variables |= bind_all(effect.values)
            elif isinstance(effect, effects.ReplaceInputs):
                self.inputs, to_bind = {**self.inputs, **effect.values}, {**to_bind, **effect.values}
            elif isinstance(effect, effects.WatchWindow):
                self.view.window.watch = effect
        abilities = Abilities(
            self.config.repl.describe(),
            can_delegate=effects.DisableRecursion() not in asked,
            has_history=effects.WithholdPromptAndHistory() not in asked,
        )
        self.session.allow_delegation(abilities.can_delegate)
        self.session.bind(
            {**variables, **(scope.values if binds_scope else {}), **to_bind, "__history__": self.history}
        )
        shown = self.inputs
        if not abilities.has_history:
            self.session.unbind(_PROMPT_VARIABLES)
            shown = {name: value for name, value in shown.items() if name != "prev_history"}
        return Briefing(abilities, scope, shown, notes)

    def _call_after(self, before: Call | None) -> Call:
        parent, invoke_id = self._parent, os.urandom(8).hex()
        return Call(
            invoke_id=invoke_id,
            parent_invoke_id=parent.invoke_id if parent else None,
            chain_id=before.chain_id if before else invoke_id,
            hand_overs=before.hand_overs + 1 if before else 0,
            depth=parent.depth + 1 if parent else 1,
            path=self._path,
            inputs=_as_given(self.inputs),
            scope=_as_given(self._context.scope.values),
            config=self.config,
            llm=self.view.llm,
            state=before.state if before else {},
        )

    def _end(self, error: BaseException | None, *, handed_over: bool) -> None:
        if self._is_entered:
            self._is_entered = False
            value = self.result if error is None else None
            self._dispatcher.send(
                "on_invoke_exit", InvokeExit(self._door.call, self.history, value, error, handed_over)
            )

    def _let_go(self, session: Session) -> None:
        session.release()
        if self._owns_session:
            session.close()

    def _follow_tail_call(self) -> None:
        request, self._tail_call = self._tail_call, None
        assert request is not None
        inputs, last_step = dict(request.inputs), self.history[-1]
        if isinstance(passed := inputs.get("prev_history"), History):
            inputs["prev_history"] = hand_over.with_last_step(
                passed, hand_over.earlier_steps(self.inputs), self.history
            )
        successor = self.session.successor()
        successor.start()  # Before the release, so that what the two share is not torn down in between.
        caller, self.session = self.session, successor
        self._let_go(caller)
        self._end(None, handed_over=True)
        # The result goes to the chain's own caller, so a type that was asked for earlier stands.
        if request.hooks and not any(isinstance(hook, ReturnType) for hook in self._hooks):
            self._hooks += request.hooks
            self._dispatcher = Dispatcher(self._hooks, self.run)
        self._context = self._context._replace(scope=request.context.scope)
        self.inputs, self.history = inputs, History()
        self.view.show(self._begin(self._door.call, inputs)._replace(last_step=last_step))

    def _hand_over(self) -> None:
        """The harness's own tail call. It keeps the session, and so every variable."""
        earlier = hand_over.earlier_steps(self.inputs) + self.history
        self._end(None, handed_over=True)
        self.inputs, self.history = self.inputs | {"prev_history": earlier}, History()
        briefing = self._begin(self._door.call, {"prev_history": earlier}, binds_scope=False)
        known = {*self.inputs, *self._context.scope.values, *RESERVED_NAMES}
        variables = [name for name in self.session.names() if name not in known]
        self.view.show(briefing._replace(restart=Restart(variables, self.log.copy(), earlier)))

    def _recover_from(self, overflow: Exception) -> None:
        view = self.view
        view.window.overflowed(view.transcript.size, overflow)
        if view.transcript.is_fresh:
            view.shrink(overflow)
        else:
            self._hand_over()


def _as_given(values: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType(
        {name: value.original if isinstance(value, Tool) else value for name, value in values.items()}
    )


def _lacks_history(error: Exception) -> bool:
    """An HTTP client's error may have a `history` of its own."""
    return isinstance(getattr(error, "history", None) or History(), History)
