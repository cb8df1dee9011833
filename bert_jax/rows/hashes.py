"""Telling changed data from the same, while reading as little of it as possible."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bert_jax.config import DataSettings, Settings
from bert_jax.errors import UserError
from bert_jax.readers.files import expand, shared_depth, whole_source
from bert_jax.readers.tables.tfds import is_tfds
from bert_jax.readers.unicode import from_system
from bert_jax.rows.records import MANIFEST, is_records
from bert_jax.system.bucket import in_bucket, stored_checksum

Hashes = dict[str, dict[str, str]]  # by key: a hash of the `content`, and a `stamp` of its files

_END_BYTES = 2**20
_ONCE_READ_WHOLE = 2 * 10**9


def source_files(source: str) -> list[Path]:
    return [] if is_tfds(source) else expand(source)


def input_hashes(data: DataSettings, earlier: Hashes) -> Hashes:
    """Files that the system has not seen written since `earlier` are not read again."""
    hashes = {}
    for key, source in _sources(data).items():
        files = _deciding_files(source)
        stamp = _digest(f"{path} {_stamp(path)}" for path in files)
        if earlier.get(key, {}).get("stamp") == stamp:
            hashes[key] = earlier[key]
        else:  # A folder's name may be its files' label.
            parts = [*_folders(files), *map(_content, files)]
            hashes[key] = {"content": _digest(parts), "stamp": stamp}
    return hashes


def stamp_of_run(settings: Settings) -> str:
    """Changes with any key, and with any write to a file that a key names. It reads no file."""
    named = settings.init_from, settings.init_vectors, settings.tokenizer, settings.model_config
    parts = [repr(sorted(settings.flat().items()))]
    for source in filter(
        None, (*named, settings.data.label_names, *_sources(settings.data).values())
    ):
        with suppress(UserError):  # It names no file, as a model on the hub does not.
            parts += (f"{path} {_stamp(path)}" for path in _deciding_files(source))
    return _digest(parts)


def changed_since_partial_hashes(data: DataSettings, recorded: Mapping[str, Any]) -> list[str]:
    """For a workdir of format 2, which hashed each file's ends and, up to 2 GB, all between."""
    changed = []
    for key, source in _sources(data).items():
        sizes = {path: path.stat().st_size for path in source_files(source)}
        ends, middle = hashlib.sha256(), hashlib.sha256()
        is_small = sum(sizes.values()) <= _ONCE_READ_WHOLE
        for path, size in sizes.items():
            with path.open("rb") as file:
                ends.update(f"{size}".encode() + file.read(_END_BYTES))
                for left in range(size - 2 * _END_BYTES if is_small else 0, 0, -_END_BYTES):
                    middle.update(file.read(min(left, _END_BYTES)))
                file.seek(max(file.tell(), size - _END_BYTES))
                ends.update(file.read())
        found = {key: ends.hexdigest()[:16], f"{key}, between their ends": middle.hexdigest()[:16]}
        if any(recorded.get(name, value) != value for name, value in found.items()):
            changed.append(key)
    return changed


def _deciding_files(source: str) -> list[Path]:
    """A manifest holds the checksum of each shard."""
    return [whole_source(source) / MANIFEST] if is_records(source) else source_files(source)


def _sources(data: DataSettings) -> dict[str, str]:
    names = ("train", "eval", "test", "noisy")
    return {f"data.{name}": source for name in names if (source := getattr(data, name))}


def _stamp(path: Path) -> str:
    """A program can set a file's time of modification back, but not its time of change."""
    if in_bucket(path):
        return stored_checksum(path)
    found = path.stat()
    return f"{found.st_size} {found.st_ino} {found.st_mtime_ns} {found.st_ctime_ns}"


def _content(path: Path) -> str:
    if in_bucket(path):
        return stored_checksum(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _folders(files: list[Path]) -> list[str]:
    """Each file's folder, below the one that all share."""
    parents = [path.parent.absolute() for path in files]
    depth = shared_depth(parents)
    return [from_system("/".join(parent.parts[depth:])) for parent in parents]


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogateescape")).hexdigest()[:16]
