"""How an exception reads in a trace or a log."""

from __future__ import annotations

from ...hosts import active_hosts


def is_pause(error: BaseException) -> bool:
    """A host's own control flow, such as an interrupt that waits for a person, is not a failure."""
    return any(host.is_control_flow(error) for host in active_hosts())


def error_text(error: BaseException) -> str:
    """Uncut, because a secret has to be whole to be recognised."""
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
