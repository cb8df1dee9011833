"""A folder per class with a document in each file, as the IMDB reviews come."""

from collections.abc import Iterator
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.readers.files import encoding_of, read_lines, shared_depth
from bert_jax.readers.inputs import Input
from bert_jax.readers.tables.formats import PLAIN, Format, Hints
from bert_jax.readers.tables.opening import open_table
from bert_jax.readers.tables.reading import Reading, Request
from bert_jax.readers.unicode import from_system

_COLUMNS = {"text": "file", "label": "folder"}
_UNLABELLED = "unsup"
_VOTERS = 9


def are_documents(files: list[Path], request: Request) -> bool:
    """Whether each file is one input. A model trained on such files takes a flat folder too."""
    nested = [path for path, folder in _with_folders(files) if folder]
    was_trained_so = _COLUMNS.items() <= request.trained.items()
    if not nested and len(files) > 1 and not request.target and was_trained_so:
        nested = files
    # A stray tab can make one document look like a table, so several vote.
    voters = nested[:: max(1, len(nested) // _VOTERS)]
    count = sum(_is_table(path, request) for path in voters)
    return count < len(voters) / 2 and "text_pair" not in request.trained


def _is_table(path: Path, request: Request) -> bool:
    try:
        table = open_table(path, Hints(request.data, request.trained, is_corpus=True))
    except UserError:  # If it is no close call, it is raised again when the file is read.
        return path.suffix.lower() not in (".txt", "")
    return table.has_header or (table.format.kind != PLAIN and len(table.sample) > 1)


def read_documents(files: list[Path], request: Request) -> Reading:
    if unknown := set(request.keep) - set(_COLUMNS.values()):
        raise UserError(f"Documents in folders have no '{min(unknown)}'. Keep file or folder.")
    documents = _with_folders(files)
    has_folders = any(folder for _, folder in documents)

    def inputs() -> Iterator[Input]:
        for path, folder in documents:
            if has_folders and folder in ("", _UNLABELLED):
                reason = f"files in {folder}/" if folder else "files outside a class"
                request.left_out.add(reason, path.name)
                continue
            cells = {"file": str(path), "folder": folder}
            encoding = request.data.encoding or encoding_of(path, request.trained.get("encoding"))
            yield Input(
                "\n".join(read_lines(path, encoding)).strip(),
                label=(folder,) if request.target else None,
                where=f"{path}, line 1",
                kept=tuple(cells[name] for name in request.keep),
            )

    columns = _COLUMNS if request.target else {"text": _COLUMNS["text"]}
    format = Format(
        "a folder per class" if has_folders else "documents", request.data.encoding or ""
    )
    return Reading(format, dict(columns), inputs)


def _with_folders(files: list[Path]) -> list[tuple[Path, str]]:
    """Each file, and its folder just below the one that all share; "" if it lies loose there."""
    parents = {path.parent: path.parent.absolute() for path in files}
    depth = shared_depth(parents.values())
    folders = {parent: "".join(full.parts[depth : depth + 1]) for parent, full in parents.items()}
    return [(path, from_system(folders[path.parent]).strip()) for path in files]
