"""Bytes kept in the graph's own checkpointer, so that its encryption and `delete_thread` apply to them.

They are the pending writes of an empty checkpoint in a namespace that no graph uses. Adding one copies nothing.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint

from jaz_adapters.event_loop import EventLoop
from jaz_adapters.exceptions import ConfigurationError

from .private import Graph

# Lower than any real id, so that it is never taken for a thread's latest checkpoint.
_CHECKPOINT_ID = "00000000-0000-6000-8000-000000000000"
_CHANNEL = "jaz"


class Storage:
    """A graph's saver, for a thread that may wait. It is called as the graph calls it: async in an async run."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def _call(self, method: str, *args: Any) -> Any:
        saver, loop = self._graph.saver, self._graph.event_loop
        if loop is None:
            return getattr(saver, method)(*args)
        self._check_thread()
        return EventLoop(loop).wait_for(getattr(saver, f"a{method}")(*args))

    def _check_thread(self) -> None:
        if (loop := self._graph.event_loop) is not None and asyncio._get_running_loop() is loop:
            raise ConfigurationError(
                "invoke() would block the event loop that the graph's checkpointer needs. In an async node or tool, "
                "write `await ainvoke(...)`."
            )

    def wait_for_checkpoints(self, check: Callable[[], None] = lambda: None) -> None:
        """LangGraph stores them in the background. Without them, a resume would not find this task again."""
        self._check_thread()
        for graph in self._graph.lineage:
            if (write := graph.checkpoint_write) is not None:
                pause = 0.0005
                while not write.done():
                    check()
                    time.sleep(pause := min(2 * pause, 0.05))
                write.result()

    def checkpoint(self, namespace: str, checkpoint_id: str) -> CheckpointTuple | None:
        return self._call("get_tuple", self._config(namespace, checkpoint_id=checkpoint_id))  # type: ignore[no-any-return]

    def newest_before(self, namespace: str, checkpoint_id: str) -> str:
        """The id of the last checkpoint that was stored before this one, on any branch."""
        saver, config = self._graph.saver, self._config(namespace)
        options: dict[str, Any] = {"before": self._config(namespace, checkpoint_id=checkpoint_id), "limit": 1}

        async def listed() -> list[CheckpointTuple]:
            return [saved async for saved in saver.alist(config, **options)]

        loop = self._graph.event_loop
        found = list(saver.list(config, **options)) if loop is None else EventLoop(loop).wait_for(listed())
        return found[0].checkpoint["id"] if found else ""

    def _config(self, namespace: str, **more: str) -> Any:
        return {"configurable": {"thread_id": self._graph.thread_id, "checkpoint_ns": namespace, **more}}

    def read(self, namespace: str) -> list[bytes] | None:
        """In no particular order. None until `create` has been called."""
        saved = self.checkpoint(namespace, _CHECKPOINT_ID)
        return None if saved is None else [value for _, _, value in saved.pending_writes or ()]

    def create(self, namespace: str) -> None:
        checkpoint = {**empty_checkpoint(), "id": _CHECKPOINT_ID}
        self._call("put", self._config(namespace), checkpoint, {"source": "update", "step": -1, "parents": {}}, {})

    def add(self, namespace: str, value: bytes, name: str) -> None:
        """The `name` has the form of a UUID. A saver keeps the first value that it is given under it."""
        config = self._config(namespace, checkpoint_id=_CHECKPOINT_ID)
        self._call("put_writes", config, [(_CHANNEL, value)], name)
