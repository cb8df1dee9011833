"""Classifying a text or a pair: one of two or more classes, or several labels at once."""

import json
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
from bert_jax.errors import UserError
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Dataset
from bert_jax.system.console import say
from bert_jax.tasks.common.head import Features
from bert_jax.tasks.common.keys import CLASSES, SENTENCE
from bert_jax.tasks.common.labelled import Legend
from bert_jax.tasks.common.metrics import classification_metrics
from bert_jax.tasks.common.protocol import Mistake, Tally
from bert_jax.tasks.common.sentence import Sentence
from bert_jax.tasks.labels.categorical import Categorical, require_one_kind, stock_labels
from bert_jax.tasks.labels.cells import LabelCells
from bert_jax.tasks.labels.lists import flagged, split_labels
from bert_jax.tasks.labels.names import label_key, listed
from bert_jax.text.tokenizer import Tokenizer

# From its base rate a logit has far to go, and larger weights let the encoder take it there.
# This is the length of each label's weights, which is usually 0.2 to 0.6.
_MULTI_LABEL_NORM = 1.5


@dataclass(frozen=True)
class Classify(Sentence, Categorical):
    name = "classify"
    keys = (*SENTENCE, *CLASSES, "data.multi_label", "data.no_label")
    metrics = ("accuracy", "precision", "recall", "f1", "auc", "macro_f1", "micro_f1")
    scores_with = ("sklearn.metrics",)

    multi_label: bool = False
    no_label: str | None = None  # `data.no_label`, as given or found in training
    labelled_rows: int = 0  # of which `label_counts` were taken

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def metric(self) -> str:
        return "macro_f1"

    @property
    def undefined_metrics(self) -> tuple[str, ...]:
        return () if self.multi_label else ("micro_f1",)

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Self:
        known, asked = self.known_keys(legend), settings.data.multi_label
        cells = LabelCells(inputs, legend.columns, known, asked, legend.no_label)
        if cells.multi_label:
            say("A text can have several labels at once (data.multi_label).")
        labels, counts = cells.labels(), Counter[str]()
        for row, found in labels.items():
            counts.update(dict.fromkeys(found, cells.counts[row]))
        stated: dict[str, str] = {}  # Files may spell one class in different cases.
        for name in cells.flags or legend.stated:
            stated.setdefault(label_key(name), name)
        legend = legend._replace(stated=tuple(stated.values()))
        rows = ((item.where, labels.get(item.label or ("",), ())) for item in inputs)
        require_one_kind(counts, rows, legend)
        task = replace(
            self,
            multi_label=cells.multi_label,
            no_label=cells.no_label,
            labelled_rows=sum(cells.counts[row] for row in labels),
            keep=settings.data.keep,
        )
        return task.with_labels(counts, cells.first_places(labels), legend)

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        """Each gets one cell: its class, or its labels as a JSON list."""
        known, no_label = self.known_keys(legend), legend.no_label or self.no_label
        cells = LabelCells(inputs, legend.columns, known, self.multi_label, no_label)
        if cells.flags and len(cells.flags) != self.width:
            raise UserError(
                f"{legend.source} has {len(cells.flags)} flags in a row. Give one for each of the "
                f"model's {self.width} labels ({listed(self.labels)})."
            )
        is_headerless = re.fullmatch(r"\d+(,\d+)+", legend.columns)
        if is_headerless and set(cells.flags) != set(self.labels):
            cells.flags = self.labels  # Its columns can only be in the model's order.
        labels = cells.labels()
        legend = legend._replace(stated=cells.flags or legend.stated)
        names = self.meanings(cells.first_places(labels), legend)
        own = {row: self._cell([names[label] for label in labels[row]]) for row in labels}
        if len(own) == len(cells.counts) and all(row == own[row] for row in own):
            return inputs
        return [item._replace(label=own.get(item.label or ("",), ())) for item in inputs]

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        cells = (self._cell([self.labels[x] for x in found]) for found in self._places(inputs))
        inputs = [item._replace(label=cell) for item, cell in zip(inputs, cells, strict=True)]
        return inputs, Legend(source, stated=self.labels)

    def lacks_label(self, item: Input) -> bool:
        return not item.label

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        """Of several labels, the rarest."""
        count = self.label_counts.__getitem__
        return [min(found, key=count, default=-1) for found in self._places(inputs)]

    def targets(self, inputs: Sequence[Input]) -> np.ndarray:
        places = self._places(inputs)
        if not self.multi_label:
            return np.array(places, np.int32)[:, 0]
        flags = np.zeros((len(inputs), self.width), bool)
        for row, found in zip(flags, places, strict=True):
            row[found] = True
        return flags

    def _cell(self, labels: list[str]) -> tuple[str]:
        return (json.dumps(labels, ensure_ascii=False) if self.multi_label else labels[0],)

    def _places(self, inputs: Sequence[Input]) -> list[list[int]]:
        """Those in `labels` of each input's own."""
        rows = [tuple(item.label or ("",)) for item in inputs]
        places = {}
        for row, item in dict(zip(rows, inputs, strict=True)).items():
            labels: Sequence[str] = row
            if len(row) > 1:  # as earlier releases left flags in records
                labels = flagged(row, self.labels, item.where)
            elif self.multi_label:
                labels = split_labels(row[0])
            places[row] = [self.index(label, item.where) for label in labels]
        return [places[row] for row in rows]

    def initialize(self, params: Params, settings: Settings, dataset: Dataset) -> None:
        """Each of several labels starts at its base rate. Otherwise a short run is spent on
        learning that most labels are absent, and none comes back above 0.5."""
        if not self.multi_label:
            return
        counts = np.array(self.label_counts)
        texts = self.labelled_rows or dataset.splits["train"].audit["examples"]
        weights = np.array(self.weights or 1.0)
        odds = (weights * counts + 0.5) / ((texts - counts).clip(0) + 0.5)
        head = params["classifier"]
        head["bias"] = np.log(odds, dtype=np.float32)
        head["kernel"] *= _MULTI_LABEL_NORM / np.linalg.norm(head["kernel"], axis=0)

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
        chances = outputs.per_example["probabilities"]
        return classification_metrics(self.targets(inputs), chances, self.labels, self.label_counts)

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
