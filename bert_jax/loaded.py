"""What every loaded model can do, be it an encoder or a table of vectors."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bert_jax.bundle import Bundle
from bert_jax.config import DataSettings, PoolingName, PrecisionName
from bert_jax.data.chunks import chunked
from bert_jax.data.inputs import Input
from bert_jax.errors import UserError
from bert_jax.loading import load_bundle
from bert_jax.model.bert import count_parameters
from bert_jax.runner import Runner
from bert_jax.storage import as_path, require_unused, whole_folder
from bert_jax.tasks.protocol import Task
from bert_jax.training import hardware

Text = str | tuple[str, str] | Input  # a tuple is a pair, or a question and its context
Texts = str | Iterable[Text]


class Loaded(ABC):
    """Methods take many texts and give a result for each, in order; one string gives one result."""

    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        self._bundle, self._precision = bundle, precision
        self.config, self.task, self.tokenizer = bundle.config, bundle.task, bundle.task.tokenizer
        self.num_parameters = count_parameters(bundle.params)

    def predict(self, texts: Texts, **options: Any) -> Any:
        return shaped_like(texts, list(self.predictions(as_inputs(texts), **options)))

    @abstractmethod
    def predictions(self, inputs: Iterable[Input], **options: Any) -> Iterator[Any]:
        """`predict` over a stream, in flat memory."""

    def embed(
        self,
        texts: Texts,
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
    ) -> np.ndarray:
        """A vector for each text: by default the last layer's mean, or sentence-transformers' own.

        `layers` is the last N, or a list with 0 for the embeddings. Their vectors are concatenated.
        """
        parts = self.embeddings(as_inputs(texts), pooling, layers, normalize)
        return shaped_like(texts, np.concatenate(list(parts)))

    @abstractmethod
    def embeddings(
        self,
        inputs: Iterable[Input],
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
    ) -> Iterator[np.ndarray]:
        """`embed` over a stream, some rows at a time, starting with none."""

    def embed_word(
        self, texts: Texts, word: str, occurrence: int = 0, layers: int | Sequence[int] = 1
    ) -> np.ndarray:
        """The vector of `word` as it stands in each text: the mean over its tokens."""
        inputs = list(as_inputs(texts))
        spans = [_find(word, item, occurrence) for item in inputs]
        return shaped_like(texts, self._word_vectors(inputs, spans, layers))

    @abstractmethod
    def _word_vectors(
        self, inputs: list[Input], spans: list[tuple[int, int]], layers: int | Sequence[int]
    ) -> np.ndarray: ...

    def evaluate(self, source: str | Path, **options: Any) -> dict[str, Any]:
        """Takes the `data.*` keys that say how to read it, and the options of `predict`."""
        # Prediction does not wait for these imports.
        from bert_jax.preparation import read_split
        from bert_jax.training.evaluation import Evaluator

        keys = {field.name for field in dataclasses.fields(DataSettings)} & options.keys()
        data = DataSettings(**{key: options.pop(key) for key in keys})
        task = self.task.predictor(self.config, **options) if options else self.task
        if not isinstance(task, Task):
            raise UserError("This model has no head to evaluate. Fine-tune it first.")
        shards, runner = read_split(task, str(source), data, self.config), self._exact_runner
        rows = hardware.inference_rows(shards.row_length)
        return Evaluator(task, runner.bert, runner.mesh, rows)(runner.params, shards).scores

    def save(self, folder: str | Path) -> None:
        """Writes the model's folder, which must be new, and reads it back to check it."""
        require_unused(folder := as_path(folder).expanduser())
        with whole_folder(folder) as draft:
            self._bundle.write(draft)
            copy, (_, params) = load_bundle(draft), self.task.exported(self._bundle.params)
            same = jax.tree.all(jax.tree.map(np.array_equal, params, copy.params))
            if not same or copy.task.tokenizer.fingerprint != self.tokenizer.fingerprint:
                raise OSError(f"{folder} did not read back as it was written. Check the disk.")

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._bundle, self._precision)

    @cached_property
    def _exact_runner(self) -> Runner:
        return Runner(self._bundle, "float32") if self._precision == "auto" else self._runner


def as_inputs(texts: Texts) -> Iterator[Input]:
    for number, item in enumerate([texts] if isinstance(texts, str) else texts):
        if isinstance(item, Input):
            yield item
            continue
        parts = item if isinstance(item, tuple | list) else [item]
        if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
            raise UserError(f"Text {number} is {item!r:.60}. Give a string, or a pair of them.")
        yield Input(parts[0], parts[1] if parts[1:] else None, where=f"text {number}")


def shaped_like(texts: Texts, results: Any) -> Any:
    return results[0] if isinstance(texts, str) else results


def in_chunks(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    return chunked(inputs, lambda item: item.cost)


def _find(word: str, item: Input, occurrence: int) -> tuple[int, int]:
    """Whole words count first. Failing those, parts of words do: Korean attaches its particles."""
    for pattern in (rf"(?<!\w){re.escape(word)}(?!\w)", re.escape(word)):
        if spans := [match.span() for match in re.finditer(pattern, item.text, re.IGNORECASE)]:
            break
    if not word.strip() or not -len(spans) <= occurrence < len(spans):
        raise UserError(
            f"{item.where} holds '{word}' {len(spans)} times, so it has no such vector."
        )
    return spans[occurrence]
