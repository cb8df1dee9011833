"""Overlapping windows over sequences that are laid end to end."""

from typing import NamedTuple

import numpy as np

from bert_jax.rows.packing import ranges


class Windows(NamedTuple):
    owners: np.ndarray  # the sequence of each window
    spans: np.ndarray  # [windows, 2]: (start, stop)
    cores: np.ndarray  # [windows, 2]: the tokens for which it has the most context


def windows(lengths: np.ndarray, room: np.ndarray | int, overlap: float) -> Windows:
    """Every sequence gets at least one. `overlap` is a share of the room; the cores tile."""
    room = np.broadcast_to(room, lengths.shape)
    shared = (room * overlap).astype(int)
    counts = 1 - (-np.maximum(lengths - room, 0) // (room - shared))
    owners, turn = np.repeat(np.arange(len(lengths)), counts), ranges(0 * counts, counts)
    ends = lengths.cumsum()[owners]
    starts = ends - lengths[owners] + turn * (room - shared)[owners]
    spans = np.stack([starts, np.minimum(starts + room[owners], ends)], axis=1)
    edges = np.append(starts + (turn > 0) * shared[owners] // 2, lengths.sum())
    return Windows(owners, spans, np.stack([edges[:-1], edges[1:]], axis=1))
