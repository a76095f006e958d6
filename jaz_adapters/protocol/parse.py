"""Finding the code in a reply."""

from __future__ import annotations

import keyword
import re
import textwrap
from itertools import islice

from .. import syntax
from .base import Reply

_THINKING = re.compile(r"\s*<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)
_STATEMENT = re.compile(
    r"\s*(?:[#@]|(?:import|from|def|class|return|raise|assert|del|async|await)\b|(?:for|while|if|with|try|match)\b.*:"
    r"|[A-Za-z_][\w.]*(?:[(\[]|(?:\s*,\s*\w+)*\s*(?:[-+*/|]|:[\w\[\], |.]+)?=))"
)
_FENCE = re.compile(r"(`{3,})[ \t]*([\w+-]*)[ \t]*\n")
_GUESSED_OUTPUT = re.compile(r"\n(?:Output|Observation|It printed):")
_PYTHON = frozenset({"python", "python3", "py", "repl", "ipython", "tool_code"})
# Each try parses the code again, so a reply full of fences must not get one for each.
_MOST_TRIES = 100

Block = tuple[int, int, str]
"""Where a block's opening starts, where its code starts, and the text that closes it."""


def parse_reply(reply: str, tags: tuple[str, str]) -> Reply:
    text = reply.replace("\r\n", "\n")
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    if not any(map(text.__contains__, ("```", "</think>", *tags))):
        return Reply(_after_prose(text))
    if _is_python(text):
        return Reply(_tidy(text))
    # Some servers drop the opening tag of the reasoning.
    thought, ended, rest = text.partition("</think>")
    if ended and not _is_inside_string(thought):
        return parse_reply(rest, tags)
    bare = text.rstrip().removesuffix(tags[1]).removesuffix("```")
    if _is_python(bare):
        return Reply(_tidy(bare))
    block = _first_block(text, tags)
    if block is None:
        # What is fenced as another language, or as plain text, is not there to be run.
        quoted = _FENCE.search(text)
        return Reply(_after_prose(bare) if not quoted or _is_inside_string(text[: quoted.start()]) else "")
    opening, start, closing = block
    if _is_inside_string(text[:opening]):
        return Reply(_after_prose(text))
    code, rest = _close(text[start:], closing)
    if _FENCE.match(code.lstrip()):
        return parse_reply(code, tags)
    more = _first_block(rest, tags) is not None
    return Reply(_tidy(code), "Only the first code block of your reply was run." if more else "")


def _first_block(text: str, tags: tuple[str, str]) -> Block | None:
    """Prefer a block that starts a line to one inside a sentence, and a labelled fence to a bare one."""
    labelled: list[Block] = [(tag.start(), tag.end(), tags[1]) for tag in re.finditer(re.escape(tags[0]), text)]
    unlabelled: list[Block] = []
    inside = False
    for fence in _FENCE.finditer(text):
        block = (fence.start(), fence.end(), fence[1])
        if fence[2].lower() in _PYTHON:
            labelled.append(block)
        elif not fence[2] and not inside:
            unlabelled.append(block)
        inside = bool(fence[2]) or not inside
    labelled += [(inline.start(), inline.end(), "```") for inline in re.finditer(r"```py(?:thon)? (?=\S)", text)]

    def rank(block: Block) -> tuple[bool, int, int]:
        opening, start, _ = block
        on_its_own = (
            not text[max(0, opening - 8) : opening].rpartition("\n")[2].strip() or "\n" in text[start - 1 : start + 1]
        )
        return not on_its_own, opening, -start

    return min(labelled or unlabelled, key=rank, default=None)


def _close(text: str, closing: str) -> tuple[str, str]:
    """Split at the first closing mark that leaves whole Python, so that one in a string or a comment stays there."""
    code, _, rest = text.partition(closing)
    if code.endswith("\n") and not rest.strip():
        return code, rest
    marks = [match.start() for match in islice(re.finditer(re.escape(closing), text), _MOST_TRIES)]
    ends = sorted(
        [*marks, len(text)], key=lambda end: end < len(text) and "#" in text[text.rfind("\n", 0, end) + 1 : end]
    )
    end = next((end for end in ends if _is_python(text[:end])), ends[0])
    return text[:end], text[end + len(closing) :]


def _after_prose(text: str) -> str:
    return _before_guessed_output(_from_first_statement(text))


def _before_guessed_output(code: str) -> str:
    """With no fence to close, a model may go on to write what it thinks the code will print."""
    guess = _GUESSED_OUTPUT.search(code)
    if guess and not _is_python(code) and _is_python(code[: guess.start()]):
        return _tidy(code[: guess.start()])
    return code


def _from_first_statement(text: str) -> str:
    if _STATEMENT.match(text) or _is_python(text):
        return _tidy(text)
    lines = text.split("\n")
    first = next((number for number, line in enumerate(lines) if _STATEMENT.match(line)), None)
    if first is None:
        return ""
    # A line of broken code is no prose: running what follows without it would do the wrong thing.
    return _tidy(text if any(map(_may_be_code, lines[:first])) else "\n".join(lines[first:]))


def _may_be_code(line: str) -> bool:
    words = line.split()
    if not words:
        return False
    is_sentence = words[0][0].isupper() and words[-1].endswith((".", ":", "!", "?"))
    return not is_sentence and (keyword.iskeyword(words[0].rstrip(":").lower()) or any(mark in line for mark in "=(["))


def _is_inside_string(before: str) -> bool:
    if not any(map(_STATEMENT.match, before.split("\n")[-_MOST_TRIES:])):
        return False
    line = before.rpartition("\n")[2]
    in_short_string = bool(_STATEMENT.match(line)) and any(line.count(quote) % 2 for quote in "'\"")
    return in_short_string or any(before.count(quote) % 2 for quote in ('"""', "'''"))


def _tidy(code: str) -> str:
    code = code.strip("\n")
    if code[:1] in (" ", "\t"):
        code = textwrap.dedent(code)
    return code.strip()


def _is_python(text: str) -> bool:
    if text.startswith(("`", "<")):  # Most replies do, and a parse costs as much as running the step.
        return False
    try:
        syntax.parse(_tidy(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
