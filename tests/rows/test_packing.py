import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bert_jax.batch import Examples
from bert_jax.rows.packing import frame, pack


@given(st.lists(st.integers(2, 24), min_size=1, max_size=60))
def test_every_example_lies_whole_in_one_row_with_its_labels(lengths):
    lengths = np.array(lengths)
    ids = np.arange(lengths.sum()) + 1
    numbers = np.arange(len(lengths))
    batch = pack(Examples(ids, lengths, lengths // 2, {"twice": 2 * ids}, {"number": numbers}), 24)

    expected = np.split(ids, lengths.cumsum()[:-1])
    for row, slot in np.argwhere(batch.lengths):
        wanted = expected[batch.example_labels["number"][row, slot]]
        inside = batch.sequence_ids[row] == slot + 1
        places = np.arange(len(wanted))
        assert batch.ids[row, inside].tolist() == wanted.tolist()
        assert batch.ids[row, batch.starts[row, slot]] == wanted[0]
        assert batch.positions[row, inside].tolist() == places.tolist()
        assert batch.type_ids[row, inside].tolist() == (places >= len(wanted) // 2).tolist()
    assert sorted(batch.example_labels["number"][batch.lengths > 0]) == numbers.tolist()
    assert (batch.token_labels["twice"] == 2 * batch.ids).all()
    assert ((batch.sequence_ids == 0) == (batch.ids == 0)).all()


def test_short_examples_fill_rows_without_crowding_any():
    lengths = np.random.default_rng(0).geometric(1 / 14, 20_000).clip(max=126) + 2
    batch = pack(Examples(np.ones(lengths.sum(), int), lengths, lengths, {}, {}), 128)
    assert batch.ids.mean() > 0.97
    assert batch.lengths.shape[1] <= 1.3 * len(lengths) / batch.rows


def test_framing_equals_the_tokenizers_own(tokenizer):
    ids, (a, b) = tokenizer.encode_ids(["the first text", "and a second"])
    first, second = np.array([[0, a], [0, a]]), np.array([[a, a + b], [-1, -1]])
    examples = frame(ids, first, second, tokenizer)
    pair = tokenizer.encode("the first text", "and a second")
    single = tokenizer.encode("the first text")
    assert examples.ids.tolist() == pair.ids + single.ids
    assert examples.first_lengths.tolist() == [pair.type_ids.count(0), len(single.ids)]
