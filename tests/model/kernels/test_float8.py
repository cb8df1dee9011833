import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bert_jax.model.kernels.float8 import matmul_float8


def operands(gradient_size, weight_size=0.02):
    x, kernel, grad = np.random.default_rng(0).standard_normal((3, 256, 256), np.float32)
    return x.astype(jnp.bfloat16), kernel * weight_size, (grad * gradient_size).astype(jnp.bfloat16)


@jax.jit
def products(x, kernel, grad):
    result, backward = jax.vjp(matmul_float8, x, kernel)
    return [array.astype(jnp.float32) for array in (result, *backward(grad))]


def distance(found, right):
    return np.linalg.norm(found - right) / np.linalg.norm(right)


@pytest.mark.parametrize(("gradient_size", "weight_size"), [(1e-9, 0.02), (1e4, 1e-5), (1, 300)])
def test_products_are_as_exact_as_eight_bits_allow_at_any_scale(gradient_size, weight_size):
    x, kernel, grad = (array.astype(float) for array in operands(gradient_size, weight_size))
    found = products(*operands(gradient_size, weight_size))
    errors = list(map(distance, found, (x @ kernel, grad @ kernel.T, x.T @ grad)))
    # Three bits of mantissa round by 2.7% on average, and two by 5.3%.
    assert errors == pytest.approx([0.038, 0.059, 0.059], abs=0.008)


def test_a_row_rounds_alike_whatever_shares_its_pass():
    x, kernel, grad = operands(1e-3)
    louder = np.concatenate([grad[:128], (grad[128:] * 37).astype(grad.dtype)])
    assert distance(products(x, kernel, louder)[1][:128], products(x, kernel, grad)[1][:128]) < 1e-3


def test_empty_rows_and_outliers_stay_finite():
    x, kernel, grad = operands(0)
    x[0, 0] = 1e4
    assert all(np.isfinite(array).all() for array in products(x, kernel, grad))


def test_evaluation_is_in_bfloat16():
    x, kernel, _ = operands(1)
    assert distance(matmul_float8(x, kernel).astype("f"), x.astype(float) @ kernel) < 0.005
