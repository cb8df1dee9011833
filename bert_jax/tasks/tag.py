"""Tagging each word or character: named entities, parts of speech."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, pairwise
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from tokenizers import Regex, pre_tokenizers

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.linear_fit import as_flags, best_temperature, softmax_loss
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input, require_alignable
from bert_jax.rows.shards import Shards
from bert_jax.tasks.cards import torch_lines
from bert_jax.tasks.common.export import is_class
from bert_jax.tasks.common.fine_tuning import fine_tuning_defaults, quick_defaults
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.keys import CLASSES, FINE_TUNING
from bert_jax.tasks.common.labelled import LabelledReader, Legend
from bert_jax.tasks.common.linear_start import MOST_OUTPUTS
from bert_jax.tasks.common.metrics import tagging_metrics
from bert_jax.tasks.common.objective import EncoderObjective, Outcome
from bert_jax.tasks.common.scorer import Calibrated, Mistake, Scorer
from bert_jax.tasks.common.task import Task
from bert_jax.tasks.common.tokenwise import (
    STOCK,
    UNTAGGED,
    TokenExport,
    TokenHead,
    TokenStart,
    inherited_tags,
    tag_loss,
)
from bert_jax.tasks.labels.classes import Classes, require_one_kind, stock_labels
from bert_jax.tasks.labels.gaps import stray_numbers
from bert_jax.text.characters import character_id
from bert_jax.text.tags import EntityTag, entities, tag_scheme
from bert_jax.text.tokenizer import Tokenizer

_HAN = pre_tokenizers.Split(Regex(r"\p{Han}"), "isolated")
_WORDS = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), _HAN])
Units = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Tagger(TokenHead):
    """A unit is a word or a character. Its first token carries its tag."""

    name = "tag"
    form = "tokens"

    @property
    def by_character(self) -> bool:
        return self.columns.get("unit") == "character"

    @cached_property
    def scheme(self) -> dict[str, EntityTag]:
        return tag_scheme(self.classes.labels)

    def featurize(self, inputs: Sequence[Input]) -> Features:
        require_alignable(inputs)
        units = [self._units(item.text) if item.units is None else item.units for item in inputs]
        ids, sizes = self._encode(inputs, units)
        tags = np.full(len(ids), UNTAGGED, np.int32)
        labelled = inputs[0].label is not None
        tags[sizes.cumsum() - sizes] = (
            [tag for item in inputs for tag in self._tags(item)] if labelled else 0
        )
        edges = np.append(0, sizes.cumsum())[np.cumsum([0, *map(len, units)])]
        return Features(self.in_windows(ids, tags, np.diff(edges))[0], units)

    def _units(self, text: str) -> Units:
        if self.by_character:
            return [(place, place + 1) for place, mark in enumerate(text) if not mark.isspace()]
        return [span for _, span in _WORDS.pre_tokenize_str(text)]

    def _tags(self, item: Input) -> list[int]:
        return [self.classes.index(tag, item.where) for tag in item.label or ()]

    def true_tags(self, item: Input) -> tuple[str, ...]:
        return tuple(self.classes.labels[tag] for tag in self._tags(item))

    def _encode(self, inputs: Sequence[Input], units: list[Units]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all units, and how many each has: at least one."""
        places = [
            (item.text, *unit) for item, spans in zip(inputs, units, strict=True) for unit in spans
        ]
        if self.by_character:
            look_up = cache(partial(character_id, self.tokenizer))
            ids = [
                look_up(text[start:stop], not text[start - 1 : start].strip())
                for text, start, stop in places
            ]
            return np.array(ids, np.int32), np.ones(len(ids), int)
        words, sizes = self.tokenizer.encode_ids([text[start:stop] for text, start, stop in places])
        return np.insert(words, sizes.cumsum()[sizes == 0], self.tokenizer.unk_id), sizes.clip(1)

    def outputs(self, logits: Array) -> Outputs:
        return Outputs({"tag": logits.argmax(-1), "score": jax.nn.softmax(logits).max(-1)}, {})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        tagged = features.examples.token_labels["tag"] != UNTAGGED
        tags = [self.classes.labels[tag] for tag in outputs.per_token["tag"][tagged].tolist()]
        scores = outputs.per_token["score"][tagged].tolist()
        spans = pairwise(np.cumsum([0, *map(len, features.notes)]).tolist())
        return [
            self._prediction(item.text, units, tags[start:stop], scores[start:stop])
            for item, units, (start, stop) in zip(inputs, features.notes, spans, strict=True)
        ]

    def _prediction(self, text: str, units: Units, tags: list[str], scores: list[float]) -> dict:
        prediction: dict[str, list] = {
            "words": [text[start:stop] for start, stop in units],
            "tags": tags,
        }
        if not self.scheme:
            return prediction | {"offsets": [list(unit) for unit in units]}
        found = []
        for label, first, after in entities(tags, self.scheme):
            start, end = units[first][0], units[after - 1][1]
            score = sum(scores[first:after]) / (after - first)
            found.append(
                {
                    "text": text[start:end],
                    "label": label,
                    "start": start,
                    "end": end,
                    "score": score,
                }
            )
        return {"entities": found} | prediction


