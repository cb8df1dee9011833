"""Telling changed data from the same."""

import hashlib
from pathlib import Path

from bert_jax.config import DataSettings
from bert_jax.data.files import expand
from bert_jax.data.tfds import is_tfds

WHOLE_BYTES = 2 * 10**9  # More would take too long to read at each start.
_END_BYTES = 2**20


def source_files(source: str) -> list[Path]:
    return [] if is_tfds(source) else expand(source)


def input_hashes(data: DataSettings) -> dict[str, str]:
    """For each source, of its files' sizes and ends; unless it is huge, also of all between."""
    hashes = {}
    for key in ("train", "eval", "test", "noisy"):
        if not (source := getattr(data, key)):
            continue
        sizes = {path: path.stat().st_size for path in source_files(source)}
        ends, middle = hashlib.sha256(), hashlib.sha256()
        is_small = sum(sizes.values()) <= WHOLE_BYTES
        for path, size in sizes.items():
            with path.open("rb") as file:
                ends.update(f"{size}".encode() + file.read(_END_BYTES))
                for left in range(size - 2 * _END_BYTES if is_small else 0, 0, -_END_BYTES):
                    middle.update(file.read(min(left, _END_BYTES)))
                file.seek(max(file.tell(), size - _END_BYTES))
                ends.update(file.read())
        hashes[f"data.{key}"] = ends.hexdigest()[:16]
        hashes[f"data.{key}, between their ends"] = middle.hexdigest()[:16]
    return hashes
