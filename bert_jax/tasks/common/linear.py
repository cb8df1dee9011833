"""Labelled tasks whose head is one linear layer: loss and outputs follow from its logits."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys, dropout, fold
from bert_jax.rows.shards import Dataset
from bert_jax.system.console import say
from bert_jax.tasks.common.labelled import Labelled
from bert_jax.tasks.common.protocol import Outcome, Tally
from bert_jax.tasks.labels.names import listed


@dataclass(frozen=True)
class Linear(Labelled):
    dropout: float | None = None  # before the head

    @abstractmethod
    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array: ...

    @abstractmethod
    def loss(self, logits: Array, batch: Batch, training: bool) -> Tally: ...

    @abstractmethod
    def outputs(self, logits: Array) -> Outputs: ...

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        return replace(super().for_training(dataset, settings), dropout=settings.head.dropout)

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        logits = self.logits(bert, batch, keys if training else None)
        return Outcome({"loss": self.loss(logits, batch, training)}, {}, self.outputs(logits))

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        return self.outputs(self.logits(bert, batch, None))

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        return self.logits(bert, batch, None)

    def drop(self, x: Array, config: ModelConfig, keys: RowKeys | None) -> Array:
        return dropout(x, self._dropout_rate(config), fold(keys, 1_000_000))

    def stock_config(self, config: ModelConfig) -> dict[str, Any]:
        key = "classifier_dropout_prob" if config.is_albert else "classifier_dropout"
        return {key: self._dropout_rate(config)}

    def _dropout_rate(self, config: ModelConfig) -> float:
        usual = 0.1 if config.is_albert else config.hidden_dropout_prob
        return usual if self.dropout is None else self.dropout


def carried_over(
    given: Params,
    given_names: Sequence[str],
    fresh: Params,
    names: Sequence[str],
    shared: Mapping[int, int],
) -> Params:
    """A fresh layer with some outputs of a given one. `shared` maps places here to places there."""
    layer = {name: np.array(values) for name, values in fresh.items()}
    for name, values in layer.items():
        values[..., list(shared)] = np.asarray(given[name])[..., list(shared.values())]
    taken = set(shared.values())
    fates = {
        "kept": [names[place] for place in shared],
        "new": [name for place, name in enumerate(names) if place not in shared],
        "dropped": [name for place, name in enumerate(given_names) if place not in taken],
    }
    account = (f"{fate} {listed(found)}" for fate, found in fates.items() if found)
    say(f"The head of init_from: {'; '.join(account)}")
    return layer
