"""How a task's files become rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic

from bert_jax.config import DataSettings, Settings
from bert_jax.model.config import ModelConfig
from bert_jax.rows.shards import Chunk, Dataset, Shards
from bert_jax.tasks.common.head import AnyHead, Head
from bert_jax.text.tokenizer import Tokenizer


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
    def featurize(self, tokenizer: Tokenizer) -> tuple[Head, dict[str, Iterable[Chunk]]]:
        """The head, and the rows of "train" and of any held-out "eval", made lazily."""


@dataclass(frozen=True)
class Reader(ABC, Generic[AnyHead]):
    streams: ClassVar[bool]  # whether `train` writes records, or keeps rows in memory

    head: AnyHead

    @classmethod
    @abstractmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        """The training data. `config` is the architecture, but for its vocabulary size."""

    @abstractmethod
    def read(self, source: str, data: DataSettings, config: ModelConfig) -> Iterable[Chunk]:
        """The rows of data to evaluate on."""

    def read_records(self, dataset: Dataset, split: str, source: str, data: DataSettings) -> Shards:
        """A split of prepared records, to evaluate on."""
        return dataset.splits[split]
