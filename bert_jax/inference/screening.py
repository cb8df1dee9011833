"""What a model cannot read of its inputs is refused or counted, never passed over."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from bert_jax.batch import Examples
from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Shards
from bert_jax.saved.bundle import Bundle
from bert_jax.system.console import say
from bert_jax.text.fit import Fit
from bert_jax.text.tokenizer import Tokenizer

_REMEDY = "Use a model made for this language."


class Screen:
    """A model's checks of its inputs."""

    def __init__(self, bundle: Bundle) -> None:
        self._tokenizer = tokenizer = bundle.head.tokenizer
        self._refuses_pairs = bundle.is_imported and not tokenizer.frames_like_bert(paired=True)
        self._lone_texts = Fit()

    def checked(self, chunks: Iterable[list[Input]], tokenizer: Tokenizer) -> Iterator[list[Input]]:
        """The vocabulary is judged by the first chunk, before any result."""
        for number, chunk in enumerate(chunks):
            self._check_pairs(chunk)
            if number == 0:
                texts = (text for item in chunk for text in (item.text, item.pair) if text)
                self._check_fit(Fit.of(tokenizer, texts), is_lone=len(chunk) == 1)
            yield chunk

    def check_split(self, shards: Shards, max_length: int) -> None:
        self._check_pairs(shards.inputs)
        if not shards.sizes:
            return
        tokenizer, counts = self._tokenizer, shards.token_counts
        tokens = counts.sum() - counts[tokenizer.cls_id] - counts[tokenizer.sep_id]
        self._check_fit(Fit(int(counts[tokenizer.unk_id]), int(tokens)), is_lone=False)
        _say_cut(shards.audit.get("cut", 0), shards.audit.get("inputs", 0), max_length)

    def _check_fit(self, fit: Fit, is_lone: bool) -> None:
        """Calls with one text each are judged together, as the rows of a file are."""
        if is_lone:
            self._lone_texts = self._lone_texts.plus(fit)
        tokenizer = self._tokenizer
        if not fit.is_absurd or (is_lone and not self._lone_texts.is_absurd):
            return
        # Vocabularies of words or characters leave the rare ones out by design.
        if tokenizer.is_subword and not tokenizer.is_characters:
            fit.require(tokenizer, "these texts", _REMEDY)

    def _check_pairs(self, inputs: Sequence[Input]) -> None:
        if self._refuses_pairs and (pair := next((x for x in inputs if x.pair is not None), None)):
            framed = " ".join(self._tokenizer.encode("a", "b").tokens)
            raise UserError(
                f"{pair.where} is a pair, which this model's tokenizer frames as {framed}. "
                "bert-jax has only BERT's frame and segments. Give single texts, or fine-tune it."
            )


class Losses:
    """Counts the texts of one call that were cut, or that are mostly [UNK]."""

    def __init__(self, tokenizer: Tokenizer, max_length: int) -> None:
        self._tokenizer, self._max_length = tokenizer, max_length
        self._cut = self._unknown = self._total = 0
        self._first_unknown = ""

    def add(self, inputs: Sequence[Input], examples: Examples, cut: Any) -> None:
        self._total += len(inputs)
        self._cut += int(np.sum(cut))
        lengths = examples.lengths
        places = np.flatnonzero(examples.ids == self._tokenizer.unk_id)
        # Windows and masks do not say whose they are.
        if not len(places) or len(lengths) != len(inputs):
            return
        owners = np.searchsorted(lengths.cumsum(), places, side="right")
        counts = np.bincount(owners, minlength=len(inputs))
        if len(unknown := np.flatnonzero((counts > 0) & (2 * counts >= lengths - 2))):
            self._unknown += len(unknown)
            self._first_unknown = self._first_unknown or inputs[unknown[0]].where

    def report(self) -> None:
        _say_cut(self._cut, self._total, self._max_length)
        if self._unknown:
            say(
                f"{self._unknown:,} of {self._total:,} texts are half or more unknown to the "
                f"tokenizer, so their results say little. The first is {self._first_unknown}."
            )


def _say_cut(cut: int, total: int, max_length: int) -> None:
    if cut:
        say(f"{cut:,} of {total:,} texts were cut to {max_length} tokens.")
