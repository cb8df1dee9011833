"""What a run asks of the thing that it trains: an encoder, or a table of vectors."""

from typing import Protocol

import jax
from jax.sharding import Mesh

from bert_jax.model.bert import Params
from bert_jax.rows.shards import Shards
from bert_jax.training.evaluation import Forward
from bert_jax.training.frozen import FrozenVectors
from bert_jax.training.narrowing import Narrowing
from bert_jax.training.optimizer import Optimizer
from bert_jax.training.step import State
from bert_jax.training.usage import Memory


class Learner(Protocol):
    @property
    def shapes(self) -> Params:
        """Of the whole model's parameters."""

    @property
    def narrowing(self) -> Narrowing:
        """Which part of those the state holds."""

    @property
    def optimizer(self) -> Optimizer: ...

    @property
    def accumulation(self) -> int:
        """In how many passes a step computes its batch."""

    @property
    def memory(self) -> Memory | None: ...

    @property
    def forward(self) -> Forward:
        """For evaluation, on the whole model."""

    def frozen_vectors(self, params: Params, train: Shards, mesh: Mesh) -> FrozenVectors | None:
        """What its head is fitted to before the first step, if it is."""

    def layout(self, mesh: Mesh) -> State: ...

    def step(self, layout: State, mesh: Mesh) -> jax.stages.Wrapped: ...

    def flops(self, context: float) -> float | None:
        """For a token that sees `context` others, where they compare with a device's peak."""

    def describe_arithmetic(self) -> list[str]: ...

    def describe_dropout(self) -> list[str]: ...
