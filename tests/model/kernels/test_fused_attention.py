import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from bert_jax.model.kernels.attention import Mask
from bert_jax.model.kernels.fused_attention import CUDNN, SPLASH_INTERPRETED
from bert_jax.model.kernels.matmul import Precision

on_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def pytorch_attention(inputs, ids, turns, direction):
    """The result and its gradients, with each example attended by itself."""
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    result = torch.zeros(direction.shape)
    for row, example in {(row, ids[row, place]) for row, place in np.argwhere(ids)}:
        own = np.flatnonzero(ids[row] == example)
        visible = None if turns is None else torch.tensor(turns[row, own, None] >= turns[row, own])
        by_head = (x[row, own].transpose(0, 1) for x in tensors)
        attended = torch.nn.functional.scaled_dot_product_attention(*by_head, visible)
        result[row, own] = attended.transpose(0, 1)
    result.backward(torch.tensor(direction))
    return result.detach().numpy(), *(x.grad.numpy() for x in tensors)


@pytest.mark.parametrize(("length", "in_turns"), [(128, False), (201, False), (127, True)])
@pytest.mark.parametrize(
    ("attend", "dtype", "tolerance"),
    [
        pytest.param(SPLASH_INTERPRETED, jnp.float32, 1e-4, id="splash"),
        pytest.param(CUDNN, jnp.bfloat16, 2e-2, marks=on_gpu, id="cudnn"),
    ],
)
def test_fused_attention_equals_pytorchs_on_packed_rows(attend, dtype, tolerance, length, in_turns):
    """Splash cannot hide later tokens, so it must leave rows with turns to the plain path."""
    ids = np.zeros((3, length), np.int32)  # The last row is empty.
    ids[0, :50], ids[0, 50:51], ids[0, 51:120], ids[1] = 1, 2, 3, 1
    turns = ids * np.arange(length) // 40 if in_turns else None
    *inputs, direction = np.random.default_rng(0).standard_normal((4, 3, length, 2, 64), "f")

    def forward(*inputs):
        mask = jax.tree.map(jnp.asarray, Mask(ids, ids, turns, turns))
        result = attend(*(x.astype(dtype) for x in inputs), mask, Precision(dtype, dtype), 0, None)
        return result.astype(jnp.float32) * (ids[..., None, None] > 0)

    with jax.default_matmul_precision("highest"):
        result, backward = jax.vjp(jax.jit(forward), *map(jnp.asarray, inputs))
        found = result, *backward(direction)
    for ours, theirs in zip(found, pytorch_attention(inputs, ids, turns, direction), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())
