"""Examples, and the packed rows that carry them through every task.

Dimensions: R rows, L tokens in a row, E example slots in a row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy on the host, JAX inside a step.
Labels = dict[str, Array]


class Examples(NamedTuple):
    """Token sequences laid end to end, special tokens included."""

    ids: np.ndarray  # [tokens]
    lengths: np.ndarray  # [examples]
    first_lengths: np.ndarray  # [examples], how many tokens lie in segment 0
    token_labels: Labels  # each [tokens, ...]
    example_labels: Labels  # each [examples, ...]


class Outputs(NamedTuple):
    """What a model computes: [R, L, ...] and [R, E, ...] for a batch, end to end for examples."""

    per_token: Labels
    per_example: Labels


class Batch(NamedTuple):
    """Rows that each hold several examples. A row of zeros is empty, and counts for nothing."""

    ids: Array  # [R, L]
    lengths: Array  # [R, E], zero in unused slots
    first_lengths: Array  # [R, E]
    token_labels: Labels  # each [R, L, ...]
    example_labels: Labels  # each [R, E, ...]

    @property
    def rows(self) -> int:
        return self.ids.shape[0]

    @property
    def starts(self) -> Array:
        """[R, E]: where each example's [CLS] lies; zero in unused slots."""
        return (self.lengths.cumsum(1) - self.lengths) * (self.lengths > 0)

    @property
    def real(self) -> Array:
        """[R, L]: whether a token is not padding."""
        return np.arange(self.ids.shape[1]) < self.lengths.sum(1, keepdims=True)

    @property
    def membership(self) -> Array:
        """[R, E, L]: whether a token belongs to an example."""
        offsets = np.arange(self.ids.shape[1]) - self.starts[..., None]
        return (offsets >= 0) & (offsets < self.lengths[..., None])

    @property
    def sequence_ids(self) -> Array:
        """[R, L]: the number of a token's example in its row, from 1; 0 for padding."""
        return self.per_token(np.arange(1, self.lengths.shape[1] + 1))

    @property
    def positions(self) -> Array:
        """[R, L]: a token's place in its own example."""
        places = np.arange(self.ids.shape[1]) - self.per_token(self.starts)
        return places * self.real

    @property
    def type_ids(self) -> Array:
        """[R, L]: whether a token lies in the second segment."""
        return (self.positions >= self.per_token(self.first_lengths)) & self.real

    def per_token(self, values: Array) -> Array:
        """Spreads [R, E] values over the tokens of their examples."""
        return (self.membership * values[..., None]).sum(1)

    def take(self, rows: slice | np.ndarray) -> Batch:
        return map_arrays(lambda array: array[rows], self)

    def padded(self, rows: int, slots: int | None = None) -> Batch:
        """Appends empty rows, and unused example slots."""
        slots = slots or self.lengths.shape[1]
        return Batch(
            _grown(self.ids, rows),
            _grown(self.lengths, rows, slots),
            _grown(self.first_lengths, rows, slots),
            {name: _grown(array, rows) for name, array in self.token_labels.items()},
            {name: _grown(array, rows, slots) for name, array in self.example_labels.items()},
        )


def map_arrays(function: Callable[..., Array], *batches: Any) -> Any:
    """Like `jax.tree.map` over batches or examples, for workers that never import JAX."""
    fields = [
        {name: function(*(labels[name] for labels in field)) for name in field[0]}
        if isinstance(field[0], dict)
        else function(*field)
        for field in zip(*batches, strict=True)
    ]
    return type(batches[0])(*fields)


def concatenate(batches: Sequence[Batch]) -> Batch:
    slots = max(batch.lengths.shape[1] for batch in batches)
    alike = (batch.padded(batch.rows, slots) for batch in batches)
    return map_arrays(lambda *arrays: np.concatenate(arrays), *alike)


def _grown(array: np.ndarray, *sizes: int) -> np.ndarray:
    if array.shape[: len(sizes)] == sizes:
        return array
    grown = np.zeros(sizes + array.shape[len(sizes) :], array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown
