"""A live value as the text of a span attribute: redacted, masked, and of a bounded size."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from ...protocol.preview import brief
from ...text import sendable
from .redaction import REDACTED, Redactor, clean_and_cut, is_secret_name

Mask = Callable[..., Any]
"""Called as `mask(data=value)` with text, or with dicts and lists of plain data, as Langfuse calls a mask."""

MASK_FAILED = "[withheld: the mask raised an exception]"
SMALLEST_LIMIT = 200

_NOTICE_ROOM = 50
_PREVIEW_ROOM = 1_000
_DEEPEST = 6

_log = logging.getLogger("jaz_adapters")


class Values:
    def __init__(self, redactor: Redactor, masks: Sequence[Mask], limit: int) -> None:
        self.redactor = redactor
        self._masks = masks
        self._limit = limit

    def show(self, value: object) -> str:
        """Text as it is, and anything else as JSON, in at most `limit` characters."""
        room = self._limit - _NOTICE_ROOM
        if isinstance(value, str):
            return self._fitted(value, room, self._clean)
        try:
            # A tenth is left for JSON's escapes, so that the result seldom needs a second cut, which would break it.
            plain = self._masked(self._plain(value, room * 9 // 10, _DEEPEST)[0])
            text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False, default=str)
        except Exception:  # The value's own code failed, or another thread changed it.
            return f"<{type(value).__name__}>"
        return self._fitted(text, room, str)

    def _fitted(self, text: str, room: int, clean: Callable[[str], str]) -> str:
        return clean_and_cut(text, room, lambda part: sendable(clean(part)))

    def _clean(self, text: str) -> str:
        return str(self._masked(self.redactor(text)))

    def _masked(self, data: Any) -> Any:
        try:
            for mask in self._masks:
                data = mask(data=data)
        except Exception as error:  # Its message may quote the very data that it was to hide.
            _log.warning("The trace's mask raised %s, so a value was withheld.", type(error).__name__)
            return MASK_FAILED
        return data

    def _plain(self, value: Any, room: int, depth: int) -> tuple[Any, int]:
        """The value as JSON data, and about how many characters that takes. It reads no more than fits."""
        if isinstance(value, bool | None) or _is_json_number(value):
            return value, len(str(value))
        if depth and isinstance(value, Mapping):
            names = [self._text(name, min(room, 200)) for name in islice(value, room // 8 + 1)]
            items = [
                REDACTED if is_secret_name(name) and item else item
                for name, item in zip(names, value.values(), strict=False)
            ]
            shown, used = self._plain_items(items, [len(name) + 6 for name in names], room, depth)
            more = {"...": f"{len(value) - len(shown):,} more"} if len(shown) < len(value) else {}
            return dict(zip(names, shown, strict=False)) | more, used
        if depth and type(value) in (list, tuple):
            items = value[: room // 3 + 1]
            shown, used = self._plain_items(items, [2] * len(items), room, depth)
            return shown + ([f"... {len(value) - len(shown):,} more"] if len(shown) < len(value) else []), used
        text = self._text(value, room)
        return text, len(text) + 2

    def _plain_items(self, items: Sequence[Any], overheads: list[int], room: int, depth: int) -> tuple[list[Any], int]:
        """A large item leaves some room for the few that follow it."""
        shown: list[Any] = []
        used = 2
        for item, overhead in zip(items, overheads, strict=True):
            if room - used < overhead + _NOTICE_ROOM and shown:
                return shown, used + 20
            left = room - used - overhead
            share = left if len(shown) == len(items) - 1 else left * 2 // 3
            plain, size = self._plain(item, max(share, _NOTICE_ROOM), depth - 1)
            shown.append(plain)
            used += size + overhead
        return shown, used

    def _text(self, value: object, room: int) -> str:
        text = value if isinstance(value, str) else brief(value, _PREVIEW_ROOM)
        # The mask sees the whole structure later, which is too late for what straddles a cut.
        if len(text) <= room:
            return self.redactor(text)
        return clean_and_cut(text, max(room - _NOTICE_ROOM, 20), self._clean)


def _is_json_number(value: object) -> bool:
    return (type(value) is int and value.bit_length() < 64) or (type(value) is float and math.isfinite(value))
