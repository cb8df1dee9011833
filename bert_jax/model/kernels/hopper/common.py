"""What the kernels share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.pallas import mosaic_gpu as plgpu

from bert_jax.model.noise import GOLDEN

Ref = Any  # an array in the GPU's global or shared memory


def launch(
    body: Callable[..., None], grid: dict[str, int], results: Any, *inputs: Any, **options: Any
) -> Any:
    """Runs `body(*inputs, *results)` at each point of the grid, on a group of four warps.

    Neighbours along the grid's last axis run at about the same time, and share the cache.
    """
    leaves, structure = jax.tree.flatten(inputs)

    def kernel(*refs: Ref) -> None:
        body(*jax.tree.unflatten(structure, refs[: len(leaves)]), *refs[len(leaves) :])

    return plgpu.kernel(
        kernel,
        out_type=results,
        grid=tuple(grid.values()),
        grid_names=tuple(grid),
        kernel_name=body.__name__.lstrip("_"),
        compiler_params=plgpu.CompilerParams(
            approx_math=True, lowering_semantics=plgpu.LoweringSemantics.Warpgroup, **options
        ),
    )(*leaves)


def like(x: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def padded(x: Array, multiple: int, axis: int = 0) -> Array:
    return jnp.pad(x, [(0, -size % multiple * (n == axis)) for n, size in enumerate(x.shape)])


def load(source: Ref, layout: Any) -> Array:
    """From global memory straight into registers, as float32."""
    whole: Any = [()] if jax.__version_info__ < (0, 11) else []  # an index, since removed
    return plgpu.load(source, *whole, layout=layout, optimized=False).astype(jnp.float32)


def tiling(width: int = 64) -> tuple:
    """How tensor cores want a tile of 16-bit numbers laid out in shared memory."""
    return plgpu.TilingTransform((8, width)), plgpu.SwizzleTransform(2 * width)


def counter_step(stride: int) -> np.uint32:
    """How far `RowKeys.bits` advances its counter over so many elements."""
    return np.uint32(stride * int(GOLDEN) % 2**32)
