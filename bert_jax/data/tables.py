"""One view of every kind of table, which is known by its content."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

from bert_jax.console import say
from bert_jax.data import columns, delimited, margins, structured
from bert_jax.data.delimited import Row
from bert_jax.data.files import head, read_blocks, read_lines, starts_with
from bert_jax.data.unicode import from_system
from bert_jax.errors import UserError
from bert_jax.storage import as_path

SAMPLE_ROWS = 200
NO_SEPARATOR = "none"
DELIMITED = "delimited text"
_MAX_NAME_LENGTH = 200  # Longer ones are matched only as they are written.
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t"}


@dataclass(frozen=True)
class Table:
    path: Path | str
    kind: str  # the format, in words
    columns: list[str]
    has_header: bool
    sample: list[list[str]]
    _read: Callable[[Counter[str], Sequence[int]], Iterator[Row]]
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of columns that state them

    def rows(self, left_out: Counter[str] | None = None, used: Sequence[int] = ()) -> Iterator[Row]:
        """Each row's line number and stripped cells. Rows that are no data count in `left_out`."""
        width = len(self.columns)
        for number, cells in self._read(Counter() if left_out is None else left_out, used):
            if len(cells) != width:
                if len(cells) < width or any(cells[width:]):
                    raise UserError(
                        f"{self.where(number)}: {len(cells)} cells in a table of {width} "
                        "columns. Add what is missing, or quote cells that hold the separator. "
                        f"If this is plain text, set the separator to '{NO_SEPARATOR}'."
                    )
                del cells[width:]
            yield number, cells

    def where(self, number: int) -> str:
        return f"{self.path}, line {number}"

    def values(self, column: int) -> list[str]:
        """The filled cells of a column, in the sample."""
        return columns.values(self.sample, column)

    def named(self, pattern: str) -> list[int]:
        """The columns whose whole name matches, in any case."""
        names = (_fold(name[:_MAX_NAME_LENGTH]) for name in self.columns)
        return [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]

    def column(self, name_or_number: str) -> int:
        """The position of a column, given its name in any case or its number from 0."""
        wanted = _fold(name_or_number)
        matches = [i for i, name in enumerate(self.columns) if name == name_or_number]
        matches = matches or self.named(re.escape(wanted))
        if len(matches) == 1:
            return matches[0]
        if wanted.isdecimal() and int(wanted) < len(self.columns):
            return int(wanted)
        raise UserError(
            f"{self.path} has {len(matches) or 'no'} columns named '{name_or_number}'. "
            f"Give one of these, or its number from 0: {', '.join(self.columns):.2000}."
            + f" Keys count only in the first {SAMPLE_ROWS} rows."
            * (self.kind == "JSON")
        )

    def prose_columns(self) -> list[int]:
        prose = [i for i in range(len(self.columns)) if columns.are_prose(self.values(i))]
        return [i for i in prose if not columns.are_class_phrases(self.values(i))] or prose

    def text_column(self, but: Sequence[int] = ()) -> int:
        """The column with a usual name for text, or else the only column of prose."""
        free = [i for i in range(len(self.columns)) if i not in but]
        named = [i for i in free if columns.is_text_name(self.columns[i])]
        prose = [i for i in self.prose_columns() if i not in but]
        return self.only([i for i in named if i in prose] or named or prose or free, "text", "text")

    def only(self, candidates: Sequence[int], what: str, key: str) -> int:
        """The one candidate for a role. With none or several, the user must set `data.<key>`."""
        if len(candidates) == 1:
            return candidates[0]
        names = ", ".join([self.columns[i] for i in candidates] or self.columns)
        verdict = "could be in any" if candidates else "cannot be found in any"
        raise UserError(
            f"{self.path} is a table, and its {what} {verdict} of these columns: {names:.2000}. "
            f"Choose one with data.{key} or --{key}."
        )


def open_table(path: Path, separator: str | None = None) -> Table | None:
    """Reads the head of a file. None means that it is plain text."""
    path = as_path(path)
    if starts_with(path, b"PAR1\x15"):
        table = from_records(path, "Parquet", partial(structured.parquet_records, path))
        return replace(table, class_names=structured.parquet_class_names(path))
    if starts_with(path, b"PK\x03\x04"):
        return _from_grid(path, "xlsx", partial(_padded_xlsx_rows, path))
    if separator == NO_SEPARATOR:
        return None
    if structured.JSON_START.match(next(read_blocks(path), "")):
        return from_records(path, "JSON", partial(structured.json_records, path))
    separator = separator or delimited.find_separator(head(read_lines(path), 5 * SAMPLE_ROWS))
    if separator is None:
        return None
    mark = _SEPARATOR_NAMES.get(separator, separator)
    if len(mark) != 1 or mark in '"\r\n':
        raise UserError(f"The separator is {mark!r}. Give one character, 'tab' or 'none'.")
    return _from_grid(
        path, DELIMITED, lambda width: delimited.split_rows(read_lines(path), mark, width)
    )


