"""A loaded model, as Python users see it."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import jax
import numpy as np

from bert_jax.bundle import Bundle
from bert_jax.config import DataSettings, PoolingName, PrecisionName, convert
from bert_jax.console import say
from bert_jax.data.chunks import chunked
from bert_jax.data.inputs import Input
from bert_jax.data.truncation import encode_inputs
from bert_jax.errors import UserError
from bert_jax.loading import load_bundle
from bert_jax.model.bert import count_parameters
from bert_jax.runner import Runner
from bert_jax.storage import as_path, require_unused, whole_folder
from bert_jax.tasks.head import Head
from bert_jax.tasks.protocol import Task
from bert_jax.tasks.vectors import Pooled, all_states, choose_layers
from bert_jax.training import hardware

Text = str | tuple[str, str] | Input  # a tuple is a pair, or a question and its context
Texts = str | Iterable[Text]


def load(model: str | Path, precision: PrecisionName = "auto", step: int | None = None) -> "Model":
    """`model` is a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint's folder.

    With `auto`, `hidden_states` and `evaluate` are float32, and the rest is as fast as it can be.
    """
    hardware.tune_process()
    return Model(load_bundle(model, step), convert("precision", precision, PrecisionName))


class Model:
    """Methods take many texts and give a result for each, in order; one string gives one result."""

    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        self._bundle, self._precision = bundle, precision
        self.config, self.task, self.tokenizer = bundle.config, bundle.task, bundle.task.tokenizer
        self.num_parameters = count_parameters(bundle.params)
        self._predictor = lru_cache(maxsize=8)(
            lambda **options: self.task.predictor(self.config, **options)
        )

    def predict(self, texts: Texts, **options: Any) -> Any:
        return _shaped_like(texts, list(self.predictions(_inputs(texts), **options)))

    def predictions(self, inputs: Iterable[Input], **options: Any) -> Iterator[Any]:
        """`predict` over a stream, in flat memory."""
        head: Head = self._predictor(**options)
        cuts = _Cuts(head.max_length)
        for chunk in _chunks(inputs):
            features = head.featurize(chunk)
            cuts.add(features.cut, len(chunk))
            yield from head.decode(chunk, features, self._runner(head.infer, features.examples))
        cuts.report()

    def fill_mask(self, texts: Texts, top_k: int = 5) -> Any:
        """For each [MASK] of each text, its likeliest tokens."""
        if "masked_lm" not in self._bundle.params:
            raise UserError("This model has no masked-LM head, so it cannot fill masks.")
        filled = self.predictions(_inputs(texts), top_k=top_k)
        return _shaped_like(texts, [prediction["masks"] for prediction in filled])

    def hidden_states(self, texts: Texts) -> Any:
        """A [layers + 1, tokens, hidden] array for each text. The first layer is the embeddings."""
        states, cuts = [], _Cuts(self.config.max_position_embeddings)
        for chunk in _chunks(_inputs(texts)):
            examples, cut = encode_inputs(chunk, self.tokenizer, cuts.max_length)
            cuts.add(cut, len(chunk))
            tokens = self._exact_runner(all_states, examples).per_token["states"].swapaxes(0, 1)
            states += np.split(tokens, examples.lengths.cumsum()[:-1], axis=1)
        cuts.report()
        return _shaped_like(texts, states)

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
        parts = self.embeddings(_inputs(texts), pooling, layers, normalize)
        return _shaped_like(texts, np.concatenate(list(parts)))

    def embeddings(
        self,
        inputs: Iterable[Input],
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
    ) -> Iterator[np.ndarray]:
        """`embed` over a stream, some rows at a time, starting with none."""
        pooled, cuts = self._pooled(pooling, layers, normalize), _Cuts(self._embedded_length)
        yield np.zeros((0, len(pooled.layers) * self.config.hidden_size), np.float32)
        for chunk in _chunks(inputs):
            if self._bundle.recipe.lowercase:
                chunk = [item._replace(text=item.text.lower()) for item in chunk]
            examples, cut = encode_inputs(chunk, self.tokenizer, cuts.max_length)
            cuts.add(cut, len(chunk))
            yield self._runner(pooled, examples).per_example["vectors"]
        cuts.report()

    def warm_up(self, method: Literal["predict", "embed"] = "predict", **options: Any) -> Self:
        """Compiles a method, with its options, for one text of any length: no such call waits."""
        probe = [Input(self.tokenizer.mask_token, self.tokenizer.mask_token)]
        if convert("method", method, Literal["predict", "embed"]) == "embed":
            examples, _ = encode_inputs(probe, self.tokenizer, 8)
            self._runner.warm_up(self._pooled(**options), examples, self._embedded_length)
        else:
            head: Head = self._predictor(**options)
            self._runner.warm_up(head.infer, head.featurize(probe).examples, head.max_length)
        return self

    def evaluate(self, source: str | Path, **data: Any) -> dict[str, Any]:
        """`data` takes the `data.*` keys that say how to read it, such as `text` and `limit`."""
        # Prediction does not wait for these imports.
        from bert_jax.preparation import read_split
        from bert_jax.training.evaluation import Evaluator

        if not isinstance(self.task, Task):
            raise UserError("This model has no head to evaluate. Fine-tune it first.")
        settings = dataclasses.replace(DataSettings(), **data)
        shards = read_split(self.task, str(source), settings, self.config)
        runner = self._exact_runner
        rows = hardware.inference_rows(shards.row_length)
        return Evaluator(self.task, runner.bert, runner.mesh, rows)(runner.params, shards)

    def save(self, folder: str | Path) -> None:
        """Writes a Hugging Face folder, which must be new, and reads it back to check it."""
        require_unused(folder := as_path(folder).expanduser())
        with whole_folder(folder) as draft:
            self._bundle.write(draft)
            copy, (_, params) = load_bundle(draft), self.task.exported(self._bundle.params)
            same = jax.tree.all(jax.tree.map(np.array_equal, params, copy.params))
            if not same or copy.task.tokenizer.fingerprint != self.tokenizer.fingerprint:
                raise OSError(f"{folder} did not read back as it was written. Check the disk.")

    def _pooled(
        self,
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
    ) -> Pooled:
        recipe = self._bundle.recipe
        return Pooled(
            convert("pooling", pooling or recipe.pooling, PoolingName),
            choose_layers(layers, self.config.num_hidden_layers),
            recipe.normalize and not pooling if normalize is None else normalize,
        )

    @property
    def _embedded_length(self) -> int:
        return min(self._bundle.recipe.max_length or 2**31, self.config.max_position_embeddings)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._bundle, self._precision)

    @cached_property
    def _exact_runner(self) -> Runner:
        return Runner(self._bundle, "float32") if self._precision == "auto" else self._runner


class _Cuts:
    """Long texts are never cut silently."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self._cut, self._total = max_length, 0, 0

    def add(self, cut: int, total: int) -> None:
        self._cut += cut
        self._total += total

    def report(self) -> None:
        if self._cut:
            say(f"{self._cut:,} of {self._total:,} texts were cut to {self.max_length} tokens.")


def _inputs(texts: Texts) -> Iterator[Input]:
    for number, item in enumerate([texts] if isinstance(texts, str) else texts):
        if isinstance(item, Input):
            yield item
            continue
        parts = item if isinstance(item, tuple | list) else [item]
        if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
            raise UserError(f"Text {number} is {item!r:.60}. Give a string, or a pair of them.")
        yield Input(parts[0], parts[1] if parts[1:] else None, where=f"text {number}")


def _shaped_like(texts: Texts, results: Any) -> Any:
    return results[0] if isinstance(texts, str) else results


def _chunks(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    return chunked(inputs, lambda item: item.cost)
