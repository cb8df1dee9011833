"""Texts and pairs as examples that fit a length."""

from collections.abc import Sequence

import numpy as np

from bert_jax.batch import Examples
from bert_jax.config import Keep
from bert_jax.readers.inputs import Input
from bert_jax.rows.packing import frame, ranges
from bert_jax.text.tokenizer import Tokenizer

_HEAD_SHARE = {"head": 1, "both": 0.25, "tail": 0}  # An ending tends to hold the verdict.
_MOST_PER_TOKEN = 200  # characters, on average over a text


def encode_inputs(
    inputs: Sequence[Input],
    tokenizer: Tokenizer,
    max_length: int,
    keep: Keep = "head",
    prompt: str = "",
) -> tuple[Examples, np.ndarray]:
    """The examples, and whether each was cut. A pair loses from its longer text first."""
    paired = np.array([item.pair is not None for item in inputs], bool)
    texts = [text for item in inputs for text in (prompt + item.text, item.pair or "")]
    end = max(100_000, _MOST_PER_TOKEN * max_length)  # No token between such ends could be kept.
    ids, lengths = tokenizer.encode_ids(
        [text if len(text) <= 2 * end else f"{text[:end]} {text[-end:]}" for text in texts]
    )
    shortened = (np.array(list(map(len, texts))) > 2 * end).reshape(-1, 2).any(1)
    first, second = lengths.reshape(-1, 2).T
    room = max_length - 2 - paired
    half = (room + (first > second)) // 2
    first_kept = np.minimum(first, np.maximum(half, room - second))
    kept = np.stack([first_kept, np.minimum(second, room - first_kept)], axis=1).ravel()

    heads, stops = (kept * _HEAD_SHARE[keep]).astype(int), lengths.cumsum()
    starts = np.stack([stops - lengths, stops - (kept - heads)], axis=1)
    ids = ids[ranges(starts.ravel(), np.stack([heads, kept - heads], axis=1).ravel())]
    spans = np.stack([kept.cumsum() - kept, kept.cumsum()], axis=1)
    examples = frame(ids, spans[::2], np.where(paired[:, None], spans[1::2], -1), tokenizer)
    return examples, (first + second > room) | shortened
