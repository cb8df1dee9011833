"""Writing files and folders whole or not at all, and reading them back: on disk or in a bucket.

A `gs://` path is a `UPath`, which acts as a `Path`. What a bucket cannot do is made up for here.
"""

import functools
import glob
import json
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from bert_jax.errors import UserError, reason

_SCHEME = "gs://"
# A reader knows a folder by these files. They reach a bucket last, in this order, and leave first.
_MARKERS = ("tokenizer.json", "spiece.model", "vocab.txt", "config.json", "manifest.json")


def in_bucket(path: str | Path) -> bool:
    return str(path).startswith(_SCHEME)


def as_path(source: str | Path) -> Path:
    if not in_bucket(source):
        return Path(source)
    from upath import UPath

    _client(source)
    return cast(Path, UPath(str(source).rstrip("/")))


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it takes a name that is too long for the disk."""
    return path.exists() if in_bucket(path) else os.path.exists(path)  # noqa: PTH110


def matching(pattern: Path) -> list[Path]:
    if in_bucket(pattern):
        return sorted(as_path(_SCHEME + name) for name in _client(pattern).glob(str(pattern)))
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def file_sizes(folder: Path) -> dict[str, int]:
    """Of every file below `folder`, by relative name. A bucket tells them in one listing."""
    if in_bucket(folder):
        prefix = str(folder).removeprefix(_SCHEME).rstrip("/") + "/"
        found = _client(folder).find(prefix, detail=True)
        return {key.removeprefix(prefix): found[key]["size"] for key in found if key[-1] != "/"}
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def remove_folder(folder: Path) -> None:
    with suppress(FileNotFoundError):
        if in_bucket(folder):
            _client(folder).rm(str(folder), recursive=True)
        else:
            shutil.rmtree(folder)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def require_absent(path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} already exists. Choose another name, or remove it.")


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists and is not empty. Choose another, or remove it.")


def require_version(found: int, supported: int, where: Path) -> None:
    if found > supported:
        raise UserError(
            f"{where} has format version {found}, and this bert-jax reads up to {supported}. "
            "Upgrade bert-jax."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other runs out of a folder on disk. A bucket has no locks."""
    import filelock

    with ExitStack() as held:
        if not in_bucket(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(folder / ".lock").acquire(blocking=False))
            except filelock.Timeout:
                raise UserError(f"Another run is using {folder}. Stop it, or wait.") from None
        yield


@contextmanager
def on_disk(path: Path, *siblings: Path) -> Iterator[Path]:
    """The file itself, or a passing copy beside its `siblings`, for libraries that need one."""
    if not in_bucket(path):
        yield path
        return
    with TemporaryDirectory() as folder:
        for file in (path, *siblings):
            _client(file).get_file(str(file), f"{folder}/{file.name}")
        yield Path(folder, path.name)


class Mirror(ExitStack):
    """A `local` folder for files that grow. A bucket cannot append, so they are sent whole."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.local = self._folder = folder
        if in_bucket(folder):
            self.local = Path(self.enter_context(TemporaryDirectory()))
            self.callback(self.send)

    def send(self) -> None:
        if in_bucket(self._folder):
            for name in file_sizes(self.local):
                with _writing(target := self._folder / name) as client:
                    client.pipe_file(str(target), (self.local / name).read_bytes())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` only once the block has finished."""
    if in_bucket(path):
        with TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            _send(draft, path)
        return
    draft = _beside(path, "partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(folder: Path, resumable: bool = False) -> Iterator[Path]:
    """A folder to fill, which takes the place of `folder` only once the block has finished.

    A resumable one lies beside `folder`, and starts with what an unfinished attempt left in it.
    Any other is local.
    """
    if in_bucket(folder) and resumable:
        yield (draft := _beside(folder, "partial"))
        _publish(draft, folder)
        remove_folder(draft)
    elif in_bucket(folder):
        with TemporaryDirectory() as name:
            yield Path(name)
            _publish(Path(name), folder)
    else:
        yield from _renamed_into_place(folder, resumable)


def _renamed_into_place(folder: Path, resumable: bool) -> Iterator[Path]:
    folder = folder.resolve()
    draft, old = _beside(folder, "partial"), _beside(folder, "replaced")
    if not resumable:
        shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        if folder.exists():
            shutil.rmtree(old, ignore_errors=True)
            folder.rename(old)
        draft.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        if not resumable:
            shutil.rmtree(draft, ignore_errors=True)


def _beside(path: Path, purpose: str) -> Path:
    if not path.name:
        raise UserError(f"{path} has no name. Choose a place inside it.")
    return path.with_name(f".{path.name}.{purpose}")


def _publish(draft: Path, folder: Path) -> None:
    """A bucket cannot rename a folder, so the files go one by one."""
    names = file_sizes(draft)
    with _writing(folder):
        for marker in reversed(_MARKERS):
            (folder / marker).unlink(missing_ok=True)
        for stale in {*file_sizes(folder)} - {*names}:
            (folder / stale).unlink()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: _send(draft / name, folder / name), {*names} - {*_MARKERS}))
    for marker in filter(names.__contains__, _MARKERS):
        _send(draft / marker, folder / marker)


def _send(source: Path, target: Path) -> None:
    with _writing(target) as client:
        (client.cp_file if in_bucket(source) else client.put_file)(str(source), str(target))


@contextmanager
def _writing(path: Path) -> Iterator[Any]:
    with _explaining(f"write {path}"):
        yield _client(path)


def _client(path: str | Path) -> Any:
    return _connect(str(path).removeprefix(_SCHEME).partition("/")[0])


@functools.cache
def _connect(bucket: str) -> Any:
    import fsspec
    from etils.epath import gpath

    # Orbax's paths would go through TensorFlow wherever that is installed, and remember so.
    os.environ["EPATH_USE_TF"] = "0"
    gpath._is_tf_installed.cache_clear()
    # A remembered listing would hide what other hosts and TensorStore have written since.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    with _explaining(f"open {_SCHEME}{bucket}"):
        client = fsspec.filesystem("gs")
        client.ls(bucket, max_results=1)
    return client


@contextmanager
def _explaining(action: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"Cannot {action}: there is no such bucket. Check its name.") from None
    except Exception as error:  # The clients' errors share no base.
        raise UserError(
            f"Cannot {action} ({reason(error)}). Check the network and your access; "
            "for credentials, run `gcloud auth application-default login`."
        ) from error
