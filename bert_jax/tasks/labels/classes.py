"""The labels of a classifier or tagger: finding them, meeting them by name and weighting them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from bert_jax.config import Amount, convert
from bert_jax.errors import UserError
from bert_jax.system.console import say
from bert_jax.tasks.common.labelled import Legend
from bert_jax.tasks.common.objective import Tally, class_losses
from bert_jax.tasks.labels.names import (
    are_nameless,
    as_number,
    distinct_names,
    label_key,
    listed,
    numerals,
)

MOST_LABELS = 10_000


@dataclass(frozen=True)
class Classes:
    """A reader puts a file's labels into these names, and the rest works on those."""

    labels: tuple[str, ...] = ()
    label_counts: tuple[int, ...] = ()  # in the training data
    numbered: bool = False  # whether a file may give a label by its place in `labels`
    aliases: tuple[str, ...] = ()  # what the training files called them, if otherwise

    @classmethod
    def counted(cls, counts: Counter[str], places: Mapping[str, str], legend: Legend) -> Self:
        """Given how often each label stands in the training data, and where it does first."""
        given, stated = legend.given, legend.stated
        known = set(map(label_key, stated))
        others = Counter({x: counts[x] for x in counts if label_key(x) not in known})
        labels = given or (*stated, *distinct_names(others))
        if not 2 <= len(labels) <= MOST_LABELS:
            raise UserError(
                f"data.train has {len(labels):,} distinct labels ({listed(labels)}), and there "
                f"must be from 2 to {MOST_LABELS:,}. Name the right column with data.label."
            )
        renames = len(stated) == len(given) and known.isdisjoint(map(label_key, given))
        classes = cls(labels, numbered=bool(given or stated), aliases=stated if renames else ())
        names = classes._best_reading(places, legend._replace(given=()))
        totals: Counter[str] = Counter()
        for label, count in counts.items():
            totals[names[label]] += count
        say(f"Labels: {listed(labels, totals)}")
        if not classes.aliases and any(label_key(x) != label_key(names[x]) for x in names):
            classes = replace(classes, aliases=numerals(len(labels)))
        return replace(classes, label_counts=tuple(totals[name] for name in labels))

    def meanings(self, places: Mapping[str, str], legend: Legend) -> dict[str, str]:
        """The model's name for each label of a source, given where each stands first."""
        names = self._best_reading(places, legend)
        renamed = [x for x in names if label_key(names[x]) != label_key(x)]
        if renamed:
            renamed.sort(key=lambda label: self.indices[names[label]])
            pairs = (f"{label} as {names[label]}" for label in renamed)
            say(f"Reading the labels of {legend.source}: {listed(pairs)}")
        return names

    def _best_reading(self, places: Mapping[str, str], legend: Legend) -> dict[str, str]:
        """A number can be a name or a place, so one way of reading must fit all the labels."""
        keys = {label: label_key(label) for label in places}
        evidence = {*keys.values(), *map(label_key, legend.stated)}
        ways = self._ways_to_read(legend)
        fits = [len(evidence & way.keys()) for way in ways]
        way, *rivals = (way for way, fit in zip(ways, fits, strict=True) if fit == max(fits))
        if unknown := [label for label in places if keys[label] not in way]:
            raise UserError(
                f"{places[unknown[0]]}: the label '{unknown[0]}' is not one of the model's "
                f"({listed(self.labels)}). Correct it, remove the row, or train with examples of "
                "it. data.label_names says what numbers from 0 stand for, and data.no_label which "
                "labels mark a row as unlabelled."
            )
        if not (legend.given or legend.stated or self.label_counts):
            for rival in rivals:
                if torn := [x for x, key in keys.items() if rival.get(key, way[key]) != way[key]]:
                    raise _either(torn[0], places[torn[0]], rival[keys[torn[0]]], self.labels)
        exact = set(self.labels)  # An imported model's names may differ only in case.
        return {
            label: label if label in exact and label_key(way[key]) == key else way[key]
            for label, key in keys.items()
        }

    def _ways_to_read(self, legend: Legend) -> list[dict[str, str]]:
        """Each from a file's keys to the model's names, by falling authority."""
        labels, count = self.labels, len(self.labels)
        by_name = _by_key(labels, labels)
        names = legend.given or legend.stated
        if are_nameless(labels) and len(names) == count and set(map(label_key, names)) - {*by_name}:
            by_name = _by_key(names, labels)
        by_number = _by_key(numerals(count), labels) if self._has_numbers else {}
        words = {key: label for key, label in by_name.items() if as_number(key) is None}
        ways = [by_name, self._by_alias] if legend.stated else [self._by_alias, by_name]
        if legend.given and not (self.label_counts and legend.given == labels):
            meant = enumerate(by_name.get(label_key(name)) for name in legend.given)
            return [words | {str(place): label for place, label in meant if label}, *ways]
        return [*ways, words | by_number]

    @property
    def _has_numbers(self) -> bool:
        return self.numbered or are_nameless(self.labels)

    @cached_property
    def _by_alias(self) -> dict[str, str]:
        words = [label for label in self.labels if as_number(label) is None]
        return (_by_key(words, words) | _by_key(self.aliases, self.labels)) if self.aliases else {}

    def known_keys(self, legend: Legend) -> set[str]:
        """Of the names that are labels for certain."""
        return set(map(label_key, (*self.labels, *self.aliases, *legend.given, *legend.stated)))

    def index(self, label: str, where: str) -> int:
        found = self.indices.get(label)
        if found is None:
            found = self.indices.get(label_key(label))
        if found is None:
            raise UserError(
                f"{where}: the label '{label}' is not one of the model's ({listed(self.labels)})."
            )
        return found

    @cached_property
    def indices(self) -> dict[str, int]:
        """Also by key and by number, as class weights and earlier records may give a label."""
        places = range(len(self.labels))
        numbers = {str(place): place for place in places if self.numbered}
        keys = {label_key(self.labels[place]): place for place in places}
        return numbers | keys | {self.labels[place]: place for place in places}

    def weights(self, asked: str | None) -> tuple[float, ...]:
        """For `train.class_weights`. None at all means that all are 1."""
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

    def shared_with(self, earlier: "Classes") -> dict[int, int]:
        """For each label that an earlier head has too, its place here and its place there."""
        count, theirs = len(self.labels), set(map(label_key, earlier.labels))
        shared = {
            place: earlier.index(label, "init_from")
            for place, label in enumerate(self.labels)
            if label_key(label) in theirs
        }
        # Where one side has only numbers, the other's numbering says what they stand for.
        meet_by_number = any(
            are_nameless(one.labels) and other._has_numbers
            for one, other in ((self, earlier), (earlier, self))
        )
        if len(shared) < count == len(earlier.labels) and meet_by_number:
            return {place: place for place in range(count)}
        return shared


