"""Choosing and hiding the tokens to predict. It runs on the device, afresh in every step.

Dimensions: R rows, L tokens in a row, P prediction slots in a row.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys
from bert_jax.text.tokenizer import Tokenizer

_WORD_SLACK = 4  # slots that let the last word chosen overshoot the rate


class Masked(NamedTuple):
    batch: Batch  # with the chosen tokens replaced
    positions: Array  # [R, P]
    targets: Array  # [R, P]
    used: Array  # [R, P]


def mask_tokens(
    batch: Batch, keys: RowKeys, tokenizer: Tokenizer, rate: float, whole_word: bool
) -> Masked:
    """Of the chosen tokens 80% become [MASK], 10% a random token, and 10% stay."""
    ids = jnp.asarray(batch.ids)
    positions, used = _choose(batch, keys, tokenizer, rate, whole_word)
    chosen = ((positions[..., None] == jnp.arange(ids.shape[1])) & used[..., None]).any(1)

    ordinary = jnp.asarray(np.delete(np.arange(tokenizer.vocab_size), tokenizer.special_ids))
    random_ids = ordinary[keys.fold(2).bits(ids.shape) % len(ordinary)]
    draw = keys.fold(3).uniform(ids.shape)
    replaced = jnp.where(draw < 0.8, tokenizer.mask_id, jnp.where(draw < 0.9, random_ids, ids))
    masked = batch._replace(ids=jnp.where(chosen, replaced, ids))
    return Masked(masked, positions, take_positions(ids, positions), used)


def stored_masks(batch: Batch, slots: int) -> Masked:
    """For rows that were masked when they were made, and carry their targets as token labels."""
    targets = batch.token_labels["target"]
    used, positions = jax.lax.top_k((batch.real & (targets >= 0)).astype(jnp.int32), slots)
    return Masked(batch, positions, take_positions(targets, positions).clip(0), used > 0)


def _choose(
    batch: Batch, keys: RowKeys, tokenizer: Tokenizer, rate: float, whole_word: bool
) -> tuple[Array, Array]:
    """Shuffles each row's words, and cuts that queue at the word end nearest to the rate."""
    rows, length = batch.ids.shape
    slots = min(math.ceil(rate * length) + _WORD_SLACK * whole_word, length - 1)
    special = jnp.isin(batch.ids, np.array(tokenizer.special_ids))
    eligible = batch.real & ~special

    words = jnp.broadcast_to(jnp.arange(length), (rows, length))  # a word is its first position
    if whole_word:
        begins = jnp.asarray(tokenizer.word_starts)[batch.ids] | jnp.roll(special, 1, axis=1)
        words = jax.lax.cummax(jnp.where(begins | ~eligible, words, 0), axis=1)
    priority = take_positions(keys.fold(0).uniform((rows, length)), words)
    queue = jnp.argsort(jnp.where(eligible, priority, 1), stable=True)[:, : slots + 1]

    available = eligible.sum(1, keepdims=True)
    wanted = rate * available + keys.fold(1).uniform((rows, 1)) - 0.5  # rounds without bias
    counts = jnp.arange(1, slots + 1)
    splits_word = jnp.diff(take_positions(words, queue)) == 0
    count = counts[jnp.argmin(jnp.abs(counts - wanted) + length * splits_word, axis=1)]
    return queue[:, :slots], counts <= jnp.minimum(count[:, None], available)
