"""95% intervals of scores: how far each might lie from the score on all data of its kind."""

from collections.abc import Callable

import numpy as np

Interval = dict[str, float]  # `low` and `high`
_Z = 1.96
_RESAMPLES, _MOST_BLOCKS = 300, 500


def of_share(right: int, count: int) -> Interval:
    """Wilson's, which holds for few inputs and for shares near 0 or 1."""
    centre = (right + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * (right * (count - right) / count + _Z**2 / 4) ** 0.5 / (count + _Z**2)
    return {"low": max(0.0, centre - margin), "high": min(1.0, centre + margin)}


def by_resampling(
    parts: np.ndarray,
    score_of: Callable[[np.ndarray], np.ndarray],
    bounds: tuple[float, float] = (0, 1),
) -> Interval:
    """By the bootstrap, for a score of sums. `parts` holds each input's share of those sums.

    `score_of` gets many sets of sums along a first axis, and gives a score for each.
    """
    random, count = np.random.default_rng(0), min(len(parts), _MOST_BLOCKS)
    # Random blocks of inputs vary as the inputs do, and bound the work.
    groups = np.array_split(random.permutation(len(parts)), count)
    blocks = np.stack([parts[group].sum(0, dtype=float) for group in groups])
    draws = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    with np.errstate(all="ignore"):
        score = float(score_of(blocks.sum(0)[None])[0])
        margin = _Z * float(np.nan_to_num(score_of(np.tensordot(draws, blocks, 1))).std())
    low, high = bounds
    if high == 1:  # Inputs that all agree show no variance, yet prove little if they are few.
        margin = max(margin, _Z**2 / (len(parts) + _Z**2))
    return {"low": max(float(low), score - margin), "high": min(float(high), score + margin)}


def of_mean(values: np.ndarray) -> Interval:
    """For values from 0 to 1."""
    return by_resampling(values, lambda sums: sums / len(values))


def of_f1(counts: np.ndarray) -> Interval:
    """`counts` has the numbers that are right, chosen and true on its last axis."""
    return by_resampling(counts, f1_of)


def f1_of(sums: np.ndarray) -> np.ndarray:
    return 2 * sums[..., 0] / (sums[..., 1] + sums[..., 2]).clip(1)


def of_correlation(x: np.ndarray, y: np.ndarray) -> Interval:
    """Of the mean correlation between the columns of two tables."""
    x, y = x - x.mean(0), y - y.mean(0)

    def correlation(sums: np.ndarray) -> np.ndarray:
        a, b, aa, bb, ab = np.moveaxis(sums / len(x), -1, 0)
        return ((ab - a * b) / np.sqrt((aa - a * a) * (bb - b * b))).mean(-1)

    return by_resampling(np.stack([x, y, x * x, y * y, x * y], -1), correlation, (-1, 1))
