"""A stream of documents from plain text files and from the text column of tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bert_jax.config import DataSettings
from bert_jax.console import say_left_out
from bert_jax.data.files import expand, head, read_lines
from bert_jax.data.layouts import LAYOUTS, find_layout, split_documents
from bert_jax.data.tables import Table, open_table
from bert_jax.data.tfds import is_tfds, tfds_table
from bert_jax.errors import UserError

FILES_INSPECTED = 20
LAYOUT_LINES = 10_000


@dataclass
class Corpus:
    """Each file is judged by itself, so tables and any layouts can be mixed."""

    files: Sequence[Path | str]  # A string names a TensorFlow data set.
    text: str | None = None
    layout: str | None = None
    separator: str | None = None
    left_out: Counter[str] = field(default_factory=Counter)  # by reason, in the latest pass
    _has_told: bool = False

    def describe(self) -> str:
        forms = dict.fromkeys(self._open(path)[0] for path in self.files[:FILES_INSPECTED])
        count = len(self.files)
        return f"{count:,} file{'s' * (count != 1)}, {' and '.join(forms)}"

    def documents(self) -> Iterator[str]:
        self.left_out.clear()
        for path in self.files:
            yield from self._open(path)[1]
        if not self._has_told:
            count = len(self.files)
            say_left_out(self.files[0] if count == 1 else f"{count:,} files", self.left_out)
            self._has_told = True

    def _open(self, path: Path | str) -> tuple[str, Iterator[str]]:
        """What a file was found to be, and its documents, which are not read yet."""
        if isinstance(path, str):
            table = tfds_table(path)
        elif found := open_table(path, self.separator):
            table = found
        else:
            layout = self.layout or find_layout(head(read_lines(path), LAYOUT_LINES))
            return f"layout '{layout}'", split_documents(read_lines(path), layout)
        if not table.sample:
            return "an empty table", iter(())
        column = table.column(self.text) if self.text else table.text_column()
        return f"column '{table.columns[column]}'", self._cells(table, column)

    def _cells(self, table: Table, column: int) -> Iterator[str]:
        for _, cells in table.rows(self.left_out, [column]):
            if not cells[column]:
                self.left_out["rows without text"] += 1
            yield from split_documents(cells[column].splitlines(), "file")


def open_corpus(
    source: str,
    *,
    text: str | None = None,
    layout: str | None = None,
    separator: str | None = None,
) -> Corpus:
    """Finds the files and checks the heads of the first few, so that mistakes show at once."""
    if layout and layout not in LAYOUTS:
        raise UserError(f"Unknown layout '{layout}'. Choose one of: {', '.join(LAYOUTS)}.")
    corpus = Corpus([source] if is_tfds(source) else expand(source), text, layout, separator)
    if next(corpus.documents(), None) is None:
        raise UserError(f"There is no text in '{source}'. Name files that hold some.")
    corpus.describe()  # Raises on a missing or ambiguous column.
    return corpus


def corpus_of(source: str, data: DataSettings, trained_column: str | None = None) -> Corpus:
    """As the `data.*` keys say. The column of a model's training is tried before any is guessed."""
    opened = partial(open_corpus, source, layout=data.layout, separator=data.separator)
    if trained_column and not data.text:
        with suppress(UserError):  # This file may name its columns otherwise.
            return opened(text=trained_column)
    return opened(text=data.text)
