"""Word2Vec with negative sampling: its loss, and descent on only the rows that a text uses.

Words go in blocks that share their noise words, so that all scores are small matrix products.

Dimensions: K blocks, C centre words in a block, S words in a block with its margins, D vector size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.bert import Params
from bert_jax.model.kernels.matmul import Precision, matmul
from bert_jax.model.noise import RowKeys

_BLOCK_WORDS, _UPDATE_BLOCKS = 16, 64
_ROW_MAJOR = Precision(row_major=True)
_MOST_PUSH = 3.6  # rate x scores, on one row in one update: 4 uses at the default settings


def initial_params(counts: np.ndarray, size: int, subsample: float, seed: int) -> Params:
    """A token whose count is 0 is left out of every text."""
    shares, noise = counts / counts.sum(), counts**0.75 / (counts**0.75).sum()
    ratio = subsample / np.maximum(shares, 1e-30)
    keep = (np.minimum(np.sqrt(ratio) + ratio, 1) if subsample else 1) * (counts > 0)
    table = np.random.default_rng(seed).uniform(-1 / size, 1 / size, (len(counts), size))
    return {
        "words": {"table": (table * (counts > 0)[:, None]).astype(np.float32)},
        "contexts": {
            "table": np.zeros(table.shape, np.float32),
            "counts": counts.astype(np.float32),
            "keep": keep.astype(np.float32),
            "noise": (noise.cumsum().clip(max=1) * (2**32 - 1)).round().astype(np.uint32),
        },
    }


class _Text(NamedTuple):
    """The words that subsampling leaves, end to end, between margins of sentence 0."""

    ids: Array
    sentences: Array
    reaches: Array  # each word's own window
    noise: Array  # [updates, K, noise words]
    updates: Array  # that hold any word


class _Blocks(NamedTuple):
    inputs: Array  # rows of the word table: [K, C], or for CBOW [K, S]
    outputs: Array  # rows of the context table: [K, S] or [K, C], then the noise words
    near: Array  # [K, C, S]: whether a word is in a centre's window


@dataclass(frozen=True)
class Objective:
    cbow: bool
    window: int
    negatives: int

    @property
    def _noise_words(self) -> int:
        """Of a block. They are weighted to stand for `negatives` in each of its predictions."""
        return max(self.negatives, 8 if self.cbow else 16)

    def loss(self, params: Params, batch: Batch, keys: RowKeys) -> Array:
        """The sum of the losses, and the number of predictions. Each row draws by itself."""
        (words, contexts), blocks = _tables(params), -(-batch.ids.shape[1] // _BLOCK_WORDS)

        def of_row(row: Batch, key: RowKeys) -> Array:
            inputs, outputs, near = self._blocks(self._text(params, row, key, blocks), 0)
            return jnp.stack(self._loss(words[inputs], contexts[outputs], near))

        return jax.vmap(of_row)(*jax.tree.map(lambda x: x[:, None], (batch, keys))).sum(0)

    def descend(
        self, params: Params, batch: Batch, keys: RowKeys, rate: Array
    ) -> tuple[Params, Array]:
        """Makes one small update after another. Also returns what `loss` does."""
        text = self._text(params, batch, keys, _UPDATE_BLOCKS)

        scores_per_use = (self.window + 1) * (self.negatives + 1)

        def moved(table: Array, rows: Array, grads: Array, uses: Array) -> tuple[Array, Array]:
            """Many updates of one row, all computed from the same place, would overshoot."""
            uses = uses.at[rows].set(0).at[rows].add(1)
            pace = -jnp.minimum(rate, _MOST_PUSH / (uses[rows] * scores_per_use))
            return table.at[rows].add(pace[..., None] * grads, mode="promise_in_bounds"), uses

        def update(number: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            words, contexts, uses, sums = carry
            inputs, outputs, near = self._blocks(text, number)
            differentiate = jax.value_and_grad(self._loss, (0, 1), has_aux=True)
            losses, grads = differentiate(words[inputs], contexts[outputs], near)
            words, uses = moved(words, inputs, grads[0], uses)
            contexts, uses = moved(contexts, outputs, grads[1], uses)
            return words, contexts, uses, sums + jnp.stack(losses)

        start: tuple[Array, ...] = (
            *_tables(params),
            jnp.zeros_like(params["contexts"]["keep"]),
            jnp.zeros(2),
        )
        words, contexts, _, sums = jax.lax.fori_loop(0, text.updates, update, start)
        parts = {"words": {"table": words}, "contexts": params["contexts"] | {"table": contexts}}
        return parts, sums

    def _loss(self, inputs: Array, outputs: Array, near: Array) -> tuple[Array, Array]:
        """Skip-gram predicts each neighbour from the centre; CBOW the centre from their mean."""
        if self.cbow:
            count, total = near.sum(-1, keepdims=True), matmul(near, inputs, _ROW_MAJOR)
            # The mean, with the sum's gradient: in Word2Vec each neighbour takes the whole error.
            inputs = total + jax.lax.stop_gradient(total / count.clip(1) - total)
            near = jnp.eye(_BLOCK_WORDS) * (count > 0)
        scores = matmul(inputs, outputs, _ROW_MAJOR, True)
        noise_weight = near.sum(-1, keepdims=True) * (self.negatives / self._noise_words)
        weights = jnp.concatenate([near, noise_weight.repeat(self._noise_words, -1)], -1)
        signs = np.repeat([-1, 1], [near.shape[-1], self._noise_words])
        losses = jnp.log(1 + jnp.exp(signs * scores))  # It overflows only once training diverges.
        return (weights * losses).sum(), near.sum()

    def _text(self, params: Params, batch: Batch, keys: RowKeys, blocks: int) -> _Text:
        """For updates of so many blocks."""
        shape, window, contexts = batch.ids.shape, self.window, params["contexts"]
        kept = (batch.real & (keys.fold(0).uniform(shape) < contexts["keep"][batch.ids])).ravel()
        sentences = batch.sequence_ids + np.arange(batch.rows)[:, None] * batch.lengths.shape[1]
        reaches = (keys.fold(1).bits(shape) % window + 1).astype(int)
        words = blocks * _BLOCK_WORDS
        updates = -(-kept.size // words)
        size = updates * words + 2 * window
        places = jnp.where(kept, kept.cumsum() - 1 + window, size)

        def closed_up(values: Array) -> Array:
            return jnp.zeros(size, int).at[places].set(values.ravel(), mode="drop")

        first = RowKeys(keys.low[:1], keys.high[:1]).fold(2)
        draws = first.bits((1, updates, blocks, self._noise_words))[0]
        noise = jnp.searchsorted(contexts["noise"], draws.clip(1))
        filled = -(-kept.sum() // words)
        return _Text(closed_up(batch.ids), closed_up(sentences), closed_up(reaches), noise, filled)

    def _blocks(self, text: _Text, number: Array | int) -> _Blocks:
        window, words = self.window, text.noise.shape[1] * _BLOCK_WORDS
        span, core = np.arange(_BLOCK_WORDS + 2 * window), np.s_[:, window:-window]
        places = number * words + np.arange(0, words, _BLOCK_WORDS)[:, None] + span
        ids, sentences, reaches = (values[places] for values in text[:3])
        distances = np.abs(span - span[window:-window, None])
        near = (distances > 0) & (distances <= reaches[core][..., None])
        near &= sentences[core][..., None] == sentences[:, None]
        inputs, outputs = (ids, ids[core]) if self.cbow else (ids[core], ids)
        return _Blocks(inputs, jnp.hstack([outputs, text.noise[number]]), near.astype(jnp.float32))


def _tables(params: Params) -> tuple[Array, Array]:
    return jnp.asarray(params["words"]["table"]), jnp.asarray(params["contexts"]["table"])
