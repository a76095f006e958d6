"""One action step: the core's query and execution, told in smolagents' terms."""

from __future__ import annotations

import ast
import re
from collections.abc import Generator
from contextlib import closing, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.live import Live
from rich.markdown import Markdown
from rich.text import Text
from smolagents import ChatMessage, LogLevel, MessageRole
from smolagents.agents import ActionOutput
from smolagents.local_python_executor import fix_final_answer_code
from smolagents.memory import ActionStep, ToolCall
from smolagents.models import CODEAGENT_RESPONSE_FORMAT
from smolagents.utils import AgentExecutionError, AgentGenerationError, AgentParsingError, sanitize_for_rich

from jaz_adapters.attempt import read_reply
from jaz_adapters.exceptions import ForbiddenImportError, JazException
from jaz_adapters.fatal import is_fatal
from jaz_adapters.invocation import FinishedStep
from jaz_adapters.llm import LLMResponse
from jaz_adapters.protocol import Reply
from jaz_adapters.query import Query
from jaz_adapters.repl import Continued, Returned
from jaz_adapters.repl.base import TailCall
from jaz_adapters.repl.report import one_line
from jaz_adapters.syntax import parse

from .chat import shown_answer
from .console import logs
from .llm import SmolLLM, chat_messages, model_of, reply_of
from .results import printable, with_originals
from .streams import ReplyStream
from .transcript import SentMessages, before_report, note_told_error

if TYPE_CHECKING:
    from .agent import JazAgent
    from .tree import Turn

_FAILED_LINE = re.compile(r"^Traceback \(most recent call last\):\n  line \d+: (.*)", re.MULTILINE)
_IMPORT_ADVICE = "To allow that import, name it in the agent's `additional_authorized_imports`."
_ANSWER_SHARE = 0.1


def take_step(agent: JazAgent, turn: Turn, memory_step: ActionStep) -> Generator[Any, None, None]:
    invocation, step = turn.invocation, memory_step
    invocation.finished, invocation.result = False, None  # A final-answer check may have refused the last one.
    turn.catch_up()
    response = yield from _ask(agent, turn, step)
    reply = read_reply(invocation.config.protocol, response)
    if reply.code:
        step.code_action = reply.code
        call = ToolCall(name="python_interpreter", arguments=reply.code, id=f"call_{len(agent.memory.steps)}")
        yield call
        step.tool_calls = [call]
        if logs(agent.logger, LogLevel.INFO):
            agent.logger.log_code(title="Running:", content=sanitize_for_rich(reply.code))
    before = len(invocation.log)
    try:
        outcome = (yield from _execute(agent, turn, response, reply)).outcome
    except Exception as error:
        if len(invocation.log) > before:
            _record(agent, turn, step, error)
        if turn.is_run and step.error and invocation.run.error is None:
            raise step.error from error  # A `raise` in a REPL of the user's, which lets it end an invoke.
        invocation.run.abort(error)  # smolagents' loop would carry on after an AgentError.
        raise
    _record(agent, turn, step, outcome.error if isinstance(outcome, Continued) else None)
    if step.error is not None:
        raise step.error
    if isinstance(outcome, Returned):
        step.action_output = invocation.result = with_originals(outcome.value) if turn.is_run else outcome.value
        shown = shown_answer(outcome.value, invocation.view.window.room(_ANSWER_SHARE))
        printed = invocation.log[-1].repl_output.strip()
        step.observations = f"{(step.observations or '').rstrip() if printed else ''}\nReturned: {shown}".lstrip()
        # smolagents prints and wraps what it is given, and a child's value goes to its parent by another way.
        yield ActionOutput(printable(step.action_output) if turn.is_run else shown, is_final_answer=True)
    else:
        if turn.is_run and isinstance(outcome, TailCall):
            turn.before_tail_call(step, outcome.request)
        step.action_output = outcome.echoed if isinstance(outcome, Continued) else None
        yield ActionOutput(step.action_output, is_final_answer=False)


def _ask(agent: JazAgent, turn: Turn, step: ActionStep) -> Generator[Any, None, LLMResponse]:
    invocation, transcript = turn.invocation, turn.chat.transcript
    transcript.memory = agent.memory
    transcript.refresh()
    while True:
        from_model: Exception | None = None
        try:
            with invocation.query() as query:
                agent.python_executor.follow(invocation.session, is_run=turn.is_run)
                try:
                    yield from _generate(agent, turn, step, query)
                except Exception as error:
                    from_model = None if isinstance(error, JazException) or is_fatal(error) else error
                    raise
        except Exception as error:
            if turn.is_run and error is from_model:
                raise AgentGenerationError(f"The model call failed:\n{error}", agent.logger) from error
            invocation.run.abort(error)
            raise
        if query.response is not None:
            turn.chat.last_request = transcript.size, query.response.prompt_tokens
            if logs(agent.logger, LogLevel.DEBUG):
                text = sanitize_for_rich(query.response.content)
                agent.logger.log_markdown(text, title="The model's reply:", level=LogLevel.DEBUG)
            return query.response


