"""From shards to the batches of training and evaluation."""

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from bert_jax.batch import Batch, concatenate
from bert_jax.rows.order import EMPTY, Batching, Order
from bert_jax.rows.packing import redeal
from bert_jax.rows.shards import Shards

Item = TypeVar("Item")


def training_batches(
    shards: Shards, batching: Batching, seed: int, steps: range, own: range | None = None
) -> Iterator[Batch]:
    """The `own` rows of each step, reading only their lanes. Any further rows are empty."""
    own = own or range(batching.rows)
    blank = functools.cache(lambda: shards.read(0).take(np.arange(0)).padded(0, batching.slots))
    order = Order(shards.sizes, batching, seed)
    held: dict[tuple[int, int], Batch] = {}  # the shards that lanes are in, by (epoch, shard)

    def load(epoch: int, shard: int) -> Batch:
        if (epoch, shard) in held:
            return held[epoch, shard]
        rows, random = shards.read(shard), order.shuffler(epoch, shard)
        rows = redeal(rows, random) if epoch else rows
        rows = rows.take(random.permutation(rows.rows))
        return rows.padded(rows.rows, batching.slots)

    for step in steps:
        epoch = step // batching.steps_per_epoch
        sources, places = (array[own.start : own.stop] for array in order.rows(step))
        needed = [shard for shard in np.unique(sources).tolist() if shard != EMPTY]
        held = {(epoch, shard): load(epoch, shard) for shard in needed}
        parts = [held[epoch, shard].take(places[sources == shard]) for shard in needed]
        # The parts lie by shard, then the empty rows; put each row back in its lane.
        gathered = np.argsort(np.where(sources == EMPTY, len(shards.sizes), sources), kind="stable")
        yield (
            concatenate(parts or [blank()])
            .padded(len(sources))
            .take(np.argsort(gathered))
            .padded(len(own))
        )


def evaluation_batches(shards: Shards, rows: int) -> Iterator[Batch]:
    """Every row once, in stored order. Only the last batch has empty rows."""
    waiting: list[Batch] = []
    for number in range(len(shards.sizes)):
        pool = concatenate([*waiting, shards.read(number)])
        whole = pool.rows - pool.rows % rows
        for start in range(0, whole, rows):
            yield pool.take(slice(start, start + rows)).padded(rows, shards.slots)
        waiting = [pool.take(slice(whole, None))] if whole < pool.rows else []
    yield from (rest.padded(rows, shards.slots) for rest in waiting)


def prefetch(items: Iterable[Item], depth: int = 4) -> Iterator[Item]:
    """Makes the next items in a thread while the caller works."""
    source = iter(items)
    with ThreadPoolExecutor(1) as thread:
        ahead = deque(thread.submit(next, source, None) for _ in range(depth))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(thread.submit(next, source, None))
            yield item
