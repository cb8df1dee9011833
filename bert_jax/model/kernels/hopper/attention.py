"""Attention whose scores never leave the registers.

All rows are laid end to end and cut into blocks of tokens. A block visits only the blocks that its
tokens can see, so the cost follows the examples' lengths and not the row's. Dropout takes the bits
that the plain path takes.

Dimensions: R rows, L tokens in a row, T tokens in all rows, N heads, D head size.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from bert_jax.model.kernels.attention import Mask
from bert_jax.model.kernels.hopper.common import Ref, counter_step, launch, like, padded, tiling
from bert_jax.model.noise import RowKeys, is_kept, scramble

BLOCK = 64  # tokens: the rows of one tensor-core instruction
_LOG2_E = math.log2(math.e)  # The GPU's exponential has base 2.


@jax.tree_util.register_static
@dataclass(frozen=True)
class Shape:
    length: int  # L
    heads: int
    size: int  # D
    rate: float  # of dropout

    @property
    def sharpness(self) -> float:
        return self.size**-0.5 * _LOG2_E

    @property
    def boost(self) -> float:
        """Makes up for the weights that dropout takes."""
        return 1 / (1 - self.rate)


class Reach(NamedTuple):
    """The stretch of tokens that each token sees, or is seen by."""

    first_block: Array  # [T / BLOCK]: of all tokens in a block together
    blocks: Array
    notes: list[Any]  # each [T] uint32: first token, count, and for dropout the row's key


def attend(stacked: Array, mask: Mask, rate: float, keys: RowKeys | None) -> Array:
    """From queries, keys and values as [R, L, 3, N, D] to [R, L, N, D]."""
    rows, length, _, heads, size = stacked.shape
    shape = Shape(length, heads, size, 0 if keys is None else rate)
    visible = mask.dense()[:, 0]
    noise = _token_keys(keys, length) if keys is not None and rate else []
    tokens = padded(stacked.reshape(-1, 3 * heads * size), BLOCK)
    context = _attend(shape, tokens, reach_of(visible, noise), reach_of(visible.mT, noise))
    return context[: rows * length].reshape(rows, length, heads, size)


def reach_of(visible: Array, noise: list[Array]) -> Reach:
    """`visible` is [R, L, L]. A token that only fills the last block sees itself."""
    rows, length, _ = visible.shape
    first = jnp.where(visible, jnp.arange(length), length).min(2)
    first = (first + length * jnp.arange(rows)[:, None]).ravel()
    first = jnp.append(first, len(first) + jnp.arange(-len(first) % BLOCK))
    count = padded(visible.sum(2).ravel(), BLOCK).clip(1)
    first_block = first.reshape(-1, BLOCK).min(1) // BLOCK
    last_block = (first + count - 1).reshape(-1, BLOCK).max(1) // BLOCK
    notes = [first.astype(jnp.uint32), count.astype(jnp.uint32), *noise]
    return Reach(first_block, last_block + 1 - first_block, notes)


def _token_keys(keys: RowKeys, length: int) -> list[Array]:
    """Each token's row key, shifted so that `_Pair.kept` can count tokens from the first row."""
    starts = jnp.arange(len(keys.low), dtype=jnp.uint32) * length
    low = keys.low - starts * counter_step(length + 1)
    return [padded(word.repeat(length), BLOCK) for word in (low, keys.high)]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(shape: Shape, tokens: Array, sees: Reach, seen_by: Reach) -> Array:
    return _forward(shape, tokens, sees, seen_by)[0]


@partial(jax.jit, static_argnums=0)  # Every layer then shares one tracing and one lowering.
def _forward(shape: Shape, tokens: Array, sees: Reach, seen_by: Reach) -> tuple[Array, tuple]:
    results = (
        jax.ShapeDtypeStruct((len(tokens), shape.heads * shape.size), tokens.dtype),
        jax.ShapeDtypeStruct((shape.heads, len(tokens)), jnp.float32),
    )
    context, log_totals = launch(_attention, _grid(shape, tokens), results, shape, tokens, sees)
    return context, (tokens, sees, seen_by, context, log_totals)


@partial(jax.jit, static_argnums=0)
def _backward(shape: Shape, saved: tuple, grad: Array) -> tuple:
    tokens, sees, seen_by, context, log_totals = saved
    products = (grad.astype(jnp.float32) * context).reshape(-1, shape.heads, shape.size)
    means = products.sum(2).T / shape.boost  # of the weights' gradients, by weight
    inputs = shape, tokens, grad, log_totals, means, sees, seen_by
    grid = _grid(shape, tokens) | {"role": 2}
    return launch(_attention_gradients, grid, like(tokens), *inputs), None, None


_attend.defvjp(_forward, _backward)


