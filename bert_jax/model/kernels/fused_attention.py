"""Attention kernels that never store the scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.model.kernels.attention import Mask, attend_plain
from bert_jax.model.kernels.matmul import Precision
from bert_jax.model.noise import RowKeys


@dataclass(frozen=True)
class Fused:
    """An `Attend` around a kernel of (query, key, value, mask), which has no dropout."""

    name: str
    kernel: Callable[[Array, Array, Array, Mask], Array]
    multiple: int  # of which the kernel's row length must be
    takes_turns: bool = False  # whether it can hide later tokens

    def __call__(
        self,
        query: Array,
        key: Array,
        value: Array,
        mask: Mask,
        precision: Precision,
        rate: float,
        keys: RowKeys | None,
    ) -> Array:
        if not (mask.key_turns is None or self.takes_turns):
            return attend_plain(query, key, value, mask, precision, rate, keys)
        length = query.shape[1]

        def padded(x: Array) -> Array:
            return jnp.pad(x, [(0, 0), (0, -length % self.multiple), *[(0, 0)] * (x.ndim - 2)])

        return self.kernel(*jax.tree.map(padded, (query, key, value, mask)))[:, :length]


@dataclass(frozen=True)
class Stacked:
    """An `Attend` around a kernel that takes queries, keys and values as one [R, L, 3, N, D] array.
    A layer makes that in one product, and calls the kernel itself."""

    name: str
    kernel: Callable[[Array, Mask, float, RowKeys | None], Array]

    def __call__(
        self,
        query: Array,
        key: Array,
        value: Array,
        mask: Mask,
        precision: Precision,
        rate: float,
        keys: RowKeys | None,
    ) -> Array:
        return self.kernel(jnp.stack([query, key, value], 2), mask, rate, keys)


def _cudnn(query: Array, key: Array, value: Array, mask: Mask) -> Array:
    return jax.nn.dot_product_attention(
        query, key, value, mask=mask.dense(), implementation="cudnn"
    )


def _splash(query: Array, key: Array, value: Array, mask: Mask, interpret: bool = False) -> Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    _, length, heads, size = query.shape
    block = next(block for block in (512, 256, 128) if length % block == 0)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.FullMask((length, length))] * heads),
        block_sizes=splash.BlockSizes(
            block, block, block_q_dkv=block, block_kv_dkv=block, use_fused_bwd_kernel=True
        ),
        interpret=interpret,
    )
    by_head = (x.swapaxes(1, 2) for x in (query * size**-0.5, key, value))  # It does not scale.
    return jax.vmap(kernel)(*by_head, splash.SegmentIds(*mask[:2])).swapaxes(1, 2)


CUDNN = Fused("cudnn", _cudnn, 2, takes_turns=True)
SPLASH = Fused("splash", _splash, 128)
SPLASH_INTERPRETED = Fused("splash", partial(_splash, interpret=True), 128)
