"""`prev_history` in a chat: the steps that a node took in the thread's earlier turns.

Each turn is stored once, beside the graph's state and not in it, under the checkpoint that it ran from. Which turns
count is read from the checkpoints' own ancestry, so a fork recalls only what happened on its own branch.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, NamedTuple

from jaz_adapters import History, HistoryEntry
from jaz_adapters.hooks import Hook
from jaz_adapters.hooks.events import REPLExecExit
from jaz_adapters.journal.codec import decode, encode
from jaz_adapters.journal.records import from_batch, to_batch

from .private import Task
from .storage import Storage

_TASK_IDS = re.compile(r":[^|]*|\|\d+(?=\||$)")


class _Stored(NamedTuple):
    at: str
    """The outermost graph's checkpoint."""
    inner_at: str
    task: str
    graph: str
    stored_at: str | None
    before: str | None
    """The `at` of the turn before."""
    steps: Any


class Turn(Hook):
    """Both `recall` and `save` wait for the checkpointer."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._root = [graph for graph in task.graph.lineage if graph.saver is task.graph.saver][-1]
        self._storage = Storage(task.graph)
        self._namespace = f"jaz_turns:{_TASK_IDS.sub('', task.graph.namespace)}/{task.name}".replace("|", "/")
        self._steps: dict[str, list[HistoryEntry]] = {}
        self._exists = False
        self._before: str | None = None

    def on_repl_exec_exit(self, event: REPLExecExit) -> None:
        entry, task = event.entry, event.inputs.get("task")
        if event.iteration == 0 and isinstance(task, str):
            entry = replace(entry, prompt=task)
        self._steps.setdefault(event.call.chain_id, []).append(entry)

    def save(self) -> None:
        entries = [entry for steps in self._steps.values() for entry in steps]
        if not entries:
            return
        if not self._exists:
            self._storage.create(self._namespace)
        steps = [[e.llm_response, e.repl_output, encode(e.repl_exception), e.prompt] for e in entries]
        root, graph = self._root, self._task.graph
        places = root.checkpoint_id, graph.checkpoint_id, self._task.id, graph.namespace, root.stored_checkpoint_id
        self._storage.add(self._namespace, to_batch(0, 0, [[*places, self._before, steps]]), self._task.id)

    def recall(self) -> History:
        batches = self._storage.read(self._namespace)
        self._exists = batches is not None
        by_checkpoint: dict[str, list[_Stored]] = {}
        for turn in sorted((_Stored(*from_batch(batch)[2][0]) for batch in batches or ()), key=lambda turn: turn[:3]):
            by_checkpoint.setdefault(turn.at, []).append(turn)
        graph = self._task.graph
        # A subgraph may come round to this node again within one step of the outer graph.
        here = by_checkpoint.pop(self._root.checkpoint_id, [])
        groups = [[turn for turn in here if turn.graph == graph.namespace and turn.inner_at < graph.checkpoint_id]]
        self._before = at = self._latest_ancestor(by_checkpoint) if by_checkpoint else None
        while at in by_checkpoint:
            groups.append(by_checkpoint[at])
            at = groups[-1][0].before
        steps = (step for group in reversed(groups) for turn in group for step in turn.steps)
        return History(HistoryEntry(reply, output, decode(error), prompt) for reply, output, error, prompt in steps)

    def _latest_ancestor(self, turns: dict[str, list[_Stored]]) -> str | None:
        self._storage.wait_for_checkpoints()
        root, oldest = self._root, min(turns)
        child, parent, has_run = (
            root.checkpoint_id,
            root.stored_checkpoint_id,
            root.stored_checkpoint_id != root.checkpoint_id,
        )
        while child > oldest:
            # Under durability="exit", the checkpoints between these two were never stored.
            between = [at for at, (turn, *_) in turns.items() if turn.stored_at == parent != at and at < child]
            if between and max(between) > self._storage.newest_before(root.namespace, child):
                return max(between)
            if parent is None or (has_run and parent in turns):
                return parent
            if (saved := self._storage.checkpoint(root.namespace, parent)) is None:  # Old ones have been pruned.
                return max((at for at in turns if at <= parent), default=None)
            # A fork, an update or a new input puts aside the tasks of the checkpoint that it starts from.
            child, has_run = parent, saved.metadata.get("source") == "loop"
            parent = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None
        return None
