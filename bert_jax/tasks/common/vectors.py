"""What any encoder gives, whatever its head: token states and pooled vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import jax.numpy as jnp
import numpy as np

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.config import PoolingName
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert
from bert_jax.model.pooling import pool
from bert_jax.readers.inputs import Input, require_alignable
from bert_jax.rows.packing import frame
from bert_jax.text.tokenizer import Tokenizer


def all_states(bert: Bert, batch: Batch) -> Outputs:
    return Outputs({"states": jnp.stack(bert.encoder(batch), 2, dtype=jnp.float32)}, {})


@dataclass(frozen=True)
class Pooled:
    pooling: PoolingName
    layers: tuple[int, ...]
    normalize: bool
    width: int | None = None  # how many leading numbers to keep
    cuts_last: bool = False  # after normalising, as a sentence-transformers model does by itself

    def __call__(self, bert: Bert, batch: Batch) -> Outputs:
        vectors = pool(bert, batch, self.pooling, self.layers)
        if not self.cuts_last:
            vectors = vectors[..., : self.width]
        if self.normalize:
            vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
        return Outputs({}, {"vectors": vectors[..., : self.width]})


@dataclass(frozen=True)
class WordStates:
    layers: tuple[int, ...]

    def __call__(self, bert: Bert, batch: Batch) -> Outputs:
        states, own = bert.encoder(batch), batch.membership & batch.token_labels["word"][:, None]
        chosen = jnp.concatenate([states[layer] for layer in self.layers], -1, jnp.float32)
        shares = own / own.sum(-1, keepdims=True).clip(1)
        return Outputs({}, {"vectors": jnp.matmul(shares, chosen, precision="highest")})


def word_examples(
    words: Sequence[tuple[Input, tuple[int, int]]], tokenizer: Tokenizer, max_length: int
) -> Examples:
    """Each text around a span of its characters, whose tokens are labelled `word`."""
    require_alignable(item for item, _ in words)
    encodings, room = tokenizer.encode_batch([item.text for item, _ in words]), max_length - 2
    ids, marks, sizes = [], [], []
    for (item, (start, stop)), encoding in zip(words, encodings, strict=True):
        inside = [left < stop and right > start for left, right in encoding.offsets]
        if not any(inside):
            raise UserError(f"{item.where}: the tokenizer drops '{item.text[start:stop]}'.")
        first = max(0, min(inside.index(True) - room // 2, len(inside) - room))
        ids += encoding.ids[first : first + room]
        marks += [False, *inside[first : first + room], False]
        sizes.append(min(room, len(inside)))
    spans = np.stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)], axis=1)
    examples = frame(np.array(ids), spans, None, tokenizer)
    return examples._replace(token_labels={"word": np.array(marks)})


def choose_layers(layers: int | Sequence[int], depth: int) -> tuple[int, ...]:
    """A positive number means the last N; anything else lists layers, with 0 for the embeddings."""
    listed: Any = layers
    if isinstance(layers, Integral):
        listed = range(-int(layers), 0) if int(layers) > 0 else [layers]
    if not len(listed) or not all(-depth - 1 <= layer <= depth for layer in listed):
        raise UserError(
            f"Cannot take layers {layers}: the model has layers 0 (the embeddings) to {depth}."
        )
    return tuple(map(int, listed))