def _generate(agent: JazAgent, turn: Turn, step: ActionStep, query: Query) -> Generator[Any, None, None]:
    llm, transcript, extra = turn.invocation.config.llm, turn.chat.transcript, chat_messages(query.extra)
    is_rewritten = agent.writes_its_own_messages()
    sent: Any = SentMessages(transcript.chat_messages, extra)
    if is_rewritten:
        sent = agent.write_memory_to_messages() + extra
    if query.response is not None:
        reply = ChatMessage(MessageRole.ASSISTANT, query.response.content)
    elif isinstance(llm, SmolLLM) or is_rewritten or transcript.repeats_a_role:
        model = model_of(llm)
        reply = yield from _call_model(agent, turn, model, sent.copy())
        query.response = (llm if isinstance(llm, SmolLLM) else SmolLLM(model)).response(reply)
    else:
        query.ask()
        assert query.response is not None
        reply = reply_of(query.response)
    step.model_input_messages, step.model_output_message = sent, reply
    step.model_output, step.token_usage = query.response.content, reply.token_usage


def _call_model(agent: JazAgent, turn: Turn, model: Any, sent: list[ChatMessage]) -> Generator[Any, None, ChatMessage]:
    protocol = turn.tree.protocol
    options: dict[str, Any] = {"stop_sequences": protocol.stop_sequences}
    if protocol.is_structured:
        options["response_format"] = CODEAGENT_RESPONSE_FORMAT
    reply: ChatMessage
    if agent.stream_outputs and hasattr(model, "generate_stream"):
        reply = yield from _stream(agent, turn, ReplyStream(model, sent, **options))
    else:
        reply = model.generate(sent, **options)
    if isinstance(reply.content, str):
        reply.content = protocol.closed(reply.content)
    return reply


def _stream(agent: JazAgent, turn: Turn, stream: ReplyStream) -> Generator[Any, None, ChatMessage]:
    display: Any = nullcontext()
    if turn.is_run and agent.logger.level >= LogLevel.INFO:
        display = Live(
            get_renderable=lambda: Markdown(sanitize_for_rich("".join(one.content or "" for one in stream.deltas))),
            console=agent.logger.console,
            vertical_overflow="visible",
            redirect_stdout=False,
            redirect_stderr=False,
        )
    with display, closing(stream.read()) as deltas:
        for delta in deltas:
            turn.branch.report(delta)
            yield delta
            turn.invocation.run.check()
    return stream.reply()


def _execute(agent: JazAgent, turn: Turn, response: LLMResponse, reply: Reply) -> Generator[Any, None, FinishedStep]:
    execute = partial(turn.invocation.step, response, reply._replace(code=_as_smolagents_runs_it(agent, reply.code)))
    relay = turn.branch.relay
    if relay is None or not turn.branch.owns_stream:
        return execute()
    try:
        if any(name in reply.code for name in ("invoke", *agent.managed_agents)):
            finished = yield from relay.serve(execute, turn.invocation.run)
        else:
            finished = execute()
    except Exception:
        yield from relay.backlog()
        raise
    yield from relay.backlog()
    return finished


def _as_smolagents_runs_it(agent: JazAgent, code: str) -> str:
    """Two habits that its interpreter allows: naming a variable `final_answer`, and not printing a member's report."""
    if not re.search(r"\bfinal_answer\s*=", code) and not any(name in code for name in agent.managed_agents):
        return code
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        tree = parse(code)
        if any(getattr(n, "id", "") == "final_answer" and isinstance(n.ctx, ast.Store) for n in ast.walk(tree)):  # type: ignore[attr-defined]
            return str(fix_final_answer_code(code))
        match tree.body[-1:]:
            case [ast.Assign([ast.Name(report)], ast.Call(ast.Name(member)))] if member in agent.managed_agents:
                return f"{code}\nprint({report})"
    return code


def _record(agent: JazAgent, turn: Turn, step: ActionStep, error: BaseException | None) -> None:
    step.model_output, observation = turn.chat.transcript.last_step
    if not step.code_action:
        step.error = AgentParsingError(observation, agent.logger)
        return
    step.observations = observation
    printed = observation if error is None else before_report(observation, one_line(error))  # An error logs itself.
    if printed and turn.invocation.log[-1].repl_output and logs(agent.logger, LogLevel.INFO):
        agent.logger.log(Text(sanitize_for_rich(printed.rstrip())))
    if error is None:
        return
    # In smolagents' own words, which applications match on.
    where = "".join(f" at line '{line}'" for line in _FAILED_LINE.findall(observation)[-1:])
    step.error = AgentExecutionError(f"Code execution failed{where} due to: {one_line(error)}", agent.logger)
    note_told_error(step, one_line(error))
    if isinstance(error, ForbiddenImportError):
        agent.logger.log(Text(_IMPORT_ADVICE, style="bold red"))