def from_rows(
    path: Path, kind: str, names: list[str], has_header: bool, read: Callable[[], Iterator[Row]]
) -> Table:
    width = len(names)
    sample = [(cells + [""] * width)[:width] for _, cells in islice(read(), SAMPLE_ROWS)]
    return Table(path, kind, names, has_header, sample, lambda left_out, used: read())


def _from_grid(path: Path, kind: str, read: Callable[[int | None], Iterator[Row]]) -> Table:
    """A table from rows of cells, among which may be titles, a header, units and totals."""
    numbered = list(islice((row for row in read(None) if any(row[1])), SAMPLE_ROWS))
    top = [cells for _, cells in numbered]
    for number, cells in numbered:
        _check_width(len(cells), f"{path}, line {number}")
    header = columns.find_header(top)
    if header is None:
        start = margins.count_titles(numbered, path)
        written, above = [""] * columns.usual_width(top[start:]), Counter({"title rows": start})
    else:
        written, start = top[header], header + 1
        has_units = start < len(top) and margins.is_units_row(
            top[start], top[start + 1 :], f"{path}, line {numbered[start][0]}"
        )
        above = Counter({"title rows": header, "rows of units": int(has_units)})
        start += has_units
    width = len(written)
    while width and not written[width - 1] and not columns.values(top[start:], width - 1):
        width -= 1  # A separator at the end of each line.
    names = [name or str(position) for position, name in enumerate(written[:width])]

    def below_header(left_out: Counter[str]) -> Iterator[Row]:
        left_out += above
        return islice(_filled(read(width), left_out), start, None)

    def body(left_out: Counter[str], used: Sequence[int] = ()) -> Iterator[Row]:
        for (number, cells), following in pairwise(chain(below_header(left_out), [(0, written)])):
            if width > 1 and cells == written:  # as in files joined by `cat`
                left_out["repeated headers"] += 1
            elif width > 1 and margins.may_be_total(cells) and is_total(number, cells, following):
                left_out["rows of totals"] += 1
            else:
                yield number, cells

    def is_total(number: int, cells: list[str], following: Row) -> bool:
        earlier = (row for line, row in below_header(Counter()) if line < number)
        return margins.is_named_total(cells, top[start:]) or (
            not following[0] and margins.is_last_total(cells, earlier, f"{path}, line {number}")
        )

    table = from_rows(path, kind, names, header is not None, lambda: body(Counter()))
    return replace(table, _read=body)


def _filled(rows: Iterator[Row], left_out: Counter[str]) -> Iterator[Row]:
    for row in rows:
        if any(row[1]):
            yield row
        else:
            left_out["empty rows"] += 1


def from_records(
    path: Path | str, kind: str, read: Callable[[], Iterator[structured.Record]]
) -> Table:
    """A table from rows that name their cells. A missing key is an empty cell."""
    top = [record for _, record in islice(read(), SAMPLE_ROWS)]
    known = dict.fromkeys(name for record in top for name in record)
    _check_width(len(known), str(path))
    names, has_told = list(known), False

    def cells(record: dict[str, str]) -> list[str]:
        return [record.get(name, "") for name in names]

    def body(left_out: Counter[str], used: Sequence[int]) -> Iterator[Row]:
        nonlocal has_told
        for number, record in read():
            if late := next((key for key in record if key not in known and record[key]), None):
                if lacking := [names[i] for i in used if names[i] not in record]:
                    raise UserError(
                        f"{path}, line {number}: no '{lacking[0]}', but a key '{late}' that the "
                        f"first {SAMPLE_ROWS} rows lack. Give every row the same keys."
                    )
                if not has_told:
                    say(f"Not reading '{late}' (line {number}): the first rows lack that key.")
                    has_told = True
            yield number, cells(record)

    return Table(path, kind, names, True, [cells(record) for record in top], body)


def _check_width(count: int, where: str) -> None:
    if count > columns.MAX_COLUMNS:
        raise UserError(
            f"{where}: more than {columns.MAX_COLUMNS:,} columns. Keep those that you need. "
            f"If this is plain text, set the separator to '{NO_SEPARATOR}'."
        )


def _padded_xlsx_rows(path: Path, width: int | None) -> Iterator[Row]:
    """A workbook does not store the empty cells at the end of a row."""
    for number, cells in structured.xlsx_rows(path):
        yield number, cells + [""] * ((width or 0) - len(cells))


def _fold(name: str) -> str:
    return from_system(name).strip().casefold()
