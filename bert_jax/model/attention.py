"""Attention that stays inside each example of a packed row.

Dimensions: R rows, Q queries, L keys, N heads, D head size.
"""

from dataclasses import replace
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.model.matmul import Precision, matmul
from bert_jax.model.noise import RowKeys, dropout


class Mask(NamedTuple):
    """A query sees the keys that share its sequence id. Padding sees only padding."""

    query_ids: Array  # [R, Q]
    key_ids: Array  # [R, L]

    def dense(self) -> Array:
        """[R, 1, Q, L]"""
        return self.query_ids[:, None, :, None] == self.key_ids[:, None, None, :]


class Attend(Protocol):
    def __call__(
        self,
        query: Array,  # [R, Q, N, D], as is the result
        key: Array,  # [R, L, N, D]
        value: Array,
        mask: Mask,
        precision: Precision,
        rate: float,
        keys: RowKeys | None,
    ) -> Array: ...


def attend_plain(
    query: Array,
    key: Array,
    value: Array,
    mask: Mask,
    precision: Precision,
    rate: float,
    keys: RowKeys | None,
) -> Array:
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    exact = replace(precision, activations=jnp.float32)
    scores = matmul(query, key, exact, True) * query.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(mask.dense(), scores, -1e30))
    context = matmul(dropout(weights, rate, keys).astype(value.dtype), value, precision)
    return context.swapaxes(1, 2)
