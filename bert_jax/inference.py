"""`load`, and a loaded encoder as Python users see it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from bert_jax.bundle import Bundle
from bert_jax.config import PoolingName, PrecisionName, convert
from bert_jax.console import say
from bert_jax.data.chunks import chunked
from bert_jax.data.inputs import Input
from bert_jax.data.truncation import encode_inputs
from bert_jax.errors import UserError
from bert_jax.loaded import Loaded, Texts, as_inputs, in_chunks, shaped_like
from bert_jax.loading import load_bundle
from bert_jax.tasks.head import Head
from bert_jax.tasks.protocol import TableTask
from bert_jax.tasks.vectors import Pooled, WordStates, all_states, choose_layers, word_examples
from bert_jax.training import hardware
from bert_jax.vector_model import VectorModel


def load(model: str | Path, precision: PrecisionName = "auto", step: int | None = None) -> Any:
    """`model` is a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint's folder.

    With `auto`, `hidden_states` and `evaluate` are float32, and the rest is as fast as it can be.
    """
    hardware.tune_process()
    bundle, precision = load_bundle(model, step), convert("precision", precision, PrecisionName)
    return (VectorModel if isinstance(bundle.task, TableTask) else Model)(bundle, precision)


class Model(Loaded):
    """An encoder, with any head."""

    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        super().__init__(bundle, precision)
        self._predictor = lru_cache(maxsize=8)(
            lambda **options: self.task.predictor(self.config, **options)
        )

    def predictions(self, inputs: Iterable[Input], **options: Any) -> Iterator[Any]:
        head: Head = self._predictor(**options)
        cuts = _Cuts(head.max_length)
        for chunk in in_chunks(inputs):
            features = head.featurize(chunk)
            cuts.add(features.cut)
            yield from head.decode(chunk, features, self._runner(head.infer, features.examples))
        cuts.report()

    def fill_mask(self, texts: Texts, top_k: int = 5) -> Any:
        """For each [MASK] of each text, its likeliest tokens."""
        if "masked_lm" not in self._bundle.params:
            raise UserError("This model has no masked-LM head, so it cannot fill masks.")
        filled = self.predictions(as_inputs(texts), top_k=top_k)
        return shaped_like(texts, [prediction["masks"] for prediction in filled])

    def hidden_states(self, texts: Texts) -> Any:
        """A [layers + 1, tokens, hidden] array for each text. The first layer is the embeddings."""
        states, cuts = [], _Cuts(self.config.max_position_embeddings)
        for chunk in in_chunks(as_inputs(texts)):
            examples, cut = encode_inputs(chunk, self.tokenizer, cuts.max_length)
            cuts.add(cut)
            tokens = self._exact_runner(all_states, examples).per_token["states"].swapaxes(0, 1)
            states += np.split(tokens, examples.lengths.cumsum()[:-1], axis=1)
        cuts.report()
        return shaped_like(texts, states)

    def embeddings(
        self,
        inputs: Iterable[Input],
        pooling: PoolingName | None = None,
        layers: int | Sequence[int] = 1,
        normalize: bool | None = None,
    ) -> Iterator[np.ndarray]:
        pooled, cuts = self._pooled(pooling, layers, normalize), _Cuts(self._embedded_length)
        yield np.zeros((0, len(pooled.layers) * self.config.hidden_size), np.float32)
        for chunk in in_chunks(inputs):
            if self._bundle.recipe.lowercase:
                chunk = [item._replace(text=item.text.lower()) for item in chunk]
            examples, cut = encode_inputs(chunk, self.tokenizer, cuts.max_length)
            cuts.add(cut)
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

    def _word_vectors(
        self, inputs: list[Input], spans: list[tuple[int, int]], layers: int | Sequence[int]
    ) -> np.ndarray:
        """In a long text, from the tokens around the word."""
        chosen = choose_layers(layers, self.config.num_hidden_layers)
        parts = [np.zeros((0, len(chosen) * self.config.hidden_size), np.float32)]
        for chunk in chunked(zip(inputs, spans, strict=True), lambda pair: pair[0].cost):
            examples = word_examples(chunk, self.tokenizer, self.config.max_position_embeddings)
            parts.append(self._runner(WordStates(chosen), examples).per_example["vectors"])
        return np.concatenate(parts)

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


class _Cuts:
    """Long texts are never cut silently."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self._cut, self._total = max_length, 0, 0

    def add(self, cut: np.ndarray) -> None:
        self._cut += int(np.sum(cut))
        self._total += len(cut)

    def report(self) -> None:
        if self._cut:
            say(f"{self._cut:,} of {self._total:,} texts were cut to {self.max_length} tokens.")
