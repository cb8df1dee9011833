"""`load`, and a loaded encoder as Python users see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from jax.sharding import Mesh

from bert_jax.batch import Examples
from bert_jax.config import Keep, PoolingName, PrecisionName, convert
from bert_jax.devices import hardware
from bert_jax.errors import UserError
from bert_jax.inference.arguments import Texts, to_encode, to_predict
from bert_jax.inference.batching import Runner
from bert_jax.inference.model import Loaded, in_chunks
from bert_jax.inference.screening import Losses
from bert_jax.inference.vectors import VectorModel
from bert_jax.interop.sentence_transformers import Recipe
from bert_jax.model.bert import Params
from bert_jax.readers.inputs import Input
from bert_jax.rows.chunks import chunked
from bert_jax.rows.truncation import encode_inputs
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.vectors import (
    Pooled,
    WordStates,
    all_states,
    choose_layers,
    word_examples,
)
from bert_jax.text.tokenizer import Tokenizer


def load(model: str | Path, precision: PrecisionName = "auto", step: int | None = None) -> Any:
    """`model` is a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint's folder.

    With `auto`, `hidden_states` and `evaluate` are float32, and the rest is as fast as it can be.
    """
    hardware.tune_process()
    bundle, precision = load_bundle(model, step), convert("precision", precision, PrecisionName)
    return {"encoder": Model, "vectors": VectorModel}[bundle.head.kind](bundle, precision)


class Model(Loaded):
    """An encoder, with any head."""

    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        super().__init__(bundle, precision)
        self._predictor = lru_cache(maxsize=8)(
            lambda **options: self.head.predictor(self.config, **options)
        )

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._bundle, self._precision)

    @cached_property
    def _exact_runner(self) -> Runner:
        return Runner(self._bundle, "float32") if self._precision == "auto" else self._runner

    def _for_evaluation(self) -> tuple[Callable, Mesh, Params]:
        from bert_jax.training.evaluation import through_encoder

        runner = self._exact_runner
        return partial(through_encoder, runner.bert), runner.mesh, runner.params

    def _predictions(self, inputs: Iterable[Input], **options: Any) -> Iterator[Any]:
        head: Head = self._predictor(**options)
        losses = Losses(self.tokenizer, head.max_length)
        for chunk in self._screen.checked(chunked(inputs, head.cost), self.tokenizer):
            features = head.featurize(chunk)
            losses.add(chunk, features.examples, features.cut)
            yield from head.decode(chunk, features, self._runner(head.infer, features.examples))
        losses.report()

    def fill_mask(self, texts: Texts, top_k: int = 5) -> Any:
        """For each [MASK] of each text, its likeliest tokens."""
        if "masked_lm" not in self._bundle.params:
            raise UserError("This model has no masked-LM head, so it cannot fill masks.")
        given = to_predict(texts, self.head)
        filled = self._predictions(given.inputs, top_k=top_k)
        return given.shaped([prediction["masks"] for prediction in filled])

    def hidden_states(self, texts: Texts) -> Any:
        """A [layers + 1, tokens, hidden] array for each text. The first layer is the embeddings."""
        given, states = to_encode(texts, self.head), []
        length = self.config.max_position_embeddings
        for examples in self._encoded(given.inputs, self.tokenizer, length):
            tokens = self._exact_runner(all_states, examples).per_token["states"].swapaxes(0, 1)
            states += np.split(tokens, examples.lengths.cumsum()[:-1], axis=1)
        return given.shaped(states)

    def _embeddings(
        self,
        inputs: Iterable[Input],
        pooling: PoolingName | None,
        layers: int | Sequence[int],
        normalize: bool | None,
        prompt: str | None,
    ) -> Iterator[np.ndarray]:
        pooled = self._pooled(pooling, layers, normalize, prompt)
        prompt = self._recipe.prompt if prompt is None else prompt
        whole = len(pooled.layers) * self.config.hidden_size
        yield np.zeros((0, min(pooled.width or whole, whole)), np.float32)
        for examples in self._encoded(inputs, self._embedder, self._embedded_length, prompt):
            yield self._runner(pooled, examples).per_example["vectors"]

    def _encoded(
        self, inputs: Iterable[Input], tokenizer: Tokenizer, length: int, prompt: str = ""
    ) -> Iterator[Examples]:
        losses = Losses(tokenizer, length)
        keep: Keep = "tail" if tokenizer.conventions.keeps_tail else "head"
        for chunk in self._screen.checked(in_chunks(inputs), tokenizer):
            examples, cut = encode_inputs(chunk, tokenizer, length, keep, prompt)
            losses.add(chunk, examples, cut)
            yield examples
        losses.report()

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
        prompt: str | None = None,
    ) -> Pooled:
        """A pooling that is named replaces all that a sentence-transformers model does after."""
        chosen = choose_layers(layers, self.config.num_hidden_layers)
        if pooling:
            return Pooled(convert("pooling", pooling, PoolingName), chosen, bool(normalize))
        recipe = self._recipe
        recipe.require_supported("Name a pooling to embed without that.", prompt)
        width = recipe.width if len(chosen) == 1 else None
        if normalize is None:
            return Pooled(recipe.pooling, chosen, recipe.normalize, width, cuts_last=True)
        return Pooled(recipe.pooling, chosen, normalize, width)

    @cached_property
    def _recipe(self) -> Recipe:
        """That of a cross-encoder says nothing about vectors."""
        recipe = self._bundle.recipe
        return Recipe() if recipe.kind == "CrossEncoder" else recipe

    @cached_property
    def _embedder(self) -> Tokenizer:
        return self.tokenizer.lowercased() if self._recipe.lowercase else self.tokenizer

    @property
    def _embedded_length(self) -> int:
        positions = self.config.max_position_embeddings
        usual = self.tokenizer.conventions.length_within(positions)
        return min(self._recipe.max_length or usual, positions)
