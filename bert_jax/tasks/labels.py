"""The labels of a classifier or tagger: finding them, looking them up and weighting them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from bert_jax.config import Amount, Settings, convert
from bert_jax.console import say
from bert_jax.data.files import read_lines
from bert_jax.data.shards import Dataset
from bert_jax.data.unicode import composed, from_system
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.storage import as_path
from bert_jax.tasks.head import Head
from bert_jax.tasks.linear import Linear
from bert_jax.tasks.protocol import Tally, class_losses

MOST_LABELS = 10_000


@dataclass(frozen=True)
class Categorical(Linear):
    labels: tuple[str, ...] = ()
    label_counts: tuple[int, ...] = ()  # in the training data
    numbered: bool = False  # whether a file may give a label by its place in `labels`
    weights: tuple[float, ...] = field(default=(), repr=False)

    def with_labels(self, seen: Iterable[tuple[str, str]], names: Sequence[str] | None) -> Self:
        """`seen` is every label in the training data, with where it stands."""
        seen = list(seen)
        task = replace(
            self, labels=tuple(names or _distinct(label for label, _ in seen)), numbered=bool(names)
        )
        if not 2 <= len(task.labels) <= MOST_LABELS:
            raise UserError(
                f"data.train has {len(task.labels):,} distinct labels ({_some(task.labels)}), and "
                f"there must be from 2 to {MOST_LABELS:,}. Name the right column with data.label."
            )
        counts = Counter(task.index(*item) for item in seen)
        say(f"Labels: {_some([f'{name} ({counts[i]:,})' for i, name in enumerate(task.labels)])}")
        return replace(task, label_counts=tuple(counts[i] for i in range(len(task.labels))))

    def index(self, label: str, where: str) -> int:
        found = self._indices.get(label)
        if found is None:
            found = self._indices.get(from_system(label).casefold())
        if found is None:
            raise UserError(
                f"{where}: the label '{label}' is not one of the model's ({_some(self.labels)}). "
                "Correct it, remove the row, or train with examples of it."
            )
        return found

    @cached_property
    def _indices(self) -> dict[str, int]:
        places = range(len(self.labels))
        numbers = {str(place): place for place in places if self.numbered}
        folded = {composed(self.labels[place]).casefold(): place for place in places}
        return numbers | folded | {self.labels[place]: place for place in places}

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        task = super().for_training(dataset, settings)
        return replace(task, weights=task._class_weights(settings.train.class_weights))

    def _class_weights(self, asked: str | None) -> tuple[float, ...]:
        if asked == "balanced":
            mean = sum(self.label_counts) / len(self.labels)
            return tuple(mean / max(count, 1) for count in self.label_counts)
        weights = [1.0] * len(self.labels)
        for part in asked.split(",") if asked else []:
            label, colon, weight = part.rpartition(":")
            if not colon:
                raise UserError(
                    f"train.class_weights is '{asked}'. Give 'balanced', or as in 'spam:3'."
                )
            place = self.index(label.strip(), "train.class_weights")
            weights[place] = convert("A class weight", weight, Amount)
        return tuple(weights) if asked else ()

    def cross_entropy(self, logits: Array, targets: Array, counted: Array, training: bool) -> Tally:
        losses = class_losses(logits, targets)
        weighted = training and self.weights
        return Tally.of(losses, counted * jnp.array(self.weights)[targets] if weighted else counted)

    def can_reuse(self, part: str, earlier: Head) -> bool:
        same = type(earlier) is type(self) and getattr(earlier, "labels", None) == self.labels
        return part != "classifier" or same

    def stock_config(self, config: ModelConfig) -> dict[str, Any]:
        return super().stock_config(config) | label_config(self.labels)


def label_config(labels: Sequence[str]) -> dict[str, Any]:
    return {
        "id2label": {str(place): label for place, label in enumerate(labels)},
        "label2id": {label: place for place, label in enumerate(labels)},
    }


def stock_labels(values: dict[str, Any], params: dict[str, Any]) -> tuple[str, ...]:
    """The names of a classifier's outputs, from transformers' config."""
    names = values.get("id2label") or {}
    count = len(params["classifier"]["bias"])
    return tuple(str(names.get(str(place), f"LABEL_{place}")) for place in range(count))


def given_names(source: str | None) -> list[str] | None:
    """`data.label_names`: a file with a name a line, or a comma list."""
    if not source:
        return None
    names = read_lines(as_path(source)) if "," not in source else source.split(",")
    return [from_system(name).strip() for name in names if name.strip()]


def _distinct(labels: Iterable[str]) -> list[str]:
    """In natural order. Spellings that differ only in case are one label, spelled as most are."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            say(f"Reading the label '{label}' as '{first}'.")

    def natural(label: str) -> tuple[float, str]:
        is_number = label.removeprefix("-").replace(".", "", 1).isdecimal()
        return float(label) if is_number else math.inf, label.casefold()

    return sorted(spellings.values(), key=natural)


def _some(labels: Sequence[str]) -> str:
    return ", ".join(label[:40] for label in labels[:12]) + ", ..." * (len(labels) > 12)
