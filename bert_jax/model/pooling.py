"""One vector for each example of a packed row. Padding and other examples never count."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.batch import Batch
from bert_jax.config import PoolingName
from bert_jax.model.bert import Bert
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys

MEAN_WEIGHT = 64  # It swamps [CLS], and still leaves sums within the range of float16.


def pool(
    bert: Bert,
    batch: Batch,
    pooling: PoolingName,
    layers: Sequence[int],
    keys: RowKeys | None = None,
) -> Array:
    """[R, E, len(layers) x H] in float32. Layer 0 is the embeddings, and -1 the last."""
    if pooling == "cls":
        *lower, last = bert.encoder(batch, keys, read=batch.starts)
        vectors = [*(take_positions(states, batch.starts) for states in lower), last]
        return jnp.concatenate([vectors[layer] for layer in layers], -1, jnp.float32)
    states = bert.encoder(batch, keys)
    chosen = jnp.concatenate([states[layer] for layer in layers], -1, jnp.float32)
    if pooling == "mean":
        return _means(chosen, batch)
    maxima = partial(jax.ops.segment_max, num_segments=batch.lengths.shape[1] + 1)
    return jnp.where(
        batch.lengths[..., None] > 0, jax.vmap(maxima)(chosen, batch.sequence_ids)[:, 1:], 0
    )


def pool_as_layer(bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
    """The standardised mean, [R, E, H], exactly as interop/pooling_layer.py gives it."""
    states = bert.encoder(batch, keys)[-1].astype(jnp.float32)
    sums = take_positions(states, batch.starts) + MEAN_WEIGHT * _means(states, batch)
    return jax.nn.standardize(sums, epsilon=bert.config.layer_norm_eps)


def _means(states: Array, batch: Batch) -> Array:
    shares = batch.membership / jnp.maximum(batch.lengths[..., None], 1)
    return jnp.matmul(shares, states, precision="highest")
