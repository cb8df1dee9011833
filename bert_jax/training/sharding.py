"""Where arrays live on a (data, fsdp) mesh. The model knows nothing of it."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bert_jax.errors import UserError


def make_mesh(fsdp: int = 1) -> Mesh:
    if jax.device_count() % fsdp:
        raise UserError(f"mesh.fsdp is {fsdp}. It must divide the {jax.device_count()} devices.")
    return Mesh(np.array(jax.devices()).reshape(-1, fsdp), ("data", "fsdp"))


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(mesh.axis_names))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def state_shardings(state: Any, mesh: Mesh) -> Any:
    """Each matrix is split over `fsdp` along its longest axis that divides evenly."""

    def rule(leaf: Any) -> NamedSharding:
        sizes = [size * (size % mesh.shape["fsdp"] == 0) for size in leaf.shape]
        if len(sizes) < 2 or not any(sizes):
            return replicated(mesh)
        return NamedSharding(mesh, PartitionSpec(*[None] * int(np.argmax(sizes)), "fsdp"))

    return jax.tree.map(rule, state)


def layout_of(state: Any, mesh: Mesh) -> Any:
    return jax.tree.map(
        lambda leaf, sharding: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
        state,
        state_shardings(state, mesh),
    )


def place(state: Any, mesh: Mesh) -> Any:
    return jax.device_put(state, state_shardings(state, mesh))
