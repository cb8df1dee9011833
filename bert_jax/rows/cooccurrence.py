"""Token vectors from counting which tokens stand near each other, in seconds."""

import math

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from bert_jax.rows.shards import Shards

COUNTED_TOKENS = 8_000_000
SIZE = 104  # Further directions are mostly noise.
_REACH = 4
_PRIOR = 5  # occurrences, which keep a rare token's few neighbours from counting as certain


def token_vectors(shards: Shards) -> np.ndarray:
    """[vocabulary, at most SIZE], with zeros for a token that never occurs.

    Tokens get like vectors if they have like predecessors, successors and surroundings.
    """
    following = _pair_counts(shards)
    near = sum(following[1:], following[0])
    contexts = sparse.hstack([_weighed(x) for x in (following[0], following[0].T, near + near.T)])
    size = min(SIZE + 1, contexts.shape[0])
    left, strengths, _ = randomized_svd(
        contexts.tocsr(), size, n_iter=4, random_state=0, transpose=False
    )
    vectors = (left * strengths**0.75)[:, 1:]  # The first direction is only frequency.
    vectors[near.sum(0) + near.sum(1) == 0] = 0
    return vectors


def _pair_counts(shards: Shards) -> list[sparse.csr_array]:
    """For each distance from 1, how often a token follows another within an example."""
    shape = (len(shards.token_counts),) * 2
    counts = [sparse.csr_array(shape, dtype=np.float32)] * _REACH
    stride = math.ceil(shards.audit["tokens"] / COUNTED_TOKENS)
    for number in range(0, len(shards.sizes), stride):
        rows = shards.read(number)
        ids, lengths = rows.ids[rows.real], rows.lengths.ravel()
        owners = np.repeat(np.arange(len(lengths)), lengths)
        for distance in range(1, _REACH + 1):
            same = owners[distance:] == owners[:-distance]
            pairs = ids[:-distance][same], ids[distance:][same]
            found = sparse.csr_array((np.ones(same.sum(), np.float32), pairs), shape)
            counts[distance - 1] = counts[distance - 1] + found
    return counts


def _weighed(counts: sparse.csr_array) -> sparse.csr_array:
    """Roots of the counts, relative to both tokens' frequencies."""
    rows, columns = ((counts.sum(axis) + _PRIOR) ** -0.5 for axis in (1, 0))
    return (sparse.diags_array(rows) @ counts @ sparse.diags_array(columns)).sqrt()
