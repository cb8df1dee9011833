"""Writing files and folders whole or not at all, and reading them back: on disk or in a bucket.

A `gs://` path is a `UPath`, which acts as a `Path`.
"""

import glob
import json
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from bert_jax import bucket
from bert_jax.bucket import in_bucket
from bert_jax.console import say
from bert_jax.errors import UserError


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
def locked(folder: Path, lock: Path | None = None) -> Iterator[None]:
    """Keeps other runs out of a folder on disk. A bucket has no locks."""
    import filelock

    lock = lock or folder / ".lock"
    with ExitStack() as held:
        if not in_bucket(folder):
            lock.parent.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(lock).acquire(blocking=False))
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
            bucket.client(file).get_file(str(file), f"{folder}/{file.name}")
        yield Path(folder, path.name)


class Mirror(ExitStack):
    """A `local` folder for files that grow. A bucket cannot append, so they are sent whole.

    A failure is only reported: the next sending makes up for it.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.local = self._folder = folder
        self._sending: Future[None] | None = None
        self._failing_since: float | None = None
        if in_bucket(folder):
            self.local = Path(self.enter_context(TemporaryDirectory()))
            self._thread = self.enter_context(ThreadPoolExecutor(1))
            self.callback(self.send)

    def send_in_background(self) -> None:
        if in_bucket(self._folder) and (self._sending is None or self._sending.done()):
            self._sending = self._thread.submit(self._upload, time.monotonic())

    def send(self) -> None:
        """Waits for the files to arrive, through the first minutes of an outage."""
        if in_bucket(self._folder):
            deadline = (self._failing_since or time.monotonic()) + bucket.PATIENCE_SECONDS
            self._thread.submit(self._upload, deadline).result()

    def _upload(self, deadline: float) -> None:
        started = time.monotonic()
        try:
            for name in file_sizes(self.local):
                content, target = (self.local / name).read_bytes(), self._folder / name
                bucket.send_bytes(content, target, deadline - time.monotonic())
        except UserError as error:
            if self._failing_since is None:
                self._failing_since = started
                say(f"The bucket lacks the latest metrics, and the run goes on. {error}")
        else:
            if self._failing_since is not None:
                self._failing_since = None
                say("The bucket has all metrics again.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` only once the block has finished."""
    if in_bucket(path):
        with TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            bucket.send(draft, path)
        return
    draft = _beside(path, f"{os.getpid()}.partial")  # Two writers must not share one.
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
        bucket.publish(draft, {*file_sizes(draft)}, folder)
        remove_folder(draft)
    elif in_bucket(folder):
        with TemporaryDirectory() as name:
            yield Path(name)
            bucket.publish(Path(name), {*file_sizes(Path(name))}, folder)
    else:
        with locked(folder, lock := _beside(folder.resolve(), "lock")):
            try:
                yield from _renamed_into_place(folder.resolve(), resumable)
            finally:
                with suppress(OSError):  # Windows cannot remove a file that is held.
                    lock.unlink()


def _renamed_into_place(folder: Path, resumable: bool) -> Iterator[Path]:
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
