"""Dropout, the residual sum and layer normalisation in one pass over memory, and their gradients in
another. Each warp holds one token.

Dimensions: R rows, L tokens in a row, T tokens in all rows, H hidden size.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.hopper.common import Ref, counter_step, launch, like, load, padded
from bert_jax.model.layers import Weights
from bert_jax.model.noise import RowKeys, is_kept, scramble

_WARPS = 4
_GRADIENT_GROUPS = 396  # three for each of the 132 processors; each sums its own weight gradients
_RUN = 4  # numbers that a thread reads at once
_LAYOUT = plgpu.Layout.TILED(
    plgpu.Tiling(((_WARPS, 32 * _RUN), (_RUN,))), warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1
)
# Nothing is both read and written, so no store needs a barrier.
_OPTIONS: dict[str, Any] = {"unsafe_no_auto_barriers": True, "reduction_scratch_bytes": 12_288}


@dataclass(frozen=True)
class _Group:
    """The arithmetic on the tokens that the warps hold, [4, H]."""

    length: int  # L
    size: int  # H
    epsilon: float
    rate: float

    def tokens(self, array: Ref, number: Array) -> Ref:
        return array.at[pl.ds(number * _WARPS, _WARPS)]

    def weights(self, vector: Ref) -> Array:
        return lax.broadcast_in_dim(load(vector, _LAYOUT.reduce(0)), (_WARPS, self.size), [1])

    def mean(self, x: Array) -> Array:
        return self._spread(x.sum(1) * (1 / self.size))

    def normalized(self, x: Array) -> tuple[Array, Array]:
        """And the factor that it took."""
        x -= self.mean(x)
        factor = self._spread(lax.rsqrt((x * x).sum(1) * (1 / self.size) + self.epsilon))
        return x * factor, factor

    def dropout(self, x: Array, number: Array, keys: RowKeys | None) -> Array:
        """Drops what `noise.dropout` drops."""
        if keys is None:
            return x
        row = lax.div(number * _WARPS, self.length)
        first = (number * _WARPS - row * self.length).astype(jnp.uint32)
        token, column = (
            plgpu.broadcasted_iota(jnp.uint32, x.shape, axis, layout=_LAYOUT) for axis in (0, 1)
        )
        counters = (first + token) * counter_step(self.size) + column * counter_step(1)
        bits = scramble((counters + keys.low[row]) ^ keys.high[row])
        return jnp.where(is_kept(bits, self.rate), x * (1 / (1 - self.rate)), 0)

    def _spread(self, by_token: Array) -> Array:
        return plgpu.layout_cast(lax.broadcast_in_dim(by_token, (_WARPS, self.size), [0]), _LAYOUT)


def add_and_norm(
    x: Array, y: Array, weights: Weights, config: ModelConfig, keys: RowKeys | None
) -> Array:
    rows, length, size = x.shape
    rate = config.hidden_dropout_prob
    group = _Group(length + -length % _WARPS, size, config.layer_norm_eps, rate)
    x, y = (padded(array, _WARPS, axis=1).reshape(-1, size) for array in (x, y))
    result = _add_and_norm(group, x, y, weights, keys if rate else None)
    return result.reshape(rows, -1, size)[:, :length]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _add_and_norm(
    group: _Group, x: Array, y: Array, weights: Weights, keys: RowKeys | None
) -> Array:
    return _normalize(group, False, x, y, weights, keys)[0]


def _forward(group: _Group, x: Array, y: Array, weights: Weights, keys: RowKeys | None) -> tuple:
    result, total = _normalize(group, True, x, y, weights, keys)
    return result, (total, weights.kernel, keys)


@partial(jax.jit, static_argnums=(0, 1))
def _normalize(group: _Group, saving: bool, x: Array, *others: Any) -> list[Array]:
    """The result and, if `saving`, the sum that the gradient needs."""

    def norm(x: Ref, y: Ref, weights: Any, keys: Any, result: Ref, saved: Ref = None) -> None:
        number = lax.axis_index("group")
        total, added = (load(group.tokens(array, number), _LAYOUT) for array in (x, y))
        total = (total + group.dropout(added, number, keys)).astype(result.dtype)
        if saving:
            group.tokens(saved, number)[...] = total
        normalized, _ = group.normalized(total.astype(jnp.float32))
        scale, bias = map(group.weights, weights)
        group.tokens(result, number)[...] = (normalized * scale + bias).astype(result.dtype)

    results = [like(x)] * (1 + saving)
    return launch(norm, {"group": len(x) // _WARPS}, results, x, *others, **_OPTIONS)


@partial(jax.jit, static_argnums=0)
def _backward(group: _Group, saved: tuple, grad: Array) -> tuple:
    groups = len(grad) // _WARPS
    workers = min(groups, _GRADIENT_GROUPS)

    def norm_gradients(
        grad: Ref, total: Ref, scale: Ref, keys: Any, sums: Ref, *grads: Ref
    ) -> None:
        worker = lax.axis_index("worker")

        def add_group(turn: Array, so_far: tuple) -> tuple:
            number = turn * workers + worker
            summed, given = (load(group.tokens(x, number), _LAYOUT) for x in (total, grad))
            normalized, factor = group.normalized(summed)
            pull = given * group.weights(scale)
            of_x = factor * (pull - group.mean(pull) - normalized * group.mean(pull * normalized))
            for target, values in zip(
                grads, (of_x, group.dropout(of_x, number, keys)), strict=False
            ):
                group.tokens(target, number)[...] = values.astype(target.dtype)
            return so_far[0] + given * normalized, so_far[1] + given

        zeros = plgpu.layout_cast(jnp.zeros((_WARPS, group.size)), _LAYOUT)
        turns = lax.div(groups - worker + workers - 1, workers)
        for place, values in enumerate(lax.fori_loop(0, turns, add_group, (zeros, zeros))):
            sums[worker, place] = values.sum(0)

    # Without dropout, x and y have the same gradient.
    results = [jax.ShapeDtypeStruct((workers, 2, group.size), jnp.float32), like(grad)]
    results += [] if saved[2] is None else [like(grad)]
    sums, *grads = launch(norm_gradients, {"worker": workers}, results, grad, *saved, **_OPTIONS)
    return grads[0], grads[-1], Weights(*sums.sum(0)), None


_add_and_norm.defvjp(_forward, _backward)
