"""The small parts that the encoder and its heads are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.model.attention import Attend, attend_plain
from bert_jax.model.config import ModelConfig
from bert_jax.model.matmul import Precision, matmul


@dataclass(frozen=True)
class Kernels:
    """How to compute on the hardware at hand. The default is exact, and runs anywhere."""

    precision: Precision = field(default_factory=Precision)
    attend: Attend = attend_plain
    remat: bool = False  # computes each layer again for its gradient, instead of storing it


def gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which costs twice as much.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": gelu,
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "gelu_pytorch_tanh": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}


class Block(nn.Module):
    """A module that knows the architecture. Parameters only declare their shapes here:
    `model.initial` gives them values."""

    config: ModelConfig
    kernels: Kernels

    def weight(self, name: str, *shape: int) -> Array:
        return self.param(name, nn.initializers.zeros, shape)

    def dense(self, name: str, x: Array, size: int) -> Array:
        return Dense(self.config, self.kernels, name=name)(x, size)

    def norm(self, name: str, x: Array) -> Array:
        return LayerNorm(self.config, self.kernels, name=name)(x)

    def activate(self, x: Array) -> Array:
        return ACTIVATIONS[self.config.hidden_act](x.astype(jnp.float32)).astype(x.dtype)


class Dense(Block):
    @nn.compact
    def __call__(self, x: Array, size: int) -> Array:
        precision = self.kernels.precision
        kernel, bias = self.weight("kernel", x.shape[-1], size), self.weight("bias", size)
        y = matmul(x.reshape(-1, x.shape[-1]), kernel, precision)
        return (y + bias.astype(y.dtype)).reshape(*x.shape[:-1], size)


class LayerNorm(Block):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale, bias = self.weight("scale", x.shape[-1]), self.weight("bias", x.shape[-1])
        x = x.astype(jnp.float32)
        mean = x.mean(-1, keepdims=True)
        if self.kernels.precision.activations == jnp.float32:
            variance = jnp.square(x - mean).mean(-1, keepdims=True)
        else:  # One pass over memory, and still more exact than its bfloat16 input.
            variance = jnp.maximum(jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean), 0)
        x = (x - mean) * jax.lax.rsqrt(variance + self.config.layer_norm_eps)
        return (x * scale + bias).astype(self.kernels.precision.activations)


def take_positions(x: Array, positions: Array) -> Array:
    """[R, L, ...] at [R, Q] positions. No row reads another, so rows shard freely."""
    return jax.vmap(lambda row, places: row.at[places].get(mode="promise_in_bounds"))(x, positions)
