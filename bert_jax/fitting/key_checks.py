"""Refusing config keys that would change nothing or cannot be met, before any work is done."""

from collections.abc import Iterable, Mapping
from typing import Any

from bert_jax.config import Settings, unknown
from bert_jax.devices.kernels import choose_precision, usable_attention
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import mesh_outline
from bert_jax.errors import UserError
from bert_jax.fitting.architecture import training_config
from bert_jax.model.config import ModelConfig
from bert_jax.presets import asked_keys
from bert_jax.saved.bundle import Bundle
from bert_jax.tasks import task_named
from bert_jax.tasks.idle import idle_keys
from bert_jax.text.importers import load_tokenizer


def check_keys(settings: Settings, begun_with: Mapping[str, Any] | None = None) -> None:
    """A run that has begun goes on with the keys that it was `begun_with`."""
    task, idle = task_named(settings.task), idle_keys(settings)
    idle.pop("vocab.size", None)  # `check_vocabulary_size` needs the model.
    refuse_idle(settings, idle, begun_with or {})
    if settings.train.metric:
        require_metric(settings.train.metric, task.scorer.metrics)


def check_vocabulary_size(
    settings: Settings, pretrained: Bundle | None, begun_with: Mapping[str, Any] | None = None
) -> None:
    """A config may go on stating the size that its vocabulary was learned with."""
    reason = idle_keys(settings).get("vocab.size")
    if not (reason and "vocab.size" in asked_keys(settings)):
        return
    if pretrained:
        size = pretrained.head.tokenizer.vocab_size
    else:
        size = load_tokenizer(str(settings.tokenizer), settings.data.lowercase).vocab_size
    refuse_idle(settings, {"vocab.size": reason}, {"vocab.size": size, **(begun_with or {})})


def check_training(settings: Settings, draft: ModelConfig, devices: Devices) -> None:
    from bert_jax.training.optimizer import optimizer_factory  # `prepare` does not wait for optax.

    optimizer_factory(settings.train.optimizer)
    mesh_outline(devices.count, settings.mesh.fsdp)
    precision = choose_precision(devices, settings.train.precision)
    usable_attention(training_config(draft, settings), devices, precision, settings.train.attention)


def refuse_idle(settings: Settings, idle: Mapping[str, str], accepted: Mapping[str, Any]) -> None:
    """`idle` gives a reason for each key. Values that are `accepted` hold already."""
    asked, fixed = asked_keys(settings), task_named(settings.task).fixed
    refused = [
        f"{key}={value} would have no effect: {idle[key]}."
        for key, value in asked.items()
        if key in idle and value not in (accepted.get(key), fixed.get(key))
    ]
    if refused:
        raise UserError(f"{' '.join(refused)} Unset {'them' if refused[1:] else 'it'}.")


def require_metric(name: str, metrics: Iterable[str]) -> None:
    if name not in (known := ("loss", *metrics)):
        raise unknown("train.metric", name, known)
