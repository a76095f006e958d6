"""Telling LangGraph's signals from errors."""

import sys


def is_control_flow(error: BaseException) -> bool:
    """An interrupt, a command for a parent graph, a drain, or an answer that must go back to whoever gave it."""
    errors = sys.modules.get("langgraph.errors")
    return errors is not None and (isinstance(error, errors.GraphBubbleUp) or errors.is_invalid_resume(error))
