"""Where arrays live on a (data, fsdp) mesh. The model knows nothing of it."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from bert_jax.errors import UserError

AXES = ("data", "fsdp")
ROWS, WHOLE = PartitionSpec(AXES), PartitionSpec()


def make_mesh(fsdp: int = 1) -> Mesh:
    """Devices stand host by host, so that each host feeds one stretch of a step's rows."""
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(devices).reshape(mesh_outline(len(devices), fsdp).axis_sizes), AXES)


def mesh_outline(devices: int, fsdp: int) -> AbstractMesh:
    """A mesh's shape alone, which is enough to plan for devices that are not here."""
    if devices % fsdp:
        raise UserError(f"mesh.fsdp is {fsdp}. It must divide the {devices} devices.")
    return AbstractMesh((devices // fsdp, fsdp), AXES)


def own_rows(mesh: Mesh, rows: int) -> range:
    """The stretch of a batch that this host's devices compute."""
    own = [n for n, device in enumerate(mesh.devices.flat) if device in mesh.local_devices]
    return range(own[0] * rows // mesh.size, (own[-1] + 1) * rows // mesh.size)


def per_device(function: Callable, mesh: Mesh, inputs: Any, outputs: Any) -> Callable:
    """Runs a function on each device's own rows. So no row ever travels, and kernels that the
    compiler cannot partition work too."""
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)


def total(tree: Any, mesh: Mesh, axes: tuple[str, ...] = AXES) -> Any:
    """Within `per_device`, the sum over devices."""
    shared = tuple(axis for axis in axes if mesh.shape[axis] > 1)
    return jax.lax.psum(tree, shared) if shared else tree


def total_by_shards(tree: Any, mesh: Mesh) -> Any:
    """Within `per_device`, the sum over devices, of which each keeps its `state_spec` share."""

    def reduce(leaf: Any) -> Any:
        spec = state_spec(leaf, mesh)
        if spec == WHOLE:
            return total(leaf, mesh)
        share = jax.lax.psum_scatter(leaf, "fsdp", scatter_dimension=len(spec) - 1, tiled=True)
        return total(share, mesh, ("data",))

    return jax.tree.map(reduce, tree)


def state_spec(leaf: Any, mesh: Mesh | AbstractMesh) -> PartitionSpec:
    """A matrix is split over `fsdp` along its longest axis that divides evenly."""
    ways = mesh.shape["fsdp"]
    sizes = [size * (size % ways == 0) for size in leaf.shape]
    if ways == 1 or len(sizes) < 2 or not any(sizes):
        return WHOLE
    return PartitionSpec(*[None] * int(np.argmax(sizes)), "fsdp")


def layout_of(state: Any, mesh: Mesh | AbstractMesh) -> Any:
    def describe(leaf: Any) -> jax.ShapeDtypeStruct:
        sharding = NamedSharding(mesh, state_spec(leaf, mesh))
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    return jax.tree.map(describe, state)


def place(tree: Any, mesh: Mesh, spec: PartitionSpec | None = None) -> Any:
    """Puts arrays that every host has on the devices, by `state_spec` unless told. No device
    receives more than its share."""

    def put(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array):
            return leaf
        sharding = NamedSharding(mesh, state_spec(leaf, mesh) if spec is None else spec)
        return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

    return jax.tree.map(put, tree)


def place_own_rows(tree: Any, mesh: Mesh) -> Any:
    """One batch from the rows that each host has read."""
    return jax.make_array_from_process_local_data(NamedSharding(mesh, ROWS), tree)


def to_host(tree: Any) -> Any:
    """Whole copies, on every host. They outlive the step that reuses the device's memory."""

    def fetch(leaf: Any) -> np.ndarray:
        if isinstance(leaf, jax.Array) and not (
            leaf.is_fully_addressable or leaf.is_fully_replicated
        ):
            return multihost_utils.process_allgather(leaf, tiled=True)
        return np.array(leaf)

    return jax.tree.map(fetch, tree)
