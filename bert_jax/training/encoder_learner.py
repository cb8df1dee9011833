"""An encoder and its head, trained by gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import numpy as np
from jax.sharding import Mesh

from bert_jax.devices.hosts import least
from bert_jax.devices.kernels import choose_kernels, describe_kernels
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import mesh_outline
from bert_jax.model.bert import Bert, Params, by_path
from bert_jax.model.config import ModelConfig
from bert_jax.rows.order import Batching
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.objective import EncoderObjective
from bert_jax.training.evaluation import Forward, through_encoder
from bert_jax.training.frozen import FrozenVectors, frozen_vectors
from bert_jax.training.narrowing import Narrowing
from bert_jax.training.optimizer import Optimizer, layer_rates, make_optimizer
from bert_jax.training.regimen import Regimen
from bert_jax.training.step import State, make_step, state_layout
from bert_jax.training.usage import Memory, forward_flops


@dataclass(frozen=True)
class EncoderLearner:
    objective: EncoderObjective
    config: ModelConfig  # as it is saved
    regimen: Regimen
    bert: Bert  # as it trains: with these devices' kernels, and only the dropout that is used
    shapes: Params
    narrowing: Narrowing
    optimizer: Optimizer
    memory: Memory
    accumulation: int

    @classmethod
    def create(
        cls,
        objective: EncoderObjective,
        config: ModelConfig,
        regimen: Regimen,
        train: Shards,
        batching: Batching,
        devices: Devices,
        fsdp: int,
        rate_share: Callable[[str], float],
    ) -> Self:
        """`rate_share` takes a parameter's path. All hosts must call this together."""
        trained = config.with_dropout(
            regimen.dropout, regimen.dropout and regimen.attention_dropout
        )
        length = batching.row_length
        kernels = choose_kernels(trained, devices, regimen.precision, regimen.attention, length)
        bert = Bert(trained, replace(kernels, remat=regimen.remat, trace_once=True))

        shapes = objective.parameter_shapes(config)
        paths = [
            path for path in by_path(shapes) if not path.startswith(objective.head.spare_parts)
        ]
        rates = layer_rates(paths, config, regimen)
        rates = {path: rate_share(path) * rate for path, rate in rates.items() if rate_share(path)}
        optimizer = make_optimizer(regimen, rates)

        layout = state_layout(shapes, optimizer, mesh_outline(devices.count, fsdp))
        memory = Memory.of(bert, layout, length, objective.predicted_share)
        rows_that_fit = least(memory.rows_within(devices.memory, length))
        accumulation = regimen.accumulation or _passes(batching.rows, devices.count, rows_that_fit)
        used = np.isin(np.arange(config.vocab_size), np.flatnonzero(train.token_counts))
        narrowing = Narrowing.to(None if objective.reads_whole_table else used)
        return cls(
            objective, config, regimen, bert, shapes, narrowing, optimizer, memory, accumulation
        )

    @property
    def forward(self) -> Forward:
        return partial(through_encoder, self.bert)

    def frozen_vectors(self, params: Params, train: Shards, mesh: Mesh) -> FrozenVectors | None:
        return frozen_vectors(self.objective, self.bert, params, train, mesh, self.regimen.seed)

    def layout(self, mesh: Mesh) -> State:
        return state_layout(self.narrowing.shapes(self.shapes), self.optimizer, mesh)

    def step(self, layout: State, mesh: Mesh) -> jax.stages.Wrapped:
        bert = self.narrowing.bert(self.bert)
        return make_step(self.objective, bert, self.optimizer, layout, mesh, self.accumulation)

    def flops(self, context: float) -> float | None:
        if self.regimen.freeze not in (None, "none") or self.regimen.precision == "float32":
            return None
        return 3 * forward_flops(self.config, context, self.objective.predicted_share)

    def describe_arithmetic(self) -> list[str]:
        return [describe_kernels(self.bert.kernels)]

    def describe_dropout(self) -> list[str]:
        if not self.regimen.dropout:
            return ["without dropout"]
        return [] if self.bert.config == self.config else ["without attention dropout"]


def _passes(rows: int, devices: int, fitting: int) -> int:
    """The accumulation that fits in memory with the fewest empty rows."""
    rows = -(-rows // devices)
    fewest = -(-rows // fitting)
    return min(range(fewest, 2 * fewest), key=lambda passes: -rows % passes)
