"""Cross-entropy over the vocabulary, which is most of a small model's step.

The gradient is written by hand to pass over the logits as few times as possible. They are laid
out [V, P], vocabulary by predictions, so that no product has to transpose them.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.model.kernels.matmul import Precision, product


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def vocabulary_loss(
    hidden: Array, table: Array, bias: Array, targets: Array, precision: Precision
) -> tuple[Array, Array]:
    """Each prediction's loss, and whether its target scored highest.

    `hidden` is [P, H], `table` [V, H], `bias` [V] and `targets` [P].
    """
    return _forward(hidden, table, bias, targets, precision)[0]


def _forward(
    hidden: Array, table: Array, bias: Array, targets: Array, precision: Precision
) -> tuple:
    hidden, table = hidden.astype(precision.operands), table.astype(precision.operands)
    logits = product(table, hidden, precision, transpose_b=True) + bias[:, None]
    best = logits.max(0)
    odds = jnp.exp(logits - best)
    total = odds.sum(0)
    wanted = jnp.take_along_axis(logits, targets[None], axis=0)[0]
    return (jnp.log(total) + best - wanted, wanted >= best), (hidden, table, targets, odds, total)


def _backward(precision: Precision, saved: tuple, grads: tuple) -> tuple:
    hidden, table, targets, odds, total = saved
    grad = grads[0]
    is_target = jnp.arange(len(table))[:, None] == targets
    errors = (odds * (grad / total) - jnp.where(is_target, grad, 0)).astype(precision.operands)
    grad_hidden = product(table.T, errors, precision).T.astype(precision.activations)
    # Summing by a product spares a float32 copy of the errors.
    grad_bias = product(errors, jnp.ones((len(hidden), 8), errors.dtype), precision)[:, 0]
    return grad_hidden, product(errors, hidden, precision), grad_bias, None


vocabulary_loss.defvjp(_forward, _backward)
