"""The cells of a table's label columns, as a model of classes or numbers expects them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from bert_jax.errors import UserError
from bert_jax.readers.tables import numbers
from bert_jax.readers.tables.columns import fold
from bert_jax.readers.tables.formats import NONE
from bert_jax.readers.tables.reading import Request
from bert_jax.readers.tables.table import Table


def in_trained_order(table: Table, labels: list[int], request: Request) -> list[int]:
    """Several label columns meet the model's by name. One column of lists may stand for all."""
    trained = [fold(name) for name in request.trained.get("label", "").split(",")]
    found = {fold(table.columns[i]): i for i in labels}
    is_by_number = not table.has_header or request.trained.get("header") == NONE
    if len(trained) == 1 or is_by_number or (len(found) == 1 and not found.keys() & trained):
        return labels
    if found.keys() != set(trained):
        raise UserError(
            f"{table.path}: the label columns are {', '.join(found)}, but training had "
            f"{', '.join(trained)}. Give columns of those names, in any order."
        )
    return [found[name] for name in trained]


def with_numbers(
    table: Table, labels: list[int], request: Request
) -> tuple[Table, Callable[[str, str], str]]:
    """The table with its decimal mark, and what turns its targets into Python's spelling."""
    format, trained = table.format, request.trained
    sample = {cell for i in labels for cell in table.values(i)}
    classes = [name for i in labels for name in table.class_names.get(table.columns[i], ())]
    places = {name: str(n) for n, name in enumerate(classes) if not numbers.readings(name)}

    @cache
    def mark() -> str:
        """The whole file says what 1,234 means, and is read for that only if need be."""
        cells = {cells[i] for _, cells in table.rows() for i in labels}
        is_alike = trained.get("separator", "") == format.separator
        return numbers.decimal_mark(
            cells, format.separator, trained.get("decimal") if is_alike else None
        )

    given = request.data.decimal
    shown = mark() if any(map(numbers.is_doubtful, sample)) else numbers.decimal_mark(sample)

    def as_number(cell: str, where: str) -> str:
        if cell in places:
            return places[cell]
        return numbers.plain_number(
            cell, given or (mark() if numbers.is_doubtful(cell) else ""), where
        )

    return replace(table, format=replace(format, decimal=given or shown)), as_number
