"""A split's packed rows, on disk or in memory, and the audit of what they hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bert_jax.batch import Batch
from bert_jax.readers.inputs import Input
from bert_jax.rows.packing import PREDICTIONS
from bert_jax.system.console import say
from bert_jax.text.tokenizer import Tokenizer


class Chunk(NamedTuple):
    """Rows that become one shard."""

    rows: Batch
    counts: dict[str, int]  # what only the task can count, such as documents; `most_*` are peaks
    inputs: Sequence[Input] = ()  # what the rows were made from, where scoring needs it
    features: Any = None  # what the head made of `inputs`, if this is the split's only chunk

    def counting(self, **counts: int) -> "Chunk":
        return self._replace(counts=self.counts | counts)


def named_arrays(rows: Batch) -> dict[str, np.ndarray]:
    """The rows under the names by which they are stored."""
    return (
        {"ids": rows.ids, "lengths": rows.lengths, "first_lengths": rows.first_lengths}
        | {f"token/{name}": array for name, array in rows.token_labels.items()}
        | {f"example/{name}": array for name, array in rows.example_labels.items()}
    )


def rows_from(arrays: Mapping[str, np.ndarray]) -> Batch:
    """The inverse of `named_arrays`."""
    ids, lengths = arrays["ids"].astype(np.int32), arrays["lengths"]
    labels = below(arrays, "token"), below(arrays, "example")
    return Batch(ids, lengths, arrays["first_lengths"], *labels)


def below(arrays: Mapping[str, np.ndarray], folder: str) -> dict[str, np.ndarray]:
    """The arrays named `folder/NAME`, by NAME."""
    prefix = f"{folder}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@dataclass
class Audit:
    """Counts that grow chunk by chunk."""

    tokenizer: Tokenizer
    counts: dict[str, int] = field(default_factory=dict)
    token_counts: Any = 0  # [vocabulary]
    length_counts: Any = 0  # [row length + 1]

    def add(self, chunk: Chunk) -> None:
        rows = chunk.rows
        real = rows.real
        self.token_counts += np.bincount(rows.ids[real], minlength=self.tokenizer.vocab_size)
        self.length_counts += np.bincount(
            rows.lengths[rows.lengths > 0], minlength=real.shape[1] + 1
        )
        counts = chunk.counts | {"rows": rows.rows}
        if PREDICTIONS in rows.example_labels:
            counts[f"most_{PREDICTIONS}"] = rows.example_labels[PREDICTIONS].sum(1).max(initial=0)
        for name, count in counts.items():
            combine = max if name.startswith("most_") else sum
            self.counts[name] = combine([self.counts.get(name, 0), int(count)])

    def summary(self) -> dict[str, Any]:
        if not self.counts.get("rows"):
            return {"rows": 0}
        tokenizer, counts = self.tokenizer, self.token_counts
        tokens, examples = int(counts.sum()), int(self.length_counts.sum())
        text_tokens = tokens - counts[tokenizer.cls_id] - counts[tokenizer.sep_id]
        ranks = np.array([0.5, 0.95, 1]) * examples
        lengths = np.searchsorted(self.length_counts.cumsum(), ranks).tolist()
        return self.counts | {
            "examples": examples,
            "tokens": tokens,
            "lengths": dict(zip(("median", "p95", "max"), lengths, strict=True)),
            "unknown_share": float(counts[tokenizer.unk_id] / max(1, text_tokens)),
            "fill": tokens / (self.counts["rows"] * (len(self.length_counts) - 1)),
        }


def describe_audit(audit: dict[str, Any]) -> str:
    counts = [
        f"{audit[name]:,} {name}"
        for name in ("documents", "inputs", "examples", "tokens")
        if name in audit
    ]
    wholes = {"paired": "examples", "cut": "inputs"}
    shares = [f"{audit[name] / audit[wholes[name]]:.1%} {name}" for name in wholes if name in audit]
    lengths = "lengths: median {median}, 95% within {p95}, longest {max}".format(**audit["lengths"])
    quality = [f"{audit['unknown_share']:.2%} [UNK]", *shares, f"rows {audit['fill']:.1%} full"]
    shared = f"; {audit['shared']:,} are in data.train too" if audit.get("shared") else ""
    return f"{', '.join(counts)}; {lengths}; {', '.join(quality)}{shared}"


@dataclass(frozen=True)
class Shards:
    sizes: Sequence[int]  # the rows of each shard
    row_length: int
    slots: int
    audit: dict[str, Any]
    token_counts: np.ndarray
    read: Callable[[int], Batch]
    inputs: Sequence[Input] = ()
    features: Any = None

    @classmethod
    def in_memory(
        cls, chunks: Iterable[Chunk], tokenizer: Tokenizer, keep: bool = True
    ) -> "Shards":
        audit, sizes, batches, features = Audit(tokenizer), [], [], None
        inputs: list[Input] = []
        for chunk in chunks:
            audit.add(chunk)
            inputs += chunk.inputs
            features = chunk.features
            if chunk.rows.rows:
                sizes.append(chunk.rows.rows)
                batches.append(chunk.rows if keep else chunk.rows.take(np.arange(0)))
        return cls(
            sizes,
            max((batch.ids.shape[1] for batch in batches), default=0),
            max((batch.lengths.shape[1] for batch in batches), default=0),
            audit.summary(),
            audit.token_counts,
            batches.__getitem__,
            inputs,
            features,
        )


@dataclass(frozen=True)
class Dataset:
    """All that training reads."""

    tokenizer: Tokenizer
    details: dict[str, Any]  # of the head that the rows were made for
    splits: dict[str, Shards]  # "train", and perhaps "eval" and "test"


def describe_dataset(dataset: Dataset) -> None:
    say(f"Tokenizer: {dataset.tokenizer.describe()}")
    for name, shards in dataset.splits.items():
        say(f"Data ({name}): {describe_audit(shards.audit)}")


def describe_examples(batches: Iterable[Batch], tokenizer: Tokenizer) -> Iterator[str]:
    """Each example's tokens, then its labels. Shuffled, since rows are packed by length."""
    for batch in batches:
        starts = batch.starts
        for row, slot in np.random.default_rng(0).permutation(np.argwhere(batch.lengths)):
            span = row, slice(starts[row, slot], starts[row, slot] + batch.lengths[row, slot])
            labels = {name: array[row, slot] for name, array in batch.example_labels.items()}
            labels |= {name: array[span] for name, array in batch.token_labels.items()}
            tokens = " ".join(map(tokenizer.id_to_token, batch.ids[span]))
            yield "\t".join([tokens, *(f"{name}={labels[name].tolist()}" for name in labels)])
