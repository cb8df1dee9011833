"""One view of every kind of table, which is known by its content."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from bert_jax.data import columns, delimited, structured
from bert_jax.data.delimited import Row
from bert_jax.data.files import head, read_blocks, read_lines, starts_with
from bert_jax.errors import UserError

SAMPLE_ROWS = 200
NO_SEPARATOR = "none"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t"}


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    has_header: bool
    sample: list[list[str]]
    _read: Callable[[], Iterator[Row]]

    def rows(self) -> Iterator[Row]:
        """Each row's line number and stripped cells. Empty rows are skipped."""
        width = len(self.columns)
        for number, cells in self._read():
            if len(cells) != width:
                if len(cells) < width or any(cells[width:]):
                    raise UserError(
                        f"{self.path}, line {number}: {len(cells)} cells in a table of {width} "
                        "columns. Add what is missing, or quote cells that hold the separator. "
                        f"If this is plain text, set the separator to '{NO_SEPARATOR}'."
                    )
                del cells[width:]
            yield number, cells

    def column(self, name_or_number: str) -> int:
        """The position of a column, given its name in any case or its number from 0."""
        wanted = _fold(name_or_number)
        matches = [i for i, name in enumerate(self.columns) if name == name_or_number]
        matches = matches or [i for i, name in enumerate(self.columns) if _fold(name) == wanted]
        if len(matches) == 1:
            return matches[0]
        if wanted.isdecimal() and int(wanted) < len(self.columns):
            return int(wanted)
        raise UserError(
            f"{self.path} has {len(matches) or 'no'} columns named '{name_or_number}'. "
            f"Give one of these, or its number from 0: {', '.join(self.columns)}."
        )

    def text_column(self) -> int:
        """The column with a usual name for text, or else the only column of prose."""
        everything = range(len(self.columns))
        named = [i for i in everything if columns.is_text_name(self.columns[i])]
        prose = [i for i in everything if columns.are_prose(columns.values(self.sample, i))]
        candidates = [i for i in named if i in prose] or named or prose or list(everything)
        if len(candidates) > 1:
            names = ", ".join(self.columns[i] for i in candidates)
            raise UserError(
                f"{self.path} is a table, and its text could be in any of these columns: {names}. "
                "Choose one with data.text or --text."
            )
        return candidates[0]


def open_table(path: Path, separator: str | None = None) -> Table | None:
    """Reads the head of a file. None means that it is plain text."""
    path = Path(path)
    if starts_with(path, b"PAR1\x15"):
        return _from_records(path, structured.parquet_records)
    if starts_with(path, b"PK\x03\x04"):
        return _from_grid(path, partial(_padded_xlsx_rows, path))
    if separator == NO_SEPARATOR:
        return None
    if structured.JSON_START.match(next(read_blocks(path), "")):
        return _from_records(path, structured.json_records)
    separator = separator or delimited.find_separator(head(read_lines(path), 5 * SAMPLE_ROWS))
    if separator is None:
        return None
    mark = _SEPARATOR_NAMES.get(separator, separator)
    if len(mark) != 1 or mark in '"\r\n':
        raise UserError(f"The separator is {mark!r}. Give one character, 'tab' or 'none'.")
    return _from_grid(path, lambda width: delimited.split_rows(read_lines(path), mark, width))


def _from_grid(path: Path, read: Callable[[int | None], Iterator[Row]]) -> Table:
    """A table from rows of cells, which may start with titles and a header."""
    top = [cells for _, cells in islice(read(None), SAMPLE_ROWS)]
    header = columns.find_header(top)
    if header is None:
        names, start = [""] * columns.usual_width(top), 0
    else:
        names, start = top[header], header + 1
    while names and not names[-1] and not columns.values(top[start:], len(names) - 1):
        names.pop()  # A separator at the end of each line.
    width = len(names)

    def body() -> Iterator[Row]:
        return islice(read(width), start, None)

    sample = [(cells + [""] * width)[:width] for _, cells in islice(body(), SAMPLE_ROWS)]
    names = [name or str(position) for position, name in enumerate(names)]
    return Table(path, names, header is not None, sample, body)


def _from_records(path: Path, read: Callable[[Path], Iterator[structured.Record]]) -> Table:
    """A table from rows that name their cells. A missing key is an empty cell."""
    top = [record for _, record in islice(read(path), SAMPLE_ROWS)]
    names = list(dict.fromkeys(name for record in top for name in record))

    def cells(record: dict[str, str]) -> list[str]:
        return [record.get(name, "") for name in names]

    def body() -> Iterator[Row]:
        return ((number, cells(record)) for number, record in read(path))

    return Table(path, names, True, [cells(record) for record in top], body)


def _padded_xlsx_rows(path: Path, width: int | None) -> Iterator[Row]:
    """A workbook does not store the empty cells at the end of a row."""
    for number, cells in structured.xlsx_rows(path):
        yield number, cells + [""] * ((width or 0) - len(cells))


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
