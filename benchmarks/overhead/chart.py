"""The results as an SVG dot plot. It has no background, and its colours read on light pages and on dark ones."""

import math
from html import escape

from benchmarks.markdown import figure
from benchmarks.overhead.contenders import CONTENDERS
from benchmarks.overhead.results import Results
from benchmarks.overhead.scenarios import SCENARIOS

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 800, 256, 768, 52, 30
_INK = "#768390"
_COLOURS = {"weir": "#1f84e8", "other": "#8a63d2", "smg": "#2a9d6a", "portkey": "#b87d0a", "litellm": "#d1578c"}


def draw(results: Results) -> str:
    rows = {
        scenario: {name: ratio for name in results.gateways if (ratio := results.ratio(scenario, name))}
        for scenario in results.scenarios
    }
    ratios = [1, 10, *(ratio for row in rows.values() for ratio in row.values())]
    low, high = math.log10(min(ratios)), math.log10(max(ratios))
    bottom = _TOP + _ROW * len(rows)

    def place(ratio: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log10(ratio) - low) / (high - low), 1)

    parts = _legend(results.gateways)
    for ratio in (10**power for power in range(int(high) + 1)):
        parts.append(f'<path d="M{place(ratio)} {_TOP - 8}V{bottom - 6}" stroke="{_INK}" opacity=".3"/>')
        parts.append(_text(place(ratio), bottom + 10, f"{ratio:,}×" if ratio > 1 else "relay"))  # noqa: RUF001
    for number, (scenario, row) in enumerate(rows.items()):
        y = _TOP + _ROW * number + 10
        parts.append(_text(_LEFT - 16, y + 4, SCENARIOS[scenario].title, anchor="end"))
        parts.append(f'<path d="M{place(1)} {y}H{place(max(row.values(), default=1))}" stroke="{_INK}" opacity=".45"/>')
        free = 0.0
        for name, ratio in sorted(row.items(), key=lambda item: item[1]):
            x, label = place(ratio), figure(ratio)
            parts.append(_dot(x, y, name))
            parts.append(_text(x := max(x, free), y - 8, label, _COLOURS[name], size=11))
            free = x + 22  # Or the labels of near neighbours would overlap.
    caption = "CPU time or memory, times a bare relay's, on a log scale. Less is better."
    caption += " A gateway has no dot where it fails." if results.failures else ""
    parts.append(_text(_WIDTH / 2, bottom + 32, caption, size=12))
    size = f'width="{_WIDTH}" height="{bottom + 42}" viewBox="0 0 {_WIDTH} {bottom + 42}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="system-ui, sans-serif">'
    return "\n".join([opening, f"<title>{escape(caption)}</title>", *parts, "</svg>\n"])


def _legend(gateways: list[str]) -> list[str]:
    parts, x = [], _LEFT
    for name in gateways:
        title = CONTENDERS[name].title
        parts += [_dot(x, 16, name), _text(x + 11, 20, title, _COLOURS[name], anchor="start")]
        x += 44 + 7 * len(title)
    return parts


def _dot(x: float, y: float, name: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="4.5" fill="{_COLOURS[name]}"/>'


def _text(x: float, y: float, text: str, colour: str = _INK, anchor: str = "middle", size: int = 13) -> str:
    return f'<text x="{x:g}" y="{y}" fill="{colour}" font-size="{size}" text-anchor="{anchor}">{escape(text)}</text>'
