"""The small parts that the encoder and its heads are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.attention import Attend, attend_plain
from bert_jax.model.kernels.float8 import matmul_float8
from bert_jax.model.kernels.matmul import Precision, matmul
from bert_jax.model.noise import RowKeys, dropout


class Weights(NamedTuple):
    kernel: Array  # a dense layer's matrix, or a norm's scale
    bias: Array


def gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which costs twice as much.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": gelu,
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "gelu_pytorch_tanh": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}


def activate(x: Array, config: ModelConfig) -> Array:
    return ACTIVATIONS[config.hidden_act](x.astype(jnp.float32)).astype(x.dtype)


def dense(x: Array, weights: Weights, precision: Precision) -> Array:
    multiply = matmul_float8 if precision.float8 else partial(matmul, precision=precision)
    y = multiply(x.reshape(-1, x.shape[-1]), weights.kernel)
    return (y + weights.bias.astype(y.dtype)).reshape(*x.shape[:-1], -1)


def layer_norm(x: Array, weights: Weights, config: ModelConfig, dtype: DTypeLike) -> Array:
    x = x.astype(jnp.float32)
    mean = x.mean(-1, keepdims=True)
    if dtype == jnp.float32:
        variance = jnp.square(x - mean).mean(-1, keepdims=True)
    else:  # One pass over memory, and still more exact than its bfloat16 input.
        variance = jnp.maximum(jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean), 0)
    x = (x - mean) * jax.lax.rsqrt(variance + config.layer_norm_eps)
    return (x * weights.kernel + weights.bias).astype(dtype)


def add_and_norm_plain(
    x: Array, y: Array, weights: Weights, config: ModelConfig, keys: RowKeys | None
) -> Array:
    return layer_norm(x + dropout(y, config.hidden_dropout_prob, keys), weights, config, x.dtype)


def feed_forward_plain(
    x: Array, inner: Weights, outer: Weights, config: ModelConfig, precision: Precision
) -> Array:
    return dense(activate(dense(x, inner, precision), config), outer, precision)


@dataclass(frozen=True)
class Kernels:
    """How to compute on the hardware at hand. The default is exact, and runs anywhere."""

    precision: Precision = field(default_factory=Precision)
    attend: Attend = attend_plain
    add_and_norm: Callable[..., Array] = add_and_norm_plain
    feed_forward: Callable[..., Array] = feed_forward_plain
    remat: bool = False  # computes each layer again for its gradient, instead of storing it
    trace_once: bool = False  # the layers share one trace, so kernels may have no side effects
    scan: bool = False  # runs the layers as one compiled loop

    def plain(self) -> "Kernels":
        """For the few positions that a head reads, where fusing and 8 bits gain nothing."""
        return Kernels(replace(self.precision, float8=False))


class Block(nn.Module):
    """A module that knows the architecture. Parameters only declare their shapes here:
    `model.initial` gives them values."""

    config: ModelConfig
    kernels: Kernels

    def weight(self, name: str, *shape: int) -> Array:
        return self.param(name, nn.initializers.zeros, shape)

    def dense_weights(self, name: str, inputs: int, outputs: int) -> Weights:
        return _Part(self.config, self.kernels, name=name)("kernel", inputs, outputs)

    def norm_weights(self, name: str, size: int) -> Weights:
        return _Part(self.config, self.kernels, name=name)("scale", size)

    def dense(self, name: str, x: Array, size: int) -> Array:
        weights = self.dense_weights(name, x.shape[-1], size)
        return dense(x, weights, self.kernels.plain().precision)

    def norm(self, name: str, x: Array) -> Array:
        weights = self.norm_weights(name, x.shape[-1])
        return layer_norm(x, weights, self.config, self.kernels.precision.activations)


class _Part(Block):
    @nn.compact
    def __call__(self, name: str, *shape: int) -> Weights:
        return Weights(self.weight(name, *shape), self.weight("bias", shape[-1]))


def take_positions(x: Array, positions: Array) -> Array:
    """[R, L, ...] at [R, Q] positions. No row reads another, so rows shard freely."""
    return jax.vmap(lambda row, places: row.at[places].get(mode="promise_in_bounds"))(x, positions)
