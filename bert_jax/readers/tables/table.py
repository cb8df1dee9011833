"""One view of every kind of table: its rows, read by a format that is already decided."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.readers.left_out import LeftOut
from bert_jax.readers.tables.columns import MAX_COLUMNS, Cells, Column, Row, fold
from bert_jax.readers.tables.formats import Format
from bert_jax.readers.tables.structured import Record
from bert_jax.readers.tables.workbooks import NO_VALUE, without_missing_values

SAMPLE_ROWS = 200
_IF_PLAIN = "If this is plain text, set the separator to 'none'."
Reader = Callable[[LeftOut, Sequence[int]], Iterator[Row]]  # given the columns in use


@dataclass(frozen=True)
class Table:
    path: Path | str
    format: Format
    sample: list[Cells]
    read: Reader
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of columns that state them

    @property
    def columns(self) -> tuple[str, ...]:
        return self.format.columns

    @property
    def has_header(self) -> bool:
        return self.format.header is not None

    def rows(self, left_out: LeftOut | None = None, used: Sequence[int] = ()) -> Iterator[Row]:
        """Each row's line number and stripped cells. Rows that are no data go to `left_out`."""
        width = len(self.columns)
        for number, cells in self.read(left_out or LeftOut(), used):
            if len(cells) != width:
                if len(cells) < width or any(cells[width:]):
                    raise UserError(
                        f"{self.where(number)}: {len(cells)} cells in a table of {width} "
                        f"columns. Add what is missing, or quote cells with separators. {_IF_PLAIN}"
                    )
                del cells[width:]
            if NO_VALUE in cells:
                cells = without_missing_values(cells, used, self.where(number))
            yield number, cells

    def where(self, number: int) -> str:
        is_wrapped = self.format.kind == "JSON" and self.format.part
        return f"{self.path}, {'row' if is_wrapped else 'line'} {number}"

    def values(self, column: int) -> Column:
        return Column.of(self.sample, column)

    def named(self, pattern: str) -> list[int]:
        """The columns whose whole name matches, in any case."""
        return [i for i, name in enumerate(self.columns) if re.fullmatch(pattern, fold(name))]

    def column(self, name_or_number: str) -> int:
        """The position of a column, given its name in any case or its number from 0."""
        wanted = fold(name_or_number)
        matches = [i for i, name in enumerate(self.columns) if name == name_or_number]
        matches = matches or self.named(re.escape(wanted))
        if len(matches) == 1:
            return matches[0]
        if wanted.isdecimal() and int(wanted) < len(self.columns):
            return int(wanted)
        raise UserError(
            f"{self.path} has {len(matches) or 'no'} columns named '{name_or_number}' in its first "
            f"rows. Give one of these, or its number from 0: {', '.join(self.columns):.2000}."
        )

    def only(self, candidates: Sequence[int], what: str, key: str, hint: str = "") -> int:
        """The one candidate for a role. With none or several, the user must set `data.<key>`."""
        if len(candidates) == 1:
            return candidates[0]
        names = ", ".join([self.columns[i] for i in candidates] or self.columns)
        verdict = "could be in any" if candidates else "cannot be found in any"
        raise UserError(
            f"{self.path} is a table, and its {what} {verdict} of these columns: {names:.2000}. "
            f"Choose one with data.{key} or --{key}.{hint}"
        )


def from_rows(path: Path, format: Format, read: Reader) -> Table:
    width = len(format.columns)
    top = islice(read(LeftOut(), ()), SAMPLE_ROWS)
    return Table(path, format, [(cells + [""] * width)[:width] for _, cells in top], read)


def from_records(path: Path | str, format: Format, read: Callable[[], Iterator[Record]]) -> Table:
    """A table from rows that name their cells. A missing key is an empty cell."""
    top = [record for _, record in islice(read(), SAMPLE_ROWS)]
    known = dict.fromkeys(name for record in top for name in record)
    names = tuple(known)
    check_width(len(names), str(path))

    def body(left_out: LeftOut, used: Sequence[int]) -> Iterator[Row]:
        # A key that never stands beside a missing one may hold its value.
        usual = {names[i]: {key for row in top if names[i] in row for key in row} for i in used}
        for number, record in read():
            for name in usual.keys() - record.keys():
                if others := [key for key in record if key not in usual[name] and record[key]]:
                    raise UserError(
                        f"{path}, line {number}: no '{name}', but a key '{others[0]}' that rows "
                        "with it lack. Give every row the same keys."
                    )
            if not record.keys() <= known.keys():
                left_out.add("values under keys that the first rows lack", path, number)
            yield number, [record.get(name, "") for name in names]

    sample = [[record.get(name, "") for name in names] for record in top]
    return Table(path, replace(format, columns=names), sample, body)


def check_width(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise UserError(f"{where}: more than {MAX_COLUMNS:,} columns. Keep fewer. {_IF_PLAIN}")
