import numpy as np

from bert_jax.rows import cooccurrence
from bert_jax.rows.cooccurrence import token_vectors
from bert_jax.rows.packing import frame, pack
from bert_jax.rows.shards import Chunk, Shards


def shards_of(tokenizer, *parts):
    def chunk(examples):
        spans = np.arange(len(examples))[:, None] * examples.shape[1] + [0, examples.shape[1]]
        return Chunk(
            pack(frame(examples.ravel(), spans, np.full_like(spans, -1), tokenizer), 32), {}
        )

    return Shards.in_memory(map(chunk, parts), tokenizer)


def test_tokens_that_fill_the_same_place_are_nearest_and_unseen_ones_are_zero(tokenizer):
    random = np.random.default_rng(0)
    places = 10 * np.arange(1, 7).reshape(2, 3)  # two kinds of sentence, of three places each
    examples = places[random.integers(2, size=4000)] + random.integers(10, size=(4000, 3))
    vectors = token_vectors(shards_of(tokenizer, examples))
    likeness, same = vectors[10:70] @ vectors[10:70].T, np.kron(np.eye(6), np.ones((10, 10))) > 0
    assert likeness[same].min() > likeness[~same].max()
    assert not vectors[70:].any()


def test_a_large_corpus_is_counted_in_an_even_sample_of_its_shards(tokenizer, monkeypatch):
    monkeypatch.setattr(cooccurrence, "COUNTED_TOKENS", 100)
    parts = [np.full((10, 3), 10 + number) for number in range(6)]
    vectors = token_vectors(shards_of(tokenizer, *parts))
    assert np.flatnonzero(vectors[10:].any(1)).tolist() == [0, 3]
