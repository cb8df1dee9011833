"""One vector for each word or piece, by skip-gram or CBOW."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.config import Settings, VectorSettings
from bert_jax.errors import UserError
from bert_jax.interop import word2vec
from bert_jax.interop.huggingface import CONFIG_FILE
from bert_jax.interop.word2vec import VECTORS_FILE
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.model.word_vectors import Objective, initial_params
from bert_jax.rows.chunks import chunked
from bert_jax.rows.sentence_rows import sentence_rows
from bert_jax.rows.shards import Chunk, Shards
from bert_jax.rows.workers import Jobs
from bert_jax.system.writing import write_json
from bert_jax.tasks.common.export import Export, Fetch
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.objective import (
    Tally,
    VectorObjective,
)
from bert_jax.tasks.common.reader import Source
from bert_jax.tasks.common.scorer import Scorer
from bert_jax.tasks.common.task import Task
from bert_jax.tasks.common.unlabelled import CorpusReader, Documents
from bert_jax.text.tokenizer import Tokenizer

_STEP_TOKENS = 65_536  # A step makes many updates, so this only spreads the cost of starting one.
_FIXED = {
    "train.optimizer": "sgd",
    "train.weight_decay": 0.0,
    "train.start": "random",
    "train.precision": "float32",
}


@dataclass(frozen=True)
class WordVectors(Head):
    name = "word2vec"
    kind = "vectors"

    method: str = VectorSettings.method
    window: int = VectorSettings.window
    negatives: int = VectorSettings.negatives

    @classmethod
    def sized(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"hidden_size": 100} | keys | {"num_attention_heads": 1}

    def describe(self, config: ModelConfig) -> str:
        return f"{self.method} vectors of {config.hidden_size}"

    def parameter_shapes(self, config: ModelConfig) -> Params:
        def shape(leaf: np.ndarray) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((config.vocab_size, *leaf.shape[1:]), leaf.dtype)

        return jax.tree.map(shape, initial_params(np.ones(1), config.hidden_size, 0, 0))


class Word2VecReader(CorpusReader[WordVectors]):
    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        return _Sentences(settings, config)

    def rows(self, documents: Iterable[str], seed: int = 0) -> Iterable[Chunk]:
        return Jobs(
            partial(sentence_rows, self.head.tokenizer, self.head.max_length),
            zip(chunked(documents)),
        )


class Word2VecObjective(VectorObjective[WordVectors]):
    @classmethod
    def create(cls, head: WordVectors, settings: Settings, train: Shards) -> Self:
        keys = settings.vectors
        return cls(replace(head, method=keys.method, window=keys.window, negatives=keys.negatives))

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        tokens = min(_STEP_TOKENS, max(2048, audit["tokens"] / 20))
        return _FIXED | {
            "train.batch_size": max(1, round(tokens * audit["examples"] / audit["tokens"])),
            "train.epochs": 5,
            "train.learning_rate": 0.025,
        }

    def initial_params(self, config: ModelConfig, settings: Settings, train: Shards) -> Params:
        counts, least = train.token_counts, settings.vocab.min_count
        counts = np.pad(counts * (counts >= least), (0, config.vocab_size - len(counts)))
        counts[list(self.head.tokenizer.special_ids)] = 0
        if np.count_nonzero(counts) < 2:
            raise UserError(
                f"Fewer than two words occur {least} times. Add text, or lower vocab.min_count."
            )
        subsample = settings.vectors.subsample
        return initial_params(counts, config.hidden_size, subsample, settings.train.seed)

    def losses(self, params: Params, batch: Batch, keys: RowKeys) -> dict[str, Tally]:
        return {"loss": Tally(*self._rule.loss(params, batch, keys))}

    def update(
        self, params: Params, batch: Batch, keys: RowKeys, rate: Array
    ) -> tuple[Params, dict[str, Tally]]:
        params, sums = self._rule.descend(params, batch, keys, rate)
        return params, {"loss": Tally(*sums)}

    @property
    def _rule(self) -> Objective:
        return Objective(self.head.method == "cbow", self.head.window, self.head.negatives)


class Word2VecExport(Export[WordVectors]):
    library = "gensim"

    def write(self, folder: Path, config: ModelConfig, params: Params, entries: dict) -> None:
        sizes = {"vocab_size": config.vocab_size, "hidden_size": config.hidden_size}
        write_json(folder / CONFIG_FILE, self.head.sized(sizes) | entries)
        if params:
            word2vec.write_vectors(folder, params, self.head.tokenizer)

    def read_own_format(self, fetch: Fetch) -> Params:
        folder = fetch((VECTORS_FILE, word2vec.CONTEXTS_FILE))
        return word2vec.read_vectors(folder, self.head.tokenizer)

    def title(self, config: ModelConfig) -> str:
        return f"Word2Vec, {self.head.describe(config)}"

    def usage(self, config: ModelConfig) -> str:
        return f"""from gensim.models import KeyedVectors

vectors = KeyedVectors.load_word2vec_format(f"{{folder}}/{VECTORS_FILE}")"""


TASK = Task(
    head=WordVectors,
    reader=Word2VecReader,
    objective=Word2VecObjective,
    scorer=Scorer,  # No metric chooses a step: vectors improve after the held-out loss has turned.
    export=Word2VecExport,
    keys=(
        "data.layout",
        "vectors.method",
        "vectors.window",
        "vectors.negatives",
        "vectors.subsample",
    ),
    fixed=_FIXED,
    counts_words=True,
)


class _Sentences(Documents):
    def reader(self, tokenizer: Tokenizer) -> Word2VecReader:
        return Word2VecReader(WordVectors(tokenizer, self.data.max_length or 128, self.columns))
