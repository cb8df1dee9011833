import jax
import numpy as np
import pytest
import torch

from bert_jax.model.kernels.attention import Mask, attend_plain
from bert_jax.model.kernels.matmul import Precision
from bert_jax.model.noise import RowKeys, kept


@pytest.mark.parametrize("rate", [0, 0.3])
def test_attention_and_its_gradients_equal_pytorchs_under_the_same_dropout(rate):
    arrays = np.random.default_rng(0).standard_normal((4, 2, 10, 3, 8), np.float32)
    ids = np.array([[1] * 4 + [2] * 6, [1] * 7 + [0] * 3])
    keys, mask = RowKeys.create(0, 0, np.arange(2)), Mask(ids, ids)
    ours, backward = jax.vjp(
        lambda *x: attend_plain(*x, mask, Precision(), rate, keys), *arrays[:3]
    )

    inputs = [torch.tensor(array, requires_grad=True) for array in arrays[:3]]
    scores = torch.einsum("rqnd,rlnd->rnql", *inputs[:2]) / 8**0.5
    weights = scores.masked_fill(~torch.tensor(mask.dense()), -torch.inf).softmax(-1)
    if rate:
        weights = weights * torch.tensor(np.array(kept(weights.shape, rate, keys))) / (1 - rate)
    theirs = torch.einsum("rnql,rlnd->rqnd", weights, inputs[2])
    theirs.backward(torch.tensor(arrays[3]))

    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)
    np.testing.assert_allclose(backward(arrays[3]), [x.grad.numpy() for x in inputs], atol=1e-5)
