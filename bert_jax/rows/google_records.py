"""Records from Google's `create_pretraining_data.py`, with their masks, packed without padding."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bert_jax.batch import Examples
from bert_jax.errors import UserError
from bert_jax.rows.packing import pack
from bert_jax.rows.shards import Chunk
from bert_jax.system.storage import on_disk
from bert_jax.system.tensorflow import tensorflow
from bert_jax.text.tokenizer import Tokenizer

_RECORDS_PER_CHUNK = 4096
_INTEGERS = (
    *("input_ids", "input_mask", "segment_ids"),
    *("masked_lm_positions", "masked_lm_ids", "next_sentence_labels"),
)


def is_google_records(path: Path) -> bool:
    """A record starts with its length in eight bytes, and spells out its features' names."""
    with path.open("rb") as file:
        head = file.read(2**16)
    return head[4:8] == bytes(4) and b"masked_lm_positions" in head


def example_length(path: Path) -> int:
    return next(_parse(path))["input_ids"].shape[1]


def read_google_records(
    files: list[Path], tokenizer: Tokenizer, row_length: int, limit: int | None = None
) -> Iterator[Chunk]:
    """`limit` takes the first records: Google's script has already shuffled them."""
    for path in files:
        for features in _parse(path):
            features = {name: values[:limit] for name, values in features.items()}
            examples = _examples(path, features, tokenizer)
            if examples.lengths.max() > row_length:
                raise UserError(
                    f"{path} holds examples of {examples.lengths.max()} tokens, and at most "
                    f"{row_length} fit here. Use records of one length that the model can read."
                )
            rows = pack(examples, row_length)
            masked = (rows.real & (rows.token_labels["target"] >= 0)).sum(1)
            yield Chunk(rows, {"paired": len(examples.lengths), "most_masked": masked.max()})
            if limit and not (limit := limit - len(examples.lengths)):
                return


def _parse(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """Each feature is as long as the file has it."""
    tf = tensorflow()
    types = dict.fromkeys(_INTEGERS, tf.int64) | {"masked_lm_weights": tf.float32}
    spec = {name: tf.io.FixedLenSequenceFeature([], types[name], True) for name in types}
    try:
        with on_disk(path) as local:
            for records in tf.data.TFRecordDataset(str(local)).batch(_RECORDS_PER_CHUNK):
                features = {key: x.numpy() for key, x in tf.io.parse_example(records, spec).items()}
                if missing := ", ".join(key for key, x in features.items() if not x.size):
                    raise UserError(
                        f"{path} lacks {missing}. Make it with create_pretraining_data.py."
                    )
                yield features
    except tf.errors.OpError:
        raise UserError(
            f"{path} is cut off, damaged or not a TFRecord file. Copy it again, or leave it out."
        ) from None


def _examples(path: Path, features: dict[str, Any], tokenizer: Tokenizer) -> Examples:
    ids, real = features["input_ids"], features["input_mask"] > 0
    lengths = real.sum(1)
    rows, slots = np.nonzero(features["masked_lm_weights"])
    places = rows, features["masked_lm_positions"][rows, slots]
    targets = np.full(ids.shape, -1, np.int32)
    targets[places] = features["masked_lm_ids"][rows, slots]

    if not len(rows):
        raise UserError(f"{path} has no masked tokens to learn from. Make it again with some.")
    faults = {
        f"it has ids beyond the {tokenizer.vocab_size:,} pieces": max(ids.max(), targets.max())
        >= tokenizer.vocab_size,
        "its [CLS] has another id": (ids[:, 0] != tokenizer.cls_id).any(),
        "its [SEP] has another id": (
            ids[np.arange(len(ids)), lengths - 1] != tokenizer.sep_id
        ).any(),
        "its [MASK] has another id": len(rows) > 20 and tokenizer.mask_id not in ids[places],
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise UserError(
            f"{path} was made with another vocabulary: {fault}. "
            "Give the vocab.txt that made it as the tokenizer."
        )
    first_lengths = (real & (features["segment_ids"] == 0)).sum(1)
    labels = {"next_sentence": features["next_sentence_labels"][:, 0].astype(np.int8)}
    return Examples(
        ids[real].astype(np.int32), lengths, first_lengths, {"target": targets[real]}, labels
    )
