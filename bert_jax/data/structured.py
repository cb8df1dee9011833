"""Reads the formats whose cells have types (JSON, Parquet, xlsx), and gives them as text."""

import ast
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from bert_jax.console import say
from bert_jax.data.delimited import Row
from bert_jax.data.files import MAX_LINE_LENGTH, check_expansion, read_blocks
from bert_jax.data.unicode import composed
from bert_jax.errors import UserError

Record = tuple[int, dict[str, str]]  # With its line or row number.

MAX_JSON_DEPTH = 100
MAX_SHEET_ROWS = 1_048_576  # as in Excel
_MAX_PYTHON_LIST = 1_000_000  # characters, of which the parser needs a few hundred bytes each

# After a comment or a Markdown fence too: that is an error to report, and no sign of prose.
JSON_START = re.compile(r'(?:(?://|```).*\n)*\s*(\[\s*)?(\{\s*"|\[\s*("[^"]*"\s*[,\]]|\]\s*$))')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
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
        if open_arrays > MAX_JSON_DEPTH:
            raise _too_deep(path, line)
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            rest = text[position:]
            if len(rest) > MAX_LINE_LENGTH:
                raise UserError(
                    f"{path}, line {line}: a JSON object that does not end within "
                    f"{MAX_LINE_LENGTH:,} characters. Repair it, or write an object for each row."
                ) from None
            if more := _read_more(blocks, min(len(rest), MAX_LINE_LENGTH - len(rest))):
                text, position = rest + more, 0
                continue
            if not rest and not open_arrays:
                return
            line += text.rstrip().count("\n", position, error.pos)
            raise UserError(
                f"{path}, line {line}: broken or cut-off JSON ({error.msg}). Repair that line."
            ) from None
        except RecursionError:
            raise _too_deep(path, line) from None
        if not isinstance(value, dict):
            raise UserError(f'{path}, line {line}: not an object. Write rows as {{"text": "..."}}.')
        if _is_too_deep(value, text[position:end]):
            raise _too_deep(path, line)
        yield line, flatten(value)
        line += text.count("\n", position, end)
        position = end


def _is_too_deep(value: object, source: str) -> bool:
    if source.count("[") + source.count("{") <= MAX_JSON_DEPTH:
        return False
    level: list[Any] = [value]
    for _ in range(MAX_JSON_DEPTH):
        inner = (one.values() if isinstance(one, dict) else one for one in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return bool(level)


def _too_deep(path: Path, line: int) -> UserError:
    return UserError(
        f"{path}, line {line}: JSON nested more than {MAX_JSON_DEPTH} deep. Flatten it."
    )


def _read_more(blocks: Iterator[str], length: int) -> str:
    """Doubles what is held, so that parsing a long object again and again stays linear."""
    more = ""
    while len(more) <= length and (block := next(blocks, None)) is not None:
        more += block
    return more


def parquet_records(path: Path) -> Iterator[Record]:
    with _open_parquet(path) as file:
        classes = _class_names(file)
        rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            hidden = {name: None for name in classes if row.get(name) == -1}  # a row without label
            yield number, flatten(row | hidden)


def parquet_class_names(path: Path) -> dict[str, list[str]]:
    with _open_parquet(path) as file:
        return _class_names(file)


def _class_names(file: Any) -> dict[str, list[str]]:
    """As Hugging Face states them. Names such as "1" would pass for the classes' numbers."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        stated = {
            name: kind.get("feature", kind).get("names")
            for name, kind in features.items()
            if isinstance(kind, dict)
        }
        return {
            column: list(map(composed, names))
            for column, names in stated.items()
            if isinstance(names, list) and names and not any(map(str.isdecimal, names))
        }
    return {}


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path}: a damaged Parquet file ({error}). Write it again.") from None


def xlsx_rows(path: Path) -> Iterator[Row]:
    """The rows of the first long sheet, or the longest: short ones tend to be notes."""
    import openpyxl

    def length(sheet: Any) -> int:
        return len(list(islice((row for row in _sheet_rows(sheet, path) if row[1]), 100)))

    try:
        with path.open("rb") as stream:  # Given a path, openpyxl insists on the extension.
            unpacked = sum(part.file_size for part in ZipFile(stream).infolist())
            check_expansion(path, path.stat().st_size, unpacked)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=length)
            if len(sheets) > 1:
                _say_once(f"{path.name}: reading only the sheet '{sheet.title}'.")
            yield from _sheet_rows(sheet, path)
    except (BadZipFile, KeyError, OSError, ParseError, ValueError, zlib.error):
        raise UserError(
            f"{path}: a zip archive, but not a whole xlsx workbook. Unpack it, or save it as CSV."
        ) from None


def _sheet_rows(sheet: Any, path: Path) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers state too few rows.
    for number, row in enumerate(sheet.values, 1):
        if number > MAX_SHEET_ROWS:
            raise UserError(f"{path} has more than {MAX_SHEET_ROWS:,} rows. Save it as CSV.")
        cells = [as_text(value) for value in row]
        yield number, cells if any(cells) else []


def flatten(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    cells = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells.update(flatten(value, f"{prefix}{as_text(key)}."))
        else:
            cells[prefix + as_text(key)] = as_text(value)
    return cells


def as_text(value: object) -> str:
    """A value as a cell. JSON can spell half an emoji, which no tokenizer takes."""
    if isinstance(value, bytes):  # Some writers of Parquet do not mark their strings.
        value = value.decode(errors="replace")
    if isinstance(value, list | bool):
        text = json.dumps(value, ensure_ascii=False, default=str)
    else:
        text = "" if value is None else composed(str(value).strip())
    return text if text.isascii() else _HALF_CHARACTER.sub("\ufffd", text)


def as_list(cell: str) -> list[Any] | None:
    """The list that a cell spells, in JSON or as pandas writes it. Deeper nests are only text."""
    if not cell.startswith("["):
        return None
    items = None
    # Python's parser says MemoryError where JSON's says RecursionError.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        try:
            items = _DECODER.decode(cell)
        except ValueError:
            # NumPy leaves out the commas, and Python would read its items as one long string.
            if len(cell) <= _MAX_PYTHON_LIST and repr(parsed := ast.literal_eval(cell)) == cell:
                items = parsed
    return items if isinstance(items, list) and not _is_too_deep(items, cell) else None
