"""Loaded static vectors, as Python users see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jax.sharding import Mesh

from bert_jax.config import Count, PoolingName, PrecisionName, convert
from bert_jax.devices.sharding import WHOLE, make_mesh, place
from bert_jax.errors import UserError
from bert_jax.inference.model import Loaded, in_chunks
from bert_jax.interop.word2vec import learned_ids
from bert_jax.model.bert import Params
from bert_jax.readers.inputs import Input
from bert_jax.saved.bundle import Bundle
from bert_jax.system.console import say
from bert_jax.text.tokenizer import WORD_START

Neighbours = list[tuple[str, float]]


class VectorModel(Loaded):
    """`words` and `vectors` are the table, the commonest first. Likeness is the cosine."""

    def __init__(self, bundle: Bundle, precision: PrecisionName) -> None:
        super().__init__(bundle, precision)
        ids = learned_ids(bundle.params)
        self.words = [self.tokenizer.id_to_token(token) for token in ids]
        self.vectors: np.ndarray = bundle.params["words"]["table"][ids]
        self.num_parameters = self.vectors.size
        self._rows = np.full(self.config.vocab_size, -1)
        self._rows[ids] = np.arange(len(ids))

    def __contains__(self, word: str) -> bool:
        return len(self._pieces(word)) > 0

    def vector(self, word: str) -> np.ndarray:
        """For a word of several pieces, their mean."""
        if word not in self:
            raise UserError(f"'{word}' has no vector: it was too rare in the training text.")
        return self.vectors[self._pieces(word)].mean(0)

    def similarity(self, first: str, second: str) -> float:
        return float(_unit(self.vector(first)) @ _unit(self.vector(second)))

    def nearest(self, word: str, top_k: int = 10) -> Neighbours:
        return self._around({word: 1}, top_k)

    def analogy(self, first: str, second: str, third: str, top_k: int = 10) -> Neighbours:
        """What is to `third` as `second` is to `first`."""
        weights = dict.fromkeys((first, second, third), 0)
        for word, sign in ((first, -1), (second, 1), (third, 1)):
            weights[word] += sign
        return self._around(weights, top_k)

    def _for_evaluation(self) -> tuple[Callable, Mesh, Params]:
        from bert_jax.training.evaluation import through_vectors

        mesh = make_mesh()
        return through_vectors, mesh, place(self._bundle.params, mesh, WHOLE)

    def _predictions(self, inputs: Iterable[Input], **options: Any) -> Iterator[Any]:
        """The nearest words to each input; none for one without a vector."""
        top_k = options.pop("top_k", 10)
        self.head.predictor(self.config, **options)
        for item in inputs:
            found = self.nearest(item.text, top_k) if item.text in self else []
            yield {"nearest": [{"word": word, "score": score} for word, score in found]}

    def _embeddings(
        self,
        inputs: Iterable[Input],
        pooling: PoolingName | None,
        layers: int | Sequence[int],
        normalize: bool | None,
        prompt: str | None,
    ) -> Iterator[np.ndarray]:
        """The mean or maximum over the words that have a vector."""
        from scipy.sparse import csr_array

        if pooling not in (None, "mean", "max") or layers != 1 or prompt:
            raise UserError("Static vectors have no layers, prompt or [CLS]. Pool by mean or max.")
        yield self.vectors[:0]
        empty = 0
        for chunk in self._screen.checked(in_chunks(inputs), self.tokenizer):
            ids, sizes = self.tokenizer.encode_ids([f"{i.text} {i.pair or ''}" for i in chunk])
            known = self._rows[ids] >= 0
            edges = np.append(0, known.cumsum())[np.append(0, sizes.cumsum())]
            rows, counts = self._rows[ids[known]], np.diff(edges)
            shares = (1 / np.repeat(counts, counts)).astype(np.float32)
            pooled = csr_array((shares, rows, edges), (len(chunk), len(self.words))) @ self.vectors
            for text in np.flatnonzero(counts) if pooling == "max" else ():
                pooled[text] = self.vectors[np.unique(rows[edges[text] : edges[text + 1]])].max(0)
            empty += (counts == 0).sum()
            yield _unit(pooled) if normalize else pooled
        if empty:
            say(f"{empty:,} texts have no word with a vector, and get zeros.")

    def _word_vectors(
        self, inputs: list[Input], spans: list[tuple[int, int]], layers: int | Sequence[int]
    ) -> np.ndarray:
        words = (item.text[start:stop] for item, (start, stop) in zip(inputs, spans, strict=True))
        return np.reshape([self.vector(word) for word in words], (-1, self.vectors.shape[1]))

    def _pieces(self, word: str) -> np.ndarray:
        """The rows of a word's pieces, or none unless each has one."""
        entry = self.tokenizer.token_to_id(word) if word.startswith(("##", WORD_START)) else None
        rows = self._rows[self.tokenizer.encode_ids([word])[0] if entry is None else [entry]]
        return rows if (rows >= 0).all() else rows[:0]

    def _around(self, weights: dict[str, int], top_k: int) -> Neighbours:
        top_k = convert("top_k", top_k, Count)
        query = np.sum([weight * _unit(self.vector(w)) for w, weight in weights.items()], axis=0)
        scores = self._directions @ _unit(query)
        given = {rows[0] for rows in map(self._pieces, weights) if len(rows) == 1}
        best = np.argpartition(-scores, min(top_k + len(given), len(scores)) - 1)
        best = best[: top_k + len(given)]
        ranked = (row for row in best[np.argsort(-scores[best])] if row not in given)
        return [(self.words[row], float(scores[row])) for row in ranked][:top_k]

    @cached_property
    def _directions(self) -> np.ndarray:
        return _unit(self.vectors)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
