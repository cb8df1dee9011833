"""One optimizer step, for every task."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import AbstractMesh, Mesh, NamedSharding

from bert_jax.batch import Batch
from bert_jax.devices.hardware import compiler_options
from bert_jax.devices.sharding import (
    ROWS,
    WHOLE,
    layout_of,
    per_device,
    place,
    state_spec,
    total,
    total_by_shards,
)
from bert_jax.model.bert import Bert, Params, by_path, from_paths, run
from bert_jax.model.noise import RowKeys
from bert_jax.tasks.common.objective import EncoderObjective, Tally
from bert_jax.training.optimizer import Optimizer


class State(NamedTuple):
    params: Params
    optimizer: Any


class Report(NamedTuple):
    losses: dict[str, Tally]
    gradient_norm: Array | None
    learning_rate: Array
    tokens: Array
    signal: Array  # the highest that any host passed in, so that all stop at one step


def gradients(
    objective: EncoderObjective,
    bert: Bert,
    params: Params,
    batch: Batch,
    keys: RowKeys,
    accumulation: int = 1,
    frozen: Params | None = None,
    everywhere: Callable[[Any], Any] = lambda sums: sums,
) -> tuple[Params, dict[str, Tally]]:
    """These rows' share of the gradient of the sum of each loss's mean over the whole step.

    `everywhere` sums over all devices.
    """

    def losses_of(params: Params, batch: Batch, keys: RowKeys) -> dict[str, Tally]:
        return run(bert, _merged(frozen or {}, params), objective.forward, batch, keys, True).losses

    def mean_loss(params: Params, part: tuple, whole: dict[str, Tally] | None) -> tuple:
        losses = losses_of(params, *part)
        weights = everywhere({name: tally.weight for name, tally in (whole or losses).items()})
        return sum(losses[name].total / jnp.maximum(weights[name], 1e-9) for name in losses), losses

    differentiate = jax.grad(mean_loss, has_aux=True)
    if accumulation == 1:
        return differentiate(params, (batch, keys), None)

    # Only the weights are read from this, so the compiler drops its forward pass.
    whole = losses_of(params, batch, keys)

    def add_part(sums: tuple, part: tuple) -> tuple:
        return jax.tree.map(jnp.add, sums, differentiate(params, part, whole)), None

    parts = jax.tree.map(lambda x: x.reshape(accumulation, -1, *x.shape[1:]), (batch, keys))
    return jax.lax.scan(add_part, jax.tree.map(jnp.zeros_like, (params, whole)), parts)[0]


def state_layout(shapes: Params, optimizer: Optimizer, mesh: Mesh | AbstractMesh) -> State:
    """The shape, type and sharding of every array in the state."""
    moments = jax.eval_shape(optimizer.transform(0.0).init, _trained(shapes, optimizer))
    return layout_of(State(shapes, moments), mesh)


def initial_state(params: Params, optimizer: Optimizer, mesh: Mesh) -> State:
    """The moments are created already sharded."""
    shardings = _shardings(state_layout(params, optimizer, mesh))
    create = jax.jit(optimizer.transform(0.0).init, out_shardings=shardings.optimizer)
    params = place(params, mesh)
    return State(params, create(_trained(params, optimizer)))


def make_step(
    objective: EncoderObjective,
    bert: Bert,
    optimizer: Optimizer,
    layout: State,
    mesh: Mesh,
    accumulation: int,
) -> jax.stages.Wrapped:
    """The compiled step of an encoder."""

    def differentiate(params: Params, batch: Batch, keys: RowKeys) -> tuple:
        trained, everywhere = _trained(params, optimizer), partial(total, mesh=mesh)
        grads, losses = gradients(
            objective, bert, trained, batch, keys, accumulation, params, everywhere
        )
        return total_by_shards(grads, mesh), everywhere(losses)

    def by_gradient(
        state: State, batch: Batch, keys: RowKeys, rate: Array
    ) -> tuple[State, Any, Array]:
        trained = _trained(state.params, optimizer)
        shards = jax.tree.map(lambda leaf: state_spec(leaf, mesh), trained)
        on_devices = per_device(differentiate, mesh, (WHOLE, ROWS, ROWS), (shards, WHOLE))
        grads, losses = on_devices(state.params, batch, keys)
        norm = optax.tree.norm(grads)
        if optimizer.clip_norm:
            # A plain factor fuses into the update; optax's clipping writes the gradients again.
            grads = optax.tree.scale(jnp.minimum(1, optimizer.clip_norm / norm), grads)
        updates, moments = optimizer.transform(rate).update(grads, state.optimizer, trained)
        shares = from_paths(optimizer.rates)
        trained = jax.tree.map(
            lambda x, change, share: x + share * change, trained, updates, shares
        )
        return State(_merged(state.params, trained), moments), losses, norm

    return compile_step(by_gradient, layout, mesh)


def compile_step(
    update: Callable[[State, Batch, RowKeys, Array], tuple],
    layout: State,
    mesh: Mesh,
) -> jax.stages.Wrapped:
    """`update` also gets the learning rate, and gives the state, losses and any gradient norm.

    In the step, `done` counts the steps before it, and `signals` has an entry a device. The seed
    and the rate are inputs, so that runs which differ in those or in length share the program.
    """

    def step(
        state: State, batch: Batch, seed: Array, done: Array, rate: Array, signals: Array
    ) -> tuple[State, Report]:
        keys = RowKeys.create(seed, done, jnp.arange(batch.rows))
        state, losses, norm = update(state, batch, keys, rate)
        return state, Report(losses, norm, rate, batch.lengths.sum(), signals.max())

    rows = NamedSharding(mesh, ROWS)
    return jax.jit(
        step,
        in_shardings=(_shardings(layout), rows, None, None, None, rows),
        out_shardings=(_shardings(layout), NamedSharding(mesh, WHOLE)),
        compiler_options=compiler_options(),
        donate_argnums=0,
    )


def _trained(params: Params, optimizer: Optimizer) -> Params:
    return from_paths({path: x for path, x in by_path(params).items() if path in optimizer.rates})


def _merged(params: Params, newer: Params) -> Params:
    return from_paths(by_path(params) | by_path(newer))


def _shardings(layout: State) -> State:
    return jax.tree.map(lambda leaf: leaf.sharding, layout)
