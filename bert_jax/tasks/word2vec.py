"""One vector for each word or piece, by skip-gram or CBOW."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.config import Settings, VectorSettings
from bert_jax.errors import UserError
from bert_jax.interop.word2vec import VECTORS_FILE
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.model.word_vectors import Objective, initial_params
from bert_jax.rows.chunks import chunked
from bert_jax.rows.sentence_rows import sentence_rows
from bert_jax.rows.shards import Chunk, Dataset
from bert_jax.rows.workers import Jobs
from bert_jax.tasks.common.protocol import Source, Tally, VectorTask
from bert_jax.tasks.common.unlabelled import Documents, Unlabelled
from bert_jax.text.tokenizer import Tokenizer

_STEP_TOKENS = 65_536  # A step makes many updates, so this only spreads the cost of starting one.


@dataclass(frozen=True)
class Word2Vec(VectorTask, Unlabelled):
    name = "word2vec"
    keys = (
        "data.layout",
        "vectors.method",
        "vectors.window",
        "vectors.negatives",
        "vectors.subsample",
    )
    metrics = ()
    fixed: ClassVar = {
        "train.optimizer": "sgd",
        "train.weight_decay": 0.0,
        "train.start": "random",
        "train.precision": "float32",
    }
    counts_words = True

    method: str = VectorSettings.method
    window: int = VectorSettings.window
    negatives: int = VectorSettings.negatives

    @property
    def metric(self) -> None:
        """Vectors go on improving after the held-out loss has turned."""

    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        return _Sentences(settings, config)

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        task, asked = super().for_training(dataset, settings), settings.vectors
        return replace(task, method=asked.method, window=asked.window, negatives=asked.negatives)

    def describe(self, config: ModelConfig) -> str:
        return f"{self.method} vectors of {config.hidden_size}"

    def usage(self) -> str:
        return f"""from gensim.models import KeyedVectors

vectors = KeyedVectors.load_word2vec_format(f"{{folder}}/{VECTORS_FILE}")"""

    def rows(self, documents: Iterable[str], seed: int = 0) -> Iterable[Chunk]:
        return Jobs(
            partial(sentence_rows, self.tokenizer, self.max_length), zip(chunked(documents))
        )

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        tokens = min(_STEP_TOKENS, max(2048, audit["tokens"] / 20))
        return self.fixed | {
            "train.batch_size": max(1, round(tokens * audit["examples"] / audit["tokens"])),
            "train.epochs": 5,
            "train.learning_rate": 0.025,
        }

    def parameter_shapes(self, config: ModelConfig) -> Params:
        def shape(leaf: np.ndarray) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((config.vocab_size, *leaf.shape[1:]), leaf.dtype)

        return jax.tree.map(shape, initial_params(np.ones(1), config.hidden_size, 0, 0))

    def initial_params(self, config: ModelConfig, settings: Settings, dataset: Dataset) -> Params:
        counts, least = dataset.splits["train"].token_counts, settings.vocab.min_count
        counts = np.pad(counts * (counts >= least), (0, config.vocab_size - len(counts)))
        counts[list(self.tokenizer.special_ids)] = 0
        if np.count_nonzero(counts) < 2:
            raise UserError(
                f"Fewer than two words occur {least} times. Add text, or lower vocab.min_count."
            )
        subsample = settings.vectors.subsample
        return initial_params(counts, config.hidden_size, subsample, settings.train.seed)

    def losses(self, params: Params, batch: Batch, keys: RowKeys) -> dict[str, Tally]:
        return {"loss": Tally(*self._objective.loss(params, batch, keys))}

    def update(
        self, params: Params, batch: Batch, keys: RowKeys, rate: Array
    ) -> tuple[Params, dict[str, Tally]]:
        params, sums = self._objective.descend(params, batch, keys, rate)
        return params, {"loss": Tally(*sums)}

    @property
    def _objective(self) -> Objective:
        return Objective(self.method == "cbow", self.window, self.negatives)


class _Sentences(Documents):
    def task(self, tokenizer: Tokenizer) -> Word2Vec:
        return Word2Vec(tokenizer, self.data.max_length or 128, self.columns)
