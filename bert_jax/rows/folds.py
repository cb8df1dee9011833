"""Holding labelled inputs out: stratified, with each group on one side."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from bert_jax.errors import UserError

HELD_OUT_SHARE, HELD_OUT_MOST = 0.1, 5000
_TRIAL_INPUTS, _MOST_TRIAL_SHARE = 100, 1 / 3  # A trial wastes nothing, so it can hold out more.


def held_out(
    groups: Sequence[Hashable], strata: Sequence[int], fold: str | None, for_trial: bool = False
) -> np.ndarray:
    """Whether each input is held out. No seed changes it, so that runs can be compared."""
    numbers: dict[Hashable, int] = {}
    members = np.array([numbers.setdefault(group, len(numbers)) for group in groups])
    stratum = np.asarray(strata)[np.unique(members, return_index=True)[1]]
    # Dealing the groups out in order of stratum gives each fold its share of every stratum.
    shuffled = np.random.default_rng(0).permutation(len(numbers))
    turn = np.argsort(np.lexsort((shuffled, stratum)))
    if fold:
        index, count = parse_fold(fold)
        held = turn % count == index - 1
    else:
        share = min(HELD_OUT_SHARE, HELD_OUT_MOST / len(groups))
        if for_trial:
            share = max(share, min(_TRIAL_INPUTS / len(groups), _MOST_TRIAL_SHARE))
        count = min(len(numbers), round(1 / share))
        sizes = Counter(stratum.tolist())
        spare = np.array([sizes[value] > 1 for value in stratum.tolist()])  # Each must be seen.
        held = (turn % count == count // 2) & spare
    if held.all() or not held.any():
        raise UserError(
            f"data.train has {len(numbers):,} distinct texts, too few to hold some out. "
            "Add more, or give data.eval."
        )
    return held[members]


def parse_fold(fold: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", fold)
    if not match or not 1 <= int(match[1]) <= int(match[2]) or int(match[2]) < 2:
        raise UserError(f"data.fold is '{fold}'. Give i/k, from 1/5 to 5/5 for five folds.")
    return int(match[1]), int(match[2])
