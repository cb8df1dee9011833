from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

from bert_jax.readers.corpus import open_corpus
from bert_jax.rows.pairs import IN_ORDER, NO_LABEL, SWAPPED, RowMaker
from bert_jax.text.learn import learn_tokenizer


class Numbers:
    """Reads each word as its own id, so that a token shows where in the corpus it came from."""

    cls_id, sep_id = 1, 2

    def encode_ids(self, texts):
        ids = [int(word) for text in texts for word in text.split()]
        return np.array(ids, np.int32), np.array([len(text.split()) for text in texts])


def numbered(shapes):
    """Documents whose sentences have the given lengths, and whose words count up from 10."""
    words = map(str, count(10))
    return ["\n".join(" ".join(next(words) for _ in range(n)) for n in shape) for shape in shapes]


def examples(batch):
    """(first segment, second segment, label)"""
    starts = batch.starts
    for row, slot in np.argwhere(batch.lengths):
        ids = batch.ids[row, starts[row, slot] :][: batch.lengths[row, slot]].tolist()
        split = batch.first_lengths[row, slot]
        yield ids[1 : split - 1], ids[split:-1], batch.example_labels["next_sentence"][row, slot]


SHAPES = st.lists(st.lists(st.integers(1, 50), min_size=1, max_size=8), min_size=1, max_size=25)


@pytest.mark.parametrize("task", ["nsp", "sop", "none"])
@given(shapes=SHAPES, length=st.integers(8, 64))
def test_no_token_is_dropped_or_repeated_and_labels_tell_the_truth(task, shapes, length):
    documents = numbered(shapes)
    home = {int(word): number for number, text in enumerate(documents) for word in text.split()}
    edges = {int(line.split()[0]) for text in documents for line in text.split("\n")}
    edges.add(max(home) + 1)
    found = list(examples(RowMaker(Numbers(), task, length, 0)(0, documents).rows))

    assert sorted(token for first, second, _ in found for token in first + second) == list(home)
    for first, second, label in found:
        assert len({home[token] for token in first}) == 1
        assert label == NO_LABEL or (task != "none" and first and second)
        if label == IN_ORDER:
            assert first[-1] + 1 == second[0] and home[first[-1]] == home[second[0]]
        elif label == SWAPPED and task == "sop":
            assert second[-1] + 1 == first[0] and home[second[-1]] == home[first[0]]
        elif label == SWAPPED:
            assert first[-1] + 1 != second[0]
        if label != NO_LABEL:  # Ragged edges must not give the label away.
            assert {first[-1] + 1, second[0]} <= edges
            assert task == "nsp" or {first[0], second[-1] + 1} <= edges


@pytest.mark.parametrize("task", ["nsp", "sop"])
def test_one_sentence_documents_carry_no_sentence_loss(task):
    chunk = RowMaker(Numbers(), task, 32, 0)(0, numbered([[5], [9], [70], [12]] * 10))
    assert {(len(second), label) for _, second, label in examples(chunk.rows)} == {(0, NO_LABEL)}
    assert chunk.counts == {"documents": 40, "paired": 0}


def test_documents_that_pack_badly_are_cut_to_fill_rows():
    rows = RowMaker(Numbers(), "nsp", 128, 0)(0, numbered([[30, 40]] * 500)).rows
    assert (rows.ids > 0).mean() > 0.97


@pytest.mark.parametrize("task", ["nsp", "sop"])
@pytest.mark.parametrize("name", ["wikitext2/wiki.test.raw", "nsmc/ratings_test.txt"])
def test_real_rows_are_full_and_lengths_do_not_reveal_the_label(shared_data, task, name):
    documents = list(open_corpus(str(shared_data / name)).documents())[:20_000]
    tokenizer = learn_tokenizer("\n".join(documents).split("\n"), 4000)
    rows = RowMaker(tokenizer, task, 128, 0)(0, documents).rows
    pairs = np.array([(len(a), len(b), y) for a, b, y in examples(rows) if y != NO_LABEL])
    guesser = RandomForestClassifier(20, min_samples_leaf=50, random_state=0)

    assert rows.lengths.sum() / rows.ids.size > 0.97
    assert pairs[:, 2].mean() == pytest.approx(0.5, abs=0.01)
    assert cross_val_score(guesser, pairs[:, :2], pairs[:, 2]).mean() < 0.55
