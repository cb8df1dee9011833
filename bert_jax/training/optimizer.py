"""The learning-rate schedule, and any of optax's optimizers behind it."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from bert_jax.config import TrainSettings, unknown
from bert_jax.errors import UserError

OPTIMIZERS = (
    *("adamw", "adam", "adabelief", "adafactor", "adagrad", "adamaxw", "adan", "amsgrad"),
    *("lamb", "lion", "nadamw", "radam", "rmsprop", "sgd", "yogi"),
)


class Optimizer(NamedTuple):
    transform: optax.GradientTransformation
    schedule: optax.Schedule
    clip_norm: float


def optimizer_factory(name: str) -> Callable[..., optax.GradientTransformation]:
    if name not in OPTIMIZERS:
        raise unknown("train.optimizer", name, OPTIMIZERS)
    return getattr(optax, name)


def make_optimizer(train: TrainSettings, steps: int) -> Optimizer:
    schedule = _warm_up_and_decay(train, steps)
    factory = optimizer_factory(train.optimizer)
    if "mask" in inspect.signature(factory).parameters:
        transform = factory(schedule, weight_decay=train.weight_decay, mask=_matrices)
    else:
        decay = optax.add_decayed_weights(lambda at: -schedule(at) * train.weight_decay, _matrices)
        transform = optax.chain(factory(schedule), decay)
    return Optimizer(transform, schedule, train.clip_norm)


def _warm_up_and_decay(train: TrainSettings, steps: int) -> optax.Schedule:
    """Linear up, then linear down. Neither the first step nor the last is wasted at zero."""
    warmup = int(train.warmup * steps if train.warmup < 1 else train.warmup)
    if warmup >= steps:
        raise UserError(
            f"train.warmup is {warmup:,} steps, and the run has only {steps:,}. "
            "Give it as a share of the run, such as 0.1."
        )

    def schedule(step: Any) -> jax.Array:
        rising, falling = (step + 1) / (warmup + 1), (steps - step) / (steps - warmup)
        return (train.learning_rate or 0) * jnp.minimum(rising, falling)

    return schedule


def _matrices(params: Any) -> Any:
    """Biases and norms do not decay."""
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)