class TagReader(LabelledReader[Tagger]):
    head_type = Tagger

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Tagger:
        inputs = [item for item in inputs if not self.lacks_label(item)]
        counts = Counter(chain.from_iterable(item.label or () for item in inputs))
        places = _first_places(inputs)
        if gaps := [""] if "" in counts else stray_numbers(counts):
            raise UserError(
                f"{places[gaps[0]]}: '{gaps[0]}' is no tag. Give each word one, such as O, or "
                "remove the sentence."
            )
        require_one_kind(counts, ((item.where, item.label or ()) for item in inputs), legend)
        return replace(self.head, classes=Classes.counted(counts, places, legend))

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        tagged = [item for item in inputs if not self.lacks_label(item)]
        names = self.head.classes.meanings(_first_places(tagged), legend)
        if all(tag == name for tag, name in names.items()):
            return tagged
        return [item._replace(label=tuple(map(names.get, item.label or ()))) for item in tagged]

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        inputs = [item._replace(label=self.head.true_tags(item)) for item in inputs]
        return inputs, Legend(source, stated=self.head.classes.labels)

    def lacks_label(self, item: Input) -> bool:
        return not any(item.label or ())


@dataclass(frozen=True)
class TagObjective(EncoderObjective[Tagger]):
    weights: tuple[float, ...] = ()  # of the tags
    fits_head: bool = False

    @classmethod
    def create(cls, head: Tagger, settings: Settings, train: Shards) -> Self:
        weights = head.classes.weights(settings.train.class_weights)
        return cls(head.configured(settings.head), weights)

    def following(self, earlier: Head, config: ModelConfig, settings: Settings) -> Self:
        is_new = (
            not self.head.shared_outputs(earlier) and len(self.head.classes.labels) <= MOST_OUTPUTS
        )
        return replace(self, fits_head=settings.is_quick and is_new)

    @property
    def linear_start(self) -> TokenStart | None:
        start = TokenStart(softmax_loss, len(self.head.classes.labels), self.weights)
        return start if self.fits_head else None

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        usual = quick_defaults if self.fits_head else fine_tuning_defaults
        return usual(settings, config, audit)

    def inherited(self, part: str, earlier: Head, given: Params, fresh: Params) -> Params | None:
        return inherited_tags(self.head, part, earlier, given, fresh)

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        logits = self.head.logits(bert, batch, keys if training else None)
        loss = tag_loss(logits, batch, self.weights if training else ())
        outputs = self.head.outputs(logits)
        outputs.per_token["logits"] = logits  # for calibration
        return Outcome({"loss": loss}, {}, outputs)


class TagScorer(Scorer[Tagger]):
    metrics = ("accuracy", "precision", "recall", "f1", "macro_f1")

    @classmethod
    def usual_metric(cls, head: Tagger) -> str:
        return "f1" if head.scheme else "accuracy"

    @classmethod
    def undefined_metrics(cls, head: Tagger) -> tuple[str, ...]:
        return () if head.scheme else ("precision", "recall", "f1", "macro_f1")

    @cached_property
    def _true_tags(self) -> list[tuple[str, ...]]:
        return [self.head.true_tags(item) for item in self.inputs]

    def calibrated(self, outputs: Outputs) -> Calibrated:
        """A temperature changes the loss and the entities' scores, but no tag and no metric."""
        tags = self.features.examples.token_labels["tag"]
        logits, tags = outputs.per_token["logits"][tags != UNTAGGED], tags[tags != UNTAGGED]
        flags = as_flags(tags, logits.shape[1]).astype(np.float32)
        temperature = best_temperature(logits, flags, softmax_loss)
        loss = softmax_loss(logits / temperature, flags)[0] / len(flags)
        return Calibrated(self, outputs, temperature, loss)

    def predicted(self, outputs: Outputs) -> list[Any]:
        return self.head.decode(self.inputs, self.features, outputs)

    def score(self, predictions: list[Any]) -> dict[str, Any]:
        guessed = [prediction["tags"] for prediction in predictions]
        return tagging_metrics(self._true_tags, guessed, self.head.classes.labels)

    def mistakes(self, predictions: list[Any]) -> Iterable[Mistake]:
        """Counts the units with a wrong tag, and shows those."""
        for tags, found in zip(self._true_tags, predictions, strict=True):
            units = zip(found["words"], tags, found["tags"], strict=True)
            wrong = [(word, true, guess) for word, true, guess in units if true != guess]
            expected = " ".join(f"{word}/{true}" for word, true, _ in wrong)
            predicted = " ".join(f"{word}/{guess}" for word, _, guess in wrong)
            yield Mistake(len(wrong), expected, predicted)


class TagExport(TokenExport[Tagger]):
    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Head | None:
        if "classifier" not in params or not is_class(values, STOCK):
            return None
        classes = Classes(stock_labels(values, params), numbered=True)
        return Tagger(tokenizer, config.max_position_embeddings, classes=classes)

    def usage(self, config: ModelConfig) -> str:
        head = self.head
        lines = torch_lines.character_tagging if head.by_character else torch_lines.word_tagging
        return lines(head.tokenizer, *head.window)


TASK = Task(
    head=Tagger,
    reader=TagReader,
    objective=TagObjective,
    scorer=TagScorer,
    export=TagExport,
    keys=(*FINE_TUNING, *CLASSES, "head.dropout"),
)


def _first_places(inputs: Iterable[Input]) -> dict[str, str]:
    """Where each tag stands first."""
    places: dict[str, str] = {}
    for item in inputs:
        if not places.keys() >= set(item.label or ()):
            for tag, (start, stop) in zip(item.label or (), item.units or (), strict=True):
                places.setdefault(tag, f"{item.where}, at '{item.text[start:stop]}'")
    return places
