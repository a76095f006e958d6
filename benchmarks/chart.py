"""The README's chart: a bar for each row that has a ratio to reach, on a log scale."""

from __future__ import annotations

import math
from html import escape

from .harness import Row

_LABELS, _BARS, _LINE, _TOP = 520, 380, 22, 56
_LEAST, _MOST = 0.5, 200


def draw(rows: list[Row]) -> str:
    shown = [row for row in rows if row.ratio and row.times and row.interface != "ainvoke"]
    bottom = _TOP + _LINE * len(shown)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_LABELS + _BARS + 70} {bottom + 12}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Times better than the peer (scripted; a mark is a target)</text>',
    ]
    for tick in (1, 10, 100):
        parts.append(f'<path d="M{_x(tick)} {_TOP - 6}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{_x(tick)}" y="{_TOP - 10}" text-anchor="middle" fill="#555">{tick}x</text>')
    for number, row in enumerate(shown):
        assert row.ratio and row.times
        y, (left, right) = _TOP + _LINE * number, sorted((_x(1), _x(row.ratio)))
        colour = "#2a7ab0" if row.is_met else "#d9822b"
        label = escape(f"{row.work}: {row.interface} vs {row.peer}")
        parts += [
            f'<text x="{_LABELS - 8}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{y + 3}" width="{right - left}" height="14" fill="{colour}"/>',
            f'<path d="M{_x(row.times)} {y + 1}v18" stroke="black" stroke-width="2"/>',
            f'<text x="{max(right, _x(row.times)) + 6}" y="{y + 14}">{row.ratio:,.1f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def _x(ratio: float) -> int:
    return _LABELS + round(_BARS * math.log(min(max(ratio, _LEAST), _MOST) / _LEAST, _MOST / _LEAST))
