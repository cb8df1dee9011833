"""What training asks of a task: its loss, its first weights and its default settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.head import AnyHead, Head
from bert_jax.tasks.common.linear_start import LinearStart


class Tally(NamedTuple):
    """A mean that is not divided yet, so that batches of any size add up exactly."""

    total: Any
    weight: Any

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Tally":
        total = jnp.where(weights > 0, values * weights, 0).sum(dtype=jnp.float32)
        return cls(total, weights.sum(dtype=jnp.float32))


def class_losses(logits: Array, targets: Array) -> Array:
    import optax  # Prediction and `prepare` do not wait for it.

    return optax.softmax_cross_entropy_with_integer_labels(logits, targets)


class Outcome(NamedTuple):
    losses: dict[str, Tally]  # Training minimises the sum of their means.
    measures: dict[str, Tally]  # further means, for evaluation
    outputs: Outputs | None = None  # for the scorer


@dataclass(frozen=True)
class Objective(ABC, Generic[AnyHead]):
    """Its further fields are options of training, and are not saved.

    With their defaults it gives the held-out loss of a loaded model.
    """

    start: ClassVar[str] = "position_aware"  # the default of `train.start`

    head: AnyHead

    @classmethod
    def create(cls, head: AnyHead, settings: Settings, train: Shards) -> Self:
        """With the run's keys applied to it, and to the head that the data gave."""
        return cls(head)

    def following(self, earlier: Head, config: ModelConfig, settings: Settings) -> Self:
        """Given the head of `init_from`, which it may continue or replace."""
        return self

    @property
    def linear_start(self) -> LinearStart | None:
        """How its head is fitted before the first step, if it is."""
        return None

    def for_split(self, shards: Shards) -> Self:
        """As these rows need it."""
        return self

    def parameter_shapes(self, config: ModelConfig) -> Params:
        """With any part that only training has."""
        return self.head.parameter_shapes(config)

    @abstractmethod
    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """Values for the `train.*` keys that the user left open."""


class EncoderObjective(Objective[AnyHead]):
    """Trains an encoder and its head, by gradient descent."""

    @property
    def predicted_share(self) -> float:
        """About how many of its tokens are scored against the whole vocabulary."""
        return 0

    @property
    def reads_whole_table(self) -> bool:
        """Whether tokens that the data lacks can get a gradient."""
        return self.predicted_share > 0

    def initialize(self, params: Params, settings: Settings, train: Shards) -> None:
        """Improves the head's random weights in place, before any pretrained ones replace them."""

    def inherited(self, part: str, earlier: Head, given: Params, fresh: Params) -> Params | None:
        """How a part of `init_from` starts, unless it means something else in this task.

        `earlier` is that model's head, and `fresh` is how the part would start without `given`.
        """
        return given

    @abstractmethod
    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        """Weights must not depend on parameters: a step sums them before its first gradient."""


class VectorObjective(Objective[AnyHead]):
    """Learns a table of token vectors, with no encoder. It updates the table by its own rule."""

    start = "random"

    @abstractmethod
    def initial_params(self, config: ModelConfig, settings: Settings, train: Shards) -> Params:
        """`words/table` is the result, for the tokens whose `contexts/counts` are not 0."""

    @abstractmethod
    def losses(self, params: Params, batch: Batch, keys: RowKeys) -> dict[str, Tally]: ...

    @abstractmethod
    def update(
        self, params: Params, batch: Batch, keys: RowKeys, rate: Array
    ) -> tuple[Params, dict[str, Tally]]:
        """One step on the whole batch. Every device makes the same."""