def cross_entropy(logits: Array, targets: Array, counted: Array, weights: Sequence[float]) -> Tally:
    """`weights` are those of the classes, if they have any."""
    shares = counted * jnp.array(weights)[targets] if weights else counted
    return Tally.of(class_losses(logits, targets), shares)


def require_one_kind(
    labels: Iterable[str], rows: Iterable[tuple[str, Sequence[str]]], legend: Legend
) -> None:
    """Refuses a file of numbers beside one of names. A row is where it stands, and its labels."""
    stated = legend.stated
    if legend.given or len({as_number(label) is None for label in (*labels, *stated)}) < 2:
        return
    files: dict[str, set[str]] = defaultdict(set)
    for where, found in rows:
        files[where.rpartition(", ")[0]].update(found)
    known = set(map(label_key, stated))
    numbered, has_names = [], bool(stated)
    for file, own in files.items():
        if len(own) > 1 or stated:  # Documents in folders have one each.
            are_numbers = [as_number(label) is not None for label in own]
            has_names |= not any(are_numbers)
            if all(are_numbers) and not known.issuperset(map(label_key, own)):
                numbered.append(file)
    if numbered and has_names:
        raise UserError(
            f"{numbered[0]} numbers its labels, and other training files name theirs. Say what "
            "0, 1, ... stand for, as in --config.data.label_names=neg,pos."
        )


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


def _by_key(names: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    return dict(zip(map(label_key, names), labels, strict=True))


def _either(label: str, where: str, by_number: str, labels: Sequence[str]) -> UserError:
    return UserError(
        f"{where}: '{label}' may be the name of a label, or the number of '{by_number}', counting "
        "from 0. In training, give data.label_names names that are not numbers, or unset it. "
        f"In `evaluate`, add --label_names={','.join(labels):.200} if the file counts from 0, or "
        "--label_names=0,1,2,... up to the highest label if it holds names."
    )
