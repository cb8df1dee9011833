"""Packed rows as sharded TFRecords beside a manifest. docs/pretraining.md gives the format."""

import io
import time
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from bert_jax.batch import Batch
from bert_jax.errors import UserError
from bert_jax.readers.files import whole_source
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Audit, Chunk, Dataset, Shards, named_arrays, rows_from
from bert_jax.rows.tfrecord import write_examples
from bert_jax.rows.workers import skip
from bert_jax.system.console import say
from bert_jax.system.storage import (
    file_sizes,
    on_disk,
    read_json,
    remove_folder,
    require_version,
    to_json,
)
from bert_jax.system.tensorflow import tensorflow
from bert_jax.system.writing import whole_file, whole_folder, write_json, write_text
from bert_jax.text.importers import load_tokenizer
from bert_jax.text.tokenizer import Tokenizer

FORMAT_VERSION = 1
NOTE_SECONDS = 5  # how much work a stopped `prepare` can lose
MANIFEST = "manifest.json"


def is_records(source: str | Path) -> bool:
    folder = whole_source(source)
    return (folder / MANIFEST).is_file() and (folder / "tokenizer").is_dir()


def write_records(
    folder: Path,
    splits: Mapping[str, Iterable[Chunk]],
    tokenizer: Tokenizer,
    details: dict[str, Any],
    keys: dict[str, Any] | None = None,
    input_hashes: dict[str, str] | None = None,
) -> None:
    """A stopped attempt with the same config `keys` and input files goes on by chunk."""
    header = {
        "format_version": FORMAT_VERSION,
        "vocabulary_hash": tokenizer.fingerprint,
        "details": details,
        "keys": keys,
    }
    identity = to_json(header | {"inputs": input_hashes})
    with whole_folder(folder, resumable=True) as draft:
        marker = draft / "unfinished"
        if not (marker.exists() and marker.read_bytes() == identity.encode()):
            remove_folder(draft)
            write_text(marker, identity)
        remove_folder(draft / "tokenizer")
        with whole_folder(draft / "tokenizer") as local:
            tokenizer.save(local)
        written = {name: _write_split(draft, name, splits[name], tokenizer) for name in splits}
        write_json(draft / MANIFEST, header | {"splits": written})
        for path in [*draft.glob(".*.partial"), *sorted(draft.glob("unfinished*"))]:
            path.unlink()


def open_records(folder: Path) -> Dataset:
    manifest = read_json(folder / MANIFEST)
    require_version(manifest["format_version"], FORMAT_VERSION, folder)
    tokenizer = load_tokenizer(folder / "tokenizer")
    if tokenizer.fingerprint != manifest["vocabulary_hash"]:
        raise _damaged(folder / "tokenizer", "is not the tokenizer that made the records")
    splits = {name: _open_split(folder, name, split) for name, split in manifest["splits"].items()}
    return Dataset(tokenizer, manifest["details"], splits)


def recorded_keys(folder: Path) -> dict[str, Any] | None:
    """The config keys that made the records, unless they are too old to say."""
    return read_json(folder / MANIFEST).get("keys")


def _write_split(
    folder: Path, name: str, chunks: Iterable[Chunk], tokenizer: Tokenizer
) -> dict[str, Any]:
    progress = folder / f"unfinished-{name}.json"
    state: dict[str, Any] = {"chunks": 0, "inputs": [], "audit": [{}, 0, 0]}
    state["split"] = {"row_length": 0, "features": {}, "shards": []}
    if progress.exists():
        state = read_json(progress)
        say(f"Resuming the {name} records after chunk {state['chunks']:,}.")
    (counts, *arrays), split, noted = state["audit"], state["split"], time.monotonic()
    audit = Audit(tokenizer, counts, *(np.array(values) if values else 0 for values in arrays))
    for chunk in skip(chunks, state["chunks"]):
        audit.add(chunk)
        if chunk.rows.rows:
            _add_shard(
                folder / f"{name}-{len(split['shards']):05d}.tfrecord", chunk.rows, split, tokenizer
            )
        state["chunks"] += 1
        state["inputs"] += (item._replace(where="") for item in chunk.inputs)
        if time.monotonic() >= noted + NOTE_SECONDS:
            state["audit"] = audit.counts, audit.token_counts.tolist(), audit.length_counts.tolist()
            write_text(progress, to_json(state))
            noted = time.monotonic()
    if state["inputs"]:
        write_text(folder / f"{name}-inputs.json", to_json(state["inputs"]))
    with whole_file(folder / f"{name}-token-counts.npy") as draft, draft.open("wb") as file:
        np.save(file, audit.token_counts)
    return {"audit": audit.summary()} | split


def _add_shard(path: Path, rows: Batch, split: dict[str, Any], tokenizer: Tokenizer) -> None:
    narrow = rows.ids.astype(np.uint16 if tokenizer.vocab_size <= 2**16 else np.int32)
    arrays = named_arrays(rows._replace(ids=narrow))
    with whole_file(path) as draft:
        write_examples(draft, arrays)
        facts = {"file": path.name, "bytes": draft.stat().st_size, "crc32c": _checksum(draft)}
    split["row_length"] = rows.ids.shape[1]
    split["features"] = {
        key: {"dtype": x.dtype.str, "shape": x.shape[2:]} for key, x in arrays.items()
    }
    split["shards"].append(facts | {"rows": rows.rows, "slots": rows.lengths.shape[1]})


def _checksum(path: Path) -> int:
    return google_crc32c.value(path.read_bytes())


def _open_split(folder: Path, name: str, split: dict[str, Any]) -> Shards:
    shards = split["shards"]
    sizes = file_sizes(folder)
    for shard in shards:
        if sizes.get(shard["file"]) != shard["bytes"]:
            raise _damaged(folder / shard["file"], "is missing or cut off")
    path = folder / f"{name}-token-counts.npy"
    try:
        token_counts = np.load(io.BytesIO(path.read_bytes()))
    except (EOFError, FileNotFoundError, ValueError):
        raise _damaged(path, "is missing or cut off") from None
    if token_counts.sum() != split["audit"].get("tokens", 0):
        raise _damaged(path, "is damaged")
    return Shards(
        [shard["rows"] for shard in shards],
        split["row_length"],
        max((shard["slots"] for shard in shards), default=0),
        split["audit"],
        token_counts,
        partial(_read_shard, folder, split),
        [Input(*item) for path in folder.glob(f"{name}-inputs.json") for item in read_json(path)],
    )


def _read_shard(folder: Path, split: dict[str, Any], number: int) -> Batch:
    tf = tensorflow()
    shard, features = split["shards"][number], split["features"]
    path = folder / shard["file"]
    try:
        with on_disk(path) as local:
            if "crc32c" in shard and shard["crc32c"] != _checksum(local):
                raise _damaged(path, "is damaged")
            records = tf.data.TFRecordDataset(str(local)).batch(shard["rows"]).get_single_element()
        spec = dict.fromkeys(features, tf.io.FixedLenFeature([], tf.string))
        parsed = tf.io.parse_example(records, spec)
    except tf.errors.OpError:
        raise _damaged(path, "is damaged") from None

    arrays = {
        name: tf.io.decode_raw(parsed[name], tf.uint8)
        .numpy()
        .view(feature["dtype"])
        .reshape(shard["rows"], -1, *feature["shape"])
        for name, feature in features.items()
    }
    return rows_from(arrays)


def _damaged(path: Path, fault: str) -> UserError:
    return UserError(f"{path} {fault}. Remove {path.parent} and prepare the records again.")
