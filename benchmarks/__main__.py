"""Run the speed rows beside the peers: `python -m benchmarks [--only core] [--scale 1] [--chart FILE]`."""

from __future__ import annotations

import argparse
import importlib
import os
import platform
from pathlib import Path

from .chart import draw
from .harness import Row


def main() -> None:
    groups = sorted(path.stem.removesuffix("_rows") for path in Path(__file__).parent.glob("*_rows.py"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--scale", nargs="+", type=float, default=[0.1, 1, 10], help="multiples of the usual size")
    parser.add_argument("--chart", type=Path, help="write an SVG of the ratios at the usual size")
    options = parser.parse_args()
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

    print(f"Python {platform.python_version()}, {os.cpu_count()} cores. Scripted models; above 1x is in our favour.")
    usual: list[Row] = []
    for scale in options.scale:
        print(f"\nAt {scale:g} times the usual size:\n")
        modules = [importlib.import_module(f".{group}_rows", __package__) for group in options.only]
        grids = [module for module in modules if hasattr(module, "IS_GRID")]
        if len(grids) < len(modules):
            print("| Work | Interface | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|---|")
        for row in (row for module in modules if module not in grids for row in module.rows(scale)):
            print(_line(row), flush=True)
            usual += [row] if scale == 1 else []
        for module in grids:
            print(f"\n{_grid(list(module.rows(scale)))}", flush=True)
    if options.chart:
        options.chart.write_text(draw(usual), encoding="utf-8")


def _line(row: Row) -> str:
    targets = [f"{row.times:.2g}x"] if row.times and row.ratio else []
    targets += [f"at most {_number(row.at_most)}"] if row.at_most is not None else []
    cells = [
        row.work,
        row.interface,
        f"{_number(row.ours)} {row.unit}",
        "" if row.theirs is None else f"{row.peer} {_number(row.theirs)}",
        "" if row.ratio is None else f"{row.ratio:,.2f}x" if row.ratio < 2 else f"{row.ratio:,.1f}x",
        "" if row.is_met is None else f"{', '.join(targets)}: {'met' if row.is_met else 'MISSED'}",
    ]
    return _table_row(cells)


def _grid(rows: list[Row]) -> str:
    """A line for each interface, and a column for each work."""
    cells = {(row.interface, f"{row.work}, {row.unit}"): _number(row.ours) for row in rows}
    names, columns = (list(dict.fromkeys(part)) for part in zip(*cells, strict=True))
    body = [[name, *(cells.get((name, column), "") for column in columns)] for name in names]
    return "\n".join(map(_table_row, [["", *columns], ["---"] * (1 + len(columns)), *body]))


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
