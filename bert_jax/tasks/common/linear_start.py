"""A new head starts as the best linear layer on the frozen encoder, not at random."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.bert import Bert, Params
from bert_jax.model.linear_fit import Loss, as_flags, fit_linear

MOST_OUTPUTS = 1000  # With more, a sample that fits in memory has too few inputs for each.
_POOLER_SPREAD = 0.25  # within which tanh is nearly straight
_LEAST_SPREAD = 0.05  # Scaling a smaller one up would magnify the rounding of bfloat16.


@dataclass(frozen=True)
class LinearStart(ABC):
    loss: Loss
    width: int
    weights: tuple[float, ...]  # of the classes, if they have any

    @property
    @abstractmethod
    def examples(self) -> int:
        """How many are enough. The steps go on to learn from all."""

    @abstractmethod
    def vectors(self, bert: Bert, batch: Batch) -> Array:
        """What the head reads, for each example or for each token."""

    @abstractmethod
    def labelled(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Which of those vectors have a target, and the targets: a class or a row each."""

    @abstractmethod
    def spread(self, batch: Batch, values: np.ndarray) -> np.ndarray:
        """A value for each vector, given one for each example."""

    def fitted(self, vectors: np.ndarray, targets: np.ndarray) -> Params:
        """The parts of the model that the start replaces."""
        rows = as_flags(targets, self.width)
        layer = fit_linear(vectors, rows * np.array(self.weights or 1, np.float32), self.loss)
        return {"classifier": {name: x.astype(np.float32) for name, x in layer._asdict().items()}}


def straight_pooler(vectors: np.ndarray) -> tuple[Params, np.ndarray]:
    """A pooler that only centres and scales these vectors, and what it makes of them."""
    centre = vectors.mean(0)
    scales = _POOLER_SPREAD / np.maximum(
        vectors.std(0), max((vectors - centre).std(), _LEAST_SPREAD)
    )
    dense = {"kernel": np.diag(scales), "bias": -centre * scales}
    return {"dense": dense}, np.tanh((vectors - centre) * scales)
