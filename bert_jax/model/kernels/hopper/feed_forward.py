"""The feed-forward block, with GELU applied to the product while that is still in registers.

The forward pass saves GELU's slope, so the backward product only has to multiply by it.

Dimensions: T tokens, H hidden size, I intermediate size.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.hopper.common import Ref, launch, like, load, padded, tiling
from bert_jax.model.kernels.matmul import Precision, product
from bert_jax.model.layers import Weights

# Two tiles of this size fit on a processor, so one multiplies while the other finishes.
_TILE, _STAGES = 128, 3
_DEPTH = 64  # of the inner dimension, in one copy
_BFLOAT16 = Precision(jnp.bfloat16, jnp.bfloat16)


def feed_forward(
    x: Array, inner: Weights, outer: Weights, config: ModelConfig, precision: Precision
) -> Array:
    tokens = x.reshape(-1, x.shape[-1])
    y = _feed_forward(padded(tokens, _TILE), inner, outer.kernel) + outer.bias.astype(x.dtype)
    return y[: len(tokens)].reshape(x.shape)


@jax.custom_vjp
def _feed_forward(x: Array, inner: Weights, outer: Array) -> Array:
    return _forward(x, inner, outer, saving=False)[0]


def _forward(x: Array, inner: Weights, outer: Array, saving: bool = True) -> tuple:
    kernel, outer = inner.kernel.astype(x.dtype), outer.astype(x.dtype)
    active, *slope = _activate(saving, x, kernel, inner.bias)
    return product(active, outer, _BFLOAT16, dtype=x.dtype), (x, kernel, outer, active, *slope)


def _backward(saved: tuple, grad: Array) -> tuple:
    x, kernel, outer, active, slope = saved
    errors, of_bias = _errors(grad, outer, slope)
    return (
        product(errors, kernel, _BFLOAT16, True, x.dtype),
        Weights(product(x.T, errors, _BFLOAT16), of_bias),
        product(active.T, grad, _BFLOAT16),
    )


_feed_forward.defvjp(_forward, _backward)


@partial(jax.jit, static_argnums=0)
def _activate(saving: bool, x: Array, kernel: Array, bias: Array) -> list[Array]:
    """GELU of `x @ kernel + bias` and, if `saving`, its slope."""

    def product_and_gelu(x: Ref, kernel: Ref, bias: Ref, *results: Ref) -> None:
        tile, (tokens, columns) = _product(x, kernel, transposed=False), _place()

        def store(*rooms: Ref) -> None:
            for number, start in enumerate(range(0, _TILE, 64)):  # Parts take fewer registers.
                part = pl.ds(columns.start + start, 64)
                shift = load(bias.at[part], plgpu.Layout.WGMMA.reduce(0))
                sums = tile[:, start : start + 64] + lax.broadcast_in_dim(shift, (_TILE, 64), [1])
                for room, values in zip(rooms, gelu_and_slope(sums), strict=False):
                    room[number] = values.astype(room.dtype)
                plgpu.commit_smem()
                for room, result in zip(rooms, results, strict=True):
                    plgpu.copy_smem_to_gmem(room.at[number], result.at[tokens, part])
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)

        room = plgpu.SMEM((_TILE // 64, _TILE, 64), x.dtype, transforms=tiling())
        pl.run_scoped(store, *[room] * len(results))

    result = jax.ShapeDtypeStruct((len(x), kernel.shape[1]), x.dtype)
    return launch(product_and_gelu, _grid(result), [result] * (1 + saving), x, kernel, bias)


@jax.jit
def _errors(grad: Array, outer: Array, slope: Array) -> tuple[Array, Array]:
    """`grad @ outer.T * slope`, and its sum over tokens."""

    def product_by_slope(grad: Ref, outer: Ref, slope: Ref, errors: Ref, sums: Ref) -> None:
        place = _place()
        plgpu.async_prefetch(slope.at[place])
        tile = _product(grad, outer, transposed=True)

        def store(room: Ref, arrival: Ref) -> None:
            plgpu.copy_gmem_to_smem(slope.at[place], room, arrival)
            plgpu.barrier_wait(arrival)
            values = tile * room[...].astype(jnp.float32)
            room[...] = values.astype(room.dtype)
            plgpu.commit_smem()
            plgpu.copy_smem_to_gmem(room, errors.at[place])
            sums[lax.axis_index("tokens"), place[1]] = values.sum(0)
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)

        room = plgpu.SMEM((_TILE, _TILE), grad.dtype, transforms=tiling())
        pl.run_scoped(store, room, plgpu.Barrier())

    results = like(slope), jax.ShapeDtypeStruct((len(grad) // _TILE, len(outer)), jnp.float32)
    errors, sums = launch(product_by_slope, _grid(results[0]), results, grad, outer, slope)
    return errors, sums.sum(0)


def gelu_and_slope(x: Array) -> tuple[Array, Array]:
    """The normal distribution's tail is within 1.2e-5, by formula 26.2.16 of Abramowitz and Stegun.
    It shares its one exponential with the slope."""
    density = jnp.exp2(x * x * (-0.5 * math.log2(math.e)) - 0.5 * math.log2(2 * math.pi))
    t = 1 / (1 + 0.33267 * jnp.abs(x))
    tail = density * t * (0.4361836 + t * (-0.1201676 + t * 0.9372980))
    below = jnp.where(x > 0, 1 - tail, tail)
    return x * below, below + x * density


def _grid(result: jax.ShapeDtypeStruct) -> dict[str, int]:
    return {"tokens": result.shape[0] // _TILE, "columns": result.shape[1] // _TILE}


def _place() -> tuple:
    return tuple(pl.ds(lax.axis_index(axis) * _TILE, _TILE) for axis in ("tokens", "columns"))


def _product(a: Ref, b: Ref, transposed: bool) -> Array:
    """This tile of `a @ b`, or of `a @ b.T`."""
    tokens, columns = lax.axis_index("tokens"), lax.axis_index("columns")
    blocks = partial(plgpu.BlockSpec, transforms=tiling(), delay_release=1)
    of_a = blocks((_TILE, _DEPTH), lambda step: (tokens, step))
    if transposed:
        of_b = blocks((_TILE, _DEPTH), lambda step: (columns, step))
    else:
        of_b = blocks((_DEPTH, _TILE), lambda step: (step, columns))

    def multiply(total: Ref) -> Array:
        def add(_: tuple, left: Ref, right: Ref) -> None:
            plgpu.wgmma(total, left, right.transpose((1, 0)) if transposed else right)
            plgpu.wgmma_wait(1)

        steps = (a.shape[1] // _DEPTH,)
        plgpu.emit_pipeline(add, grid=steps, in_specs=[of_a, of_b], max_concurrent_steps=_STAGES)(
            a, b
        )
        return total[...]

    return pl.run_scoped(multiply, plgpu.ACC((_TILE, _TILE), jnp.float32))
