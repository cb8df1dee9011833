"""Tagging each word or character: named entities, parts of speech."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from tokenizers import Regex, pre_tokenizers

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input, require_alignable
from bert_jax.rows.packing import frame, ranges
from bert_jax.rows.windows import windows
from bert_jax.tasks.cards import torch_lines
from bert_jax.tasks.common.head import Features
from bert_jax.tasks.common.keys import CLASSES, LABELLED
from bert_jax.tasks.common.labelled import Legend
from bert_jax.tasks.common.metrics import tagging_metrics
from bert_jax.tasks.common.protocol import Mistake, Tally
from bert_jax.tasks.labels.categorical import Categorical, require_one_kind, stock_labels
from bert_jax.tasks.labels.gaps import stray_numbers
from bert_jax.text.characters import character_id
from bert_jax.text.tags import EntityTag, entities, tag_scheme
from bert_jax.text.tokenizer import Tokenizer

UNTAGGED = -1
_OVERLAP = 0.25
_STOCK = "ForTokenClassification"
_HAN = pre_tokenizers.Split(Regex(r"\p{Han}"), "isolated")
_WORDS = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), _HAN])
Units = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Tag(Categorical):
    """A unit's first token carries its tag, in the one window where it has the most context."""

    name = "tag"
    keys = (*LABELLED, *CLASSES, "head.dropout")
    metrics = ("accuracy", "precision", "recall", "f1", "macro_f1")
    form = "tokens"

    @property
    def by_character(self) -> bool:
        return self.columns.get("unit") == "character"

    @property
    def metric(self) -> str:
        return "f1" if self._scheme else "accuracy"

    @property
    def undefined_metrics(self) -> tuple[str, ...]:
        return () if self._scheme else ("precision", "recall", "f1", "macro_f1")

    @functools.cached_property
    def _scheme(self) -> dict[str, EntityTag]:
        return tag_scheme(self.labels)

    @property
    def spare_parts(self) -> tuple[str, ...]:
        return ()

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Self:
        inputs = [item for item in inputs if not self.lacks_label(item)]
        counts = Counter(chain.from_iterable(item.label or () for item in inputs))
        places = _first_places(inputs)
        if gaps := [""] if "" in counts else stray_numbers(counts):
            raise UserError(
                f"{places[gaps[0]]}: '{gaps[0]}' is no tag. Give each word one, such as O, or "
                "remove the sentence."
            )
        require_one_kind(counts, ((item.where, item.label or ()) for item in inputs), legend)
        return self.with_labels(counts, places, legend)

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        tagged = [item for item in inputs if not self.lacks_label(item)]
        names = self.meanings(_first_places(tagged), legend)
        if all(tag == name for tag, name in names.items()):
            return tagged
        return [item._replace(label=tuple(map(names.get, item.label or ()))) for item in tagged]

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        inputs = [item._replace(label=self._true_tags(item)) for item in inputs]
        return inputs, Legend(source, stated=self.labels)

    def lacks_label(self, item: Input) -> bool:
        return not any(item.label or ())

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

    def in_windows(
        self, ids: np.ndarray, tags: np.ndarray, lengths: np.ndarray
    ) -> tuple[Examples, np.ndarray]:
        """Examples in which the tokens' tags appear once each, in order, and the input of each."""
        owners, spans, cores = windows(lengths, self.max_length - 2, _OVERLAP)
        examples = frame(ids, spans, None, self.tokenizer)
        core_starts = examples.lengths.cumsum() - examples.lengths + 1 + cores[:, 0] - spans[:, 0]
        laid = examples.token_labels["tag"] = np.full(len(examples.ids), UNTAGGED, np.int32)
        laid[ranges(core_starts, np.diff(cores)[:, 0])] = tags
        return examples, owners

    def _units(self, text: str) -> Units:
        if self.by_character:
            return [(place, place + 1) for place, mark in enumerate(text) if not mark.isspace()]
        return [span for _, span in _WORDS.pre_tokenize_str(text)]

    def _tags(self, item: Input) -> list[int]:
        return [self.index(tag, item.where) for tag in item.label or ()]

    def _true_tags(self, item: Input) -> tuple[str, ...]:
        return tuple(self.labels[tag] for tag in self._tags(item))

    def _encode(self, inputs: Sequence[Input], units: list[Units]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all units, and how many each has: at least one."""
        places = [
            (item.text, *unit) for item, spans in zip(inputs, units, strict=True) for unit in spans
        ]
        if self.by_character:
            look_up = functools.cache(functools.partial(character_id, self.tokenizer))
            ids = [
                look_up(text[start:stop], not text[start - 1 : start].strip())
                for text, start, stop in places
            ]
            return np.array(ids, np.int32), np.ones(len(ids), int)
        words, sizes = self.tokenizer.encode_ids([text[start:stop] for text, start, stop in places])
        return np.insert(words, sizes.cumsum()[sizes == 0], self.tokenizer.unk_id), sizes.clip(1)

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        return self.tag_logits(bert, bert.encoder(batch, keys)[-1], keys)

    def tag_logits(self, bert: Bert, states: Array, keys: RowKeys | None) -> Array:
        return bert.classifier(self.drop(states, bert.config, keys), len(self.labels))

    def loss(self, logits: Array, batch: Batch, training: bool) -> Tally:
        tags = batch.token_labels["tag"]
        return self.cross_entropy(logits, tags.clip(0), batch.real & (tags != UNTAGGED), training)

    def outputs(self, logits: Array) -> Outputs:
        return Outputs({"tag": logits.argmax(-1), "score": jax.nn.softmax(logits).max(-1)}, {})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        tagged = features.examples.token_labels["tag"] != UNTAGGED
        tags = [self.labels[tag] for tag in outputs.per_token["tag"][tagged].tolist()]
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
        if not self._scheme:
            return prediction | {"offsets": [list(unit) for unit in units]}
        found = []
        for label, first, after in entities(tags, self._scheme):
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

    def predicted(self, inputs: Sequence[Input], outputs: Outputs) -> list[Any]:
        return self.decode(inputs, self.featurize(inputs), outputs)

    def mistakes(self, inputs: Sequence[Input], predictions: list[Any]) -> Iterable[Mistake]:
        """Counts the units with a wrong tag, and shows those."""
        for item, found in zip(inputs, predictions, strict=True):
            true = self._true_tags(item)
            units = [
                u for u in zip(found["words"], true, found["tags"], strict=True) if u[1] != u[2]
            ]
            yield Mistake(len(units), *(" ".join(f"{u[0]}/{u[n]}" for u in units) for n in (1, 2)))

    def score(self, inputs: Sequence[Input], predictions: list[Any]) -> dict[str, Any]:
        true = [self._true_tags(item) for item in inputs]
        return tagging_metrics(
            true, [prediction["tags"] for prediction in predictions], self.labels
        )

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Self | None:
        if "classifier" not in params or not "".join(values.get("architectures") or "").endswith(
            _STOCK
        ):
            return None
        return cls(
            tokenizer,
            config.max_position_embeddings,
            labels=stock_labels(values, params),
            numbered=True,
        )

    def architecture(self, params: Params) -> str:
        return _STOCK

    def usage(self) -> str:
        lines = torch_lines.character_tagging if self.by_character else torch_lines.word_tagging
        return lines(self.tokenizer, *self.window)

    @property
    def window(self) -> tuple[int, int]:
        """Its tokens, and how many it shares with the next."""
        return self.max_length - 2, int((self.max_length - 2) * _OVERLAP)


def _first_places(inputs: Iterable[Input]) -> dict[str, str]:
    """Where each tag stands first."""
    places: dict[str, str] = {}
    for item in inputs:
        if not places.keys() >= set(item.label or ()):
            for tag, (start, stop) in zip(item.label or (), item.units or (), strict=True):
                places.setdefault(tag, f"{item.where}, at '{item.text[start:stop]}'")
    return places
