"""Training's matrix products in 8-bit floats, which tensor cores multiply twice as fast.

Each operand is scaled by a power of two. That rounds nothing, so the result hardly depends on
which rows share a pass, and no scale has to be kept in the state.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bert_jax.model.kernels.matmul import Precision, matmul

_EXACT, _WIDE = jnp.float8_e4m3fn, jnp.float8_e5m2  # for values, and for gradients
_PEAK = 256  # `_EXACT` ends at 448, and `_WIDE` at 57,344.


@jax.custom_vjp
def matmul_float8(x: Array, kernel: Array) -> Array:
    """`x @ kernel`. Without gradients, as in evaluation, it is in bfloat16."""
    return matmul(x, kernel, Precision(x.dtype, x.dtype))


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple]:
    """Activations follow a norm, so they are in range as they come."""
    scale = _scale(kernel)
    values, weights = _rounded(x, _EXACT), _rounded(kernel * scale, _EXACT)
    return _product(values, weights.T, scale, x.dtype), (values, weights, scale)


def _backward(saved: tuple, grad: Array) -> tuple[Array, Array]:
    values, weights, weight_scale = saved
    scale = _scale(grad)
    errors = _rounded(grad * scale, _WIDE)
    return (
        _product(errors, weights, scale * weight_scale, grad.dtype),
        _product(values.T, errors.T, scale, jnp.float32),
    )


matmul_float8.defvjp(_forward, _backward)


def _scale(x: Array) -> Array:
    largest = jnp.maximum(jnp.abs(x).max().astype(jnp.float32), 1e-15)
    return jnp.ldexp(1.0, -jnp.frexp(largest / _PEAK)[1])


def _rounded(x: Array, dtype: DTypeLike) -> Array:
    """The barrier makes XLA transpose these bytes, and not compute them again from wider ones."""
    limit = float(jnp.finfo(dtype).max)
    return jax.lax.optimization_barrier(x.astype(jnp.float32).clip(-limit, limit).astype(dtype))


def _product(a: Array, b: Array, scale: Array, dtype: DTypeLike) -> Array:
    """`a @ b.T / scale`: the one layout that cuBLAS takes in 8 bits."""
    result = jax.lax.dot_general(a, b, (((1,), (1,)), ((), ())), preferred_element_type=dtype)
    return result * (1 / scale).astype(dtype)
