"""Reads the formats whose cells have types (JSON, Parquet, xlsx), and gives them as text."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from bert_jax.console import say
from bert_jax.data.delimited import Row
from bert_jax.data.files import MAX_LINE_LENGTH, read_blocks
from bert_jax.errors import UserError

Record = tuple[int, dict[str, str]]  # With its line or row number.

# After a comment or a Markdown fence too: that is an error to report, and no sign of prose.
JSON_START = re.compile(r'(?:(?://|```).*\n)*\s*(\[\s*)?(\{\s*"|\[\s*("[^"]*"\s*[,\]]|\]\s*$))')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_say_once = cache(say)


def json_records(path: Path) -> Iterator[Record]:
    """The objects of JSON Lines or of one array, which differ only in what lies between them."""
    blocks = read_blocks(path)
    text, position, line, open_arrays = "", 0, 1, 0
    while True:
        gap = _BETWEEN_OBJECTS.match(text, position).group()  # type: ignore[union-attr]
        position += len(gap)
        line += gap.count("\n")
        open_arrays += gap.count("[") - gap.count("]")
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            rest = text[position:]
            if len(rest) <= MAX_LINE_LENGTH and (more := _read_more(blocks, len(rest))):
                text, position = rest + more, 0
                continue
            if not rest and not open_arrays:
                return
            line += text.rstrip().count("\n", position, error.pos)
            raise UserError(
                f"{path}, line {line}: broken or cut-off JSON ({error.msg}). Repair that line."
            ) from None
        except RecursionError:
            raise UserError(f"{path}, line {line}: JSON nested too deeply. Flatten it.") from None
        if not isinstance(value, dict):
            raise UserError(f'{path}, line {line}: not an object. Write rows as {{"text": "..."}}.')
        yield line, flatten(value)
        line += text.count("\n", position, end)
        position = end


def _read_more(blocks: Iterator[str], length: int) -> str:
    """Doubles what is held, so that parsing a long object again and again stays linear."""
    more = ""
    while len(more) <= length and (block := next(blocks, None)) is not None:
        more += block
    return more


def parquet_records(path: Path) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            yield from enumerate(map(flatten, rows), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path}: a damaged Parquet file ({error}). Write it again.") from None


def xlsx_rows(path: Path) -> Iterator[Row]:
    """The non-empty rows of the first long sheet, or the longest: short ones tend to be notes."""
    import openpyxl

    try:
        with path.open("rb") as stream:  # Given a path, openpyxl insists on the extension.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=lambda sheet: len(list(islice(_sheet_rows(sheet), 100))))
            if len(sheets) > 1:
                _say_once(f"{path}: reading only the sheet '{sheet.title}'.")
            yield from _sheet_rows(sheet)
    except (BadZipFile, KeyError, OSError, ParseError, ValueError):
        raise UserError(
            f"{path}: a zip archive, but not a whole xlsx workbook. Unpack it, or save it as CSV."
        ) from None


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers state too few rows.
    for number, row in enumerate(sheet.values, 1):
        if any(cells := [_as_text(value) for value in row]):
            yield number, cells


def flatten(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    cells = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells.update(flatten(value, f"{prefix}{key}."))
        else:
            cells[prefix + key.strip()] = _as_text(value)
    return cells


def _as_text(value: object) -> str:
    if isinstance(value, list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).strip()


def as_list(cell: str) -> list[Any] | None:
    """The list that a cell spells, in JSON or as pandas writes it."""
    if cell.startswith("["):
        with suppress(ValueError):
            return list(json.loads(cell))
        with suppress(ValueError, SyntaxError):
            # NumPy leaves out the commas, and Python would read its items as one long string.
            if isinstance(items := ast.literal_eval(cell), list) and repr(items) == cell:
                return items
    return None
