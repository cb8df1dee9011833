"""Reads the formats whose cells have types (JSON and Parquet), and gives them as text."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from bert_jax.errors import UserError
from bert_jax.readers.files import MAX_LINE_LENGTH, check_expansion, read_blocks
from bert_jax.readers.tables.columns import TEXT_NAMES, Column, fold
from bert_jax.readers.tables.formats import Format
from bert_jax.readers.tables.frames import FRAME, frame_rows
from bert_jax.readers.unicode import composed

Record = tuple[int, dict[str, str]]  # With its line or row number.

MAX_JSON_DEPTH = 100
_PARQUET_BATCH_ROWS = 64
_MAX_PYTHON_LIST = 1_000_000  # characters, of which the parser needs a few hundred bytes each

# After a comment or a Markdown fence too: that is an error to report, and no sign of prose.
JSON_START = re.compile(r'(?:(?://|```).*\n)*\s*(\[\s*)?(\{\s*"|\[\s*("[^"]*"\s*[,\]]|\]\s*$))')
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def rows_key(path: Path, encoding: str, names: Collection[str]) -> str:
    """Of a file that is one object around its rows, as in {"data": [...]}. Otherwise ""."""
    objects = [value for _, value in islice(_json_objects(path, encoding), 2)]
    if len(objects) != 1:
        return ""
    if frame_rows(objects[0]) is not None:
        return FRAME
    members = _members(objects[0])
    lists = {key: value for key, value in members.items() if isinstance(value, list) and value}
    keys = [key for key, items in lists.items() if all(isinstance(one, dict) for one in items)]
    keys = keys or [key for key, items in lists.items() if _are_texts(items)][:1]
    # A row has more text of its own than its lists have, unlike an answer such as "message": "ok".
    is_text = re.compile(
        "|".join([TEXT_NAMES, "question|context", *map(re.escape, names)])
    ).fullmatch
    own = [value for key, value in members.items() if isinstance(value, str) and is_text(fold(key))]
    items = (flatten({"": item}) for key in keys for item in lists[key][:200])
    inner = [cell for item in items for cell in item.values() if Column([cell]).holds_prose]
    if "tokens" in lists or (own and len("".join(own)) >= len("".join(inner))):
        return ""
    if len(keys) > 1:
        raise UserError(
            f"{path} has rows under several keys: {', '.join(keys):.200}. Save each list as a file."
        )
    return "".join(keys)


def json_records(path: Path, format: Format) -> Iterator[Record]:
    objects: Iterator[tuple[int, Any]] = _json_objects(path, format.encoding)
    if format.part == FRAME:
        objects = enumerate(frame_rows(next(objects)[1]) or (), 1)
    elif format.part:
        objects = enumerate(_rows(_members(next(objects)[1]), format.part), 1)
    return ((number, flatten(value)) for number, value in objects)


def _are_texts(items: list[Any]) -> bool:
    return (
        all(isinstance(item, str | None) for item in items)
        and Column(filter(None, items[:200])).holds_prose
    )


def _rows(members: dict[str, Any], key: str) -> Iterable[dict[str, Any]]:
    """A list of objects, or a list of texts with the equally long lists beside it."""
    if isinstance(members[key][0], dict):
        return members[key]
    count = len(members[key])
    lists = {name: x for name, x in members.items() if isinstance(x, list) and len(x) == count}
    return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))


def _json_objects(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines or of one array, which differ only in what lies between them."""
    blocks = read_blocks(path, encoding)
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
        yield line, value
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
    """With classes by the names that the file states."""
    with _open_parquet(path) as file:
        size, groups = path.stat().st_size, range(file.num_row_groups)
        check_expansion(path, size, sum(file.metadata.row_group(i).total_byte_size for i in groups))
        classes, unpacked, number = _class_names(file), 0, 0
        # The stated sizes count a repeated value once, so batches are small and are measured.
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
            unpacked += batch.get_total_buffer_size()
            check_expansion(path, size, unpacked)
            for row in batch.to_pylist():
                number += 1
                for column, names in classes.items():
                    row[column] = _named(row.get(column), names, path, number)
                yield number, flatten(row)


def _named(value: object, names: list[str], path: Path, line: int) -> object:
    if isinstance(value, list):
        return [_named(item, names, path, line) for item in value]
    if not isinstance(value, int):
        return value
    if value >= len(names):
        raise UserError(
            f"{path}, line {line}: class {value}, but the file names only {len(names)} classes. "
            "Write it again with the names of all."
        )
    return names[value] if value >= 0 else None  # -1 hides a test set's labels.


def parquet_class_names(path: Path) -> dict[str, list[str]]:
    with _open_parquet(path) as file:
        return _class_names(file)


def _class_names(file: Any) -> dict[str, list[str]]:
    """As Hugging Face states them, for a class or for a list of classes."""
    stated = {}
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        for column, kind in features.items():
            names = (kind[0] if isinstance(kind, list) else kind.get("feature", kind)).get("names")
            if isinstance(names, list) and names and column in file.schema_arrow.names:
                stated[column] = list(map(as_text, names))
    return stated


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            yield file
    except MemoryError:  # Arrow's own is an ArrowException too.
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path}: a damaged Parquet file ({error}). Write it again.") from None


def flatten(record: dict[str, Any]) -> dict[str, str]:
    return _members(record, as_text)


def _members(
    record: dict[str, Any], convert: Callable[[Any], Any] = lambda value: value, prefix: str = ""
) -> dict[str, Any]:
    """By dotted name."""
    members = {}
    for key, value in record.items():
        if isinstance(value, dict):
            members.update(_members(value, convert, f"{prefix}{as_text(key)}."))
        else:
            members[prefix + as_text(key)] = convert(value)
    return members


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
