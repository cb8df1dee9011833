"""Writing files and folders whole or not at all, and reading them back."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bert_jax.errors import UserError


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
def whole_file(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once the block has finished."""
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

    A resumable one starts with what an unfinished attempt left in it.
    """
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
    return path.with_name(f".{path.name}.{purpose}")