def _attention(shape: Shape, tokens: Ref, sees: Reach, context: Ref, log_totals: Ref) -> None:
    """The softmax is taken block by block, fading what came before when the peak rises."""
    block = _Block(shape)
    query, key, value = (block.of_head(tokens, part) for part in range(3))

    def visit(pair: _Pair, sums: tuple, own_query: Ref, key: Ref, value: Ref) -> tuple:
        result, peak, total = sums
        scores = jnp.where(pair.visible(), _dots(own_query, key), -jnp.inf)
        higher = jnp.maximum(peak, scores.max(1) * shape.sharpness)
        odds = jnp.exp2(scores * shape.sharpness - _across(higher))
        fade = jnp.exp2(peak - higher)
        total = total * fade + odds.sum(1)
        result = _add_product(result * _across(fade, shape.size), pair.kept(odds), value)
        return result, higher, total

    def finish(sums: tuple) -> list[tuple[Array, Ref]]:
        result, peak, total = sums
        log_totals[block.head, block.tokens] = peak + jnp.log(total) * _LOG2_E
        return [(result * _across(shape.boost / total, shape.size), block.of_head(context))]

    start = block.zeros(), _by_row(jnp.full(BLOCK, -1e30)), _by_row(jnp.zeros(BLOCK))
    block.sweep(sees, [query], [key, value], start, visit, finish)


def _attention_gradients(
    shape: Shape,
    tokens: Ref,
    grad: Ref,
    log_totals: Ref,
    means: Ref,
    sees: Reach,
    seen_by: Reach,
    grads: Ref,
) -> None:
    """One role sums a block's query gradients, the other those of its keys and values. Both compute
    the weights again, which costs less than adding into each other's memory."""
    block, role = _Block(shape), lax.axis_index("role")
    query, key, value = (block.of_head(tokens, part) for part in range(3))
    to_query, to_key, to_value = (block.of_head(grads, part) for part in range(3))
    of_queries = [query, block.of_head(grad), log_totals.at[block.head], means.at[block.head]]
    scale = shape.boost * shape.size**-0.5

    def weights_of(pair: _Pair, dots: Array, log_totals: Array) -> Array:
        return jnp.where(pair.visible(), jnp.exp2(dots * shape.sharpness - log_totals), 0)

    def visit_keys(pair: _Pair, total: Array, *refs: Ref) -> Array:
        query, grad, log_total, mean, key, value = refs
        weights = weights_of(pair, _dots(query, key), _across(log_total[...]))
        errors = weights * (pair.kept(_dots(grad, value)) - _across(mean[...]))
        return _add_product(total, errors, key)

    def visit_queries(pair: _Pair, sums: tuple, *refs: Ref) -> tuple:
        key, value, query, grad, log_total, mean = refs
        # In 16 bits they leave registers for a third block on the same processor.
        weights = weights_of(pair, _dots(key, query), _down(log_total[...])).astype(key.dtype)
        thinned = pair.kept(weights, transposed=True)
        of_values = _add_product(sums[1], thinned, grad)
        errors = thinned * _dots(value, grad) - weights * _down(mean[...])
        plgpu.commit_smem()  # Those reads must end before the next copy overwrites the vectors.
        return _add_product(sums[0], errors, query), of_values

    @pl.when(role == 0)
    def _queries() -> None:
        def finish(total: Array) -> list[tuple[Array, Ref]]:
            return [(total * scale, to_query)]

        block.sweep(sees, of_queries, [key, value], block.zeros(), visit_keys, finish)

    @pl.when(role == 1)
    def _keys_and_values() -> None:
        def finish(sums: tuple) -> list[tuple[Array, Ref]]:
            return [(sums[0] * scale, to_key), (sums[1] * shape.boost, to_value)]

        start = block.zeros(), block.zeros()
        block.sweep(seen_by, [key, value], of_queries, start, visit_queries, finish)


