"""Every use of LangGraph's private API. Each has a contract test in compat_tests/langgraph/test_contracts.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig

_RUNTIME = "__pregel_runtime"
_STREAM = "__pregel_stream"
_TASK_ID = "__pregel_task_id"


def custom_stream_writer(config: RunnableConfig) -> Callable[[Any], None] | None:
    """The graph's writer, if anyone reads the "custom" stream. The writer that drops everything closes over nothing."""
    runtime = config.get("configurable", {}).get(_RUNTIME)
    writer = runtime and runtime.stream_writer
    return writer if writer and getattr(writer, "__closure__", True) else None


def subgraph_stream_config(config: RunnableConfig) -> RunnableConfig | None:
    """If subgraphs are being streamed, a config for one that shares the node's stream and nothing else."""
    configurable = config.get("configurable", {})
    if configurable.get(_STREAM) is None:
        return None
    return {"configurable": {key: configurable[key] for key in (_STREAM, _TASK_ID, _RUNTIME, "checkpoint_ns")}}
