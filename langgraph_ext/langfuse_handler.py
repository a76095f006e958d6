"""Working beside the user's own Langfuse `CallbackHandler`. Every use of that handler's private API is here."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from langchain_core.callbacks import BaseCallbackManager

if TYPE_CHECKING:
    from opentelemetry.context import Context as TraceContext


def langfuse_handlers(manager: BaseCallbackManager) -> list[Any]:
    module = sys.modules.get("langfuse.langchain")
    return [h for h in manager.inheritable_handlers if module and isinstance(h, module.CallbackHandler)]


def langfuse_context(manager: BaseCallbackManager) -> TraceContext | None:
    """In an async graph the handler runs in a copy of the context, so its span is not the current one."""
    for handler in langfuse_handlers(manager):
        if observation := handler._runs.get(manager.parent_run_id):
            from opentelemetry.trace import set_span_in_context

            with handler._use_root_propagated_attributes(manager.parent_run_id):
                return set_span_in_context(observation._otel_span)
    return None
