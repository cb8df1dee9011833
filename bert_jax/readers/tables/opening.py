"""The one step that decides how a file is read: by flags, memory, its evidence, then content."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import mode

from bert_jax.errors import UserError
from bert_jax.readers.files import encoding_of, head, read_lines, starts_with
from bert_jax.readers.left_out import LeftOut
from bert_jax.readers.tables import margins, structured, workbooks
from bert_jax.readers.tables.columns import TEXT_NAMES, Column, Row, fold
from bert_jax.readers.tables.delimited import NOT_IN_PROSE, find_separator, split_rows
from bert_jax.readers.tables.formats import DELIMITED, NONE, PLAIN, Format, Hints
from bert_jax.readers.tables.table import SAMPLE_ROWS, Table, check_width, from_records, from_rows

OtherFormat = Callable[[Path, str, list[str]], Table | None]  # given the encoding and first lines


def open_table(path: Path, hints: Hints, other: OtherFormat | None = None) -> Table:
    """Any file as a table. Plain text has one column, in which an empty line is a row too."""
    if starts_with(path, b"PAR1\x15"):
        table = from_records(path, Format("Parquet"), partial(structured.parquet_records, path))
        return replace(table, class_names=structured.parquet_class_names(path))
    if starts_with(path, b"PK\x03\x04"):
        format = Format("xlsx", part=workbooks.find_sheet(path, hints))
        return _grid(path, format, hints, partial(workbooks.sheet_rows, path, format.part))
    encoding = hints.data.encoding or encoding_of(path, hints.trained.get("encoding"))
    lines, given = partial(read_lines, path, encoding), hints.data.separator
    top = head(lines(), 2000)
    if given != NONE and structured.JSON_START.match("\n".join(top)):
        format = Format("JSON", encoding, part=structured.rows_key(path, encoding, hints.names))
        return from_records(path, format, partial(structured.json_records, path, format))
    if given != NONE and other and (found := other(path, encoding, top)):
        return found
    extension = "".join(re.findall(r"\.([ct]sv)(?:\.gz)?$", path.name.lower()))
    mark = given or find_separator(path, top[:1000], hints, extension)
    mark = {"tab": "\t", "\\t": "\t", NONE: ""}.get(mark, mark)
    if len(mark) > 1 or mark in ('"', "\r", "\n"):
        raise UserError(f"The separator is {mark!r}. Give one character, 'tab' or 'none'.")
    if mark or (extension and not given) or _has_lone_header(path, top, hints):
        format = Format(DELIMITED if mark or extension else PLAIN, encoding, mark)
        return _grid(path, format, hints, lambda n: split_rows(lines(), mark or NOT_IN_PROSE[0], n))
    format = Format(PLAIN, encoding, header=None, columns=("text",))
    return from_rows(path, format, lambda *_: ((n, [line]) for n, line in enumerate(lines(), 1)))


def _has_lone_header(path: Path, lines: list[str], hints: Hints) -> bool:
    if hints.data.header or hints.data.separator:
        return hints.data.header not in (None, NONE)
    line, first = next(((n, x.strip(' "')) for n, x in enumerate(lines, 1) if x.strip()), (0, ""))
    is_name = re.fullmatch(TEXT_NAMES, fold(first))
    if fold(first) in hints.names or (is_name and first.islower()):
        return True
    if is_name and not hints.is_corpus:  # "Review" may as well be the title of a text.
        raise margins.unclear_header(path, (line, [first]))
    return False


def _grid(
    path: Path, format: Format, hints: Hints, read: Callable[[int | None], Iterator[Row]]
) -> Table:
    """A table from rows of cells, among which may be titles, a header, units and totals."""
    top = list(islice((row for row in read(None) if any(row[1])), SAMPLE_ROWS))
    if not top:
        return Table(path, format, [], lambda *_: iter(()))
    lines, rows = [line for line, _ in top], [cells for _, cells in top]
    for line, cells in top:
        check_width(len(cells), f"{path}, line {line}")
    header = margins.find_header(path, top, hints, format.separator)
    start = 0 if header is None else header + 1
    if header is None and not hints.data.header:
        start = margins.count_titles(path, top)
    margin = dict.fromkeys(lines[:start], "title rows")
    if header is not None and top[start:] and margins.is_units_row(path, top[start:]):
        margin[lines[start]], start = "rows of units", start + 1
    written = [""] * mode(map(len, rows[start:])) if header is None else rows[header]
    width = len(written)
    while width and not written[width - 1] and not Column.of(rows[start:], width - 1):
        width -= 1  # A separator at the end of each line.
    names = tuple(name or str(position) for position, name in enumerate(written[:width]))
    format = replace(format, header=None if header is None else lines[header], columns=names)
    data = [row for row in rows[start:] if not margins.may_be_total(row)]
    above = max(margin, default=0)

    def below_margin(left_out: LeftOut) -> Iterator[Row]:
        for line, cells in read(width):
            if line > above and (any(cells) or format.kind == PLAIN):
                yield line, cells
            elif line != format.header:
                left_out.add(margin.get(line, "empty rows"), path, line)

    def body(left_out: LeftOut, *_: object) -> Iterator[Row]:
        for (line, cells), following in pairwise(chain(below_margin(left_out), [(0, written)])):
            may_be_total = width > 1 and margins.may_be_total(cells)
            if width > 1 and cells == written:  # as in files joined by `cat`
                left_out.add("repeated headers", path, line)
            elif may_be_total and margins.is_total(path, (line, cells), data, not following[0]):
                left_out.add("rows of totals", path, line)
            else:
                yield line, cells

    return from_rows(path, format, body)
