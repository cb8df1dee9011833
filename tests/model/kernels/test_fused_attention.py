import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bert_jax.model.kernels.attention import Mask, attend_plain
from bert_jax.model.kernels.fused_attention import CUDNN, SPLASH_INTERPRETED
from bert_jax.model.kernels.matmul import Precision

on_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


@pytest.mark.parametrize(("length", "in_turns"), [(128, False), (201, False), (127, True)])
@pytest.mark.parametrize(
    ("attend", "dtype", "tolerance"),
    [
        (SPLASH_INTERPRETED, jnp.float32, 1e-4),
        pytest.param(CUDNN, jnp.bfloat16, 2e-2, marks=on_gpu, id="cudnn"),
    ],
)
def test_a_fused_kernel_equals_the_plain_path_on_packed_rows(
    attend, dtype, tolerance, length, in_turns
):
    ids = np.zeros((3, length), np.int32)  # The last row is empty.
    ids[0, :50], ids[0, 50:51], ids[0, 51:120], ids[1] = 1, 2, 3, 1
    *inputs, direction = np.random.default_rng(0).standard_normal((4, 3, length, 2, 64), "f")
    real = ids[..., None, None] > 0

    def with_gradients(attend, dtype):
        def forward(*inputs):
            turns = jnp.asarray(ids * np.arange(length) // 40) if in_turns else None
            mask = Mask(jnp.asarray(ids), jnp.asarray(ids), turns, turns)
            result = attend(
                *(x.astype(dtype) for x in inputs), mask, Precision(dtype, dtype), 0, None
            )
            return result.astype(jnp.float32) * real

        with jax.default_matmul_precision("highest"):
            result, backward = jax.vjp(jax.jit(forward), *map(jnp.asarray, inputs))
            return result, *backward(direction)

    for ours, plain in zip(
        with_gradients(attend, dtype), with_gradients(attend_plain, jnp.float32), strict=True
    ):
        np.testing.assert_allclose(ours, plain, atol=tolerance * float(np.abs(plain).max()))
