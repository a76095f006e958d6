"""Parsing Python while other threads do."""

import ast
from contextlib import suppress
from os import PathLike

_ATTEMPTS = 20


def parse(source: str, filename: str | PathLike[str] = "<unknown>") -> ast.Module:
    """Some releases of 3.11 and 3.12 keep one depth count for all threads, and raise SystemError when two overlap."""
    for _ in range(_ATTEMPTS):
        with suppress(SystemError):
            return ast.parse(source, filename)
    return ast.parse(source, filename)
