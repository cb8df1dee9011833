"""Setting up each kind of model for training."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bert_jax.config import Settings
from bert_jax.devices.kinds import Devices
from bert_jax.fitting.start import EncoderStart
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.rows.order import Batching
from bert_jax.rows.shards import Shards
from bert_jax.saved.bundle import Bundle
from bert_jax.tasks.common.objective import EncoderObjective, VectorObjective
from bert_jax.training.encoder_learner import EncoderLearner
from bert_jax.training.learner import Learner
from bert_jax.training.optimizer import make_optimizer
from bert_jax.training.regimen import Regimen
from bert_jax.training.vector_learner import VectorLearner

Start = Callable[[Bundle | None], Params]  # the first weights, given any pretrained model


def _encoder(
    objective: EncoderObjective,
    config: ModelConfig,
    settings: Settings,
    regimen: Regimen,
    train: Shards,
    batching: Batching,
    devices: Devices,
) -> tuple[Learner, Start]:
    start, fsdp = EncoderStart(objective, config, settings, train), settings.mesh.fsdp
    learner = EncoderLearner.create(
        objective, config, regimen, train, batching, devices, fsdp, start.rate_share
    )
    return learner, partial(start.params, learner.shapes)


def _vectors(
    objective: VectorObjective,
    config: ModelConfig,
    settings: Settings,
    regimen: Regimen,
    train: Shards,
    *_: Any,
) -> tuple[Learner, Start]:
    optimizer = make_optimizer(regimen, {})
    learner = VectorLearner(objective, objective.parameter_shapes(config), optimizer)
    return learner, lambda _: objective.initial_params(config, settings, train)


LEARNERS: dict[str, Callable[..., tuple[Learner, Start]]] = {  # by `Head.kind`
    "encoder": _encoder,
    "vectors": _vectors,
}
