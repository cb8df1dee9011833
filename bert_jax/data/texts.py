"""Texts and pairs of texts, from a table or from the lines of a file."""

from collections.abc import Iterator
from functools import cache
from itertools import dropwhile, islice
from pathlib import Path

from bert_jax.data import numbers
from bert_jax.data.delimited import SEPARATORS, Row, split_rows
from bert_jax.data.files import read_lines
from bert_jax.data.inputs import Input
from bert_jax.data.reading import Reading, Request, read_table
from bert_jax.data.roles import text_roles
from bert_jax.data.tables import DELIMITED, NO_SEPARATOR, Table, from_rows, open_table
from bert_jax.errors import UserError

PLAIN = "plain text"


def open_texts(path: Path, request: Request) -> Table:
    """Any file as a table. Where it has one column, an empty line is a row too."""
    table = open_table(path, request.data.separator)
    if table and table.kind != DELIMITED:
        return table
    first = next(filter(str.strip, read_lines(path)), "").strip().strip('"')
    name = request.data.text or request.trained.get("text", "")
    is_named = first.casefold() == name.casefold() and first and not first.isdecimal()
    has_header = is_named or (table and table.has_header and table.columns == [first])
    if has_header and request.data.separator != NO_SEPARATOR:
        return _lone_column(path, first)
    return table or from_rows(path, PLAIN, ["text"], False, lambda: _lines(path))


def _lines(path: Path) -> Iterator[Row]:
    return ((number, [line]) for number, line in enumerate(read_lines(path), 1))


def _lone_column(path: Path, name: str) -> Table:
    def body() -> Iterator[Row]:
        rows = split_rows(read_lines(path), SEPARATORS[0], 1)
        return islice(dropwhile(lambda row: not any(row[1]), rows), 1, None)

    return from_rows(path, DELIMITED, [name], True, body)


def read_texts(table: Table, request: Request) -> Reading:
    if request.target and table.kind == PLAIN:
        raise UserError(
            f"{table.path} reads as plain text, which has no labels. Give a table or a folder per "
            "class. If this is a table, set data.separator or --separator."
        )
    roles = text_roles(table, request)

    @cache
    def marks() -> set[tuple[str, str]]:
        return numbers.marks_shown(cells[i] for _, cells in table.rows() for i in roles["label"])

    def as_label(cell: str, where: str) -> str:
        if request.target != "number":
            return cell
        # The rest of the file says what 1,234 means, and is read for that only if need be.
        return numbers.plain_number(cell, marks() if numbers.is_doubtful(cell) else set(), where)

    def as_input(cells: list[str], where: str) -> Input:
        pair = cells[roles["text_pair"][0]] if "text_pair" in roles else None
        label = tuple(as_label(cells[i], where) for i in roles["label"]) if request.target else None
        return Input(cells[roles["text"][0]], pair, label)

    return read_table(table, request, roles, as_input)
