"""An agent's place in the tree of invokes. It rides along as a hook, so whatever runs below can find it."""

from __future__ import annotations

import copy
import threading
from collections.abc import Collection

from smolagents import MultiStepAgent
from smolagents.memory import ActionStep, PlanningStep
from smolagents.models import ChatMessageStreamDelta

from jaz_adapters.context import Context
from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import InvokeEnter, LLMQueryExit

from .relay import Relay

# smolagents' own monitor counts these, from the agent's action steps.
_IN_ACTION_STEPS = ("step", "final_answer", "managed_agent")

_counting = threading.Lock()


class StepNumber(int):
    """The number of a child's step. It prints as its place in the tree: 2.1 is the first step under step 2."""

    label: str

    def __str__(self) -> str:
        return self.label


class Branch(Hook):
    """Adds the tokens of everything below an agent to its monitor, and sends its steps up to the root's stream."""

    covers_descendants = True

    def __init__(
        self, agent: MultiStepAgent, context: Context, tools: Collection[str] = (), relay: Relay | None = None
    ) -> None:
        above = branch_of(context)
        self.agent = agent
        self.tools = tools
        """The names that the agent put in scope."""
        self.owns_stream = relay is not None
        self.relay: Relay | None = relay or (above.relay if above else None)
        self.usage_is_known = True
        self.place: str = f"{above.place}{above.agent.step_number}." if above and not relay else ""
        self._chain_id: str | None = None

    def on_invoke_enter(self, event: InvokeEnter) -> None:
        self._chain_id = self._chain_id or event.call.chain_id

    def on_llm_query_exit(self, event: LLMQueryExit) -> None:
        response = event.response
        if response is None or not event.sent:
            return
        if response.prompt_tokens is None:
            self.usage_is_known = False
        elif event.call.chain_id != self._chain_id or event.enter.purpose not in _IN_ACTION_STEPS:
            count_tokens(self.agent, response.prompt_tokens, response.completion_tokens or 0)

    def report(self, step: object) -> None:
        if self.relay is None or self.owns_stream:
            return
        step = copy.copy(step)  # The one in the agent's memory stays as it is.
        if isinstance(step, ActionStep):  # A consumer may take any `is_final_answer` for the end of the run.
            number = StepNumber(step.step_number)
            number.label = f"{self.place}{step.step_number}"
            step.step_number, step.is_final_answer = number, False
        # Tokens of parallel children would be mixed up beyond reading.
        is_in_order = isinstance(step, ChatMessageStreamDelta) and self.relay.is_worker
        if is_in_order or isinstance(step, ActionStep | PlanningStep):
            vars(step).update(agent=self.agent, depth=self.place.count(".") + 1)
            self.relay.post(step)


def branch_of(context: Context) -> Branch | None:
    return next((hook for hook in reversed(context.hooks) if isinstance(hook, Branch)), None)


def count_tokens(agent: MultiStepAgent, input_tokens: int, output_tokens: int) -> None:
    with _counting:
        agent.monitor.total_input_token_count += input_tokens
        agent.monitor.total_output_token_count += output_tokens
