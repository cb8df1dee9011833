"""Matrix products at the hardware's best rate, backward as well as forward."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike


@dataclass(frozen=True)
class Precision:
    operands: DTypeLike = jnp.float32  # of matrix products, which always accumulate in float32
    activations: DTypeLike = jnp.float32
    row_major: bool = False  # see `product`
    float8: bool = False  # for the layers' dense products in training


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def matmul(a: Array, b: Array, precision: Precision, transpose_b: bool = False) -> Array:
    """`a @ b` or `a @ b.mT`, in the type of activations.

    Autodiff would hand float32 gradients to both backward products, at half the speed.
    """
    return _forward(a, b, precision, transpose_b)[0]


def _forward(a: Array, b: Array, precision: Precision, transpose_b: bool) -> tuple[Array, tuple]:
    dtypes = jnp.zeros((), a.dtype), jnp.zeros((), b.dtype)
    a, b = a.astype(precision.operands), b.astype(precision.operands)
    return product(a, b, precision, transpose_b, precision.activations), (a, b, dtypes)


def _backward(precision: Precision, transpose_b: bool, saved: tuple, grad: Array) -> tuple:
    a, b, (like_a, like_b) = saved
    grad = grad.astype(precision.operands)
    grad_a = product(grad, b, precision, not transpose_b, like_a.dtype)
    left, right = (grad, a) if transpose_b else (a, grad)
    return grad_a, product(left.mT, right, precision, False, like_b.dtype)


matmul.defvjp(_forward, _backward)


def product(
    a: Array,
    b: Array,
    precision: Precision,
    transpose_b: bool = False,
    dtype: DTypeLike = jnp.float32,
) -> Array:
    """The bare product of operands that are already cast, for hand-written gradients."""

    # XLA's fast bfloat16 CPU kernel takes row-major arrays only; given a transposed one, XLA
    # silently uses a kernel of half the speed. A real transpose costs far less than that.
    def pin(x: Array) -> Array:
        return with_layout_constraint(x, Layout(tuple(range(x.ndim)))) if precision.row_major else x

    result = jnp.einsum(
        "...mk,...nk->...mn" if transpose_b else "...mk,...kn->...mn",
        pin(a),
        pin(b),
        precision="highest" if precision.operands == jnp.float32 else None,
        preferred_element_type=dtype,
    )
    return pin(result)
