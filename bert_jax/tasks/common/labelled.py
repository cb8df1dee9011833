"""What every task on labelled files shares: reading, holding out and packing."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from bert_jax.batch import Examples, map_arrays
from bert_jax.config import DataSettings, Settings
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.sources import Inputs, open_inputs
from bert_jax.rows.folds import held_out
from bert_jax.rows.packing import HELD_OUT, numbered, pack, select
from bert_jax.rows.sampling import vocabulary_sample
from bert_jax.rows.shards import Chunk, Dataset, Shards
from bert_jax.system.console import say, say_left_out
from bert_jax.tasks.common.fine_tuning import BATCH_SIZE
from bert_jax.tasks.common.head import AnyHead, Head
from bert_jax.tasks.common.reader import Reader, Source
from bert_jax.tasks.labels.names import given_names
from bert_jax.text.tokenizer import Tokenizer

_SHARD_EXAMPLES = 100_000
_FEWEST_TO_CHOOSE_BY = 200  # Their accuracy is uncertain by up to seven points.


class Legend(NamedTuple):
    """What a source and the user say of its labels, besides the rows."""

    source: str
    columns: str = ""  # of the labels, with commas between
    stated: tuple[str, ...] = ()  # the names that its files give their classes
    given: tuple[str, ...] = ()  # `data.label_names`
    no_label: str | None = None

    @classmethod
    def of(cls, source: str, reader: Inputs, data: DataSettings) -> Self:
        stated, given = tuple(reader.label_names or ()), given_names(data.label_names)
        return cls(source, reader.columns.get("label", ""), stated, given, data.no_label)


class LabelledReader(Reader[AnyHead]):
    streams = False
    head_type: ClassVar[type[Head]]
    target: ClassVar[Literal["class", "number"]] = "class"
    lengths: ClassVar[tuple[int, ...]] = (128,)  # The default is the first that cuts hardly any.

    @abstractmethod
    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> AnyHead:
        """The head, with what the training labels decide."""

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        """With a source's labels in the model's own terms."""
        return inputs

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        """The inputs of its own records, as `named` of another model takes them."""
        return inputs, Legend(source)

    def lacks_label(self, item: Input) -> bool:
        return False

    @classmethod
    def texts(cls, item: Input) -> Iterable[str]:
        """What the vocabulary must cover."""
        return filter(None, (item.text, item.pair))

    def group(self, item: Input) -> Hashable:
        """Inputs of one group fall on one side of a split."""
        return _bare(item.text), item.pair

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        return [0] * len(inputs)

    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        return Files(cls, settings, config)

    @classmethod
    def open_inputs(cls, source: str, data: DataSettings, trained: dict[str, str]) -> Inputs:
        return open_inputs(source, cls.head_type.form, data, target=cls.target, trained=trained)

    def read(self, source: str, data: DataSettings, config: ModelConfig) -> Iterable[Chunk]:
        reader = self.open_inputs(source, data, self.head.columns)
        inputs = list(reader)
        inputs = self.usable(inputs, Legend.of(source, reader, data), reader.left_out)
        return [self.evaluation_chunk(_limited(inputs, data.limit, 0))]

    def read_records(self, dataset: Dataset, split: str, source: str, data: DataSettings) -> Shards:
        """Their rows number the labels in their own way, so their inputs are read anew."""
        made = type(self)(self.head.from_details(dataset.tokenizer, dataset.details))
        where = f"{source} ({split})"
        stored = [item._replace(where=where) for item in dataset.splits[split].inputs]
        inputs, legend = made.recorded(stored, source)
        legend = legend._replace(given=given_names(data.label_names), no_label=data.no_label)
        chunk = self.evaluation_chunk(_limited(self.usable(inputs, legend, {}), data.limit, 0))
        return Shards.in_memory([chunk], self.head.tokenizer)

    def usable(
        self, inputs: list[Input], legend: Legend, left_out: Mapping[str, int]
    ) -> list[Input]:
        source = legend.source
        kept = [item for item in self.named(inputs, legend) if not self.lacks_label(item)]
        say_left_out(source, {**left_out, "without a label": len(inputs) - len(kept)})
        if empty := [item.where for item in kept if not item.text.strip()]:
            say(f"{len(empty):,} inputs have a label but no text, the first in {empty[0]}.")
        if not kept:
            raise UserError(f"{source} holds no labelled example. Check the file, and data.label.")
        return kept

    def evaluation_chunk(self, inputs: list[Input]) -> Chunk:
        examples, _, cut = features = self.head.featurize(inputs)
        # In a few shapes, so that splits and runs share a compiled program.
        rows = pack(numbered(examples), _round_up(max(64, examples.lengths.max()), 32))
        rows = rows.padded(rows.rows, _round_up(rows.lengths.shape[1]))
        return Chunk(rows, {"inputs": len(inputs), "cut": int(np.sum(cut))}, inputs, features)

    def training_chunks(
        self, inputs: list[Input], batch_size: int, tried_on: Chunk | None
    ) -> list[Chunk]:
        """`tried_on` holds further inputs, which only a trial run leaves out."""
        examples, _, cut = self.head.featurize(inputs)
        counts = {"inputs": len(inputs), "cut": int(np.sum(cut))}
        if tried_on:
            own = len(examples.lengths)
            examples = map_arrays(
                lambda *x: np.concatenate(x), examples, tried_on.features.examples
            )
            examples.example_labels[HELD_OUT] = np.arange(len(examples.lengths)) >= own
            counts = {name: counts[name] + tried_on.counts[name] for name in counts}
            counts[HELD_OUT] = len(tried_on.inputs)
        length = _row_length(examples, batch_size)
        # Files often come sorted by label, and a shard must not.
        order = np.random.default_rng(0).permutation(len(examples.lengths))
        shards = np.array_split(order, math.ceil(len(order) / _SHARD_EXAMPLES))
        chunks = [Chunk(pack(select(examples, shard), length), {}) for shard in shards]
        return [chunks[0]._replace(counts=counts), *chunks[1:]]


class Files(Source):
    def __init__(self, kind: type[LabelledReader], settings: Settings, config: ModelConfig) -> None:
        self.kind, self.settings, self.config, data = kind, settings, config, settings.data
        name, default_size = kind.head_type.name, kind.head_type.default_size
        sized = settings.model_config or "hidden_size" in settings.model or default_size
        if not (settings.init_from or sized):
            raise UserError(
                f"`{name}` needs a model to start from. Add --config.init_from= with "
                "sentence-transformers/all-MiniLM-L6-v2 (small, English), "
                "google-bert/bert-base-cased or google-bert/bert-base-multilingual-cased "
                f"(Korean too). To train from scratch, give a size: --config {name}:tiny."
            )
        if data.fold and data.eval:
            raise UserError("data.fold holds out a part of data.train. Unset it, or data.eval.")
        self.opened = kind.open_inputs(data.train or "", data, {})
        say(f"Input: {self.opened.describe()}")
        self.inputs = list(self.opened)
        self.further: list[Input] = []  # trained on, and never held out

    def sample(self) -> list[str]:
        return vocabulary_sample(dict.fromkeys(self.all_text()), self.settings.train.seed)

    def all_text(self) -> Iterable[str]:
        return (text for item in self.inputs + self.further for text in self.kind.texts(item))

    def count_shared(self, split: str, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
        def words(item: Input) -> tuple[str, ...]:
            return _bare(item.text), _bare(item.pair or "")

        trained = set(map(words, self.inputs + self.further))
        return [
            chunk.counting(shared=sum(words(item) in trained for item in chunk.inputs))
            for chunk in chunks
        ]

    def featurize(self, tokenizer: Tokenizer) -> tuple[Head, dict[str, Iterable[Chunk]]]:
        settings, data = self.settings, self.settings.data
        blank = self.kind.head_type(tokenizer, columns=self.opened.columns)
        legend = Legend.of(data.train or "", self.opened, data)
        head = self.kind(blank).fitted(self.inputs, settings, legend)
        inputs = self.kind(head).usable(self.inputs, legend, self.opened.left_out)
        head = replace(head, max_length=data.max_length or self._default_length(head, inputs))
        reader = self.kind(head)

        splits: dict[str, Iterable[Chunk]] = {}
        evaluation, tried_on = [], None
        if not data.eval:
            may_try = bool(settings.train.trial) and not (data.fold or data.limit)
            groups = [reader.group(item) for item in inputs]
            held = held_out(groups, reader.strata(inputs), data.fold, may_try)
            evaluation = [inputs[number] for number in np.flatnonzero(held)]
            inputs = [inputs[number] for number in np.flatnonzero(~held)]
            chunk = reader.evaluation_chunk(_limited(evaluation, data.limit, 0))
            splits["eval"] = [chunk]
            if may_try and len(evaluation) < _FEWEST_TO_CHOOSE_BY:
                tried_on = chunk
            purpose = ", for a trial run. The saved model learns from all" if tried_on else ""
            say(f"No data.eval: holding out {len(evaluation):,} inputs of data.train{purpose}.")
        unseen = {reader.group(item) for item in evaluation}
        inputs += [item for item in self.further if reader.group(item) not in unseen]
        inputs = _limited(inputs, data.limit, settings.train.seed)
        batch_size = settings.train.batch_size or BATCH_SIZE
        return head, {"train": reader.training_chunks(inputs, batch_size, tried_on), **splits}

    def _default_length(self, head: Head, inputs: list[Input]) -> int:
        *shorter, longest = (min(n, self.config.max_position_embeddings) for n in self.kind.lengths)
        sample = _limited(inputs, 2000, 0)
        for length in shorter:
            cut = replace(head, max_length=length).featurize(sample).cut
            if np.count_nonzero(cut) <= 0.01 * len(sample):
                return length
        return longest


def _bare(text: str) -> str:
    """Without case or spaces, so that near copies count as one text."""
    return "".join(text.casefold().split())


def _limited(inputs: list[Input], limit: int | None, seed: int) -> list[Input]:
    chosen = np.random.default_rng(seed).permutation(len(inputs))[:limit]
    return [inputs[number] for number in np.sort(chosen)]


def _row_length(examples: Examples, batch_size: int) -> int:
    """The shortest row that holds any example, and of which a whole number about make a batch."""
    shortest = _round_up(max(32, examples.lengths.max()))
    tokens = min(batch_size, len(examples.lengths)) * examples.lengths.mean()
    return max(shortest, _round_up(tokens / max(1, 1.05 * tokens // shortest)))


def _round_up(length: float, unit: int = 8) -> int:
    return math.ceil(length / unit) * unit
