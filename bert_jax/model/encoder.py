"""The encoder of BERT and ALBERT, on packed rows.

Dimensions: R rows, L tokens in a row, Q positions read by a head, H hidden size.
"""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.attention import Mask
from bert_jax.model.layers import Block, take_positions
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
        for number in range(config.num_hidden_layers):
            layer = layers[number % len(layers)]
            wanted = read if number == config.num_hidden_layers - 1 else None
            states.append(layer(states[-1], tokens.mask, fold(keys, number + 1), wanted))
        return states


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
        config, x = self.config, context
        if read is not None:
            x, mask = take_positions(x, read), mask.at(partial(take_positions, positions=read))

        def heads(name: str, source: Array) -> Array:
            projected = self.dense(name, source, config.hidden_size)
            return projected.reshape(*source.shape[:2], -1, config.head_size)

        attended = self.kernels.attend(
            heads("query", x),
            heads("key", context),
            heads("value", context),
            mask,
            self.kernels.precision,
            config.attention_probs_dropout_prob,
            fold(keys, 0),
        )
        y = self.dense("attention_output", attended.reshape(x.shape), config.hidden_size)
        x = self.norm("attention_norm", x + dropout(y, config.hidden_dropout_prob, fold(keys, 1)))

        y = self.activate(self.dense("intermediate", x, config.intermediate_size))
        y = self.dense("output", y, config.hidden_size)
        return self.norm("output_norm", x + dropout(y, config.hidden_dropout_prob, fold(keys, 2)))
