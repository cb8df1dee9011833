"""What the one loop asks of a task."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.config import DataSettings, Settings
from bert_jax.data.shards import Chunk, Dataset
from bert_jax.model.bert import Bert, Params, parameter_shapes
from bert_jax.model.config import ModelConfig
from bert_jax.model.layers import Kernels
from bert_jax.model.noise import RowKeys
from bert_jax.text.tokenizer import Tokenizer


class Tally(NamedTuple):
    """A mean that is not divided yet, so that batches of any size add up exactly."""

    total: Any
    weight: Any

    @classmethod
    def of(cls, values: Array, counted: Array) -> "Tally":
        total = jnp.where(counted, values, 0).sum(dtype=jnp.float32)
        return cls(total, counted.sum(dtype=jnp.float32))


class Outcome(NamedTuple):
    losses: dict[str, Tally]  # Training minimises the sum of their means.
    measures: dict[str, Tally]  # further means, for evaluation


class Source(Protocol):
    """A run's data files, opened and checked."""

    def sample(self) -> list[str]:
        """A bounded sample of the training text, to learn or check a vocabulary."""

    def featurize(self, tokenizer: Tokenizer) -> tuple["Task", dict[str, Iterable[Chunk]]]:
        """The task, and the rows of "train" and of any held-out "eval", made lazily."""


@dataclass(frozen=True)
class Task(ABC):
    """The fields after the tokenizer are the task's details, saved with records and models."""

    name: ClassVar[str]
    architecture: ClassVar[str]  # the end of its class name in transformers

    tokenizer: Tokenizer
    max_length: int = 128

    @property
    def details(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)[1:]
        return {"task": self.name} | {field.name: getattr(self, field.name) for field in fields}

    @classmethod
    def from_details(cls, tokenizer: Tokenizer, details: dict[str, Any]) -> Self:
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(tokenizer, **{name: details[name] for name in names & set(details)})

    @classmethod
    @abstractmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        """`config` is the architecture, but for its vocabulary size."""

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        return cls.from_details(dataset.tokenizer, dataset.details)

    @abstractmethod
    def read(self, source: str, data: DataSettings) -> Iterable[Chunk]:
        """The rows of data to evaluate on."""

    @abstractmethod
    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """Values for the `train.*` keys that the user left open."""

    def initialize(  # noqa: B027
        self, params: Params, settings: Settings, config: ModelConfig, dataset: Dataset
    ) -> None:
        """Improves random weights in place, before any pretrained ones replace them."""

    def parameter_shapes(self, config: ModelConfig) -> Params:
        """Of the encoder and whichever heads `forward` calls."""
        lengths = np.ones((1, 1), np.int32)
        batch = self.label_shapes(Batch(np.zeros((1, 8), np.int32), lengths, lengths, {}, {}))
        keys = RowKeys(*np.zeros((2, 1), np.uint32))
        forward = partial(self.forward, training=False)
        return parameter_shapes(Bert(config, Kernels()), forward, batch, keys)

    @abstractmethod
    def label_shapes(self, batch: Batch) -> Batch:
        """The batch with labels of the shapes and types that `forward` reads."""

    def baselines(self, dataset: Dataset, split: str) -> dict[str, float]:
        """What a trivial predictor scores on a split, to show beside the model."""
        return {}

    @abstractmethod
    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        """Weights must not depend on parameters: a step sums them before its first gradient."""
