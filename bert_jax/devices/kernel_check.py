"""Comparing fused kernels with the plain path on a small input, before anything relies on them."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.devices.hardware import compiler_options
from bert_jax.errors import reason
from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.attention import Mask
from bert_jax.model.layers import Kernels, Weights
from bert_jax.model.noise import RowKeys

_IDS = np.repeat([1, 2, 3, 0, 1], [70, 1, 50, 7, 128]).reshape(2, 128)  # two packed rows
_TOLERANCE = 0.04  # of the largest value, which leaves room for rounding to bfloat16


@functools.cache
def find_fault(kernels: Kernels, config: ModelConfig) -> str | None:
    """Why the kernels cannot compile, or how their results or gradients are off, if they are."""

    def both(*inputs: Any) -> list:
        paths = kernels, kernels.plain()
        return [_results(each, name, config, *inputs) for name in fused for each in paths]

    plain = kernels.plain()
    parts = ("attend", "add_and_norm", "feed_forward")
    fused = [name for name in parts if getattr(kernels, name) != getattr(plain, name)]
    try:
        results = jax.jit(both, compiler_options=compiler_options())(*_inputs(kernels, config))
        results = jax.device_get(results)
    except Exception as error:  # Tracing, lowering and the compiler each raise their own kinds.
        return reason(error)
    for name, found, expected in zip(fused, results[::2], results[1::2], strict=True):
        for ours, right in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
            ours, right = ours.astype(np.float32), right.astype(np.float32)
            if not np.abs(ours - right).max() <= _TOLERANCE * np.abs(right).max():
                return f"{name} differs from the plain path"
    return None


def _inputs(kernels: Kernels, config: ModelConfig) -> tuple:
    def draw(*shape: int, spread: float = 1) -> Any:
        return spread * random.standard_normal(shape, np.float32)

    random, size, wide = np.random.default_rng(0), config.hidden_size, 256
    states = draw(4, *_IDS.shape, size).astype(kernels.precision.activations)
    weights = [
        Weights(draw(*shape, spread=shape[0] ** -0.5), draw(shape[-1]))
        for shape in ((size,), (size, wide), (wide, size))
    ]
    return list(states), weights, _IDS, RowKeys(*np.arange(4, dtype=np.uint32).reshape(2, 2))


def _results(
    kernels: Kernels,
    part: str,
    config: ModelConfig,
    states: list[Array],
    weights: list[Weights],
    ids: Array,
    keys: RowKeys,
) -> tuple:
    """One part's result and its gradients. The last of `states` is the result's own gradient."""
    precision, rate = replace(kernels.precision, float8=False), config.attention_probs_dropout_prob

    def attend(*inputs: Array) -> Array:
        query, key, value = (x.reshape(*ids.shape, -1, config.head_size) for x in inputs)
        attended = kernels.attend(query, key, value, Mask(ids, ids), precision, rate, keys)
        return jnp.reshape(attended, inputs[0].shape)

    calls: dict[str, tuple] = {
        "attend": (attend, *states[:3]),
        "add_and_norm": (
            lambda *x: kernels.add_and_norm(*x, config, keys),
            *states[:2],
            weights[0],
        ),
        "feed_forward": (
            lambda *x: kernels.feed_forward(*x, config, precision),
            states[0],
            *weights[1:],
        ),
    }
    result, backward = jax.vjp(*calls[part])
    return result, backward(states[3])
