"""A linear layer on each token, in overlapping windows, as `tag` and `spacing` have."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from jax import Array

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.config import HeadSettings
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.rows.packing import frame, ranges
from bert_jax.rows.windows import windows
from bert_jax.tasks.common.export import Export
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.linear import OutputLayer, carried_over
from bert_jax.tasks.common.linear_start import LinearStart
from bert_jax.tasks.common.objective import Tally
from bert_jax.tasks.labels.classes import Classes, cross_entropy, label_config

UNTAGGED = -1
STOCK = "ForTokenClassification"
_OVERLAP = 0.25


@dataclass(frozen=True)
class TokenHead(Head, ABC):
    """A token is tagged in the one window where it has the most context."""

    output: OutputLayer = OutputLayer()
    classes: Classes = Classes()

    @abstractmethod
    def outputs(self, logits: Array) -> Outputs: ...

    def configured(self, keys: HeadSettings) -> Self:
        return replace(self, output=OutputLayer(keys.dropout))

    def shared_outputs(self, earlier: Head) -> dict[int, int]:
        """For each tag that an earlier head of this task has too, its place here and there."""
        return self.classes.shared_with(earlier.classes) if isinstance(earlier, type(self)) else {}

    @property
    def window(self) -> tuple[int, int]:
        """Its tokens, and how many it shares with the next."""
        return self.max_length - 2, int((self.max_length - 2) * _OVERLAP)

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

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        return self.logits_of(bert, bert.encoder(batch, keys)[-1], keys)

    def logits_of(self, bert: Bert, states: Array, keys: RowKeys | None) -> Array:
        return self.output.logits(bert, states, len(self.classes.labels), keys)

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        return self.outputs(self.logits(bert, batch, None))


class TokenStart(LinearStart):
    @property
    def examples(self) -> int:
        return 500

    def vectors(self, bert: Bert, batch: Batch) -> Array:
        return bert.encoder(batch)[-1]

    def labelled(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        tags = batch.token_labels["tag"]
        tagged = batch.real & (tags != UNTAGGED)
        return tagged, tags[tagged]

    def spread(self, batch: Batch, values: np.ndarray) -> np.ndarray:
        return batch.per_token(values)


AnyTokenHead = TypeVar("AnyTokenHead", bound=TokenHead)


class TokenExport(Export[AnyTokenHead]):
    def architecture(self, params: Params) -> str:
        return STOCK

    def config_entries(self, config: ModelConfig) -> dict[str, Any]:
        return self.head.output.config_entries(config) | label_config(self.head.classes.labels)


def tag_loss(logits: Array, batch: Batch, weights: tuple[float, ...]) -> Tally:
    tags = batch.token_labels["tag"]
    return cross_entropy(logits, tags.clip(0), batch.real & (tags != UNTAGGED), weights)


def inherited_tags(
    head: TokenHead, part: str, earlier: Head, given: Params, fresh: Params
) -> Params | None:
    """As `EncoderObjective.inherited`: a head of the same task keeps the tags that both have."""
    if part != "classifier":
        return given
    if not (isinstance(earlier, TokenHead) and (shared := head.shared_outputs(earlier))):
        return None
    return carried_over(given, earlier.classes.labels, fresh, head.classes.labels, shared)
