"""Classifying a text or a pair: one of two or more classes, or several labels at once."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.console import say
from bert_jax.data.inputs import Input
from bert_jax.data.structured import as_list, as_text
from bert_jax.errors import UserError
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.tasks.head import Features
from bert_jax.tasks.keys import CLASSES, SENTENCE
from bert_jax.tasks.labels import Categorical, given_names, stock_labels
from bert_jax.tasks.metrics import classification_metrics
from bert_jax.tasks.protocol import Mistake, Tally
from bert_jax.tasks.sentence import Sentence
from bert_jax.text.tokenizer import Tokenizer

_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False, "": False}


@dataclass(frozen=True)
class Classify(Sentence, Categorical):
    name = "classify"
    keys = (*SENTENCE, *CLASSES, "data.multi_label", "data.no_label")
    metrics = ("accuracy", "precision", "recall", "f1", "auc", "macro_f1", "micro_f1")
    scores_with = ("sklearn.metrics",)

    multi_label: bool = False

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def metric(self) -> str:
        return "macro_f1"

    def fitted(self, inputs: Sequence[Input], settings: Settings, names: list[str] | None) -> Self:
        cells = [item.label or ("",) for item in inputs]
        multi_label = settings.data.multi_label
        if inputs and len(cells[0]) > 1:  # a column of flags for each label
            multi_label, names = True, self.columns["label"].split(",")
        elif multi_label is None:
            multi_label = _are_lists({cell for (cell,) in cells})
        if multi_label:
            say("A text can have several labels at once (data.multi_label).")
        task = replace(
            self, multi_label=multi_label, keep=settings.data.keep, labels=tuple(names or ())
        )
        seen = ((label, item.where) for item in inputs for label in task._labels_of(item))
        return task.with_labels(seen, given_names(settings.data.label_names) or names)

    def lacks_label(self, item: Input) -> bool:
        return not self.multi_label and not self._labels_of(item)

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        """Of several labels, the rarest."""
        indices = (
            [self.index(label, item.where) for label in self._labels_of(item)] for item in inputs
        )
        return [min(found, key=self.label_counts.__getitem__, default=-1) for found in indices]

    def targets(self, inputs: Sequence[Input]) -> np.ndarray:
        indices = [
            [self.index(label, item.where) for label in self._labels_of(item)] for item in inputs
        ]
        if not self.multi_label:
            return np.array(indices, np.int32)[:, 0]
        flags = np.zeros((len(inputs), self.width), bool)
        for row, found in zip(flags, indices, strict=True):
            row[found] = True
        return flags

    def _labels_of(self, item: Input) -> list[str]:
        cells = item.label or ("",)
        if len(cells) == 1:
            return _split(cells[0]) if self.multi_label else [cell for cell in cells if cell]
        if len(cells) != self.width or any(cell.lower() not in _FLAGS for cell in cells):
            raise UserError(
                f"{item.where}: the label cells are {', '.join(cells)}. "
                f"Give 0 or 1 in each of the {self.width} label columns."
            )
        return [
            label for label, cell in zip(self.labels, cells, strict=True) if _FLAGS[cell.lower()]
        ]

    def loss(self, logits: Array, batch: Batch, training: bool) -> Tally:
        targets, used = batch.example_labels["target"], batch.lengths > 0
        if not self.multi_label:
            return self.cross_entropy(logits, targets, used, training)
        weights = jnp.array(self.weights if training and self.weights else 1.0)
        losses = jnp.where(targets, weights * jax.nn.softplus(-logits), jax.nn.softplus(logits))
        return Tally.of(losses.mean(-1), used)

    def outputs(self, logits: Array) -> Outputs:
        activation = jax.nn.sigmoid if self.multi_label else jax.nn.softmax
        return Outputs({}, {"probabilities": activation(logits)})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        def prediction(row: list[float]) -> dict[str, Any]:
            chances = dict(zip(self.labels, row, strict=True))
            if self.multi_label:
                return {
                    "labels": [name for name in chances if chances[name] > 0.5],
                    "probabilities": chances,
                }
            return {"label": max(chances, key=chances.__getitem__), "probabilities": chances}

        return [prediction(row) for row in outputs.per_example["probabilities"].tolist()]

    def mistakes(self, inputs: Sequence[Input], outputs: Outputs) -> Iterable[Mistake]:
        """The surer of a wrong label, the worse."""
        chances, targets = outputs.per_example["probabilities"], self.targets(inputs)
        places, names = np.arange(self.width), np.array(self.labels, object)
        for row, target in zip(chances, targets, strict=True):
            true, chosen = (
                (target, row > 0.5)
                if self.multi_label
                else (places == target, places == row.argmax())
            )
            severity = np.abs(true - row)[true != chosen].max(initial=0)
            yield Mistake(float(severity), ", ".join(names[true]), ", ".join(names[chosen]))

    def score(self, inputs: Sequence[Input], outputs: Outputs) -> dict[str, Any]:
        return classification_metrics(
            self.targets(inputs), outputs.per_example["probabilities"], self.labels
        )

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Self | None:
        if not cls.is_stock_model(values, params):
            return None
        return cls(
            tokenizer,
            config.max_position_embeddings,
            labels=stock_labels(values, params),
            numbered=True,
            multi_label=values.get("problem_type") == "multi_label_classification",
        )

    def stock_config(self, config: ModelConfig) -> dict[str, Any]:
        kind = "multi" if self.multi_label else "single"
        return super().stock_config(config) | {"problem_type": f"{kind}_label_classification"}


def _split(cell: str) -> list[str]:
    if cell.startswith("["):
        if (labels := as_list(cell)) is not None:
            return list(filter(None, map(as_text, labels)))
        return [label for part in cell.strip("[]").split(",") if (label := part.strip(" '\""))]
    return [label for part in re.split("[,;|]", cell) if (label := part.strip())]


def _are_lists(cells: set[str]) -> bool:
    """Lists recombine their labels; a name such as "Arts, Culture" only holds a comma."""
    lists = [_split(cell) for cell in cells]
    uses = Counter(label for labels in lists for label in labels)
    combined = [label for labels in lists if len(labels) > 1 for label in labels]
    recombined = sum(uses[label] > 1 for label in combined) > len(combined) / 2
    return recombined or all(cell.startswith("[") for cell in cells if cell)
