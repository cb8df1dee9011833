"""The curves in a run's metrics, thinned to what a chart can show."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from bert_jax.reporting.runs import Run

Point = tuple[int, float]  # step, value
_SPEED = "tokens_per_second"
_STRETCHES = 200  # about as many as a chart has room for


class Curve(NamedTuple):
    run: int  # its place on the page
    held_out: bool
    points: list[Point]


def curves_by_name(runs: Sequence[Run]) -> dict[str, list[Curve]]:
    """Those that every reader looks for come first."""
    first = ("loss", *(run.metric for run in runs), "learning_rate", _SPEED)
    found: dict[str, list[Curve]] = {name: [] for name in first}
    for place, run in enumerate(runs):
        for (name, held_out), points in _series(run.lines).items():
            if points:
                found.setdefault(name, []).append(Curve(place, held_out, _thinned(points)))
    return {name: curves for name, curves in found.items() if curves}


def _series(lines: list[dict[str, Any]]) -> dict[tuple[str, bool], list[Point]]:
    series = defaultdict(list)
    for line in lines:
        for held_out, values in ((False, line), (True, line.get("eval", {}))):
            for name, value in values.items():
                if isinstance(value, float) and math.isfinite(value):  # Integers are counts.
                    series[name, held_out].append((line["step"], value))
    return series | {(_SPEED, False): _speeds(lines)}


def _speeds(lines: list[dict[str, Any]]) -> list[Point]:
    """The log holds the mean since the start, which would hide a late slowdown."""
    if not lines:
        return []
    untimed = lines[0]["tokens"] / lines[0]["step"]  # the first step, which compiles
    totals = [(0, 0.0, 0.0)]
    for line in lines:
        if line[_SPEED]:
            tokens = line["tokens"] - untimed
            totals.append((line["step"], tokens, tokens / line[_SPEED]))
    return [
        (step, (tokens - tokens_before) / (seconds - seconds_before))
        for (_, tokens_before, seconds_before), (step, tokens, seconds) in pairwise(totals)
        if seconds > seconds_before
    ]


def _thinned(points: list[Point]) -> list[Point]:
    """The lowest and highest of each stretch, so that a spike survives."""
    size = math.ceil(len(points) / _STRETCHES)
    kept = {points[0], points[-1]}
    for start in range(0, len(points), size):
        kept |= {pick(points[start : start + size], key=itemgetter(1)) for pick in (min, max)}
    return sorted(kept)
