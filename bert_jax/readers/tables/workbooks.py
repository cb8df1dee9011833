"""Reads a sheet of an xlsx workbook as rows of text."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from bert_jax.config import unknown
from bert_jax.errors import UserError
from bert_jax.readers.files import check_expansion
from bert_jax.readers.tables.columns import Cells, Row, fold
from bert_jax.readers.tables.formats import Hints
from bert_jax.readers.tables.structured import as_text

MAX_SHEET_ROWS = 1_048_576  # as in Excel
NO_VALUE = "\0"  # a cell whose value the workbook does not hold


def find_sheet(path: Path, hints: Hints) -> str:
    """The one that is asked for, or else the only one that is more than notes."""
    with _open(path, saved_values=True) as book:
        if given := hints.data.sheet:
            if titles := [
                sheet.title for sheet in book.worksheets if fold(sheet.title) == fold(given)
            ]:
                return titles[0]
            raise unknown(f"sheet of {path}", given, book.sheetnames)
        tops = {
            sheet.title: list(islice(filter(any, _rows(sheet, path, values_only=True)), 100))
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
        longest = max(map(len, tops.values()))

    def has_names(rows: list[Any]) -> bool:
        return any(hints.count_names(list(map(as_text, row))) > 1 for row in rows[:-1][:11])

    titles = [title for title, rows in tops.items() if has_names(rows) or len(rows) > longest / 2]
    if len(titles) > 1:
        raise UserError(
            f"{path} has data on several sheets: {', '.join(titles)}. Choose one with data.sheet "
            "or --sheet."
        )
    return (titles or list(tops))[0]


def sheet_rows(path: Path, title: str, width: int | None) -> Iterator[Row]:
    """Filled up to `width`: a workbook does not store the empty cells at the end of a row."""
    with ExitStack() as books:
        # openpyxl gives either formulas or their values, so a sheet with formulas is read twice.
        def opened(saved_values: bool) -> Iterator[tuple[int, Any]]:
            book = books.enter_context(_open(path, saved_values))
            yield from enumerate(_rows(book[title], path), 1)

        saved = opened(saved_values=True)
        for number, row in opened(saved_values=False):
            values = row
            if any(cell.data_type == "f" for cell in row):
                values = next(found for line, found in saved if line == number)
            cells = [_cell(*pair) for pair in zip(row, values, strict=True)]
            yield number, cells + [""] * ((width or 0) - len(cells))


def without_missing_values(cells: Cells, used: Sequence[int], where: str) -> Cells:
    if any(cells[i] == NO_VALUE for i in used):
        raise UserError(
            f"{where}: a cell in use holds an error, or a formula with no saved value. Open "
            "the workbook in a spreadsheet, mend any error, and save it."
        )
    return ["" if cell == NO_VALUE else cell for cell in cells]


def _cell(written: Any, saved: Any) -> str:
    """A formula whose result is empty is saved as a string."""
    is_unsaved = written.data_type == "f" and saved.value is None and saved.data_type == "n"
    return NO_VALUE if is_unsaved or saved.data_type == "e" else as_text(saved.value)


def _rows(sheet: Any, path: Path, values_only: bool = False) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers state too few rows.
    for number, row in enumerate(sheet.iter_rows(values_only=values_only), 1):
        if number > MAX_SHEET_ROWS:
            raise UserError(f"{path} has more than {MAX_SHEET_ROWS:,} rows. Save it as CSV.")
        yield row


@contextmanager
def _open(path: Path, saved_values: bool) -> Iterator[Any]:
    import openpyxl

    try:
        with path.open("rb") as stream:  # Given a path, openpyxl insists on the extension.
            unpacked = sum(part.file_size for part in ZipFile(stream).infolist())
            check_expansion(path, path.stat().st_size, unpacked)
            yield openpyxl.load_workbook(stream, read_only=True, data_only=saved_values)
    except (BadZipFile, KeyError, OSError, ParseError, ValueError, zlib.error):
        raise UserError(
            f"{path}: a zip archive, but not a whole xlsx workbook. Unpack it, or save it as CSV."
        ) from None
