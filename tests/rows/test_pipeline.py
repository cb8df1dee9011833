import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_jax.batch import Batch
from bert_jax.rows.order import Batching
from bert_jax.rows.pipeline import evaluation_batches, prefetch, training_batches
from bert_jax.rows.shards import Shards

SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=8)


def numbered_shards(sizes, reads=None):
    """Shards whose rows hold their own number, from 1."""

    def read(shard):
        if reads is not None:
            reads.append(shard)
        ids = np.arange(sizes[shard])[:, None] + sum(sizes[:shard]) + 1
        return Batch(ids, np.ones_like(ids), np.ones_like(ids), {}, {"copy": ids})

    return Shards(sizes, 1, 2, {"examples": sum(sizes)}, np.zeros(1), read)


def numbers(batches):
    return [batch.ids[:, 0].tolist() for batch in batches]


@given(SIZES, st.integers(1, 150), st.integers(0, 5))
def test_each_epoch_has_every_row_once_in_batches_of_one_shape(sizes, batch_size, seed):
    shards = numbered_shards(sizes)
    plan = Batching.create(shards, batch_size)
    for start in (0, plan.steps_per_epoch):
        batches = list(
            training_batches(shards, plan, seed, range(start, start + plan.steps_per_epoch))
        )
        seen = np.concatenate(numbers(batches))
        assert sorted(seen[seen > 0]) == list(range(1, sum(sizes) + 1))
        assert all(batch.lengths.shape == (plan.rows, 2) and batch.ids.any() for batch in batches)
        assert all((batch.example_labels["copy"][:, :1] == batch.ids).all() for batch in batches)


@given(SIZES, st.integers(1, 20), st.integers(0, 30))
def test_resuming_continues_the_same_order(sizes, batch_size, start):
    shards = numbered_shards(sizes)
    plan = Batching.create(shards, batch_size)
    unbroken = numbers(training_batches(shards, plan, 1, range(35)))
    assert numbers(training_batches(shards, plan, 1, range(start, 35))) == unbroken[start:]


def test_resuming_reads_no_more_than_a_shard_a_lane():
    reads = []
    shards = numbered_shards([100] * 500, reads)
    plan = Batching.create(shards, 4)
    next(training_batches(shards, plan, 0, range(1_000_000, 2_000_000)))
    assert len(reads) == plan.lanes == 4


def test_epochs_and_seeds_differ_in_order():
    shards = numbered_shards([30, 30])
    plan = Batching.create(shards, 60)
    orders = [numbers(training_batches(shards, plan, seed, range(2))) for seed in (0, 1)]
    assert len({tuple(epoch) for order in orders for epoch in order}) == 4


@pytest.mark.parametrize("batch_size", [1, 17, 32, 100, 509, 4000])
def test_a_step_holds_about_the_batch_size(batch_size):
    plan = Batching.create(numbered_shards([100_000]), batch_size)
    assert plan.rows == pytest.approx(batch_size, rel=0.032)


@given(SIZES, st.integers(1, 50))
def test_evaluation_has_every_row_once_and_keeps_the_last_batch(sizes, rows):
    batches = numbers(evaluation_batches(numbered_shards(sizes), rows))
    assert {len(batch) for batch in batches} == {rows}
    assert np.trim_zeros(np.concatenate(batches)).tolist() == list(range(1, sum(sizes) + 1))


def test_prefetching_keeps_the_order_and_passes_errors_on():
    fetched = prefetch(12 // number for number in (1, 2, 3, 0))
    assert [next(fetched) for _ in range(3)] == [12, 6, 4]
    with pytest.raises(ZeroDivisionError):
        next(fetched)


def test_each_host_reads_only_its_lanes_and_together_they_have_the_step():
    sizes, reads = [10] * 12, [[], [], [], []]
    plan = Batching.create(numbered_shards(sizes), 6)
    whole = numbers(training_batches(numbered_shards(sizes), plan, 0, range(20)))
    parts = [
        numbers(
            training_batches(
                numbered_shards(sizes, reads[host]),
                plan,
                0,
                range(20),
                range(2 * host, 2 * host + 2),
            )
        )
        for host in range(4)
    ]
    assert np.hstack(parts).tolist() == [[*step, 0, 0] for step in whole]
    assert sorted(reads[0] + reads[1] + reads[2]) == list(range(12))