def _grid(shape: Shape, tokens: Array) -> dict[str, int]:
    return {"block": len(tokens) // BLOCK, "head": shape.heads}


class _Block:
    """One block of tokens and one head, as the kernel that computes them sees it."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.number, self.head = shape, lax.axis_index("block"), lax.axis_index("head")
        self.tokens = pl.ds(self.number * BLOCK, BLOCK)

    def of_head(self, array: Ref, part: int = 0) -> Ref:
        """This head's [T, D] of queries (part 0), keys or values."""
        size = self.shape.size
        return array.at[:, pl.ds((part * self.shape.heads + self.head) * size, size)]

    def zeros(self) -> Array:
        return plgpu.layout_cast(jnp.zeros((BLOCK, self.shape.size)), plgpu.Layout.WGMMA)

    def sweep(
        self,
        reach: Reach,
        own: Sequence[Ref],
        others: Sequence[Ref],
        sums: Any,
        visit: Callable[..., Any],
        finish: Callable[[Any], list[tuple[Array, Ref]]],
    ) -> None:
        """Folds `visit` over the blocks in reach, and stores what `finish` makes of the sums.

        `visit` gets this block's part of `own` and the other block's part of `others`, in shared
        memory. The next block is copied there meanwhile.
        """

        def run(tiles: list[Ref], notes: list[Ref], arrival: Ref) -> None:
            for source, copy in zip([*own, *reach.notes], tiles + notes, strict=True):
                plgpu.copy_gmem_to_smem(source.at[self.tokens], copy, arrival)
            first = reach.first_block[self.number]

            def step(place: tuple, *arguments: Any) -> Any:
                pl.when(place[0] == 0)(lambda: plgpu.barrier_wait(arrival))
                *visited, sums = arguments
                return visit(_Pair(self, first + place[0], notes), sums, *tiles, *visited)

            def blocks_of(source: Ref) -> plgpu.BlockSpec:
                room, columns = self._room(source), [0] * (len(source.shape) - 1)
                return plgpu.BlockSpec(
                    room.shape, lambda n: (first + n, *columns), transforms=room.transforms
                )

            pipeline = plgpu.emit_pipeline(
                step,
                grid=(reach.blocks[self.number],),
                in_specs=[blocks_of(source) for source in others],
                max_concurrent_steps=2,
                init_carry=sums,
            )
            for (values, target), tile in zip(finish(pipeline(*others)), tiles, strict=False):
                tile[...] = values.astype(tile.dtype)
                plgpu.commit_smem()
                plgpu.copy_smem_to_gmem(tile, target.at[self.tokens])
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)

        rooms = ([self._room(source) for source in group] for group in (own, reach.notes))
        pl.run_scoped(run, *rooms, plgpu.Barrier(num_arrivals=len(own) + len(reach.notes)))

    def _room(self, source: Ref) -> Any:
        """Shared memory for a block of `source`; for a matrix, as tensor cores want it laid out."""
        if len(source.shape) == 1:
            return plgpu.SMEM((BLOCK,), source.dtype)
        layout = tiling(self.shape.size)
        return plgpu.SMEM((BLOCK, self.shape.size), source.dtype, transforms=layout)


class _Pair(NamedTuple):
    """The weights between a block's tokens, which run down, and another block's, across."""

    block: _Block
    other: Array
    notes: list[Ref]

    def visible(self) -> Array:
        first, count = (note[...] for note in self.notes[:2])
        # A token before the first wraps around to a large number.
        return self._others() - _across(first) < _across(count)

    def kept(self, weights: Array, transposed: bool = False) -> Array:
        """Drops what `noise.kept` drops of [R, N, L, L]. Keys run across, unless `transposed`."""
        length, rate = self.block.shape.length, self.block.shape.rate
        if not rate:
            return weights
        strides = (1, length, length**2) if transposed else (length, 1, length**2)
        down, across, by_head = map(counter_step, strides)
        low, high = (note[...] for note in self.notes[2:])
        corner = _start(self.block.number) * down + self.block.head.astype(jnp.uint32) * by_head
        counters = _across(low + corner) + _places(0) * down + self._others() * across
        return jnp.where(is_kept(scramble(counters ^ _across(high)), rate), weights, 0)

    def _others(self) -> Array:
        """The numbers of the tokens that run across. This is a sum, but the compiler would keep a
        sum's parts in registers, and then fewer blocks would fit on a processor."""
        return _places(1) ^ _start(self.other)


def _start(block: Array) -> Array:
    return (block * BLOCK).astype(jnp.uint32)


def _dots(own: Ref, others: Ref) -> Array:
    def multiply(result: Ref) -> Array:
        plgpu.wgmma(result, own, others.transpose((1, 0)))
        return result[...]

    return pl.run_scoped(multiply, plgpu.ACC((BLOCK, BLOCK), jnp.float32))


def _add_product(total: Array, weights: Array, others: Ref) -> Array:
    add = pl.run_state(lambda result: plgpu.wgmma(result, weights.astype(others.dtype), others))
    return add(plgpu.ACC.init(total))


def _places(axis: int) -> Array:
    return plgpu.broadcasted_iota(jnp.uint32, (BLOCK, BLOCK), axis, layout=plgpu.Layout.WGMMA)


def _by_row(vector: Array) -> Array:
    return plgpu.layout_cast(vector, plgpu.Layout.WGMMA.reduce(1))


def _across(vector: Array, width: int = BLOCK) -> Array:
    return lax.broadcast_in_dim(_by_row(vector), (BLOCK, width), [0])


def _down(vector: Array) -> Array:
    by_column = plgpu.layout_cast(vector, plgpu.Layout.WGMMA.reduce(0))
    return lax.broadcast_in_dim(by_column, (BLOCK, BLOCK), [1])
