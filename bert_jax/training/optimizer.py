"""Any of optax's optimizers, and each parameter's share of the learning rate."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import optax

from bert_jax.config import unknown
from bert_jax.model.config import ModelConfig
from bert_jax.training.regimen import Regimen

DEFAULTS: dict[str, Any] = {
    "train.optimizer": "adamw",
    "train.weight_decay": 0.01,
    "train.layer_decay": 1.0,
    "train.dropout": True,
}
# Each one's default rate, as a multiple of AdamW's. `python -m benchmarks.optimizers` checks them.
OPTIMIZERS = {
    **dict.fromkeys(
        ["adamw", "adam", "adabelief", "amsgrad", "muon", "nadamw", "adan", "rmsprop"], 1.0
    ),
    "adamaxw": 4,
    "radam": 2,
    "yogi": 3,
    "lion": 0.3,  # It moves every weight by the whole rate.
    "adafactor": 15,  # These two move a weight by a share of its own size.
    "lamb": 5,
    "adagrad": 200,  # These two start from the raw gradient, which is small.
    "sgd": 500,
}


class Optimizer(NamedTuple):
    transform: Callable[[Any], optax.GradientTransformation]  # given the step's learning rate
    clip_norm: float
    rates: dict[str, float]  # by path, the share of the learning rate; frozen ones are absent


def optimizer_factory(name: str | None) -> Callable[..., optax.GradientTransformation]:
    name = name or DEFAULTS["train.optimizer"]
    if name not in OPTIMIZERS:
        raise unknown("train.optimizer", name, OPTIMIZERS)
    return _muon if name == "muon" else getattr(optax, name)


def suited_defaults(defaults: dict[str, Any], optimizer: str | None) -> dict[str, Any]:
    """A task's default rate is for its default optimizer. This converts it for another."""
    if optimizer in (None, defaults["train.optimizer"]):
        return defaults
    factor = OPTIMIZERS[str(optimizer)] / OPTIMIZERS[defaults["train.optimizer"]]
    return defaults | {"train.learning_rate": defaults["train.learning_rate"] * factor}


def _muon(schedule: optax.Schedule) -> optax.GradientTransformation:
    """Muon for the layers' matrices, scaled to take AdamW's rate, and NAdam for the rest."""

    def choose(path: Any, leaf: Any) -> Any:
        in_layer = "layer_" in jax.tree_util.keystr(path) and leaf.ndim == 2
        return optax.contrib.MuonDimensionNumbers() if in_layer else None

    chosen = partial(jax.tree.map_with_path, choose)
    return optax.contrib.muon(schedule, muon_weight_dimension_numbers=chosen, consistent_rms=0.2)


def make_optimizer(train: Regimen, rates: dict[str, float]) -> Optimizer:
    """On a CPU, XLA updates AdamW's three arrays in three passes. Its fusions are no faster."""
    factory, strength = optimizer_factory(train.optimizer), train.weight_decay

    def transform(rate: Any) -> optax.GradientTransformation:
        # Given a function, optax counts the steps. Stored checkpoints hold that count.
        if "mask" in inspect.signature(factory).parameters:
            return factory(lambda _: rate, weight_decay=strength, mask=_matrices)
        decay = optax.add_decayed_weights(lambda _: -rate * strength, _matrices)
        return optax.chain(factory(lambda _: rate), decay)

    return Optimizer(transform, train.clip_norm, rates)


def layer_rates(paths: Iterable[str], config: ModelConfig, train: Regimen) -> dict[str, float]:
    """Each layer down from the head learns `layer_decay` times as fast, unless it is frozen."""
    top = config.distinct_layers
    choices = {"none": -1, "embeddings": 0, "encoder": top} | {
        str(count): count for count in range(1, top + 1)
    }
    if train.freeze not in (None, *choices):
        raise unknown("train.freeze", str(train.freeze), choices)
    frozen = choices.get(train.freeze or "", -1)

    def depth(path: str) -> int:
        layer = re.match(r"encoder/layer_(\d+)", path)
        return int(layer[1]) + 1 if layer else 0 if path.startswith("encoder") else top + 1

    return {
        path: train.layer_decay ** (top + 1 - depth(path)) for path in paths if depth(path) > frozen
    }


def _matrices(params: Any) -> Any:
    """Biases and norms do not decay."""
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)
