"""Predicting one or several numbers for a text or a pair."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.linear_fit import squared_loss
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.baselines import regression_baselines
from bert_jax.tasks.common.fine_tuning import fine_tuning_defaults, quick_defaults
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.keys import SENTENCE
from bert_jax.tasks.common.labelled import LabelledReader, Legend
from bert_jax.tasks.common.linear import carried_over
from bert_jax.tasks.common.linear_start import MOST_OUTPUTS
from bert_jax.tasks.common.metrics import regression_metrics
from bert_jax.tasks.common.objective import EncoderObjective, Outcome, Tally
from bert_jax.tasks.common.scorer import Mistake, Scorer
from bert_jax.tasks.common.sentence import (
    LENGTHS,
    SentenceExport,
    SentenceHead,
    SentenceStart,
    is_sentence_model,
)
from bert_jax.tasks.common.task import Task
from bert_jax.tasks.labels.classes import stock_labels
from bert_jax.tasks.labels.gaps import (
    DOUBTFUL_WORDS,
    NO_MARK,
    is_placeholder,
    marked_cells,
    stray_numbers,
    undecided,
)
from bert_jax.tasks.labels.names import are_nameless, label_key
from bert_jax.text.tokenizer import Tokenizer

_UNIT_RATIO = 4


@dataclass(frozen=True)
class Regressor(SentenceHead):
    """It learns standardised targets, whatever their units. An export folds the units in."""

    name = "regress"

    names: tuple[str, ...] = ("value",)
    centre: tuple[float, ...] = (0.0,)
    spread: tuple[float, ...] = (1.0,)
    in_own_units: bool = False
    no_label: str | None = None  # `data.no_label`, as given or found in training

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def knows_units(self) -> bool:
        """An imported model does not say what its targets were like."""
        return (self.centre, self.spread) != (Regressor.centre, Regressor.spread)

    def shared_outputs(self, earlier: Head) -> dict[int, int]:
        if not isinstance(earlier, Regressor):
            return {}
        width = self.width
        if earlier.width == width and (width == 1 or are_nameless(earlier.names)):
            return {place: place for place in range(width)}
        theirs = {label_key(name): place for place, name in enumerate(earlier.names)}
        keys = enumerate(map(label_key, self.names))
        return {place: theirs[key] for place, key in keys if key in theirs}

    def targets(self, inputs: Sequence[Input]) -> np.ndarray:
        numbers = [_number(cell, item.where) for item in inputs for cell in item.label or ()]
        return np.array(numbers, np.float32).reshape(-1, self.width)

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        values = super().logits(bert, batch, keys)
        if self.in_own_units:
            return values
        return values * jnp.array(self.spread) + jnp.array(self.centre)

    def outputs(self, logits: Array) -> Outputs:
        return Outputs({}, {"values": logits})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        rows = outputs.per_example["values"].tolist()
        if self.width == 1:
            return [{"value": value} for (value,) in rows]
        return [{"values": dict(zip(self.names, row, strict=True))} for row in rows]


class RegressReader(LabelledReader[Regressor]):
    head_type = Regressor
    target = "number"
    lengths = LENGTHS

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Regressor:
        column = legend.columns or "value"
        several = bool(inputs) and len(inputs[0].label or ()) > 1
        names = tuple(column.split(",") if several else [column])
        head = replace(self.head, names=names, no_label=legend.no_label, keep=settings.data.keep)
        named = RegressReader(head).named(list(inputs), legend)
        labelled = [item for item in named if not self.lacks_label(item)]
        values = head.targets(labelled).astype(float)
        if not len(values) or not values.std(0).all():
            raise UserError(
                f"The target '{column}' never varies. Name the right column with data.label."
            )
        if values.min() < 0 and not head.no_label:  # So a -1 in later files is a target too.
            head = replace(head, no_label=NO_MARK)
        return replace(
            head, centre=tuple(values.mean(0).tolist()), spread=tuple(values.std(0).tolist())
        )

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        """With the targets in the model's order, and the marks of gaps blank."""
        order = self._column_order(legend)
        cells = Counter(cell for item in inputs for cell in item.label or ())
        no_label = legend.no_label or self.head.no_label
        gaps = marked_cells(cells, no_label)
        gaps |= {cell for cell in cells if is_placeholder(cell) or cell in DOUBTFUL_WORDS}
        if not no_label and (strays := stray_numbers(cells)):
            where = next(item.where for item in inputs if strays[0] in (item.label or ()))
            raise undecided(strays, {strays[0]: where}, "a target")
        if not gaps and order == sorted(order):
            return inputs

        def own(row: tuple) -> tuple[str, ...]:
            return tuple("" if row[column] in gaps else row[column] for column in order)

        return [item._replace(label=own(item.label or ())) for item in inputs]

    def _column_order(self, legend: Legend) -> list[int]:
        """The column of each target: by name, or in the given order if none has a target's name."""
        columns = [label_key(name) for name in legend.columns.split(",")]
        names = [label_key(name) for name in self.head.names]
        if len(columns) == len(names) and sorted(columns) == sorted(names):
            return [columns.index(name) for name in names]
        misplaced = [x for x, name in zip(columns, names, strict=False) if x in names and x != name]
        if misplaced or (len(columns) != len(names) and label_key(legend.columns) != names[0]):
            raise UserError(
                f"{legend.source} has the targets {legend.columns}, and the model predicts "
                f"{','.join(self.head.names)}. Name a column for each, in that order, with --label."
            )
        return list(range(self.head.width))

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        return inputs, Legend(source, ",".join(self.head.names))

    def lacks_label(self, item: Input) -> bool:
        return not any(item.label or ())

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        values = self.head.targets(inputs)[:, 0]
        return np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values).tolist()


