"""Attention that stays inside each example of a packed row.

Dimensions: R rows, Q queries, L keys, N heads, D head size.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.model.kernels.matmul import Precision, product
from bert_jax.model.noise import RowKeys, kept


class Mask(NamedTuple):
    """A query sees the keys that share its sequence id, unless their turn is later than its own.

    Padding sees only padding. What a token sees, or is seen by, is one unbroken stretch.
    """

    query_ids: Array  # [R, Q]
    key_ids: Array  # [R, L]
    query_turns: Array | None = None
    key_turns: Array | None = None

    def dense(self) -> Array:
        """[R, 1, Q, L]"""
        visible = self.query_ids[:, None, :, None] == self.key_ids[:, None, None, :]
        if self.query_turns is None or self.key_turns is None:
            return visible
        return visible & (self.query_turns[:, None, :, None] >= self.key_turns[:, None, None, :])

    def at(self, take: Callable[[Array], Array]) -> "Mask":
        """For some of the queries."""
        turns = None if self.query_turns is None else take(self.query_turns)
        return self._replace(query_ids=take(self.query_ids), query_turns=turns)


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
    keep = kept((*query.shape[:3], key.shape[2]), rate, keys)
    context = _attend(query, key, value, mask.dense(), keep, precision)
    return context.swapaxes(1, 2) * (1 if keep is None else 1 / (1 - rate))


@partial(jax.custom_vjp, nondiff_argnums=(5,))
def _attend(
    query: Array, key: Array, value: Array, visible: Array, keep: Array | None, precision: Precision
) -> Array:
    """Heads come first here. Passes over the [R, N, Q, L] weights are most of a long row's time.
    The hand-written gradient makes fewer than autodiff, and never transposes them."""
    return _forward(query, key, value, visible, keep, precision)[0]


def _forward(
    query: Array, key: Array, value: Array, visible: Array, keep: Array | None, precision: Precision
) -> tuple[Array, tuple]:
    query, key, value = (x.astype(precision.operands) for x in (query, key, value))
    scores = product(query, key, precision, transpose_b=True) * query.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(visible, scores, -1e30)).astype(precision.operands)
    thinned = weights if keep is None else jnp.where(keep, weights, 0)
    context = product(thinned, value, precision)
    return context.astype(precision.activations), (query, key, value, weights, thinned, context)


def _backward(precision: Precision, saved: tuple, grad: Array) -> tuple:
    query, key, value, weights, thinned, context = saved
    grad = grad.astype(precision.operands)
    mean = (grad * context).sum(-1, keepdims=True)  # of the weights' gradients, by weight
    errors = thinned * product(grad, value, precision, transpose_b=True) - weights * mean
    errors = (errors * query.shape[-1] ** -0.5).astype(precision.operands)
    grads = (
        product(errors, key, precision),
        product(query.mT, errors, precision).mT,
        product(grad.mT, thinned, precision).mT,
    )
    return *(x.astype(precision.activations) for x in grads), None, None


_attend.defvjp(_forward, _backward)
