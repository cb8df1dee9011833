"""Attention kernels that never store the scores. Neither has dropout."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.model.attention import Mask, attend_plain
from bert_jax.model.matmul import Precision
from bert_jax.model.noise import RowKeys


@dataclass(frozen=True)
class Fused:
    """An `Attend` around a kernel of (query, key, value, sequence ids)."""

    name: str
    kernel: Callable[[Array, Array, Array, Array], Array]
    multiple: int  # of which the kernel's row length must be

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
        if mask.query_ids is not mask.key_ids:  # A last layer's few queries gain nothing.
            return attend_plain(query, key, value, mask, precision, rate, keys)
        length = query.shape[1]

        def padded(x: Array) -> Array:
            return jnp.pad(x, [(0, 0), (0, -length % self.multiple), *[(0, 0)] * (x.ndim - 2)])

        return self.kernel(*map(padded, (query, key, value, mask.key_ids)))[:, :length]


def _cudnn(query: Array, key: Array, value: Array, ids: Array) -> Array:
    mask = Mask(ids, ids).dense()
    return jax.nn.dot_product_attention(query, key, value, mask=mask, implementation="cudnn")


def _splash(query: Array, key: Array, value: Array, ids: Array, interpret: bool = False) -> Array:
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
    return jax.vmap(kernel)(*by_head, splash.SegmentIds(ids, ids)).swapaxes(1, 2)


CUDNN = Fused("cudnn", _cudnn, 2)
SPLASH = Fused("splash", _splash, 128)
SPLASH_INTERPRETED = Fused("splash", partial(_splash, interpret=True), 128)
