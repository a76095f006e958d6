"""The live tree. A frame never has more rows than the terminal, so it costs the same however long the run is."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import IO, NamedTuple, TextIO, cast

from rich.console import Console
from rich.file_proxy import FileProxy
from rich.live import Live
from rich.text import Text

from ...repl.output import real_stream, set_real_stream
from .progress import Node, Status, spending

_MARKS = {"running": ("●", "cyan"), "done": ("✓", "green"), "failed": ("✗", "red"), "paused": ("‖", "yellow")}
_MOST_ROWS = 40
_ROOM_FOR_ACTIVITY = 30

_terminal = threading.Lock()


class LiveTree:
    def __init__(self, top: Node, lock: AbstractContextManager[object], console: Console) -> None:
        self._top = top
        self._lock = lock
        self._console = console
        self._diverted: dict[str, tuple[TextIO, TextIO]] = {}
        # rich would redirect on top of the REPL's router, which must come first to catch what model code prints.
        self._live = Live(console=console, get_renderable=self._frame, redirect_stdout=False, redirect_stderr=False)

    @classmethod
    def start(cls, top: Node, lock: AbstractContextManager[object], stream: TextIO) -> LiveTree | None:
        """None if the terminal cannot show one, or already does."""
        console = Console(file=stream, markup=False, emoji=False, highlight=False, force_jupyter=False)
        if not console.is_interactive or not console.encoding.startswith("utf") or not _terminal.acquire(False):
            return None
        tree = cls(top, lock, console)
        tree._live.start()
        for name in ("stdout", "stderr"):
            if (real := real_stream(name)) is not None and real.isatty():
                proxy = cast(TextIO, _AboveTheTree(console, real))
                tree._diverted[name] = real, proxy
                set_real_stream(name, proxy)
        return tree

    def stop(self) -> None:
        try:
            for name, (real, proxy) in self._diverted.items():
                proxy.flush()
                if real_stream(name) is proxy:
                    set_real_stream(name, real)
            self._live.stop()
        finally:
            _terminal.release()

    def _frame(self) -> Text:
        width, height = self._console.size
        top, room = self._top, max(min(height - 2, _MOST_ROWS), 3)
        with self._lock:
            if len(top.running) + len(top.failed) + len(top.finished) == 1:
                rows = list(_rows(next(_shown_first(top)), "", "", room))
            else:
                heading = Text(f"{_counts(top.children)}: {spending(top.tokens, top.cost)}", "bold")
                rows = [_Row(heading), *_children(top, "", room - 1)]
        return Text("\n", no_wrap=True, overflow="ellipsis").join(_in_columns(rows, width))


class _AboveTheTree(FileProxy):
    """Prints what the rest of the program writes above the tree, where the next frame will not erase it."""

    @property
    def rich_proxied_file(self) -> IO[str]:
        """Or another rich console, such as smolagents', would write straight to the terminal."""
        return cast(IO[str], self)


class _Row(NamedTuple):
    name: Text
    totals: str = ""
    activity: Text | str = ""


def _in_columns(rows: list[_Row], width: int) -> Iterator[Text]:
    totals_width = max((len(row.totals) for row in rows), default=0)
    longest_name = max((row.name.cell_len for row in rows if row.totals), default=0)
    name_width = min(longest_name, max(width - totals_width - _ROOM_FOR_ACTIVITY, width // 3), width // 2)
    for name, totals, activity in rows:
        if totals:
            name.truncate(name_width, overflow="ellipsis", pad=True)
        yield Text.assemble(name, (f"  {totals:{totals_width}}  ", "bold"), activity) if totals else name


def _rows(node: Node, branch: str, indent: str, room: int) -> Iterator[_Row]:
    mark, colour = _MARKS[node.status]
    folded = f"[{_counts(node.children)}] " if node.children and room == 1 else ""
    yield _Row(
        Text.assemble((branch, "dim"), (f"{mark} {node.label} ", colour), node.title),
        node.totals(),
        Text(folded + node.activity, "red" if node.status == "failed" else "dim"),
    )
    yield from _children(node, indent, room - 1)


def _children(node: Node, indent: str, room: int) -> Iterator[_Row]:
    if room < 1:
        return
    shown = list(islice(_shown_first(node), room))
    if has_more := len(shown) < node.children.total():
        room -= 1
        del shown[room:]
    spare = room - len(shown)
    busy = sum(1 for child in shown if child.children)
    for child in (in_order := sorted(shown, key=lambda child: child.number)):
        is_last = child is in_order[-1] and not has_more
        branch, below = ("└ ", "  ") if is_last else ("├ ", "│ ")
        share = spare // busy if child.children else 0
        rows = list(_rows(child, indent + branch, indent + below, 1 + share))
        spare, busy = spare - len(rows) + 1, busy - bool(child.children)
        yield from rows
    if has_more:
        rest = node.children - Counter(child.status for child in shown)
        yield _Row(Text(f"{indent}└ {'and ' if shown else ''}{_counts(rest)}", "dim"))


def _shown_first(node: Node) -> Iterator[Node]:
    """The latest failure has a row even among many that are running."""
    failed = list(reversed(node.failed))
    yield from failed[:1]
    yield from node.running
    yield from failed[1:]
    yield from reversed(node.finished)


def _counts(children: Counter[Status]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in children.items() if count)
