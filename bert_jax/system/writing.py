"""Writing files and folders whole or not at all, and never over what is the user's."""

import errno
import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bert_jax.errors import UserError
from bert_jax.system import bucket
from bert_jax.system.bucket import in_bucket
from bert_jax.system.console import say
from bert_jax.system.locks import locked
from bert_jax.system.storage import file_sizes, remove_folder, to_json


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def require_absent(path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} already exists. Choose another name, or remove it.")


def require_unused(folder: Path) -> None:
    if _is_used(folder):
        raise UserError(f"{folder} already exists and is not empty. Choose another, or remove it.")


@contextmanager
def whole_file(path: Path, replacing: bool = True) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` only once the block has finished.

    Unless `replacing`, a file that has appeared there meanwhile is kept.
    """
    with ExitStack() as cleanup:
        if in_bucket(path):
            draft = Path(cleanup.enter_context(TemporaryDirectory()), path.name)
        else:
            draft = _beside(path, f"{os.getpid()}.partial")  # Two writers must not share one.
            draft.parent.mkdir(parents=True, exist_ok=True)
            cleanup.callback(draft.unlink, missing_ok=True)
        yield draft
        if in_bucket(path):
            bucket.send(draft, target := path if replacing else free_name(path))
        else:
            _sync(draft)
            draft.replace(target := path if replacing else free_name(path))
            _sync(path.parent)
    _require_in_place(path, target)


@contextmanager
def whole_folder(
    folder: Path, resumable: bool = False, replaced: Path | None = None
) -> Iterator[Path]:
    """A folder to fill, which becomes `folder` only once the block has finished.

    A resumable one lies beside `folder`, and starts with what an unfinished attempt left in it.
    Any other is local. What `folder` holds by then is never deleted. Given `replaced`, the earlier
    version moves there, and only files that the new one lacks stay in `folder`.
    """
    with ExitStack() as cleanup:
        folder = folder if in_bucket(folder) else folder.resolve()
        if in_bucket(folder) and not resumable:
            draft = Path(cleanup.enter_context(TemporaryDirectory()))
        else:
            draft, lock = _beside(folder, "partial"), _beside(folder, "lock")
            cleanup.enter_context(locked(folder, lock))
            if not in_bucket(folder):
                cleanup.callback(_remove_lock, lock)
                if not resumable:
                    remove_folder(draft)
                    cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
                draft.mkdir(exist_ok=True)
        yield draft
        target = folder
        if not _is_used(folder):
            _move_folder(draft, folder)
        elif not replaced:
            _move_folder(draft, target := free_name(folder))
        elif not _holds_same(folder, draft):
            _replace_folder(folder, draft, free_name(replaced))
    _require_in_place(folder, target)


def free_name(path: Path) -> Path:
    """`path`, or else the first of `NAME-2.EXT`, `NAME-3.EXT` and so on that is not taken."""
    others = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in count(2))
    return next(name for name in chain([path], others) if not name.exists())


def sync_folder(folder: Path) -> None:
    """Returns once a power cut can take nothing in it."""
    for path in (*folder.rglob("*"), folder):
        _sync(path)


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # which a network share may say of a folder
            raise
    finally:
        os.close(descriptor)


def _move_folder(draft: Path, folder: Path) -> None:
    if in_bucket(folder):
        bucket.publish(draft, {*file_sizes(draft)}, folder)
        remove_folder(draft)
        return
    sync_folder(draft)
    with suppress(FileNotFoundError):
        folder.rmdir()
    draft.rename(folder)
    _sync(folder.parent)


def _replace_folder(folder: Path, draft: Path, replaced: Path) -> None:
    if in_bucket(folder):
        bucket.publish(folder, file_sizes(folder).keys() & file_sizes(draft).keys(), replaced)
        _move_folder(draft, folder)
    else:
        sync_folder(draft)  # A full disk must show while the earlier version is still in place.
        replaced.parent.mkdir(exist_ok=True)
        folder.rename(replaced)
        _move_folder(draft, folder)
        for path in list(replaced.iterdir()):
            if not (folder / path.name).exists():
                path.rename(folder / path.name)
    say(f"The earlier {folder.name}/ is kept as {replaced}")


def _is_used(folder: Path) -> bool:
    return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))


def _holds_same(folder: Path, draft: Path) -> bool:
    """As when a run was stopped just after it had saved."""
    names = file_sizes(draft)
    return (
        not in_bucket(folder)
        and names.items() <= file_sizes(folder).items()
        and all(filecmp.cmp(draft / name, folder / name, shallow=False) for name in names)
    )


def _require_in_place(asked: Path, written: Path) -> None:
    if written != asked:
        raise UserError(f"{asked} appeared meanwhile, and is kept. The result is in {written}.")


def _remove_lock(lock: Path) -> None:
    with suppress(OSError):  # Windows cannot remove a file that is held.
        lock.unlink()


def _beside(path: Path, purpose: str) -> Path:
    if not path.name:
        raise UserError(f"{path} has no name. Choose a place inside it.")
    return path.with_name(f".{path.name}.{purpose}")
