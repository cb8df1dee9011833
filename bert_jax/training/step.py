"""One optimizer step, for every encoder task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh

from bert_jax.batch import Batch
from bert_jax.model.bert import Bert, Params, by_path, from_paths, run
from bert_jax.model.noise import RowKeys
from bert_jax.tasks.protocol import Tally, Task
from bert_jax.training.optimizer import Optimizer
from bert_jax.training.sharding import by_rows, layout_of, replicated


class State(NamedTuple):
    params: Params
    optimizer: Any


class Report(NamedTuple):
    losses: dict[str, Tally]
    gradient_norm: Array
    learning_rate: Array


# (state, batch, seed, number of steps done)
Step = Callable[[State, Batch, int, int], tuple[State, Report]]


def gradients(
    task: Task,
    bert: Bert,
    params: Params,
    batch: Batch,
    keys: RowKeys,
    accumulation: int = 1,
    frozen: Params | None = None,
) -> tuple[Params, dict[str, Tally]]:
    """The gradient of the sum of each loss's mean over the whole batch."""

    def losses_of(params: Params, batch: Batch, keys: RowKeys) -> dict[str, Tally]:
        return run(bert, _merged(frozen or {}, params), task.forward, batch, keys, True).losses

    def objective(params: Params, part: tuple, whole: dict[str, Tally] | None) -> tuple:
        losses = losses_of(params, *part)
        weights = {name: jnp.maximum((whole or losses)[name].weight, 1e-9) for name in losses}
        return sum(losses[name].total / weights[name] for name in losses), losses

    differentiate = jax.grad(objective, has_aux=True)
    if accumulation == 1:
        return differentiate(params, (batch, keys), None)

    # Only the weights are read from this, so the compiler drops its forward pass.
    whole = losses_of(params, batch, keys)

    def add_part(sums: tuple, part: tuple) -> tuple:
        return jax.tree.map(jnp.add, sums, differentiate(params, part, whole)), None

    def interleave(x: Array) -> Array:
        """Each part takes every n-th row, so that rows stay on their device."""
        return x.reshape(-1, accumulation, *x.shape[1:]).swapaxes(0, 1)

    zeros = jax.tree.map(jnp.zeros_like, (params, whole))
    return jax.lax.scan(add_part, zeros, jax.tree.map(interleave, (batch, keys)))[0]


def state_layout(shapes: Params, optimizer: Optimizer, mesh: Mesh) -> State:
    """The shape, type and sharding of every array in the state."""
    moments = jax.eval_shape(optimizer.transform.init, _trained(shapes, optimizer))
    return layout_of(State(shapes, moments), mesh)


def initial_state(params: Params, optimizer: Optimizer, layout: State) -> State:
    shardings = _shardings(layout)
    params = jax.device_put(params, shardings.params)
    create = jax.jit(optimizer.transform.init, out_shardings=shardings.optimizer)
    return State(params, create(_trained(params, optimizer)))


def make_step(
    task: Task, bert: Bert, optimizer: Optimizer, layout: State, mesh: Mesh, accumulation: int
) -> Step:
    def step(state: State, batch: Batch, seed: Array, done: Array) -> tuple[State, Report]:
        keys = RowKeys.create(seed, done, jnp.arange(batch.rows))
        trained = _trained(state.params, optimizer)
        grads, losses = gradients(task, bert, trained, batch, keys, accumulation, state.params)
        norm = optax.tree.norm(grads)
        if optimizer.clip_norm:
            # A plain factor fuses into the update; optax's clipping writes the gradients again.
            grads = optax.tree.scale(jnp.minimum(1, optimizer.clip_norm / norm), grads)
        updates, moments = optimizer.transform.update(grads, state.optimizer, trained)
        rates = from_paths(optimizer.rates)
        trained = jax.tree.map(lambda x, update, rate: x + rate * update, trained, updates, rates)
        params = _merged(state.params, trained)
        return State(params, moments), Report(losses, norm, jnp.asarray(optimizer.schedule(done)))

    return jax.jit(
        step,
        in_shardings=(_shardings(layout), by_rows(mesh), None, None),
        out_shardings=(_shardings(layout), replicated(mesh)),
        donate_argnums=0,
    )


def _trained(params: Params, optimizer: Optimizer) -> Params:
    return from_paths({path: x for path, x in by_path(params).items() if path in optimizer.rates})


def _merged(params: Params, newer: Params) -> Params:
    return from_paths(by_path(params) | by_path(newer))


def _shardings(layout: State) -> State:
    return jax.tree.map(lambda leaf: leaf.sharding, layout)
