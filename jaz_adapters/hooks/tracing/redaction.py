"""Keeping keys out of traces and logs. A key is known by where it was found, or else by its shape."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from types import ModuleType

from ...text import cut_notice
from ..events import Call, ToolCallExit

REDACTED = "[redacted]"

_SHORTEST_SECRET = 8
# A preview may have cut a key short before it gets here, so the start of one is enough to know it by.
_TELLING_START = 16
# How far past a cut the text is still cleaned, so that a secret which straddles the cut is recognised.
_MARGIN = 2_000
_MOST_SECRETS = 200
_MOST_OBJECTS, _MOST_MEMBERS, _DEEPEST = 100, 100, 5

_NAME = (
    r"(?:api[_-]?key|access[_-]key|private[_-]key|secret(?:[_-]?(?:key|value))?|password|authorization"
    r"|(?:access|api|auth|bearer|refresh|session)[_-]?token)"
)
_SECRET_NAME = re.compile(_NAME + "$", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(?:(?<!PUBLIC)_KEY|TOKEN|SECRET|PASSWORD)$")
_CURSOR = re.compile("next|page|pagination|continuation", re.IGNORECASE)
_OPAQUE = re.compile(r"(?=\D*\d)\S{16,4000}")
_KEY_PREFIXES = "sk- hf_ gsk_ ghp_ gho_ github_pat_ lsv2_ r8_ xai- pplx- nvapi- tvly- AIza AKIA ASIA".split()
# A pattern's group is kept. It runs only where one of its words is, which is many times faster to look for.
_SHAPES = (
    (
        ["key", "secret", "password", "authorization", "token"],
        re.compile(rf"""({_NAME}["']?(?:: str)? ?[=:] ?["'])[^"'\n]{{1,500}}(?=["'])""", re.IGNORECASE),
    ),
    (["key=", "token="], re.compile(r"([?&](?:api[_-]?key|key|access_token)=)[\w.%-]{8,}", re.IGNORECASE)),
    (["bearer ", "basic "], re.compile(r"(Bearer |Basic )(?=[A-Za-z]{0,40}\d)[\w.+/=-]{16,}")),
    (["://"], re.compile(r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)")),
    (
        [prefix.lower() for prefix in _KEY_PREFIXES],
        # In a repr, a key that starts a line follows the two characters of an escaped newline.
        re.compile(rf"(\\[nt]|\b)(?:{'|'.join(_KEY_PREFIXES)})[\w-]{{16,}}", re.ASCII),
    ),
)


class Redactor:
    """Replaces the secrets that it was given, and whatever looks like a key. It never changes."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = frozenset(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._longest_first = sorted(self._secrets, key=len, reverse=True)

    @classmethod
    def for_a_root(cls, secrets: Iterable[str] = ()) -> Redactor:
        return cls([*secrets, *(os.environ.get(name, "") for name in os.environ if _SECRET_VARIABLE.search(name))])

    def within(self, call: Call) -> Redactor:
        """Also knows the keys that the call's model, inputs and scope hold."""
        return self._with({*_secrets_in(call.llm), *_secrets_in({**call.scope, **call.inputs})})

    def after(self, tool_call: ToolCallExit) -> Redactor:
        """Also knows the keys in a tool's result, up to a number: each one slows every later text."""
        return self._with({*_secrets_in(tool_call.result)}) if len(self._secrets) < _MOST_SECRETS else self

    def _with(self, found: set[str]) -> Redactor:
        return self if found <= self._secrets else Redactor(self._secrets | found)

    def __call__(self, text: str) -> str:
        for secret in self._longest_first:
            if (start := secret[:_TELLING_START]) in text:
                text = re.sub(re.escape(start) + r"[\w-]*", REDACTED, text.replace(secret, REDACTED))
        lowered = text.lower()
        for words, pattern in _SHAPES:
            if any(map(lowered.__contains__, words)):
                text = pattern.sub(rf"\1{REDACTED}", text)
        return text


@lru_cache(maxsize=1_024)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def clean_and_cut(text: str, room: int, clean: Callable[[str], str]) -> str:
    """About `room` characters from the two ends. Only the ends are read, and they are cleaned before they are cut."""
    half = max(room // 2, 1)
    if len(text) <= room + 2 * _MARGIN:
        head = tail = text = clean(text)
        if len(text) <= room:
            return text
    else:
        head, tail = clean(text[: half + _MARGIN]), clean(text[-half - _MARGIN :])
    return head[:half] + cut_notice(len(text) - 2 * half) + tail[-half:]


def _secrets_in(root: object) -> Iterator[str]:
    """The strings held under a name such as `api_key`, near the top of an object. No property is run."""
    waiting, room = deque([(root, 1)]), _MOST_OBJECTS
    while waiting and (room := room - 1):
        holder, depth = waiting.popleft()
        for name, value in _members(holder):
            if isinstance(value, str):
                if isinstance(name, str) and (is_secret_name(name[-20:]) or _is_token(name, value)):
                    yield value.removeprefix("Bearer ")
            elif depth < _DEEPEST and not isinstance(value, int | float | list | tuple | type | ModuleType | None):
                waiting.append((value, depth + 1))


def _is_token(name: str, value: str) -> bool:
    """A token may also be a word of a text or a place in a listing, so that name alone does not tell."""
    return name[-5:].lower() == "token" and not _CURSOR.search(name) and bool(_OPAQUE.fullmatch(value))


def _members(holder: object) -> list[tuple[object, object]]:
    if isinstance(holder, partial):
        holder = holder.keywords
    try:
        held = holder if isinstance(holder, dict) else object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return []
    return list(islice(dict.items(held), _MOST_MEMBERS))
