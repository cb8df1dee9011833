"""What any encoder gives, whatever its head: token states and pooled vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import jax.numpy as jnp

from bert_jax.batch import Batch, Outputs
from bert_jax.config import PoolingName
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert
from bert_jax.model.pooling import pool


def all_states(bert: Bert, batch: Batch) -> Outputs:
    return Outputs({"states": jnp.stack(bert.encoder(batch), 2, dtype=jnp.float32)}, {})


@dataclass(frozen=True)
class Pooled:
    pooling: PoolingName
    layers: tuple[int, ...]
    normalize: bool

    def __call__(self, bert: Bert, batch: Batch) -> Outputs:
        vectors = pool(bert, batch, self.pooling, self.layers)
        if self.normalize:
            vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
        return Outputs({}, {"vectors": vectors})


def choose_layers(layers: int | Sequence[int], depth: int) -> tuple[int, ...]:
    """A positive number means the last N; anything else lists layers, with 0 for the embeddings."""
    listed: Any = layers
    if isinstance(layers, Integral):
        listed = range(-int(layers), 0) if int(layers) > 0 else [layers]
    if not len(listed) or not all(-depth - 1 <= layer <= depth for layer in listed):
        raise UserError(
            f"Cannot take layers {layers}: the model has layers 0 (the embeddings) to {depth}."
        )
    return tuple(map(int, listed))
