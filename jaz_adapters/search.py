"""Finding passages in numbered texts, for a model to read."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from .text import plural

Field = tuple[int, str, str]
"""The number of a record, the name of one of its texts, and that text."""

_Hit = tuple[int, str, str, int, int]

# A passage is one line with a fixed start, so that a later search can tell a quotation from its source.
_PASSAGE = re.compile(r"\[#\d+ (?:code|output|user|human|ai|system|tool)\] ")
_SUMMARY = re.compile(r"\[search: ")
_SEARCH_CALL = re.compile(r"\.search\(")
# Not every text that compiles: "3.5" and "[urgent]" mean themselves.
_PLAINLY_A_PATTERN = re.compile(r"\\[bdsw.]|\.[*+?]|\w\|\w|[\])][*+?{]|\[\w-\w|^\^", re.IGNORECASE)
_ENDINGS = "(?:ies|ing|ed|es|ic|e|s|y)"
_STEMMED = re.compile(rf"([a-z]{{4,}}?){_ENDINGS}")
_ECHO_REACH = 2_000
_MOST_WORDS = 8
_FILLER = frozenset("the and was are did does for has had how who why that this what when where which with".split())


class Passages(str):
    """What a search found, as text. False when it found nothing."""

    hits = 0

    def __bool__(self) -> bool:
        return self.hits > 0

    def __repr__(self) -> str:
        return str(self)


def search(fields: Callable[[], Iterable[Field]], query: str | re.Pattern[str], limit: int, width: int) -> Passages:
    """Text is looked for as written; if it is nowhere, as a regular expression; and then by its rarest word or stem."""
    if not isinstance(query, str | re.Pattern) or not query:
        raise ValueError("search() takes a non-empty string or a compiled pattern.")

    def by_pattern(pattern: re.Pattern[str]) -> Passages:
        return _report(_hits(fields(), re.compile(pattern.pattern, pattern.flags | re.IGNORECASE), width), limit, width)

    def by_text(text: str, then: str = "") -> Passages:
        folded = text.casefold()
        likely = (field for field in fields() if folded in field[2].casefold())
        return _report(_hits(likely, re.compile(re.escape(text) + then, re.IGNORECASE), width), limit, width)

    def by_stem(word: str) -> tuple[str, Passages]:
        stemmed = _STEMMED.fullmatch(word)
        return (stemmed[1], by_text(stemmed[1], rf"{_ENDINGS}?\b")) if stemmed else (word, Passages())

    if isinstance(query, re.Pattern):
        return by_pattern(query)
    found = by_text(query)
    if not found and _PLAINLY_A_PATTERN.search(query):
        with suppress(re.error):
            found = by_pattern(re.compile(query))
    if found:
        return found
    tried = [(word, whole) if (whole := by_text(word)) else by_stem(word) for word in _words_of_a_question(query)]
    nearest = {word: passages for word, passages in tried or [by_stem(query.lower())] if passages}
    if not nearest:
        return found
    word = min(nearest, key=lambda word: (nearest[word].hits, -len(word)))
    return Passages(f"[search: no hits for the whole text. These are for {word!r}.]\n{nearest[word]}")


def _words_of_a_question(query: str) -> list[str]:
    """Two words are often a name, and half of one would find someone else."""
    if len(query.split()) < 3:
        return []
    return [word for word in re.findall(r"\w{3,}", query.lower()) if word not in _FILLER][:_MOST_WORDS]


def _hits(fields: Iterable[Field], pattern: re.Pattern[str], width: int) -> Iterator[_Hit]:
    for number, name, text in fields:
        covered = -1
        for match in pattern.finditer(text):
            start, end = match.span()
            if end > covered and end > start and not _is_echo(text, start, name):
                end = min(end, start + 4 * width)
                covered = end + width
                yield number, name, text, start, end


def _is_echo(text: str, position: int, name: str) -> bool:
    reach = max(0, position - _ECHO_REACH)
    line_start = max(reach, text.rfind("\n", reach, position) + 1)
    if name == "code":
        return bool(_SEARCH_CALL.search(text, line_start, position))
    return bool(_PASSAGE.search(text, line_start, position + 20) or _SUMMARY.match(text, line_start))


def _report(hits: Iterable[_Hit], limit: int, width: int) -> Passages:
    # The earliest hits hold a fact's origin and the latest its corrections, so the middle is left out.
    first: list[_Hit] = []
    last: deque[_Hit] = deque(maxlen=limit - limit // 2)
    count = 0
    for count, hit in enumerate(hits, 1):
        (first if count <= limit // 2 else last).append(hit)
    lines = [_passage(hit, width) for hit in (*first, *last)]
    if not count:
        lines.append("[search: no hits. Try one distinctive word.]")
    elif count > limit:
        lines.append(f"[search: {plural(count - limit, 'more hit')} left out, of {count:,}. Narrow it, or set limit=.]")
    passages = Passages("\n".join(lines))
    passages.hits = count
    return passages


def _passage(hit: _Hit, width: int) -> str:
    number, name, text, start, end = hit
    left, right = max(0, start - width), end + width
    body = text[left:right].strip().replace("\n", " ¶ ")
    return f"[#{number} {name}] {'... ' if left else ''}{body}{' ...' if right < len(text) else ''}"
