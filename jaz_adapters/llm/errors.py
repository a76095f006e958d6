"""Reading a provider's error, whichever client raised it."""

from __future__ import annotations

import re
from collections.abc import Iterator

# By name, because the core imports none of the clients: ours and LangChain's, then LiteLLM's.
_OVERFLOW_CLASSES = frozenset({"ContextOverflowError", "ContextWindowExceededError"})
_OVERFLOW_TEXT = re.compile(
    r"context_length_exceeded|maximum context (?:length|limit)|maximum (?:prompt|input) length is"
    r"|too many input tokens|current length is \d+ while limit is"
    r"|exceeds? (?:\S+ ){0,3}context (?:window|limit|size|length)"
    r"|(?:prompt|input) (?:is )?too long|longer than the (?:model's context|maximum model) length"
    r"|input tokens exceed|exceeds the maximum number of tokens|`inputs` tokens \+ `max_new_tokens`",
    re.IGNORECASE,
)
_STATED_WINDOW = re.compile(
    r"(?:(?:context|maximum prompt|maximum input) (?:length|window|size|limit)(?: is| of)?|limit (?:is|of)"
    r"|tokens allowed|max input tokens:|must be <=|tokens >|\+ \d+ >) \(?(\d[\d,]*)",
    re.IGNORECASE,
)
_MISSING_KEY = re.compile(r"Missing credentials|api_key client option must be set|Could not resolve authentication")


def is_overflow(error: BaseException) -> bool:
    """Whether the request was refused for its length. A rate limit on tokens is not that."""
    if 429 in _statuses(error):
        return False
    return any(
        _OVERFLOW_CLASSES.intersection(kind.__name__ for kind in type(cause).__mro__)
        or _OVERFLOW_TEXT.search(str(cause))
        for cause in _causes(error)
    )


def stated_window(error: BaseException) -> int | None:
    """The window that an overflow's message names."""
    match = _STATED_WINDOW.search(str(error))
    return int(match[1].replace(",", "")) if match else None


def is_refused_key(error: BaseException) -> bool:
    return 401 in _statuses(error) or any(
        "AuthenticationError" in type(cause).__name__ or _MISSING_KEY.search(str(cause)) for cause in _causes(error)
    )


def _statuses(error: BaseException) -> list[object]:
    """The clients of Hugging Face and Google keep the status on the error's response."""
    holders = [holder for cause in _causes(error) for holder in (cause, getattr(cause, "response", None))]
    return [getattr(holder, "status_code", None) for holder in holders]


def _causes(error: BaseException) -> Iterator[BaseException]:
    cause: BaseException | None = error
    for _ in range(5):
        if cause is not None:
            yield cause
            cause = cause.__cause__
