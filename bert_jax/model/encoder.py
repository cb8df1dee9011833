"""The encoder of BERT and ALBERT, on packed rows.

Dimensions: R rows, L tokens in a row, Q positions read by a head, H hidden size.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.attention import Mask
from bert_jax.model.kernels.fused_attention import Stacked
from bert_jax.model.layers import Block, Kernels, Weights, dense, take_positions
from bert_jax.model.noise import RowKeys, dropout, fold


class Tokens(NamedTuple):
    """What the encoder reads, each [R, L]."""

    ids: Array
    positions: Array
    type_ids: Array
    mask: Mask

    @classmethod
    def of(cls, batch: Batch) -> "Tokens":
        sequences = batch.sequence_ids
        return cls(batch.ids, batch.positions, batch.type_ids, Mask(sequences, sequences))


class Encoder(Block):
    @nn.compact
    def __call__(
        self, batch: Batch | Tokens, keys: RowKeys | None = None, read: Array | None = None
    ) -> list[Array]:
        """The embeddings and each layer's output, [R, L, H]. Dropout is on when given keys.

        With `read` [R, Q], the last layer is computed at those positions only: [R, Q, H].
        """
        config, tokens = self.config, batch if isinstance(batch, Tokens) else Tokens.of(batch)
        x = Embeddings(config, self.kernels, name="embeddings")(tokens, fold(keys, 0))
        states = [self.dense("projection", x, config.hidden_size) if config.is_albert else x]
        kind = nn.remat(Layer) if self.kernels.remat else Layer
        layers = [
            kind(config, self.kernels, name=f"layer_{n}") for n in range(config.distinct_layers)
        ]
        *lower, (last, last_keys) = [
            (layers[number % len(layers)], fold(keys, number + 1))
            for number in range(config.num_hidden_layers)
        ]
        if self.kernels.scan and lower:
            states += _in_one_loop(lower, states[-1], tokens.mask)
        else:
            apply = _apply_like(last) if self.kernels.trace_once else _apply
            for layer, layer_keys in lower:
                states.append(apply(layer, states[-1], tokens.mask, layer_keys))
            if read is None:
                return [*states, apply(last, states[-1], tokens.mask, last_keys)]
        return [*states, last(states[-1], tokens.mask, last_keys, read)]


def _apply(layer: "Layer", x: Array, mask: Mask, keys: RowKeys | None) -> Array:
    return layer(x, mask, keys, None)


def _apply_like(template: "Layer") -> Callable[..., Array]:
    """Python then traces and differentiates one layer, and the compiler inlines its copies."""
    traced = jax.jit(template.clone(parent=None).apply)
    return lambda layer, *inputs: traced(layer.variables, *inputs, None)


def _in_one_loop(layers: list[tuple["Layer", RowKeys | None]], x: Array, mask: Mask) -> list[Array]:
    """Each layer's output, from a program that holds the layer only once."""
    template = layers[0][0].clone(parent=None)

    def apply(x: Array, inputs: tuple) -> tuple:
        variables, keys = inputs
        x = template.apply(variables, x, mask, keys, None)  # type: ignore[assignment]
        return x, x

    inputs = [(layer.variables, keys) for layer, keys in layers]
    outputs: Array
    x, outputs = jax.lax.scan(apply, x, jax.tree.map(lambda *leaves: jnp.stack(leaves), *inputs))
    return [*outputs[:-1], x]


class Embeddings(Block):
    @nn.compact
    def __call__(self, batch: Tokens, keys: RowKeys | None) -> Array:
        config = self.config
        size = config.embedding_size or config.hidden_size
        tokens = self.weight("tokens", config.vocab_size, size)
        positions = self.weight("positions", config.max_position_embeddings, size)
        types = self.weight("types", config.type_vocab_size, size)
        # A gather of segments would scatter every token's gradient into the same two rows.
        segments = jnp.where(batch.type_ids[..., None], types[min(1, len(types) - 1)], types[0])
        x = self.norm("norm", tokens[batch.ids] + positions[batch.positions] + segments)
        return dropout(x, config.hidden_dropout_prob, keys)


class Layer(Block):
    @nn.compact
    def __call__(
        self, context: Array, mask: Mask, keys: RowKeys | None, read: Array | None
    ) -> Array:
        config, kernels, x = self.config, self.kernels, context
        if read is not None:
            x, mask = take_positions(x, read), mask.at(partial(take_positions, positions=read))
            kernels = kernels.plain()
        size, wide, precision = config.hidden_size, config.intermediate_size, kernels.precision

        projections = [self.dense_weights(name, size, size) for name in ("query", "key", "value")]
        attended = _attention(x, context, projections, mask, config, kernels, fold(keys, 0))
        y = dense(attended, self.dense_weights("attention_output", size, size), precision)
        norm = self.norm_weights("attention_norm", size)
        x = kernels.add_and_norm(x, y, norm, config, fold(keys, 1))

        inner = self.dense_weights("intermediate", size, wide)
        outer = self.dense_weights("output", wide, size)
        y = kernels.feed_forward(x, inner, outer, config, precision)
        norm = self.norm_weights("output_norm", size)
        return kernels.add_and_norm(x, y, norm, config, fold(keys, 2))


def _attention(
    x: Array,
    context: Array,
    projections: list[Weights],
    mask: Mask,
    config: ModelConfig,
    kernels: Kernels,
    keys: RowKeys | None,
) -> Array:
    """Queries come from `x`, and keys and values from `context`."""
    rate, heads = config.attention_probs_dropout_prob, (config.num_attention_heads, -1)
    if isinstance(kernels.attend, Stacked):
        together = Weights(*map(jnp.hstack, zip(*projections, strict=True)))
        stacked = dense(x, together, kernels.precision).reshape(*x.shape[:2], 3, *heads)
        return kernels.attend.kernel(stacked, mask, rate, keys).reshape(x.shape)
    query, key, value = (
        dense(source, weights, kernels.precision).reshape(*source.shape[:2], *heads)
        for source, weights in zip((x, context, context), projections, strict=True)
    )
    return kernels.attend(query, key, value, mask, kernels.precision, rate, keys).reshape(x.shape)
