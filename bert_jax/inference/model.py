"""What every loaded model can do, be it an encoder or a table of vectors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from bert_jax.config import DataSettings, PoolingName, PrecisionName, convert, key_types
from bert_jax.devices import hardware
from bert_jax.errors import UserError
from bert_jax.inference.arguments import Texts, to_encode, to_predict
from bert_jax.inference.screening import Screen
from bert_jax.model.bert import Params, count_parameters
from bert_jax.readers.inputs import Input
from bert_jax.rows.chunks import chunked
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import load_bundle
from bert_jax.system.storage import as_path
from bert_jax.system.writing import require_unused, whole_folder
from bert_jax.tasks import TASKS
from bert_jax.tasks.common.head import BareEncoder


class Loaded(ABC):
    """Methods take many texts and give a result for each, in order; one string gives one result."""

    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        self._bundle, self._precision = bundle, precision
        self.config, self.head, self.tokenizer = bundle.config, bundle.head, bundle.head.tokenizer
        self.num_parameters = count_parameters(bundle.params)

    def predict(self, texts: Texts, **options: Any) -> Any:
        given = to_predict(texts, self.head)
        return given.shaped(list(self._predictions(given.inputs, **options)))

    def predictions(self, inputs: Texts, **options: Any) -> Iterator[Any]:
        """`predict` over a stream, in flat memory."""
        return self._predictions(to_predict(inputs, self.head).inputs, **options)

    @abstractmethod
    def _predictions(self, inputs: Iterable[Input], **options: Any) -> Iterator[Any]: ...

    def embed(
        self,
        texts: Texts,
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
        prompt: str | None = None,
    ) -> np.ndarray:
        """A vector for each text: by default the last layer's mean, or sentence-transformers' own.

        `layers` is the last N, or a list with 0 for the embeddings. Their vectors are concatenated.
        `prompt` precedes each text, in place of the model's default prompt.
        """
        given = to_encode(texts, self.head)
        parts = self._embeddings(given.inputs, pooling, layers, normalize, prompt)
        return given.shaped(np.concatenate(list(parts)))

    def embeddings(
        self,
        inputs: Texts,
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
        prompt: str | None = None,
    ) -> Iterator[np.ndarray]:
        """`embed` over a stream, some rows at a time, starting with none."""
        given = to_encode(inputs, self.head)
        return self._embeddings(given.inputs, pooling, layers, normalize, prompt)

    @abstractmethod
    def _embeddings(
        self,
        inputs: Iterable[Input],
        pooling: PoolingName | None,
        layers: int | Sequence[int],
        normalize: bool | None,
        prompt: str | None,
    ) -> Iterator[np.ndarray]: ...

    def embed_word(
        self, texts: Texts, word: str, occurrence: int = 0, layers: int | Sequence[int] = 1
    ) -> np.ndarray:
        """The vector of `word` as it stands in each text: the mean over its tokens."""
        column = {"text": self.head.columns.get("text", "text")}
        given = to_predict(
            texts, BareEncoder(self.tokenizer, columns=column)
        )  # which reads no pairs
        inputs = list(given.inputs)
        spans = [_find(word, item, occurrence) for item in inputs]
        return given.shaped(self._word_vectors(inputs, spans, layers))

    @abstractmethod
    def _word_vectors(
        self, inputs: list[Input], spans: list[tuple[int, int]], layers: int | Sequence[int]
    ) -> np.ndarray: ...

    def evaluate(self, source: str | Path, **options: Any) -> dict[str, Any]:
        """Takes the `data.*` keys that say how to read it, and the options of `predict`."""
        # Prediction does not wait for these imports.
        from bert_jax.training.evaluation import Evaluator
        from bert_jax.training.splits import read_split

        types = key_types(DataSettings)
        keys = types.keys() & options.keys()
        data = DataSettings(**{key: convert(key, options.pop(key), types[key]) for key in keys})
        head = self.head.predictor(self.config, **options) if options else self.head
        if not (task := TASKS.get(head.name)):
            raise UserError("This model has no head to evaluate. Fine-tune it first.")
        shards = read_split(head, str(source), data, self.config)
        self._screen.check_split(shards, head.max_length)
        forward, mesh, params = self._for_evaluation()
        rows = hardware.inference_rows(shards.row_length)
        evaluator = Evaluator(task.objective(head), forward, mesh, rows)
        return evaluator(params, task.scorer(head, shards)).scores

    @abstractmethod
    def _for_evaluation(self) -> tuple[Callable, Mesh, Params]:
        """An `evaluation.Forward`, and the parameters on their devices."""

    def save(self, folder: str | Path) -> None:
        """Writes the model's folder, which must be new, and reads it back to check it."""
        require_unused(folder := as_path(folder).expanduser())
        with whole_folder(folder) as draft:
            self._bundle.write(draft)
            copy, params = load_bundle(draft), self._bundle.folded().params
            same = jax.tree.all(jax.tree.map(np.array_equal, params, copy.params))
            if not same or copy.head.tokenizer.fingerprint != self.tokenizer.fingerprint:
                raise OSError(f"{folder} did not read back as it was written. Check the disk.")

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._bundle)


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
