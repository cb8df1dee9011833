"""A stream of documents from plain text files and from the text column of tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.files import head, read_lines
from bert_jax.readers.layouts import LAYOUTS, find_layout, split_documents
from bert_jax.readers.left_out import LeftOut
from bert_jax.readers.splits import data_files
from bert_jax.readers.tables.formats import PLAIN, Hints
from bert_jax.readers.tables.opening import open_table
from bert_jax.readers.tables.roles import known_roles, prose_columns, text_column
from bert_jax.readers.tables.table import Table
from bert_jax.readers.tables.tfds import tfds_table
from bert_jax.system.console import say_left_out

FILES_INSPECTED = 20
LAYOUT_LINES = 10_000


class _Opened(NamedTuple):
    description: str
    saved: dict[str, str]
    documents: Callable[[], Iterator[str]]


class Corpus:
    """Each file is judged by itself, so tables and any layouts can be mixed."""

    def __init__(self, files: Sequence[Path | str], hints: Hints) -> None:
        """A string names a TensorFlow data set."""
        self.files, self._hints = files, hints
        self.left_out = LeftOut(names_files=len(files) > 1)  # in the latest pass
        self._heads = [self._open(path) for path in files[:FILES_INSPECTED]]
        self.columns = self._heads[0].saved  # for a model to remember
        self._has_told = False

    def describe(self) -> str:
        forms = dict.fromkeys(opened.description for opened in self._heads[:FILES_INSPECTED])
        return f"{self._name if self.files[1:] else '1 file'}, {' and '.join(forms)}"

    def documents(self) -> Iterator[str]:
        self.left_out.clear()
        for number, path in enumerate(self.files):
            if number == len(self._heads):
                self._heads.append(self._open(path))
            yield from self._heads[number].documents()
        if not self._has_told:
            say_left_out(self._name, self.left_out.named())
            self._has_told = True

    @property
    def _name(self) -> str:
        return f"{len(self.files):,} files" if self.files[1:] else str(self.files[0])

    def _open(self, path: Path | str) -> _Opened:
        data = self._hints.data
        table = tfds_table(path) if isinstance(path, str) else open_table(path, self._hints)
        format = table.format
        if isinstance(path, Path) and format.kind == PLAIN and not table.has_header:
            lines = partial(read_lines, path, format.encoding)
            layout = data.layout or find_layout(head(lines(), LAYOUT_LINES))
            description = f"{format} (layout '{layout}')"
            return _Opened(description, format.saved(), lambda: split_documents(lines(), layout))
        if not table.sample:
            return _Opened("an empty table", {}, lambda: iter(()))
        column = self._column(table)
        name = table.columns[column]
        # The decision is kept for each pass, and its sample would add up over many files.
        documents = partial(self._cells, replace(table, sample=[]), column)
        return _Opened(f"{format} (column '{name}')", {"text": name} | format.saved(), documents)

    def _column(self, table: Table) -> int:
        known = known_roles(table, self._hints, prose_columns(table)).get("text")
        return known[0] if known else text_column(table, self._hints, [])

    def _cells(self, table: Table, column: int) -> Iterator[str]:
        for number, cells in table.rows(self.left_out, [column]):
            if not cells[column]:
                self.left_out.add("rows without text", table.path, number)
            yield from split_documents(cells[column].splitlines(), "file")


def open_corpus(source: str, **data: Any) -> Corpus:
    """Takes the `data.*` keys that say how to read it."""
    return corpus_of(source, DataSettings(**data))


def corpus_of(
    source: str,
    data: DataSettings,
    trained: Mapping[str, str] | None = None,
) -> Corpus:
    """Finds the files and checks the heads of the first few, so that mistakes show at once.

    `trained` is the `columns` of a model's training corpus.
    """
    if data.layout and data.layout not in LAYOUTS:
        raise UserError(f"Unknown layout '{data.layout}'. Choose one of: {', '.join(LAYOUTS)}.")
    corpus = Corpus(
        data_files(source, data) or [source], Hints(data, trained or {}, is_corpus=True)
    )
    if next(corpus.documents(), None) is None:
        raise UserError(f"There is no text in '{source}'. Name files that hold some.")
    return corpus
