"""The learning-rate schedule, and any of optax's optimizers behind it."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from bert_jax.config import TrainSettings, unknown
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig

OPTIMIZERS = (
    *("adamw", "adam", "adabelief", "adafactor", "adagrad", "adamaxw", "adan", "amsgrad"),
    *("lamb", "lion", "nadamw", "radam", "rmsprop", "sgd", "yogi"),
)


class Optimizer(NamedTuple):
    transform: optax.GradientTransformation
    schedule: optax.Schedule
    clip_norm: float
    rates: dict[str, float]  # by path, the share of the learning rate; frozen ones are absent


def optimizer_factory(name: str) -> Callable[..., optax.GradientTransformation]:
    if name not in OPTIMIZERS:
        raise unknown("train.optimizer", name, OPTIMIZERS)
    return getattr(optax, name)


def make_optimizer(train: TrainSettings, steps: int, rates: dict[str, float]) -> Optimizer:
    schedule = _warm_up_and_decay(train, steps)
    factory = optimizer_factory(train.optimizer)
    if "mask" in inspect.signature(factory).parameters:
        transform = factory(schedule, weight_decay=train.weight_decay, mask=_matrices)
    else:
        decay = optax.add_decayed_weights(lambda at: -schedule(at) * train.weight_decay, _matrices)
        transform = optax.chain(factory(schedule), decay)
    return Optimizer(transform, schedule, train.clip_norm, rates)


def layer_rates(
    paths: Iterable[str], config: ModelConfig, train: TrainSettings
) -> dict[str, float]:
    """Each layer down from the head learns `layer_decay` times as fast, unless it is frozen."""
    top = config.distinct_layers
    choices = {"embeddings": 0, "encoder": top} | {str(count): count for count in range(1, top + 1)}
    if train.freeze not in (None, *choices):
        raise unknown("train.freeze", str(train.freeze), choices)
    frozen = choices.get(train.freeze or "", -1)

    def depth(path: str) -> int:
        layer = re.match(r"encoder/layer_(\d+)", path)
        return int(layer[1]) + 1 if layer else 0 if path.startswith("encoder") else top + 1

    return {
        path: train.layer_decay ** (top + 1 - depth(path)) for path in paths if depth(path) > frozen
    }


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
