"""What every task on labelled files shares: reading, holding out, packing and defaults."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from bert_jax.batch import Examples
from bert_jax.config import DataSettings, Settings
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.sources import Inputs, open_inputs
from bert_jax.rows.folds import held_out
from bert_jax.rows.packing import numbered, pack, select
from bert_jax.rows.sampling import vocabulary_sample
from bert_jax.rows.shards import Chunk, Dataset, Shards
from bert_jax.system.console import say, say_left_out
from bert_jax.tasks.common.protocol import EncoderTask, Source, Task
from bert_jax.tasks.labels.names import given_names
from bert_jax.text.tokenizer import Tokenizer

_SHARD_EXAMPLES = 100_000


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


@dataclass(frozen=True)
class Labelled(EncoderTask):
    streams = False
    target: ClassVar[Literal["class", "number"]] = "class"
    batch_size: ClassVar[int] = 32
    lengths: ClassVar[tuple[int, ...]] = (128,)  # The default is the first that cuts hardly any.

    @abstractmethod
    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Self:
        """With what the training labels decide."""

    def named(self, inputs: list[Input], legend: Legend) -> list[Input]:
        """With a source's labels in the model's own terms."""
        return inputs

    def recorded(self, inputs: list[Input], source: str) -> tuple[list[Input], Legend]:
        """The inputs of its own records, as `named` of another model takes them."""
        return inputs, Legend(source)

    def require_pairs(self, inputs: Sequence[Input]) -> None:
        lone = next((item for item in inputs if item.pair is None), None)
        if lone and "text_pair" in self.columns:
            raise UserError(
                f"{lone.where} is one text, and this model was trained on pairs. Give two."
            )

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

    def used_tokens(self, dataset: Dataset, size: int) -> np.ndarray | None:
        return np.isin(np.arange(size), np.flatnonzero(dataset.splits["train"].token_counts))

    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        return Files(cls, settings, config)

    @classmethod
    def open_inputs(cls, source: str, data: DataSettings, trained: dict[str, str]) -> Inputs:
        return open_inputs(source, cls.form, data, target=cls.target, trained=trained)

    def read(self, source: str, data: DataSettings, config: ModelConfig) -> Iterable[Chunk]:
        reader = self.open_inputs(source, data, self.columns)
        inputs = list(reader)
        inputs = self.usable(inputs, Legend.of(source, reader, data), reader.left_out)
        return [self.evaluation_chunk(_limited(inputs, data.limit, 0))]

    def read_records(self, dataset: Dataset, split: str, source: str, data: DataSettings) -> Shards:
        """Their rows number the labels in their own way, so their inputs are read anew."""
        made = self.from_details(dataset.tokenizer, dataset.details)
        where = f"{source} ({split})"
        stored = [item._replace(where=where) for item in dataset.splits[split].inputs]
        inputs, legend = made.recorded(stored, source)
        legend = legend._replace(given=given_names(data.label_names), no_label=data.no_label)
        chunk = self.evaluation_chunk(_limited(self.usable(inputs, legend, {}), data.limit, 0))
        return Shards.in_memory([chunk], self.tokenizer)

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
        examples, _, cut = self.featurize(inputs)
        rows = pack(numbered(examples), _round_up(max(64, examples.lengths.max())))
        return Chunk(rows, {"inputs": len(inputs), "cut": int(np.sum(cut))}, inputs)

    def training_chunks(self, inputs: list[Input], batch_size: int) -> list[Chunk]:
        examples, _, cut = self.featurize(inputs)
        length = _row_length(examples, batch_size)
        # Files often come sorted by label, and a shard must not.
        order = np.random.default_rng(0).permutation(len(examples.lengths))
        shards = np.array_split(order, math.ceil(len(order) / _SHARD_EXAMPLES))
        chunks = [Chunk(pack(select(examples, shard), length), {}) for shard in shards]
        return [
            chunks[0]._replace(counts={"inputs": len(inputs), "cut": int(np.sum(cut))}),
            *chunks[1:],
        ]

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """Narrower models take higher rates. Small data gets more epochs, to reach 500 steps."""
        train = settings.train
        steps_per_epoch = audit["examples"] / (train.batch_size or self.batch_size)
        epochs = min(max(3, math.ceil(500 / steps_per_epoch)), 20)
        rate = (2e-5 if config.is_albert else 3e-5) * (768 / max(config.hidden_size, 128)) ** 1.5
        if not settings.init_from:
            rate = 0.128 / max(config.hidden_size, 128)
        steps = train.steps or (train.epochs or epochs) * steps_per_epoch
        return {
            "train.batch_size": self.batch_size,
            "train.epochs": epochs,
            "train.learning_rate": float(f"{rate:.2g}"),
            "train.eval_every": max(50, math.ceil(steps / 300) * 50),
        }


class Files(Source):
    def __init__(self, kind: type[Labelled], settings: Settings, config: ModelConfig) -> None:
        self.kind, self.settings, self.config, data = kind, settings, config, settings.data
        sized = settings.model_config or "hidden_size" in settings.model or kind.default_size
        if not (settings.init_from or sized):
            raise UserError(
                f"`{kind.name}` needs a model to start from. Add --config.init_from= with "
                "sentence-transformers/all-MiniLM-L6-v2 (small, English), "
                "google-bert/bert-base-cased or google-bert/bert-base-multilingual-cased "
                f"(Korean too). To train from scratch, give a size: --config {kind.name}:tiny."
            )
        if data.fold and data.eval:
            raise UserError("data.fold holds out a part of data.train. Unset it, or data.eval.")
        self.reader = kind.open_inputs(data.train or "", data, {})
        say(f"Input: {self.reader.describe()}")
        self.inputs = list(self.reader)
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

    def featurize(self, tokenizer: Tokenizer) -> tuple[Task, dict[str, Iterable[Chunk]]]:
        settings, data = self.settings, self.settings.data
        task = self.kind(tokenizer, columns=self.reader.columns)
        legend = Legend.of(data.train or "", self.reader, data)
        task = task.fitted(self.inputs, settings, legend)
        inputs = task.usable(self.inputs, legend, self.reader.left_out)
        task = replace(task, max_length=data.max_length or self._default_length(task, inputs))

        splits: dict[str, Iterable[Chunk]] = {}
        evaluation = []
        if not data.eval:
            held = held_out([task.group(item) for item in inputs], task.strata(inputs), data.fold)
            evaluation = [inputs[number] for number in np.flatnonzero(held)]
            inputs = [inputs[number] for number in np.flatnonzero(~held)]
            say(f"No data.eval: holding out {len(evaluation):,} inputs of data.train.")
            splits["eval"] = [task.evaluation_chunk(_limited(evaluation, data.limit, 0))]
        unseen = {task.group(item) for item in evaluation}
        inputs += [item for item in self.further if task.group(item) not in unseen]
        inputs = _limited(inputs, data.limit, settings.train.seed)
        batch_size = settings.train.batch_size or task.batch_size
        return task, {"train": task.training_chunks(inputs, batch_size), **splits}

    def _default_length(self, task: Labelled, inputs: list[Input]) -> int:
        *shorter, longest = (min(n, self.config.max_position_embeddings) for n in task.lengths)
        sample = _limited(inputs, 2000, 0)
        for length in shorter:
            cut = replace(task, max_length=length).featurize(sample).cut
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


def _round_up(length: float) -> int:
    return math.ceil(length / 8) * 8
