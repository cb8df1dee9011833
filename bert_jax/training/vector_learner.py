"""A table of token vectors, which its task updates by a rule of its own."""

from dataclasses import dataclass, field

import jax
from jax import Array
from jax.sharding import Mesh

from bert_jax.batch import Batch
from bert_jax.devices.sharding import WHOLE, per_device
from bert_jax.model.bert import Params
from bert_jax.model.noise import RowKeys
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.objective import VectorObjective
from bert_jax.training.evaluation import Forward, through_vectors
from bert_jax.training.narrowing import Narrowing
from bert_jax.training.optimizer import Optimizer
from bert_jax.training.step import State, compile_step, state_layout


@dataclass(frozen=True)
class VectorLearner:
    objective: VectorObjective
    shapes: Params
    optimizer: Optimizer  # It trains no parameter.
    narrowing: Narrowing = field(default_factory=lambda: Narrowing.to(None))
    accumulation: int = 1
    memory: None = None

    @property
    def forward(self) -> Forward:
        return through_vectors

    def frozen_vectors(self, params: Params, train: Shards, mesh: Mesh) -> None:
        return None

    def layout(self, mesh: Mesh) -> State:
        return state_layout(self.shapes, self.optimizer, mesh)

    def step(self, layout: State, mesh: Mesh) -> jax.stages.Wrapped:
        def update(state: State, batch: Batch, keys: RowKeys, rate: Array) -> tuple:
            everywhere = per_device(self.objective.update, mesh, WHOLE, WHOLE)
            params, losses = everywhere(state.params, batch, keys, rate)
            return state._replace(params=params), losses, None

        return compile_step(update, layout, mesh)

    def flops(self, context: float) -> None:
        return None

    def describe_arithmetic(self) -> list[str]:
        return []

    def describe_dropout(self) -> list[str]:
        return []
