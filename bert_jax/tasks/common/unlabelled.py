"""What the tasks on raw text share: reading a corpus, and holding documents out."""

from abc import abstractmethod
from collections.abc import Iterable
from itertools import chain

from bert_jax.config import DataSettings, Settings
from bert_jax.model.config import ModelConfig
from bert_jax.readers.corpus import corpus_of
from bert_jax.readers.splits import data_files
from bert_jax.rows.google_records import is_google_records
from bert_jax.rows.holdout import SplitCorpus, limited
from bert_jax.rows.records import is_records
from bert_jax.rows.shards import Chunk
from bert_jax.system.console import say
from bert_jax.tasks.common.head import AnyHead, Head
from bert_jax.tasks.common.reader import Reader, Source
from bert_jax.text.tokenizer import Tokenizer


class CorpusReader(Reader[AnyHead]):
    streams = True

    @abstractmethod
    def rows(self, documents: Iterable[str], seed: int = 0) -> Iterable[Chunk]: ...

    def read(self, source: str, data: DataSettings, config: ModelConfig) -> Iterable[Chunk]:
        return self.rows(_held_out_documents(source, data, self.head.columns))


class Documents(Source):
    def __init__(self, settings: Settings, config: ModelConfig) -> None:
        self.data, self.seed, self.config = settings.data, settings.train.seed, config
        corpus = corpus_of(self.data.train or "", self.data)
        self.columns = corpus.columns
        say(f"Corpus: {corpus.describe()}")
        given = settings.tokenizer or settings.init_from or settings.init_vectors
        sampling = not given and settings.vocab.kind != "word"
        named = {"eval": self.data.eval, "test": self.data.test}
        self._held_out = {name: self._hashes(source) for name, source in named.items() if source}
        sought = set(chain(*self._held_out.values()))
        self.corpus = SplitCorpus(
            corpus, self.data.limit, self.seed, not self.data.eval, sampling, sought
        )

    def _hashes(self, source: str) -> list[int]:
        if is_records(source) or any(map(is_google_records, data_files(source, self.data))):
            return []
        return list(map(hash, _held_out_documents(source, self.data, self.columns)))

    def count_shared(self, split: str, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
        shared = sum(found in self.corpus.found for found in self._held_out[split])
        return (chunk.counting(shared=0 if n else shared) for n, chunk in enumerate(chunks))

    @abstractmethod
    def reader(self, tokenizer: Tokenizer) -> CorpusReader:
        """With the head that the settings ask for."""

    def sample(self) -> list[str]:
        return self.corpus.vocabulary_sample

    def all_text(self) -> Iterable[str]:
        return self.corpus.surely_trained()

    def featurize(self, tokenizer: Tokenizer) -> tuple[Head, dict[str, Iterable[Chunk]]]:
        reader, (documents, held_out) = self.reader(tokenizer), self.corpus.split(tokenizer)
        splits: dict[str, Iterable[Chunk]] = {"train": reader.rows(documents, self.seed)}
        return reader.head, splits | ({"eval": reader.rows(held_out)} if held_out else {})


def _held_out_documents(source: str, data: DataSettings, trained: dict[str, str]) -> Iterable[str]:
    corpus = corpus_of(source, data, trained)
    return limited(corpus, data.limit, 0) if data.limit else corpus.documents()
