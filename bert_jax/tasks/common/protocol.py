"""What the one loop asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import DataSettings, Settings
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Chunk, Dataset, Shards
from bert_jax.tasks.common.head import Head
from bert_jax.text.tokenizer import Tokenizer


class Tally(NamedTuple):
    """A mean that is not divided yet, so that batches of any size add up exactly."""

    total: Any
    weight: Any

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Tally":
        total = jnp.where(weights > 0, values * weights, 0).sum(dtype=jnp.float32)
        return cls(total, weights.sum(dtype=jnp.float32))


def class_losses(logits: Array, targets: Array) -> Array:
    import optax  # Prediction and `prepare` do not wait for it.

    return optax.softmax_cross_entropy_with_integer_labels(logits, targets)


class Outcome(NamedTuple):
    losses: dict[str, Tally]  # Training minimises the sum of their means.
    measures: dict[str, Tally]  # further means, for evaluation
    outputs: Outputs | None = None  # for `score`


class Mistake(NamedTuple):
    severity: float  # 0 for a right prediction
    expected: str
    predicted: str


class Source(ABC):
    """A run's data files, opened and checked."""

    def own_tokenizer(self) -> Path | None:
        """For data that is already ids, where its tokenizer lies."""
        return None

    @abstractmethod
    def sample(self) -> list[str]:
        """A bounded sample of the training text, to learn or check a vocabulary."""

    def all_text(self) -> Iterable[str]:
        """The training text, to count its words."""
        return self.sample()

    def count_shared(self, split: str, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
        """A held-out split, counting as "shared" its texts that data.train holds too."""
        return chunks

    @abstractmethod
    def featurize(self, tokenizer: Tokenizer) -> tuple["Task", dict[str, Iterable[Chunk]]]:
        """The task, and the rows of "train" and of any held-out "eval", made lazily."""


class Task(Head, ABC):
    """A head that can be trained."""

    keys: ClassVar[tuple[str, ...]]  # that it uses, of the config keys that not all tasks use
    metrics: ClassVar[tuple[str, ...]]  # that `train.metric` may name, besides "loss"
    fixed: ClassVar[dict[str, Any]] = {}  # what it does in place of keys that it does not use
    counts_words: ClassVar[bool] = False  # whether `vocab.min_count` applies to any vocabulary
    streams: ClassVar[bool] = True  # whether `train` writes records, or keeps rows in memory
    start: ClassVar[str] = "position_aware"  # the default of `train.start`
    scores_with: ClassVar[tuple[str, ...]] = ()  # slow imports, made while the step compiles

    @property
    @abstractmethod
    def metric(self) -> str | None:
        """The held-out metric that chooses the best parameters. None takes the last."""

    @property
    def undefined_metrics(self) -> tuple[str, ...]:
        """Those of `metrics` that its data rules out."""
        return ()

    @classmethod
    @abstractmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        """`config` is the architecture, but for its vocabulary size."""

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        return cls.from_details(dataset.tokenizer, dataset.details)

    def for_split(self, shards: Shards) -> Self:
        """The task as these rows need it."""
        return self

    @abstractmethod
    def read(self, source: str, data: DataSettings, config: ModelConfig) -> Iterable[Chunk]:
        """The rows of data to evaluate on."""

    def read_records(self, dataset: Dataset, split: str, source: str, data: DataSettings) -> Shards:
        """A split of prepared records, to evaluate on."""
        return dataset.splits[split]

    @abstractmethod
    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """Values for the `train.*` keys that the user left open."""

    def predicted(self, inputs: Sequence[Input], outputs: Outputs) -> Any:
        """A whole split's outputs, decoded as far as `score` and `mistakes` both need."""
        return outputs

    def score(self, inputs: Sequence[Input], predicted: Any, /) -> dict[str, Any]:
        """Metrics that need the outputs of a whole split."""
        return {}

    def mistakes(self, inputs: Sequence[Input], predicted: Any, /) -> Iterable[Mistake]:
        """For each input, how its prediction compares with its label."""
        return ()

    def baselines(self, dataset: Dataset, split: str) -> dict[str, float]:
        """What a trivial predictor scores on a split, to show beside the model."""
        return {}


class EncoderTask(Task):
    """Trains an encoder and its head, by gradient descent."""

    @property
    def predicted_share(self) -> float:
        """About how many of its tokens are scored against the whole vocabulary."""
        return 0

    def used_tokens(self, dataset: Dataset, size: int) -> np.ndarray | None:
        """Which of the token table's rows can get a gradient, unless all can."""
        return None

    def initialize(self, params: Params, settings: Settings, dataset: Dataset) -> None:
        """Improves the head's random weights in place, before any pretrained ones replace them."""

    def can_reuse(self, part: str, earlier: Head) -> bool:
        """Whether a part of `init_from`, whose head is `earlier`, means the same in this task."""
        return True

    def inherited(self, part: str, earlier: Head, given: Params, fresh: Params) -> Params:
        """How a part that can be reused starts. `fresh` is how it would start without `given`."""
        return given

    @abstractmethod
    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        """Weights must not depend on parameters: a step sums them before its first gradient."""


class VectorTask(Task):
    """Learns a table of token vectors, with no encoder. It updates the table by its own rule."""

    kind = "vectors"
    start = "random"

    @classmethod
    def sized(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"hidden_size": 100} | keys | {"num_attention_heads": 1}

    @abstractmethod
    def initial_params(self, config: ModelConfig, settings: Settings, dataset: Dataset) -> Params:
        """`words/table` is the result, for the tokens whose `contexts/counts` are not 0."""

    @abstractmethod
    def losses(self, params: Params, batch: Batch, keys: RowKeys) -> dict[str, Tally]: ...

    @abstractmethod
    def update(
        self, params: Params, batch: Batch, keys: RowKeys, rate: Array
    ) -> tuple[Params, dict[str, Tally]]:
        """One step on the whole batch. Every device makes the same."""