@dataclass(frozen=True)
class _StandardStart(SentenceStart):
    head: Regressor

    def fitted(self, vectors: np.ndarray, targets: np.ndarray) -> Params:
        return super().fitted(vectors, (targets - self.head.centre) / self.head.spread)


@dataclass(frozen=True)
class RegressObjective(EncoderObjective[Regressor]):
    fits_head: bool = False

    @classmethod
    def create(cls, head: Regressor, settings: Settings, train: Shards) -> Self:
        return cls(head.configured(settings.head))

    def following(self, earlier: Head, config: ModelConfig, settings: Settings) -> Self:
        head = self.head.following(earlier, config, settings)
        is_new = not head.continues(earlier) and head.width <= MOST_OUTPUTS
        return replace(self, head=head, fits_head=settings.is_quick and is_new)

    @property
    def linear_start(self) -> SentenceStart | None:
        start = _StandardStart(squared_loss, self.head.width, (), self.head)
        return start if self.fits_head else None

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        usual = quick_defaults if self.fits_head else fine_tuning_defaults
        return usual(settings, config, audit)

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        values = self.head.logits(bert, batch, keys if training else None)
        errors = (values - batch.example_labels["target"]) / jnp.array(self.head.spread)
        loss = Tally.of(jnp.square(errors).mean(-1), batch.lengths > 0)
        return Outcome({"loss": loss}, {}, self.head.outputs(values))

    def inherited(self, part: str, earlier: Head, given: Params, fresh: Params) -> Params | None:
        """It starts with the earlier predictions, or where their units clearly were others, with
        the same standard scores."""
        if part != "classifier":
            return given
        if not (isinstance(earlier, Regressor) and self.head.continues(earlier)):
            return None
        shared = self.head.shared_outputs(earlier)
        given = RegressExport(earlier).folded({part: given})[1][part]
        layer = carried_over(given, earlier.names, fresh, self.head.names, shared)
        for place, earlier_place in shared.items():
            centre, spread = self.head.centre[place], self.head.spread[place]
            if earlier.knows_units:
                units = earlier.centre[earlier_place], earlier.spread[earlier_place]
                centre, spread = units if _differ(units, (centre, spread)) else (centre, spread)
            layer["kernel"][:, place] /= spread
            layer["bias"][place] = (layer["bias"][place] - centre) / spread
        return layer


class RegressScorer(Scorer[Regressor]):
    metrics = ("rmse", "pearson", "spearman")
    libraries = ("scipy.stats",)

    @classmethod
    def usual_metric(cls, head: Regressor) -> str:
        return "rmse" if head.width == 1 else "loss"  # Units must not weigh the targets.

    @property
    def targets(self) -> np.ndarray:
        return self.features.examples.example_labels["target"]

    def score(self, outputs: Outputs) -> dict[str, Any]:
        return regression_metrics(self.targets, outputs.per_example["values"], self.head.names)

    def simple_models(self, train: Iterable[Batch]) -> dict[str, dict[str, float]]:
        return regression_baselines(train, self.features.examples, self.head.names)

    def mistakes(self, outputs: Outputs) -> Iterable[Mistake]:
        for true, guess in zip(self.targets, outputs.per_example["values"], strict=True):
            texts = (", ".join(f"{value:.4g}" for value in row) for row in (true, guess))
            yield Mistake(float(np.abs((true - guess) / self.head.spread).mean()), *texts)


class RegressExport(SentenceExport[Regressor]):
    problem_type = "regression"

    def folded(self, params: Params) -> tuple[Regressor, Params]:
        if self.head.in_own_units:
            return self.head, params
        layer = params["classifier"]
        spread, centre = np.array([self.head.spread, self.head.centre], np.float32)
        layer = {"kernel": layer["kernel"] * spread, "bias": layer["bias"] * spread + centre}
        return replace(self.head, in_own_units=True), params | {"classifier": layer}

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Head | None:
        if not is_sentence_model(values, params):
            return None
        names, stated = stock_labels(values, params), values.get("problem_type")
        is_regression = stated == "regression" if stated else len(names) == 1
        if not is_regression:
            return None
        return Regressor(tokenizer, config.max_position_embeddings, names=names, in_own_units=True)


TASK = Task(
    head=Regressor,
    reader=RegressReader,
    objective=RegressObjective,
    scorer=RegressScorer,
    export=RegressExport,
    keys=(*SENTENCE, "data.no_label", "data.decimal"),
)


def _differ(one: tuple[float, float], other: tuple[float, float]) -> bool:
    """Whether targets of two centres and spreads are too far apart to be in the same units."""
    narrow, wide = sorted((one[1], other[1]))
    return wide > _UNIT_RATIO * narrow or abs(one[0] - other[0]) > _UNIT_RATIO * wide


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
