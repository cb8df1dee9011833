"""Splits delimited text into cells, and tells it from prose that holds the same characters."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from bert_jax.data import columns
from bert_jax.data.columns import Cells
from bert_jax.data.files import MAX_LINE_LENGTH

Row = tuple[int, Cells]  # With the number of its first line.

SEPARATORS = "␞\t|;,"
MAX_CELL_LINES = 10_000
_NOT_IN_PROSE = "␞\t"

csv.field_size_limit(MAX_LINE_LENGTH)


def split_rows(lines: Iterable[str], separator: str, width: int | None = None) -> Iterator[Row]:
    """The rows. Quotes that do not make a proper CSV row are part of the text."""
    source = iter(lines)
    put_back: list[str] = []

    def next_line() -> str | None:
        return put_back.pop() if put_back else next(source, None)

    number = 1
    for line in iter(next_line, None):
        # A row past the limit is refused or is prose, so its further cells do not matter.
        cells, taken = line.split(separator, columns.MAX_COLUMNS), [line]
        if '"' in line:
            quoted = _parse_quoted(taken, iter(next_line, None), separator)
            if quoted and not _swallows_cells(quoted, taken, separator, width):
                cells = quoted
            else:
                put_back += reversed(taken[1:])
                del taken[1:]
                if not quoted:  # Perhaps only because spaces follow a closing quote.
                    tight = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line)
                    cells = _parse_quoted([tight], iter(()), separator) or cells
        cells = [cell.strip() for cell in cells]
        yield number, cells
        number += len(taken)


def _parse_quoted(taken: list[str], following: Iterator[str], separator: str) -> Cells | None:
    """Parses the row that starts in `taken`, and adds any further lines it reads to that list."""

    def lines() -> Iterator[str]:
        yield taken[0] + "\n"
        for line in islice(following, MAX_CELL_LINES):
            taken.append(line)
            yield line + "\n"

    try:
        return next(csv.reader(lines(), delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def _swallows_cells(quoted: Cells, lines: list[str], separator: str, width: int | None) -> bool:
    """Whether two stray quotes have paired up across cells or rows."""
    widths = {line.count(separator) + 1 for line in (lines[0], lines[-1])}
    if len(lines) == 1:
        return widths == {width} and len(quoted) != width
    return separator in _NOT_IN_PROSE and widths == {len(quoted)} != {1}


def find_separator(lines: list[str]) -> str | None:
    """The separator of the table that starts with these lines, or None for plain text."""
    splits = {
        separator: [cells for _, cells in split_rows(lines, separator) if any(cells)]
        for separator in SEPARATORS
        if any(separator in line for line in lines)
    }
    for is_table in (_has_usual_header, _has_regular_columns):
        for separator, rows in splits.items():
            if rows and is_table(rows, separator, lines):
                return separator
    first = next(filter(None, map(str.strip, lines)), "").strip('"')
    # A lone column. A capitalised "Review" is more likely the title of a text.
    return SEPARATORS[0] if first.islower() and columns.is_text_name(first) else None


def _has_usual_header(rows: list[Cells], separator: str, lines: list[str]) -> bool:
    position = columns.find_header(rows)
    if position is None or len(header := rows[position]) < 2:
        return False
    body = rows[position + 1 :]
    fitting = sum(len(row) >= len(header) for row in body)
    names = columns.count_usual_names(header)
    if names == 1 and _reads_as_prose(lines, separator):
        return False
    return names > 0 and fitting >= len(body) * (0.5 if names > 1 else 0.9)


def _has_regular_columns(rows: list[Cells], separator: str, lines: list[str]) -> bool:
    if (header := columns.find_header(rows)) is not None and len(rows) > header + 2:
        rows = rows[header + 1 :]
    split = [row for row in rows if sum(map(bool, row)) > 1]
    if separator in _NOT_IN_PROSE:
        return len(split) >= len(rows) / 2
    if len(split) < max(2, 0.8 * len(rows)):
        return False
    # Ids or labels at an edge mark a table even when unquoted separators make it ragged.
    first = [row[0] for row in split]
    last = [next(filter(None, reversed(row))) for row in split]
    if columns.are_numbers(first) or columns.are_numbers(last) or columns.are_labels(last):
        return True
    width = columns.usual_width(split)
    count = sum(len(row) == width for row in split)
    if count < 0.9 * len(split) or _reads_as_prose(lines, separator):
        return False
    return (
        count >= 10
        or any(f'{separator}"' in line or f'"{separator}' in line for line in lines)
        or not all(columns.are_prose(columns.values(split, column)) for column in range(width))
    )


def _reads_as_prose(lines: list[str], separator: str) -> bool:
    """Whether most lines use the separator only as writers do: before a space, or in 1,000."""
    if separator not in ",;":
        return False
    as_separator = re.compile(rf"{separator}(?!\s|$|(?<=\d,)\d\d\d\b)")
    holding = [line for line in lines if separator in line]
    return sum(bool(as_separator.search(line)) for line in holding) < 0.8 * len(holding)
