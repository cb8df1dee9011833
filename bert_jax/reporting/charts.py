"""Where a chart's points and ticks lie. The template draws them, so the page's styles apply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bert_jax.reporting.curves import Curve

_INTERVALS = 5  # between ticks, roughly


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    spacing: float  # of the ticks

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        first = round(self.low / self.spacing)
        last = math.floor(self.high / self.spacing + 1e-6)
        values = [count * self.spacing for count in range(first, last + 1)]
        return [(self.share(value), self._label(value)) for value in values]

    def _label(self, value: float) -> str:
        for unit, suffix in ((1e6, "M"), (1e3, "k")):
            if value and self.high >= unit:
                return f"{value / unit:g}{suffix}"
        if value and self.spacing < 1e-4 and abs(self.high) < 1e-3:
            return f"{value:.1e}".replace(".0e", "e").replace("e-0", "e-")
        return f"{value:g}"


def step_axis(curves: Sequence[Curve]) -> Axis:
    last = max(curve.points[-1][0] for curve in curves)
    return Axis(0, last, max(1, _round_spacing(last)))


def value_axis(curves: Sequence[Curve], from_zero: bool) -> Axis:
    values = [value for curve in curves for _, value in curve.points] + [0.0] * from_zero
    low, high = min(values), max(values)
    # A flat curve needs some height too, and rounding noise should not fill the chart.
    spacing = _round_spacing(max(high - low, abs(high) / 100) or 1)
    first = math.floor(low / spacing)
    last = max(first + 1, math.ceil(high / spacing - 1e-3))
    return Axis(first * spacing, last * spacing, spacing)


def _round_spacing(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / _INTERVALS))
    return next(power * n for n in (1, 2, 5, 10) if power * n * _INTERVALS >= span * 0.99)
