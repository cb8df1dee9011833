"""Predicting one or several numbers for a text or a pair."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.data.inputs import Input
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.tasks.head import Features, Head
from bert_jax.tasks.keys import SENTENCE
from bert_jax.tasks.labels import label_config, stock_labels
from bert_jax.tasks.metrics import regression_metrics
from bert_jax.tasks.protocol import Mistake, Tally
from bert_jax.tasks.sentence import Sentence
from bert_jax.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Regress(Sentence):
    """The head learns standardised targets, whatever their units. An export folds the units in."""

    name = "regress"
    keys = (*SENTENCE, "data.no_label")
    metrics = ("rmse", "pearson", "spearman")
    scores_with = ("scipy.stats",)
    target = "number"

    names: tuple[str, ...] = ("value",)
    centre: tuple[float, ...] = (0.0,)
    spread: tuple[float, ...] = (1.0,)
    in_own_units: bool = False

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def metric(self) -> str:
        return "rmse" if self.width == 1 else "loss"  # Units must not weigh the targets.

    def fitted(self, inputs: Sequence[Input], settings: Settings, names: list[str] | None) -> Self:
        column = self.columns.get("label", "value")
        several = bool(inputs) and len(inputs[0].label or ()) > 1
        task = replace(
            self, names=tuple(column.split(",") if several else [column]), keep=settings.data.keep
        )
        values = task.targets([item for item in inputs if not self.lacks_label(item)]).astype(float)
        if not len(values) or not values.std(0).all():
            raise UserError(
                f"The target '{column}' never varies. Name the right column with data.label."
            )
        return replace(
            task, centre=tuple(values.mean(0).tolist()), spread=tuple(values.std(0).tolist())
        )

    def lacks_label(self, item: Input) -> bool:
        return not any(item.label or ())

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        values = self.targets(inputs)[:, 0]
        return np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values).tolist()

    def targets(self, inputs: Sequence[Input]) -> np.ndarray:
        if inputs and len(inputs[0].label or ()) != self.width:
            raise UserError(
                f"The model predicts {', '.join(self.names)}. Name as many columns with --label."
            )
        numbers = [_number(cell, item.where) for item in inputs for cell in item.label or ()]
        return np.array(numbers, np.float32).reshape(-1, self.width)

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        values = super().logits(bert, batch, keys)
        return (
            values
            if self.in_own_units
            else values * jnp.array(self.spread) + jnp.array(self.centre)
        )

    def loss(self, logits: Array, batch: Batch, training: bool) -> Tally:
        errors = (logits - batch.example_labels["target"]) / jnp.array(self.spread)
        return Tally.of(jnp.square(errors).mean(-1), batch.lengths > 0)

    def outputs(self, logits: Array) -> Outputs:
        return Outputs({}, {"values": logits})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        rows = outputs.per_example["values"].tolist()
        if self.width == 1:
            return [{"value": value} for (value,) in rows]
        return [{"values": dict(zip(self.names, row, strict=True))} for row in rows]

    def mistakes(self, inputs: Sequence[Input], outputs: Outputs) -> Iterable[Mistake]:
        for true, guess in zip(self.targets(inputs), outputs.per_example["values"], strict=True):
            texts = (", ".join(f"{value:.4g}" for value in row) for row in (true, guess))
            yield Mistake(float(np.abs((true - guess) / self.spread).mean()), *texts)

    def score(self, inputs: Sequence[Input], outputs: Outputs) -> dict[str, Any]:
        return regression_metrics(self.targets(inputs), outputs.per_example["values"], self.names)

    def can_reuse(self, part: str, earlier: Head) -> bool:
        return part != "classifier"

    def exported(self, params: Params) -> tuple[Self, Params]:
        if self.in_own_units:
            return self, params
        head = params["classifier"]
        spread, centre = np.array([self.spread, self.centre], np.float32)
        folded = {"kernel": head["kernel"] * spread, "bias": head["bias"] * spread + centre}
        return replace(self, in_own_units=True), params | {"classifier": folded}

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Self | None:
        if not cls.is_stock_model(values, params):
            return None
        names = stock_labels(values, params)
        if (
            values.get("problem_type") or ("regression" if len(names) == 1 else "")
        ) != "regression":
            return None
        return cls(tokenizer, config.max_position_embeddings, names=names, in_own_units=True)

    def stock_config(self, config: ModelConfig) -> dict[str, Any]:
        return (
            super().stock_config(config) | label_config(self.names) | {"problem_type": "regression"}
        )


def _number(cell: str, where: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e38:
        raise UserError(
            f"{where}: the target '{cell:.80}' is not a number. Correct it, or name another column "
            "with data.label. For classes, use `classify`."
        )
    return value
