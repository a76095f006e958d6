"""A study's result, and how it is shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaz_adapters.hooks import BudgetPool

from .plot import Plot


@dataclass(frozen=True)
class Report:
    """`figures` go into the JSON. The first row of `table` is its heading. `stopped` says why a run ended early."""

    figures: Mapping[str, object]
    table: Sequence[Sequence[object]]
    plot: Plot
    notes: Sequence[str] = ()
    stopped: str | None = None


def spending(budget: BudgetPool) -> dict[str, float]:
    return {"calls": budget.calls, "tokens": budget.tokens, "cost": round(budget.cost, 6)}


def spending_note(budget: BudgetPool) -> str:
    return f"Spent: {budget.calls:,} model calls, {budget.tokens:,} tokens, ${budget.cost:.4f}."


def share(outcomes: Sequence[float]) -> float | None:
    return sum(outcomes) / len(outcomes) if outcomes else None


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def print_report(title: str, report: Report, notes: Sequence[str]) -> None:
    heading, *rows = [[Text(str(cell)) for cell in row] for row in report.table]
    table = Table()
    for number, name in enumerate(heading):
        table.add_column(name, justify="right" if number else "left")
    for row in rows:
        table.add_row(*row)
    console = Console()
    for part in (Text(title, "bold"), table, *map(Text, notes)):
        console.print(part)
