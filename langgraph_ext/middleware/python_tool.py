"""The `python` tool of one agent.

Annotations are not postponed here, because LangChain would compile the tool's again at each call.
"""

import textwrap
from collections.abc import Mapping
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command
from pydantic import BaseModel, Field

from jaz_adapters import ConfigOverride, get_config
from jaz_adapters.aio import on_own_thread
from jaz_adapters.context import Context, current
from jaz_adapters.exceptions import DivergenceError, JournalError
from jaz_adapters.hooks import RecursionLimit
from jaz_adapters.protocol.preview import describe

from ..durable import journal_name, journalled
from ..private import send
from ..tools import adapt_tool
from .agent import Agent
from .changes import Changes
from .gate import Gate
from .rebuilding import link, rebuild
from .recent import Recent
from .repl import Repl, Result, Step
from .state import MEMORY, live_of, memory_of, new_ticket, step_of
from .steps import PYTHON, first_in_view
from .turn import TurnHooks

MOST_LIVE_REPLS = 64
"""Those of other threads are rebuilt when they are next needed."""

_ABOUT = """\
Run Python in a REPL, and see what it prints. Variables last for the whole conversation. {repl}
These are already defined:
- task: the user's latest message.
- messages: the whole conversation, with what has left your context and tool results in full. Each has .type and .text.
- __history__: your steps that are in view, with their tool calls and results. prev_history: the steps before those.
To recall anything: print(messages.search("word")). The two histories have .search too."""
_DELEGATION = """\
- invoke(task="...", name=value): a fresh helper works on the task and returns its answer. It sees only what you \
pass. invoke_all([dict(task=...), ...]) runs many at once."""
_TOOLS = "- These tools, as functions that return their values. Helpers have them too. No other tool is defined here."
_LOST = "[Earlier variables could not be restored, so this ran in an empty REPL. {reason}]\n"


# An inferred schema would have `runtime` too, and LangChain would then dump the whole thread to check each call.
class _Arguments(BaseModel):
    code: str = Field(description="The Python to run.")


class _Direct(StructuredTool):
    """It skips the search of its functions' signatures for a config and callbacks, which they do not take."""

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        assert self.func is not None
        return self.func(*args, **kwargs)

    async def _arun(self, *args: Any, **kwargs: Any) -> Any:
        assert self.coroutine is not None
        return await self.coroutine(*args, **kwargs)


class PythonTool:
    def __init__(
        self, agent: Agent, hooks: TurnHooks, for_children: ConfigOverride, failures: Recent[Exception]
    ) -> None:
        self._agent = agent
        self._hooks = hooks
        self._for_children = for_children
        self._failures = failures
        self._repls: Recent[Repl] = Recent(MOST_LIVE_REPLS)

    def as_tool(self) -> BaseTool:
        def python(code: str, runtime: ToolRuntime[Any, Any]) -> Command[Any]:
            return self._call(code, runtime)

        async def apython(code: str, runtime: ToolRuntime[Any, Any]) -> Command[Any]:
            return await on_own_thread(lambda: self._call(code, runtime))

        return _Direct.from_function(
            python, apython, name=PYTHON, description=self._description(), args_schema=_Arguments
        )

    def _description(self) -> str:
        lines = [_ABOUT.format(repl=get_config().repl.describe())]
        if not any(isinstance(hook, RecursionLimit) and hook.max_depth == 1 for hook in self._hooks.hooks):
            lines.append(_DELEGATION)
        lines += [_TOOLS] if self._agent.lent else []
        for name, tool in self._agent.lent.items():
            adapted = adapt_tool(name, tool)
            is_known = name == tool.name and name in self._agent.own  # Then the model has its description already.
            lines.append(
                textwrap.indent(f"def {name}{adapted.signature}" if is_known else describe(name, adapted, 0), "  ")
            )
        return "\n".join(lines)

    def _call(self, code: str, runtime: ToolRuntime[Any, Any]) -> Command[Any]:
        name, step = journal_name(), step_of(memory_of(runtime.state))
        try:
            # A middleware may retry a tool that raised. Only a journal can keep that from repeating what the code did.
            if (failure := self._failures.take(step)) is not None and name is None:
                raise failure
            return self._run(code, runtime, name)
        except Exception as error:
            if not isinstance(error, GraphBubbleUp):
                self._failures.put(step, error)
            raise

    def _run(self, code: str, runtime: ToolRuntime[Any, Any], name: str | None) -> Command[Any]:
        memory, messages = memory_of(runtime.state), runtime.state["messages"]
        thread_id = runtime.config.get("configurable", {}).get("thread_id")
        with self._hooks.carried(runtime.state, {}) as (context, turn):
            context = context._replace(overrides={**context.overrides, **self._for_children.changes})
            step = Step(code, max(turn["steps"] - 1, 0), messages, first_in_view(memory.get("cut"), messages))
            previous, notice = memory.get("last_step"), ""
            if name is None:
                live = live_of(runtime.state)
                repl = live.repl = live.repl or Repl(self._agent)
            else:
                try:
                    repl = self._repls.take((thread_id, previous)) or self._rebuilt(previous, step, context)
                except (DivergenceError, JournalError) as error:
                    repl, previous, notice = Repl(self._agent), None, _LOST.format(reason=error)
            with journalled(name, compare_inputs=False) as journal:
                gate = Gate(self._agent, runtime.state, runtime.config, Changes(journal, memory.get("ticket")))
                if journal is not None:
                    link(journal, previous, step, repl)
                result = repl.run_behind(gate, step, context._replace(lane=current().lane), self._hooks.hooks)
        changes: dict[str, Any] = {"turn": turn, "ending": gate.ending, "ticket": new_ticket()}
        if gate.error is not None:  # The REPL holds half a step, so it is not kept.
            self._failures.put(step_of(memory), gate.error)
        elif name is not None:
            changes["last_step"] = last = name if result.was_run else previous
            self._repls.put((thread_id, last), repl)
        return self._command(result._replace(output=notice + result.output), gate, changes, runtime)

    def _rebuilt(self, last: str | None, step: Step, context: Context) -> Repl:
        repl = Repl(self._agent)
        if last is not None:
            rebuild(repl, last, step.messages, context, self._hooks.hooks)
        return repl

    def _command(
        self, result: Result, gate: Gate, changes: Mapping[str, Any], runtime: ToolRuntime[Any, Any]
    ) -> Command[Any]:
        text = "\n".join([result.output, *gate.remarks]) if gate.remarks else result.output
        answer = ToolMessage(
            text if text.strip() else "(no output)",
            tool_call_id=runtime.tool_call_id,
            name=PYTHON,
            status="error" if result.has_failed else "success",
        )
        update: dict[str, Any] = {"messages": [answer], MEMORY: changes}
        for key, value in gate.draft.writes:
            if key == "messages":
                update[key] += value
            elif gate.draft.has_reducer(key):
                send(runtime.config, [(key, value)])
            else:
                update[key] = value
        return Command(update=update)
