"""A folder per class with a document in each file, as the IMDB reviews come."""

import os
from collections.abc import Iterator
from pathlib import Path

from bert_jax.data.files import read_lines, whole_source
from bert_jax.data.inputs import Input
from bert_jax.data.reading import Reading, Request
from bert_jax.data.tables import open_table
from bert_jax.data.unicode import from_system
from bert_jax.errors import UserError
from bert_jax.storage import exists

_COLUMNS = {"text": "file", "label": "folder"}
_UNLABELLED = "unsup"
_VOTERS = 9


def refuse_mixed_splits(source: str) -> None:
    folder = whole_source(source).expanduser()
    if all(exists(path) and path.is_dir() for path in (folder / "train", folder / "test")):
        raise UserError(
            f"{folder} holds several splits. Name one: {folder / 'train'} or {folder / 'test'}."
        )


def are_documents(files: list[Path], request: Request) -> bool:
    """Whether each file is one input. A model trained on such files takes a flat folder too."""
    nested = [path for path, folder in _with_folders(files) if folder]
    if not nested and len(files) > 1 and not request.target and request.trained == _COLUMNS:
        nested = files
    # A stray tab can make one document look like a table, so several vote.
    voters = nested[:: max(1, len(nested) // _VOTERS)]
    tables = [open_table(path, request.data.separator) for path in voters]
    count = sum(bool(table and (table.has_header or len(table.sample) > 1)) for table in tables)
    return count < len(voters) / 2 and "text_pair" not in request.trained


def read_documents(files: list[Path], request: Request) -> Reading:
    if unknown := set(request.keep) - set(_COLUMNS.values()):
        raise UserError(f"Documents in folders have no '{min(unknown)}'. Keep file or folder.")
    documents = _with_folders(files)
    has_folders = any(folder for _, folder in documents)

    def inputs() -> Iterator[Input]:
        for path, folder in documents:
            if has_folders and folder in ("", _UNLABELLED):
                request.left_out[f"files in {folder}/" if folder else "files outside a class"] += 1
                continue
            cells = {"file": str(path), "folder": folder}
            yield Input(
                "\n".join(read_lines(path)).strip(),
                label=(folder,) if request.target else None,
                where=f"{path}, line 1",
                kept=tuple(cells[name] for name in request.keep),
            )

    columns = _COLUMNS if request.target else {"text": _COLUMNS["text"]}
    return Reading("a folder per class" if has_folders else "documents", dict(columns), inputs())


def _with_folders(files: list[Path]) -> list[tuple[Path, str]]:
    """Each file, and its folder just below the one that all share; "" if it lies loose there."""
    parents = {path.parent: path.parent.absolute().parts for path in files}
    depth = len(os.path.commonprefix(list(parents.values())))  # noqa: RUF071 (of whole parts)
    folders = {parent: "".join(parts[depth : depth + 1]) for parent, parts in parents.items()}
    return [(path, from_system(folders[path.parent]).strip()) for path in files]
