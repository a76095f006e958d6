"""The system prompt and the form of replies: the core's own, fitted to an agent's templates and settings."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from smolagents import CodeAgent, FinalAnswerTool

from jaz_adapters.protocol import Abilities, CodeOnlyProtocol, Reply, prompt
from jaz_adapters.protocol.parse import parse_reply
from jaz_adapters.protocol.preview import describe, is_callable_input

from .executor import JazExecutor
from .internals import is_structured
from .llm import NO_STOP
from .tools import as_tool

PLACEHOLDER = "[[jaz_prompt]]"
"""Where a template wants the short prompt. A template without it gets a section at its end."""

SHORT_TEMPLATE = PLACEHOLDER + "{% if custom_instructions %}\n\n{{ custom_instructions }}{% endif %}"

_USUAL_TAGS = ("<code>", "</code>")
_SECTION = """\
More that your code can do:
- A top-level `return value` ends the task, as `final_answer` does.
- The inputs are already variables. Use them by name; never retype their contents."""
_AS_JSON = 'In place of a code block, reply with one JSON object: {"thought": "your reasoning", "code": "your Python"}.'
_OWN_FINAL_ANSWER = "Give your answer by calling this tool, not with `return`:"
_PLAIN_FINAL_ANSWER = "`final_answer(value)` does the same as `return value`."


@cache
def _stock_templates(structured: bool) -> dict[str, Any]:
    name = "structured_code_agent.yaml" if structured else "code_agent.yaml"
    templates: dict[str, Any] = yaml.safe_load(files("smolagents.prompts").joinpath(name).read_text(encoding="utf-8"))
    return templates


def default_templates(structured: bool) -> Any:
    """smolagents' prompts for planning, reports and the last-resort answer, with our system prompt."""
    return copy.deepcopy(_stock_templates(structured)) | {"system_prompt": SHORT_TEMPLATE}


def is_stock_prompt(template: object, *, structured: bool) -> bool:
    return bool(template == _stock_templates(structured)["system_prompt"])


class AgentProtocol(CodeOnlyProtocol):
    """`frame` is the agent's system prompt. Each invoke gets it with the JAZ part written for its own abilities."""

    def __init__(self, agent: CodeAgent, tools: Mapping[str, object], executor: JazExecutor) -> None:
        super().__init__(code_tags=agent.code_block_tags)
        self.max_output_length = executor.max_print_outputs_length or self.max_output_length
        self.is_structured = is_structured(agent)
        self.is_short = PLACEHOLDER in agent.prompt_templates["system_prompt"]
        self.frame = ""
        self._tools = tools
        self._final_answer = agent.tools.get("final_answer")
        self._usual_part = self._part(Abilities(executor.repl.describe(), can_delegate=True, has_history=True), tools)

    def for_children(self) -> AgentProtocol:
        """A custom `final_answer` tool is for the user's answer alone."""
        twin = copy.copy(self)
        twin._final_answer = None
        return twin

    def fill(self, rendered: str) -> str:
        """The agent's system prompt, from its rendered template."""
        if self.is_short:
            return rendered.replace(PLACEHOLDER, self._usual_part)
        return f"{rendered}\n\n{self._usual_part}"

    @property
    def stop_sequences(self) -> list[str]:
        """smolagents' prompt teaches a model to invent the observation. Its own stop strings would cut real code."""
        return [NO_STOP if self.is_short or self.is_structured else f"{self.code_tags[1]}\nObservation:"]

    def system_prompt(self, abilities: Abilities, scope: Mapping[str, object]) -> str:
        part = self._part(abilities, scope)
        if self._usual_part in self.frame:
            return self.frame.replace(self._usual_part, part)
        return f"{self.frame}\n\n{part}"

    def _part(self, abilities: Abilities, scope: Mapping[str, object]) -> str:
        if not self.is_short:
            rules = [_SECTION, prompt.HISTORY * abilities.has_history, prompt.DELEGATION * abilities.can_delegate]
            unlisted = sorted(name for name in scope if name not in self._tools and is_callable_input(scope[name]))
            return "\n".join([*filter(None, rules), *(describe(name, scope[name], 0) for name in unlisted)])
        parts = [super().system_prompt(abilities, scope)]
        if self._may_return:
            parts.append(_PLAIN_FINAL_ANSWER)
        else:
            tool = as_tool("final_answer", self._final_answer)
            parts.append(f"{_OWN_FINAL_ANSWER}\n{describe(tool.name, tool, 0)}")
        if self.is_structured:
            parts.append(_AS_JSON)
        elif self.code_tags != _USUAL_TAGS and "```" not in self.code_tags[0]:
            parts.append("In place of the ``` marks, put your code between {} and {}.".format(*self.code_tags))
        return "\n\n".join(parts)

    @property
    def _may_return(self) -> bool:
        return self._final_answer is None or _is_plain(self._final_answer)

    def cue(self, output: str) -> str:
        return super().cue(output) if self._may_return else ""

    def parse(self, reply: str) -> Reply:
        if self.is_structured:
            with suppress(ValueError, TypeError, KeyError):
                code = json.loads(reply)["code"]
                reply = code if isinstance(code, str) else ""
        return parse_reply(reply, self._tags_in(reply))

    def closed(self, reply: str) -> str:
        """The reply with the closing tag that a stop sequence took off."""
        opening, closing = self.code_tags
        _, opened, code = reply.partition(opening)
        return reply + closing if opened and closing not in code and not self.is_structured else reply

    def _tags_in(self, reply: str) -> tuple[str, str]:
        """To smolagents the tags are regular expressions."""
        opening, closing = self.code_tags
        if self.code_tags != _USUAL_TAGS and opening not in reply:
            with suppress(re.error):
                if (start := re.search(opening, reply)) and start[0]:
                    end = re.search(closing, reply[start.end() :])
                    return start[0], (end and end[0]) or closing
        return opening, closing


def _is_plain(tool: object) -> bool:
    """By name, because an agent that was saved and loaded has a copy of the class."""
    return type(tool).__name__ == "FinalAnswerTool" and getattr(tool, "inputs", None) == FinalAnswerTool.inputs
