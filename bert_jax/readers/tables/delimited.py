"""Splits delimited text into cells, and tells it from prose that holds the same characters."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.readers.files import MAX_LINE_LENGTH
from bert_jax.readers.tables.columns import MAX_COLUMNS, MAX_TITLE_ROWS, Cells, Column, Row, share
from bert_jax.readers.tables.formats import Hints

MAX_CELL_LINES = 10_000
NOT_IN_PROSE = "␞\t"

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
        cells, taken = line.split(separator, MAX_COLUMNS), [line]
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
    return separator in NOT_IN_PROSE and widths == {len(quoted)} != {1}


def find_separator(path: Path, lines: list[str], hints: Hints, extension: str) -> str:
    """Or "" if each line is one text. `extension` is "csv", "tsv" or ""."""
    splits = {
        mark: [cells for _, cells in split_rows(lines, mark) if any(cells)]
        for mark in dict.fromkeys("␞\t;,|" + hints.trained.get("separator", ""))
        if any(mark in line for line in lines)
    }
    for mark, rows in splits.items():
        for position, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            names, below = hints.count_names(row) if len(row) > 1 else 0, rows[position:]
            fitting = sum(len(cells) >= len(row) for cells in below) / len(below)
            is_likely = names and fitting >= 0.9 and (extension or not _is_punctuation(lines, mark))
            if is_likely or (names > 1 and fitting >= 0.5):
                return mark
    if not hints.target and hints.count_names([next(filter(str.strip, lines), "").strip('"')]):
        splits = {mark: rows for mark, rows in splits.items() if mark in NOT_IN_PROSE}
    verdicts = {m: _is_table(rows, lines, m, hints, extension) for m, rows in splits.items()}
    found = next((mark for mark in verdicts if verdicts[mark]), "")
    if not found and (doubtful := [mark for mark in verdicts if verdicts[mark] is None]):
        raise UserError(
            f"{path} may be a table split at '{doubtful[0]}', or a text on each line. Set "
            f"data.separator or --separator to '{doubtful[0]}' or to 'none'."
        )
    return found


def _is_table(
    rows: list[Cells], lines: list[str], mark: str, hints: Hints, extension: str
) -> bool | None:
    """Going by content. None is a close call."""
    if mark in NOT_IN_PROSE:
        return extension == "tsv" or share(lambda row: sum(map(bool, row)) > 1, rows) >= 0.5
    is_expected, is_known = extension or hints.needs_columns, hints.was_headerless(mark)
    rows = [*dropwhile(lambda row: len(row) == 1, rows[:3]), *rows[3:]]  # below any title
    split = [row for row in rows if len(row) > 1]
    if len(split) < max(0.8 * len(rows), 1 if is_expected else 2):
        return False
    first, last = Column.of(split, 0), Column(next(filter(None, row[::-1])) for row in split)
    is_regular = max(Counter(map(len, split)).values()) >= 0.9 * len(split)
    has_decimals = share(re.compile(r"\d,\d+$").search, lines) >= 0.8
    is_numbered = first.holds_numbers or (last.holds_numbers and not has_decimals)
    if _is_punctuation(lines, mark):
        if (is_numbered and is_expected) or (hints.target and last.holds_labels()):
            return True
        return None if is_regular and (is_expected or is_known) else False
    is_quoted = any(f'{mark}"' in line or f'"{mark}' in line for line in lines)
    # Whoever puts spaces between words would put one after a comma.
    is_spaced = share(re.compile(" ").search, lines) >= 0.5 and (is_known or last.holds_labels())
    if is_expected or is_numbered or (is_regular and (is_quoted or is_spaced)):
        return True
    return None if is_regular and (is_known or len(split) >= 10 or last.holds_labels()) else False


def _is_punctuation(lines: list[str], mark: str) -> bool:
    """Whether most lines use the mark only as writers do: before a space, or in 1,000."""
    as_separator = re.compile(rf"""{re.escape(mark)}(?!["'’”]?(\s|$)|(?<=\d,)\d\d\d\b)""")
    return share(as_separator.search, [line for line in lines if mark in line]) < 0.8
