"""The summary as an SVG: a bar from the lowest ratio to the highest, on a logarithmic axis."""

import math

from benchmarks.results import HARDWARE
from benchmarks.summary import Range, Work

_COLOURS = dict(zip(HARDWARE, ("#0072b2", "#e69f00", "#009e73"), strict=True))
_WIDTH, _LEFT, _RIGHT = 760, 230, 735
_TOP, _ROW_HEIGHT, _BAR = 36, 30, 7


def chart(ranges: dict[Work, dict[str, Range]]) -> str:
    ratios = [1, *(end for bars in ranges.values() for bar in bars.values() for end in bar)]
    first, last = math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios)))
    bottom = _TOP + _ROW_HEIGHT * len(ranges)

    def x_of(ratio: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log2(ratio) - first) / (last - first))

    shapes = []
    for number, (hardware, colour) in enumerate(_COLOURS.items()):
        x = _LEFT + 175 * number
        shapes += [_bar(x, x + 12, 16, colour), _text(x + 22, 20, hardware, "start")]
    for number, work in enumerate(ranges):
        y = _TOP + _ROW_HEIGHT * number
        shapes.append(f'<path d="M0 {y}H{_WIDTH}" stroke="#eee"/>')
        shapes.append(_text(_LEFT - 12, y + 19, work.name.replace("`", ""), "end"))
    for power in range(first, last + 1):
        x, colour = x_of(2**power), "#333" if power == 0 else "#ddd"
        shapes.append(f'<path d="M{x} {_TOP}V{bottom}" stroke="{colour}"/>')
        shapes.append(_text(x, bottom + 16, f"{2**power:g}x", "middle"))
    for number, bars in enumerate(ranges.values()):
        middle = _TOP + _ROW_HEIGHT * number + _ROW_HEIGHT // 2
        for place, (hardware, (low, high)) in enumerate(bars.items()):
            y = middle + (_BAR + 1) * (2 * place + 1 - len(bars)) // 2
            shapes.append(_bar(x_of(low), x_of(high), y, _COLOURS[hardware]))
    caption = "Ratio to the peer. To the right of 1x, bert-jax is better."
    shapes.append(_text((_LEFT + _RIGHT) // 2, bottom + 36, caption, "middle"))

    size = f'width="{_WIDTH}" height="{bottom + 48}"'
    lines = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',  # The page around it may be dark.
        *shapes,
        "</svg>",
    )
    return "\n".join(lines) + "\n"


def _bar(left: int, right: int, y: int, colour: str) -> str:
    """Its round ends make it a dot where there is only one ratio."""
    place = f'x="{left - _BAR / 2}" y="{y - _BAR / 2}" width="{right - left + _BAR}"'
    return f'<rect {place} height="{_BAR}" rx="{_BAR / 2}" fill="{colour}"/>'


def _text(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'
