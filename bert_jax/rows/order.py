"""Which rows each step trains on: a pure function of the shard sizes, the seed and the step.

An epoch is the shards in seeded order, each permuted, cut into equal lanes. A step takes the next
few rows of every lane. So a run resumes anywhere at once, and holds one shard a lane in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bert_jax.rows.shards import Shards

EMPTY = -1
_MOST_LANES = 64


@dataclass(frozen=True)
class Batching:
    """The shape of every step. It depends on the data and the batch size, never on devices."""

    row_length: int
    slots: int  # examples in a row, at most
    rows: int  # in a step
    lanes: int
    steps_per_epoch: int

    @classmethod
    def create(cls, shards: Shards, batch_size: int) -> "Batching":
        total_rows, examples = sum(shards.sizes), shards.audit["examples"]
        rows = min(max(1, round(batch_size * total_rows / examples)), total_rows)
        # Five significant bits are within 3%, and divide evenly among lanes and devices.
        unit = 2 ** max(0, (rows - 1).bit_length() - 5)
        rows = round(rows / unit) * unit
        lanes = max(count for count in range(1, _MOST_LANES + 1) if rows % count == 0)
        return cls(shards.row_length, shards.slots, rows, lanes, -(-total_rows // rows))


class Order:
    def __init__(self, sizes: Sequence[int], batching: Batching, seed: int) -> None:
        self.sizes, self.batching, self.seed = np.array(sizes), batching, seed
        self._lane_edges = np.arange(batching.lanes + 1) * sum(sizes) // batching.lanes
        self._epoch = lru_cache(maxsize=1)(self._arrange)

    def rows(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """For each row of a step (from 0), its shard and its place in that shard's permutation.

        The last step of an epoch may have rows whose shard is `EMPTY`.
        """
        epoch, step = divmod(step, self.batching.steps_per_epoch)
        shards, starts = self._epoch(epoch)
        width = self.batching.rows // self.batching.lanes
        places = self._lane_edges[:-1, None] + step * width + np.arange(width)
        inside = (places < self._lane_edges[1:, None]).ravel()
        turn = np.searchsorted(starts, places.ravel(), side="right") - 1
        return np.where(inside, shards[turn], EMPTY), places.ravel() - starts[turn]

    def shuffler(self, epoch: int, shard: int) -> np.random.Generator:
        """What permutes a shard in an epoch."""
        return np.random.default_rng([self.seed, epoch, shard + 1])

    def _arrange(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        shards = np.random.default_rng([self.seed, epoch, 0]).permutation(len(self.sizes))
        return shards, self.sizes[shards].cumsum() - self.sizes[shards]
