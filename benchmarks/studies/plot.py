"""A bar chart of shares, as SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT = 800, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 780, 80, 340
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")


@dataclass(frozen=True)
class Plot:
    """Each series has a share from 0 to 1 for each group, or None where there is nothing to show."""

    x_label: str
    y_label: str
    groups: Sequence[str]
    series: Mapping[str, Sequence[float | None]]

    def svg(self, title: str) -> str:
        parts = [
            f"<title>{escape(title)}</title>",
            f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
            _text(_LEFT, 24, title, 'font-size="14" font-weight="bold"', "start"),
            _text((_LEFT + _RIGHT) / 2, _BOTTOM + 44, self.x_label),
            _text(-(_TOP + _BOTTOM) / 2, 20, self.y_label, 'transform="rotate(-90)"'),
        ]
        for tick in (0, 0.25, 0.5, 0.75, 1):
            parts.append(f'<path d="M{_LEFT} {_y(tick)}H{_RIGHT}" stroke="#ddd"/>')
            parts.append(_text(_LEFT - 8, _y(tick) + 4, f"{tick:.0%}", anchor="end"))
        slot = (_RIGHT - _LEFT) / max(len(self.groups), 1)
        parts += [_text(_LEFT + (n + 0.5) * slot, _BOTTOM + 18, name) for n, name in enumerate(self.groups)]
        width = 0.8 * slot / max(len(self.series), 1)
        for number, (name, values) in enumerate(self.series.items()):
            colour, key = _COLOURS[number % len(_COLOURS)], _LEFT + 170 * number
            parts += [_box(key, 38, 12, 12, colour), _text(key + 18, 49, name, anchor="start")]
            for group, value in enumerate(values):
                if value is not None:
                    x = _LEFT + (group + 0.1) * slot + number * width
                    parts.append(_box(x, _y(value), width, _BOTTOM - _y(value), colour))
                    parts.append(_text(x + width / 2, _y(value) - 4, f"{100 * value:.0f}", 'font-size="10"'))
        size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
        return "\n".join([head, *parts, "</svg>\n"])


def _y(share: float) -> float:
    return _BOTTOM - share * (_BOTTOM - _TOP)


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, attributes: str = "", anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {attributes}>{escape(text)}</text>'
