"""The Hopper kernels beside the plain path in float32: on such a GPU, or in Pallas' interpreter."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.experimental.pallas import mosaic_gpu as plgpu

from bert_jax.devices.kinds import Devices
from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.attention import Mask, attend_plain
from bert_jax.model.kernels.fused_attention import Stacked
from bert_jax.model.kernels.hopper import attention, feed_forward, norm
from bert_jax.model.kernels.matmul import Precision
from bert_jax.model.layers import Weights, add_and_norm_plain, feed_forward_plain
from bert_jax.model.noise import RowKeys

ROWS = 3
KEYS = RowKeys.create(0, 0, np.arange(ROWS))


@pytest.fixture
def on_hopper():
    if Devices.here().platform == "cuda" and Devices.here().generation == 9:
        yield
    elif jax.__version_info__ >= (0, 12):
        with plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True)):
            yield
    else:
        pytest.skip("needs a Hopper GPU, or the interpreter of jax 0.12")


def draw(seed, *shape, spread=1):
    """Numbers that bfloat16 holds exactly."""
    values = spread * np.random.default_rng(seed).standard_normal(shape)
    return values.astype(jnp.bfloat16).astype(np.float32)


def assert_alike(fused, plain, states, weights=()):
    """In their results with and without a gradient, and in every gradient."""

    @partial(jax.jit, static_argnums=(0, 1))
    def results(function, dtype, states, weights):
        states = [x.astype(dtype) for x in states]
        result, backward = jax.vjp(function, *states, *weights)
        grads = backward(draw(9, *result.shape).astype(dtype))
        return jax.tree.leaves((function(*states, *weights), result, grads))

    found = results(fused, jnp.bfloat16, states, weights)
    for ours, right in zip(found, results(plain, jnp.float32, states, weights), strict=True):
        np.testing.assert_allclose(ours.astype("f"), right, atol=0.02 * np.abs(right).max())


def packed_mask(seed, length, in_turns):
    """Rows cut at random, with padding after some. The last row is empty."""
    random = np.random.default_rng(seed)
    ids = 1 + (random.random((ROWS, length)) < [[0.1], [0.005], [0]]).cumsum(1)
    ids *= np.arange(length) < [[length - 5], [length], [0]]
    turns = jnp.asarray(np.arange(length) // 9 * (ids > 0)) if in_turns else None
    return Mask(jnp.asarray(ids), jnp.asarray(ids), turns, turns)


@pytest.mark.parametrize(
    ("length", "size", "rate", "in_turns"),
    [(128, 64, 0, False), (37, 32, 0.3, False), (328, 64, 0.1, True)],
)
def test_attention(on_hopper, length, size, rate, in_turns):
    others = packed_mask(0, length, in_turns), Precision(), rate, KEYS
    assert_alike(
        lambda *inputs: Stacked("hopper", attention.attend)(*inputs, *others),
        lambda *inputs: attend_plain(*inputs, *others),
        list(draw(0, 3, ROWS, length, 2, size)),
    )


@pytest.mark.parametrize(("length", "size", "rate"), [(8, 768, 0), (37, 128, 0.3), (600, 384, 0.1)])
def test_add_and_norm(on_hopper, length, size, rate):
    config = ModelConfig(1, size, 1, 2, hidden_dropout_prob=rate)
    assert_alike(
        partial(norm.add_and_norm, config=config, keys=KEYS),
        partial(add_and_norm_plain, config=config, keys=KEYS),
        list(draw(0, 2, ROWS, length, size) + 1),
        [Weights(*draw(1, 2, size))],
    )


@pytest.mark.parametrize(("length", "size"), [(37, 64), (128, 384)])
def test_feed_forward(on_hopper, length, size):
    others = {"config": ModelConfig(1), "precision": Precision()}
    assert_alike(
        partial(feed_forward.feed_forward, **others),
        partial(feed_forward_plain, **others),
        [draw(0, ROWS, length, size)],
        [
            Weights(draw(1, *shape, spread=shape[0] ** -0.5), draw(2, shape[1]))
            for shape in ((size, 256), (256, size))
        ],
    )


def test_the_kernels_gelu_and_its_slope_equal_pytorchs():
    x = torch.linspace(-30, 30, 20_001, requires_grad=True)
    (expected := torch.nn.functional.gelu(x)).sum().backward()
    value, slope = feed_forward.gelu_and_slope(jnp.asarray(x.detach().numpy()))
    np.testing.assert_allclose(value, expected.detach(), atol=5e-5)
    np.testing.assert_allclose(slope, x.grad, atol=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_blocks_that_attention_visits_hold_all_that_a_token_sees(seed):
    length = 24 + 50 * seed
    by_row = np.asarray(packed_mask(seed, length, seed % 2).dense()[:, 0])
    for visible in (by_row, by_row.mT):
        reach = jax.device_get(attention.reach_of(jnp.asarray(visible), []))
        first, count = (note[: ROWS * length, None] for note in reach.notes)
        places = np.arange(ROWS * length)
        seen = (places >= first) & (places < first + count)
        np.testing.assert_array_equal(seen, torch.block_diag(*torch.tensor(visible)))
        own, other = np.array(np.nonzero(seen)) // attention.BLOCK
        assert np.all(
            np.clip(other - reach.first_block[own], 0, reach.blocks[own] - 1)
            == other - reach.first_block[own]
        )
        assert (reach.first_block + reach.blocks).max() == len(reach.blocks)
