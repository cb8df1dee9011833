"""What the heads that end in one linear layer share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jax import Array

from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys, dropout, fold
from bert_jax.system.console import say
from bert_jax.tasks.labels.names import listed


@dataclass(frozen=True)
class OutputLayer:
    """Dropout, then the classifier."""

    dropout: float | None = None  # None takes the model's own rate.

    def logits(self, bert: Bert, x: Array, width: int, keys: RowKeys | None) -> Array:
        return bert.classifier(dropout(x, self._rate(bert.config), fold(keys, 1_000_000)), width)

    def config_entries(self, config: ModelConfig) -> dict[str, float]:
        key = "classifier_dropout_prob" if config.is_albert else "classifier_dropout"
        return {key: self._rate(config)}

    def _rate(self, config: ModelConfig) -> float:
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
