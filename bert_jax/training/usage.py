"""Estimates of the arithmetic and the memory that a step takes."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bert_jax.model.bert import Bert
from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.attention import attend_plain
from bert_jax.training.step import State

_CPU_PASS_TOKENS = 2560  # Larger passes fall out of the cache, and are slower.


def forward_flops(config: ModelConfig, context: float, predicted: float = 0) -> float:
    """For a token that sees `context` others: the products of every layer in full, and of the
    masked-LM head at the `predicted` share of tokens. Training takes three times as many."""
    hidden, embedding = config.hidden_size, config.embedding_size or config.hidden_size
    layer = 4 * hidden**2 + 2 * hidden * config.intermediate_size + 2 * hidden * context
    head = predicted * embedding * (hidden + config.vocab_size)
    return 2 * (config.num_hidden_layers * layer + head)


class Memory(NamedTuple):
    """The bytes that one device holds during a step. It errs on the high side."""

    state: int  # its share of the weights and the optimizer's moments
    copies: int  # gradients, and the weights whole and in 16 bits
    row: int  # what each row of a pass keeps for its gradient

    @classmethod
    def of(cls, bert: Bert, layout: State, row_length: int, predicted: float) -> "Memory":
        config, kernels = bert.config, bert.kernels
        width = jnp.dtype(kernels.precision.activations).itemsize
        scores = (
            4 * width * config.num_attention_heads * row_length * (kernels.attend is attend_plain)
        )
        layer = width * (10 * config.hidden_size + 2.5 * config.intermediate_size) + scores
        kept = width * config.hidden_size if kernels.remat else layer
        logits = 4 * width * predicted * config.vocab_size
        token = layer + (config.num_hidden_layers - 1) * kept + logits
        weights = sum(leaf.size for leaf in jax.tree.leaves(layout.params))
        state = sum(map(_bytes_on_a_device, jax.tree.leaves(layout)))
        return cls(state, 14 * weights, round(token * row_length))

    def describe(self, rows: int, limit: float) -> str:
        parts = {"state": self.state, "gradients and copies": self.copies}
        parts["activations"] = rows * self.row
        total = sum(parts.values())
        listed = ", ".join(f"{name} {size / 1e9:.1f}" for name, size in parts.items())
        warning = "; it may not fit" if total > limit else ""
        return f"about {total / 1e9:.1f} of {limit / 1e9:.1f} GB a device ({listed}){warning}"

    def rows_within(self, limit: float | None, row_length: int) -> int:
        """The rows that one device can train on in a pass."""
        if limit is None:
            return max(1, _CPU_PASS_TOKENS // row_length)
        return max(1, int((0.9 * limit - self.state - self.copies) / self.row))


def _bytes_on_a_device(leaf: Any) -> int:
    return math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
