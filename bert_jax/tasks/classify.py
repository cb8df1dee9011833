"""Classifying a text or a pair: one of two or more classes, or several labels at once."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.linear_fit import Loss, as_flags, best_temperature, sigmoid_loss, softmax_loss
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Shards
from bert_jax.system.console import say
from bert_jax.tasks.common.baselines import classification_baselines
from bert_jax.tasks.common.fine_tuning import fine_tuning_defaults, quick_defaults
from bert_jax.tasks.common.head import BareEncoder, Features, Head
from bert_jax.tasks.common.keys import CLASSES, SENTENCE
from bert_jax.tasks.common.labelled import LabelledReader, Legend
from bert_jax.tasks.common.linear import carried_over
from bert_jax.tasks.common.linear_start import MOST_OUTPUTS
from bert_jax.tasks.common.metrics import best_thresholds, chosen_labels, classification_metrics
from bert_jax.tasks.common.objective import EncoderObjective, Outcome, Tally
from bert_jax.tasks.common.scorer import Calibrated, Mistake, Scorer
from bert_jax.tasks.common.sentence import (
    LENGTHS,
    SentenceExport,
    SentenceHead,
    SentenceStart,
    is_sentence_model,
)
from bert_jax.tasks.common.task import Task
from bert_jax.tasks.labels.cells import LabelCells
from bert_jax.tasks.labels.classes import Classes, cross_entropy, require_one_kind, stock_labels
from bert_jax.tasks.labels.lists import flagged, split_labels
from bert_jax.tasks.labels.names import label_key, listed
from bert_jax.text.tokenizer import Tokenizer

# From its base rate a logit has far to go, and larger weights let the encoder take it there.
# This is the length of each label's weights, which is usually 0.2 to 0.6.
_MULTI_LABEL_NORM = 1.5
_MANY_LABELS = 10  # Topics and intents, for which the upper half of the layers is enough.
# With so few rows for each class, moving an embedder only makes it worse than its fitted head.
_FEW_ROWS = 16
_HEAD_ONLY = {
    "train.freeze": "encoder",
    "train.layer_decay": 1.0,
    "train.epochs": 1,
    "train.learning_rate": 1e-5,
}


@dataclass(frozen=True)
class Classifier(SentenceHead):
    name = "classify"

    classes: Classes = Classes()
    multi_label: bool = False
    no_label: str | None = None  # `data.no_label`, as given or found in training
    labelled_rows: int = 0  # of which `label_counts` were taken
    thresholds: tuple[float, ...] = ()  # of several labels; 0.5 where none were fitted

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.classes.labels

    @property
    def linear_loss(self) -> Loss:
        return sigmoid_loss if self.multi_label else softmax_loss

    def shared_outputs(self, earlier: Head) -> dict[int, int]:
        return self.classes.shared_with(earlier.classes) if isinstance(earlier, Classifier) else {}

    def with_thresholds(self, scores: dict[str, Any]) -> Self:
        if not self.multi_label:
            return self
        found = (scores["per_class"][label]["threshold"] for label in self.classes.labels)
        return replace(self, thresholds=tuple(found))

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """A row of flags for each row of probabilities."""
        return chosen_labels(probabilities, self.cutoffs)

    @property
    def cutoffs(self) -> tuple[float, ...]:
        """The probability above which each label applies, unless only the likeliest does."""
        return self.thresholds or (0.5,) * self.width if self.multi_label else ()

    def targets(self, inputs: Sequence[Input]) -> np.ndarray:
        places = self.places(inputs)
        if not self.multi_label:
            return np.array(places, np.int32)[:, 0]
        flags = np.zeros((len(inputs), self.width), bool)
        for row, found in zip(flags, places, strict=True):
            row[found] = True
        return flags

    def places(self, inputs: Sequence[Input]) -> list[list[int]]:
        """For each input, the places of its labels among the classes."""
        rows = [tuple(item.label or ("",)) for item in inputs]
        places = {}
        for row, item in dict(zip(rows, inputs, strict=True)).items():
            labels: Sequence[str] = row
            if len(row) > 1:  # as earlier releases left flags in records
                labels = flagged(row, self.classes.labels, item.where)
            elif self.multi_label:
                labels = split_labels(row[0])
            places[row] = [self.classes.index(label, item.where) for label in labels]
        return [places[row] for row in rows]

    def outputs(self, logits: Array) -> Outputs:
        activation = jax.nn.sigmoid if self.multi_label else jax.nn.softmax
        return Outputs({}, {"probabilities": activation(logits)})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        def prediction(row: list[float], flags: list[bool]) -> dict[str, Any]:
            chosen = list(compress(self.classes.labels, flags))
            decision = {"labels": chosen} if self.multi_label else {"label": chosen[0]}
            return decision | {"probabilities": dict(zip(self.classes.labels, row, strict=True))}

        chances = outputs.per_example["probabilities"]
        return list(map(prediction, chances.tolist(), self.chosen(chances).tolist()))


class ClassifyReader(LabelledReader[Classifier]):
    head_type = Classifier
    lengths = LENGTHS

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Classifier:
        known, asked = self.head.classes.known_keys(legend), settings.data.multi_label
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
        return replace(
            self.head,
            classes=Classes.counted(counts, cells.first_places(labels), legend),
            multi_label=cells.multi_label,
            no_label=cells.no_label,
            labelled_rows=sum(cells.counts[row] for row in labels),
            keep=settings.data.keep,
        )

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        """Each gets one cell: its class, or its labels as a JSON list."""
        classes = self.head.classes
        known, no_label = classes.known_keys(legend), legend.no_label or self.head.no_label
        cells = LabelCells(inputs, legend.columns, known, self.head.multi_label, no_label)
        if cells.flags and len(cells.flags) != self.head.width:
            raise UserError(
                f"{legend.source} has {len(cells.flags)} flags in a row. Give one for each of the "
                f"model's {self.head.width} labels ({listed(classes.labels)})."
            )
        is_headerless = re.fullmatch(r"\d+(,\d+)+", legend.columns)
        if is_headerless and set(cells.flags) != set(classes.labels):
            cells.flags = classes.labels  # Its columns can only be in the model's order.
        labels = cells.labels()
        legend = legend._replace(stated=cells.flags or legend.stated)
        names = classes.meanings(cells.first_places(labels), legend)
        own = {row: self._cell([names[label] for label in labels[row]]) for row in labels}
        if len(own) == len(cells.counts) and all(row == own[row] for row in own):
            return inputs
        return [item._replace(label=own.get(item.label or ("",), ())) for item in inputs]

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        classes = self.head.classes
        cells = (
            self._cell([classes.labels[x] for x in found]) for found in self.head.places(inputs)
        )
        inputs = [item._replace(label=cell) for item, cell in zip(inputs, cells, strict=True)]
        return inputs, Legend(source, stated=classes.labels)

    def lacks_label(self, item: Input) -> bool:
        return not item.label

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        """Of several labels, the rarest."""
        count = self.head.classes.label_counts.__getitem__
        return [min(found, key=count, default=-1) for found in self.head.places(inputs)]

    def _cell(self, labels: list[str]) -> tuple[str]:
        return (json.dumps(labels, ensure_ascii=False) if self.head.multi_label else labels[0],)


@dataclass(frozen=True)
class ClassifyObjective(EncoderObjective[Classifier]):
    weights: tuple[float, ...] = ()  # of the classes
    fits_head: bool = False
    from_embedder: bool = False

    @classmethod
    def create(cls, head: Classifier, settings: Settings, train: Shards) -> Self:
        weights = head.classes.weights(settings.train.class_weights)
        return cls(head.configured(settings.head), weights)

    def following(self, earlier: Head, config: ModelConfig, settings: Settings) -> Self:
        head = self.head.following(earlier, config, settings)
        is_new = not head.continues(earlier) and head.width <= MOST_OUTPUTS
        fits_head, is_bare = settings.is_quick and is_new, isinstance(earlier, BareEncoder)
        return replace(self, head=head, fits_head=fits_head, from_embedder=is_bare)

    @property
    def linear_start(self) -> SentenceStart | None:
        head = self.head
        start = SentenceStart(head.linear_loss, head.width, self.weights, head)
        return start if self.fits_head else None

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        if not self.fits_head:
            return fine_tuning_defaults(settings, config, audit)
        defaults, train = quick_defaults(settings, config, audit), settings.train
        if self.head.width >= _MANY_LABELS and "train.freeze" in defaults:
            defaults["train.freeze"] = str(config.num_hidden_layers // 2)
        is_few = audit["examples"] <= _FEW_ROWS * self.head.width
        is_asked = train.learning_rate or train.steps or train.epochs or train.freeze
        if self.from_embedder and is_few and not is_asked:
            defaults |= _HEAD_ONLY
        return defaults

    def initialize(self, params: Params, settings: Settings, train: Shards) -> None:
        """Each of several labels starts at its base rate. Otherwise a short run is spent on
        learning that most labels are absent, and none comes back above 0.5."""
        if not self.head.multi_label:
            return
        counts = np.array(self.head.classes.label_counts)
        texts = self.head.labelled_rows or train.audit["examples"]
        weights = np.array(self.weights or 1.0)
        odds = (weights * counts + 0.5) / ((texts - counts).clip(0) + 0.5)
        layer = params["classifier"]
        layer["bias"] = np.log(odds, dtype=np.float32)
        layer["kernel"] *= _MULTI_LABEL_NORM / np.linalg.norm(layer["kernel"], axis=0)

    def inherited(self, part: str, earlier: Head, given: Params, fresh: Params) -> Params | None:
        if part != "classifier":
            return given
        if not (isinstance(earlier, Classifier) and self.head.continues(earlier)):
            return None
        names, shared = self.head.output_names, self.head.shared_outputs(earlier)
        return carried_over(given, earlier.output_names, fresh, names, shared)

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        logits = self.head.logits(bert, batch, keys if training else None)
        loss = self._loss(logits, batch, self.weights if training else ())
        outputs = self.head.outputs(logits)
        outputs.per_example["logits"] = logits  # for calibration
        return Outcome({"loss": loss}, {}, outputs)

    def _loss(self, logits: Array, batch: Batch, weights: tuple[float, ...]) -> Tally:
        targets, used = batch.example_labels["target"], batch.lengths > 0
        if not self.head.multi_label:
            return cross_entropy(logits, targets, used, weights)
        present = jnp.array(weights or 1.0) * jax.nn.softplus(-logits)
        return Tally.of(jnp.where(targets, present, jax.nn.softplus(logits)).mean(-1), used)


class ClassifyScorer(Scorer[Classifier]):
    metrics = ("accuracy", "precision", "recall", "f1", "auc", "macro_f1", "micro_f1")
    libraries = ("sklearn.metrics",)

    @classmethod
    def usual_metric(cls, head: Classifier) -> str:
        return "macro_f1"

    @classmethod
    def undefined_metrics(cls, head: Classifier) -> tuple[str, ...]:
        return () if head.multi_label else ("micro_f1",)

    @property
    def targets(self) -> np.ndarray:
        return self.features.examples.example_labels["target"]

    def calibrated(self, outputs: Outputs) -> Calibrated:
        from scipy.special import expit, softmax

        head, logits, flags = self.head, outputs.per_example["logits"], self._flags
        temperature = best_temperature(logits, flags, head.linear_loss)
        logits = logits / temperature
        loss = head.linear_loss(logits, flags)[0] / (flags.size if head.multi_label else len(flags))
        chances = expit(logits) if head.multi_label else softmax(logits, 1)
        if head.multi_label:
            head = replace(head, thresholds=best_thresholds(chances, flags > 0))
        outputs = Outputs({}, {"probabilities": chances})
        return Calibrated(ClassifyScorer(head, self.shards), outputs, temperature, loss)

    @property
    def _flags(self) -> np.ndarray:
        return as_flags(self.targets, self.head.width).astype(np.float32)

    def score(self, outputs: Outputs) -> dict[str, Any]:
        chances, classes = outputs.per_example["probabilities"], self.head.classes
        return classification_metrics(
            self.targets, chances, classes.labels, classes.label_counts, self.head.cutoffs
        )

    def simple_models(self, train: Iterable[Batch]) -> dict[str, dict[str, float]]:
        return classification_baselines(train, self.features.examples, self.head.width)

    def mistakes(self, outputs: Outputs) -> Iterable[Mistake]:
        """The surer of a wrong label, the worse."""
        names, chances = (
            np.array(self.head.output_names, object),
            outputs.per_example["probabilities"],
        )
        for row, true, chosen in zip(
            chances, self._flags > 0, self.head.chosen(chances), strict=True
        ):
            severity = np.abs(true - row)[true != chosen].max(initial=0)
            yield Mistake(float(severity), ", ".join(names[true]), ", ".join(names[chosen]))


class ClassifyExport(SentenceExport[Classifier]):
    @property
    def problem_type(self) -> str:
        return f"{'multi' if self.head.multi_label else 'single'}_label_classification"

    def usage(self, config: ModelConfig) -> str:
        lines, head = super().usage(config), self.head
        if not head.thresholds:
            return lines
        rule = "# A label applies if its probability is above its threshold."
        thresholds = dict(zip(head.output_names, head.thresholds, strict=True))
        return f"{lines}\n{rule}\nthresholds = {thresholds!r}"

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Head | None:
        if not is_sentence_model(values, params):
            return None
        return Classifier(
            tokenizer,
            config.max_position_embeddings,
            classes=Classes(stock_labels(values, params), numbered=True),
            multi_label=values.get("problem_type") == "multi_label_classification",
        )


TASK = Task(
    head=Classifier,
    reader=ClassifyReader,
    objective=ClassifyObjective,
    scorer=ClassifyScorer,
    export=ClassifyExport,
    keys=(*SENTENCE, *CLASSES, "data.multi_label", "data.no_label"),
)
