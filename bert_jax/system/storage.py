"""Finding and reading files, on disk or in a bucket.

A `gs://` path is a `UPath`, which acts as a `Path`.
"""

import glob
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from bert_jax.errors import UserError
from bert_jax.system import bucket
from bert_jax.system.bucket import in_bucket


def as_path(source: str | Path) -> Path:
    if not in_bucket(source):
        return Path(source)
    from upath import UPath

    bucket.client(source)
    return cast(Path, UPath(str(source).rstrip("/")))


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it takes a name that is too long for the disk."""
    return path.exists() if in_bucket(path) else os.path.exists(path)  # noqa: PTH110


def matching(pattern: Path) -> list[Path]:
    if in_bucket(pattern):
        return sorted(
            as_path(bucket.SCHEME + name) for name in bucket.client(pattern).glob(str(pattern))
        )
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def file_sizes(folder: Path) -> dict[str, int]:
    """Of every file below `folder`, by relative name."""
    if in_bucket(folder):
        return bucket.file_sizes(folder)
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def remove_folder(folder: Path) -> None:
    with suppress(FileNotFoundError):
        if in_bucket(folder):
            bucket.client(folder).rm(str(folder), recursive=True)
        else:
            shutil.rmtree(folder)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def require_version(found: int, supported: int, where: Path) -> None:
    if found > supported:
        raise UserError(
            f"{where} has format version {found}, and this bert-jax reads up to {supported}. "
            "Upgrade bert-jax."
        )


@contextmanager
def on_disk(path: Path, *siblings: Path) -> Iterator[Path]:
    """The file itself, or a passing copy beside its `siblings`, for libraries that need one."""
    if not in_bucket(path):
        yield path
        return
    with TemporaryDirectory() as folder:
        for file in (path, *siblings):
            bucket.client(file).get_file(str(file), f"{folder}/{file.name}")
        yield Path(folder, path.name)
