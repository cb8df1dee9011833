"""Beam search through the encoder, with its keys and values cached. One beam is greedy search.

Sources are read once, in their packed rows. Then groups of like length grow a token a step.

Dimensions: G examples in a group, B beams, T steps, L tokens in a row, N heads, D head size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.bert import Bert, run
from bert_jax.model.encoder import Tokens
from bert_jax.model.kernels.attention import Mask
from bert_jax.model.kernels.matmul import Precision, product

_TOKENS_PER_BEAM = 64  # A batch's size suits the device, so a group's follows from it.
_VOCABULARY_BLOCK = 128
_NEVER = -1e30
Cache = list[tuple[Array, Array]]  # each layer's keys and values, [G, N, L + T x B, D]
Score = Callable[[Array], Array]  # from states to logits, [G, B, blocks, block size]


class Beams(NamedTuple):
    ids: Array  # [G, B, T]
    parents: Array  # [G, B, T]: for each step, the beam whose cache entry is this one's
    totals: Array  # [G, B]: log-probabilities
    lengths: Array  # [G, B]
    ended: Array  # [G, B]


@dataclass(frozen=True)
class Search:
    beams: int
    steps: int
    end_id: int
    allowed: np.ndarray  # [vocabulary]: whether a token may be written

    def __call__(self, bert: Bert, batch: Batch, tokens: Tokens) -> dict[str, Array]:
        """For each example the best `ids`, filled up with `end_id`, and as `score` their mean
        log-probability. Only the first segment is read."""
        (states, sources), score = _read(bert, tokens), _scorer(bert, self.allowed)
        shape, lengths, starts = (
            batch.lengths.shape,
            batch.first_lengths.ravel(),
            batch.starts.ravel(),
        )
        size = max(1, min(batch.ids.size // (_TOKENS_PER_BEAM * self.beams), lengths.size))
        longest_first = jnp.pad(
            jnp.argsort(-lengths), (0, -lengths.size % size), constant_values=lengths.size
        )

        def add_group(number: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
            slots = longest_first.reshape(-1, size)[number]
            rows, start, length = (
                slots // shape[1],
                starts[slots],
                lengths.at[slots].get(fill_value=0, mode="fill"),
            )
            places = np.arange(batch.ids.shape[1]) - start[:, None]
            best = self._search(
                bert,
                score,
                states[rows, start + length - 1],
                jax.tree.map(lambda x: x[rows], sources),
                (places >= 0) & (places < length[:, None]),
            )
            return jax.tree.map(lambda x, new: x.at[slots].set(new, mode="drop"), found, best)

        nothing = jnp.zeros((lengths.size, self.steps), int), jnp.zeros(lengths.size)
        ids, scores = jax.lax.fori_loop(0, -(-(lengths > 0).sum() // size), add_group, nothing)
        return {"ids": ids.reshape(*shape, -1), "score": scores.reshape(shape)}

    def _search(
        self, bert: Bert, score: Score, last_states: Array, sources: Cache, in_source: Array
    ) -> tuple[Array, Array]:
        def advance(carry: tuple[Array, Beams, Cache]) -> tuple[Array, Beams, Cache]:
            step, beams, cache = carry
            attend, ids = _Cached(cache, in_source, beams.parents, step), beams.ids[..., step]
            newest = Tokens(ids, jnp.full_like(ids, step + 1), ids >= 0, Mask(ids, ids))
            states = _encode(bert, newest, attend)
            return step + 1, self._extend(score, beams, states, step + 1), attend.cache

        shape, room = (len(in_source), self.beams), (0, self.steps * self.beams)
        start = Beams(
            jnp.full((*shape, self.steps), self.end_id),
            jnp.zeros((*shape, self.steps), int),
            jnp.zeros(shape).at[:, 1:].set(_NEVER),  # They would all be the same.
            jnp.zeros(shape, int),
            jnp.broadcast_to(~in_source.any(1, keepdims=True), shape),
        )
        cache = jax.tree.map(lambda x: jnp.pad(x, [(0, 0), (0, 0), room, (0, 0)]), sources)
        _, beams, _ = jax.lax.while_loop(
            lambda carry: (carry[0] + 1 < self.steps) & ~carry[1].ended.all(),
            advance,
            (jnp.array(0), self._extend(score, start, last_states[:, None], 0), cache),
        )
        return beams.ids[:, 0], beams.totals[:, 0] / beams.lengths[:, 0].clip(1)

    def _extend(self, score: Score, beams: Beams, states: Array, step: Any) -> Beams:
        """Keeps the best by mean log-probability. A beam that has ended competes as it is."""
        gains, ids = _likeliest(score(states), self.beams)
        ended = beams.ended[..., None]
        gains = jnp.where(ended, jnp.where(np.arange(self.beams), _NEVER, 0), gains)
        totals, ids = beams.totals[..., None] + gains, jnp.where(ended, self.end_id, ids)
        lengths = beams.lengths + ~beams.ended

        means = totals / lengths.clip(1)[..., None]
        _, best = jax.lax.top_k(means.reshape(len(means), -1), self.beams)
        members, origin, choice = np.arange(len(means))[:, None], *divmod(best, self.beams)
        ids = ids[members, origin, choice]
        return Beams(
            beams.ids[members, origin].at[..., step].set(ids),
            beams.parents[members, origin].at[..., step].set(np.arange(self.beams)),
            totals[members, origin, choice],
            lengths[members, origin],
            ids == self.end_id,
        )


def _likeliest(blocks: Array, count: int) -> tuple[Array, Array]:
    """The top log-probabilities and their ids. They lie in the blocks with the top maxima, which
    are far quicker to find than `top_k` over the whole vocabulary."""
    maxima = blocks.max(-1)
    _, chosen = jax.lax.top_k(maxima, min(count, blocks.shape[2]))
    candidates = jnp.take_along_axis(blocks, chosen[..., None], 2).reshape(*blocks.shape[:2], -1)
    values, places = jax.lax.top_k(candidates, count)
    block, within = divmod(places, _VOCABULARY_BLOCK)
    peak = maxima.max(-1, keepdims=True)
    total = jnp.exp(blocks - peak[..., None]).sum((-2, -1))[..., None]
    ids = jnp.take_along_axis(chosen, block, -1) * _VOCABULARY_BLOCK + within
    return values - peak - jnp.log(total), ids


class _Cached:
    """The `Attend` of one step, called once a layer. Entries never move when beams do: each beam
    looks at those of its parents."""

    def __init__(self, cache: Cache, in_source: Array, parents: Array, step: Array) -> None:
        size, beams, steps = parents.shape
        own = (parents[..., None] == np.arange(beams)) & (np.arange(steps) <= step)[:, None]
        visible = [in_source[:, None].repeat(beams, 1), own.reshape(size, beams, -1)]
        self._visible = jnp.concatenate(visible, -1)[:, None]
        self._earlier, self._place = iter(cache), in_source.shape[1] + step * beams
        self.cache: Cache = []

    def __call__(self, query: Array, key: Array, value: Array, *_: Any) -> Array:
        keys, values = (
            jax.lax.dynamic_update_slice_in_dim(earlier, new.swapaxes(1, 2), self._place, 2)
            for earlier, new in zip(next(self._earlier), (key, value), strict=True)
        )
        self.cache.append((keys, values))
        precision = Precision(query.dtype)  # Casting the cache would cost more than it saves.
        scores = product(query.swapaxes(1, 2), keys, precision, True) * query.shape[-1] ** -0.5
        weights = jax.nn.softmax(jnp.where(self._visible, scores, _NEVER)).astype(query.dtype)
        return product(weights, values, precision, dtype=query.dtype).swapaxes(1, 2)


def _read(bert: Bert, tokens: Tokens) -> tuple[Array, Cache]:
    """The last states, and each layer's keys and values."""
    cache = []

    def noting(query: Array, key: Array, value: Array, *others: Any) -> Array:
        cache.append((key.swapaxes(1, 2), value.swapaxes(1, 2)))
        return bert.kernels.attend(query, key, value, *others)

    return _encode(bert, tokens, noting), cache


def _encode(bert: Bert, tokens: Tokens, attend: Callable[..., Array]) -> Array:
    other = Bert(bert.config, replace(bert.kernels.plain(), attend=attend), parent=None)
    return run(other, bert.params, lambda bound: bound.encoder(tokens)[-1])


def _scorer(bert: Bert, allowed: np.ndarray) -> Score:
    """The table is padded to whole blocks once, which spares each step a copy of its logits."""
    table, precision = bert.token_table, bert.kernels.precision
    spare = (0, -len(table) % _VOCABULARY_BLOCK)
    padded = jnp.pad(table.astype(precision.operands), [spare, (0, 0)])
    head = Bert(bert.config, bert.kernels, parent=None)

    def score(states: Array) -> Array:
        hidden, bias = run(
            head, bert.params, lambda bound: bound.masked_lm.transform(states, table)
        )
        bias = jnp.pad(jnp.where(allowed, bias, _NEVER), spare, constant_values=_NEVER)
        logits = product(hidden.astype(precision.operands), padded, precision, True) + bias
        return logits.reshape(*states.shape[:2], -1, _VOCABULARY_BLOCK)

    return score
