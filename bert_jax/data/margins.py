"""The rows that people put around a table's data: titles, units and totals."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median_high

from bert_jax.data import columns, numbers
from bert_jax.data.columns import MAX_TITLE_ROWS, Cells
from bert_jax.data.delimited import Row
from bert_jax.errors import UserError

_UNIT = re.compile(r"[(\[][^()\[\]\"']{1,30}[)\]]|[-–%]")
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|average|mean|[합총소누] ?계|계|총합|합|평균|전체) ?:?", re.I
)


def count_titles(top: Sequence[Row], path: Path) -> int:
    """How many of these rows, none of them empty, stand above a table that has no header."""
    rows = [cells for _, cells in top]
    filled = [sum(map(bool, row)) for row in rows]
    usual = median_high(filled or [0])
    count = next((i for i, cells in enumerate(filled) if cells >= usual), 0)
    body = rows[count:]
    # Where the data has gaps too, a row with gaps is no sign of a title.
    if not 0 < count <= MAX_TITLE_ROWS or min(filled[count:]) <= max(filled[:count]):
        return 0
    stands_apart = top[count][0] > top[count - 1][0] + 1
    if stands_apart or all(_is_misplaced(row[0], columns.values(body, 0)) for row in rows[:count]):
        return count
    if filled[0] == 1 and len(rows[0]) > 1 and columns.are_prose(_column_of(rows[0], body)):
        raise UserError(
            f"{path}, line {top[0][0]}: a title, or a row with empty cells? Delete a title, or "
            "put a row of column names above the data."
        )
    return 0


def is_units_row(row: Cells, body: Sequence[Cells], where: str) -> bool:
    """Whether the row below a header only says more about the columns."""
    filled = [(cell, columns.values(body, i)) for i, cell in enumerate(row) if cell]
    above_numbers = [
        cell != "NA" and _is_misplaced(cell, below)
        for cell, below in filled
        if columns.are_numbers(below)
    ]
    others = [(cell, below) for cell, below in filled if not columns.are_numbers(below)]
    if not all(above_numbers):
        return False
    if all(
        _UNIT.fullmatch(cell) and not any(map(_UNIT.fullmatch, below)) for cell, below in others
    ):
        return bool(above_numbers) or any(columns.are_labels(below) for _, below in others)
    if above_numbers and columns.count_usual_names(row) >= 2:
        return True
    if len(above_numbers) >= 2 and len(body) >= 3 and all(len(cell.split()) <= 3 for cell in row):
        raise UserError(
            f"{where}: words above columns of numbers, like a row of units. Delete it, or move it "
            "down if it is data."
        )
    return False


def may_be_total(row: Cells) -> bool:
    """Numbers alone, or after a word such as "Total". It is asked of every row, so it is quick."""
    filled = list(filter(None, row))
    is_named = _TOTAL.fullmatch(filled[0])
    return bool(is_named or not all(row)) and all(map(numbers.readings, filled[bool(is_named) :]))


def is_named_total(row: Cells, sample: Sequence[Cells]) -> bool:
    """Whether the word stands where no data could have it: among ids, or beside no text."""
    word = next(filter(None, row))
    if not _TOTAL.fullmatch(word):
        return False
    others = [cells for cells in sample if not (any(cells) and may_be_total(cells))]
    beside = _column_of(row, others)
    texts = [cell for i, cell in enumerate(row) if columns.are_prose(columns.values(others, i))]
    lacks_text = bool(texts) and not any(texts) and sum(map(bool, row)) > 1
    return columns.are_numbers(beside) or (lacks_text and word not in beside)


def is_last_total(row: Cells, above: Iterable[Cells], where: str) -> bool:
    """Whether the last row holds the sum of a column. An error if it only looks like a total."""
    places = [i for i, cell in enumerate(row) if numbers.readings(cell)]
    word = next(filter(None, row))
    terms: dict[int, Cells] = {i: [] for i in places}
    count = 0
    for cells in above:
        count += 1
        if word in cells and _TOTAL.fullmatch(word):
            return False
        for i in places:
            terms[i] += filter(numbers.readings, cells[i : i + 1])
    new = [i for i in places if count > 1 and row[i] not in terms[i]]
    if _TOTAL.fullmatch(word):
        if any(_is_sum(row[i], terms[i]) for i in new):
            return True
        if new and len(new) == len(places):
            raise UserError(
                f"{where}: '{word}' looks like a row of totals. Delete it, or move it up if it "
                "is data."
            )
    # A few small numbers add up to the next one by chance.
    return count > 3 and bool(new) and all(i in new and _is_sum(row[i], terms[i]) for i in places)


def _is_sum(total: str, terms: Cells) -> bool:
    found = [numbers.readings(cell) for cell in (total, *terms)]
    for mark in ".,":
        if all(mark in readings for readings in found):
            stated, *parts = (float(readings[mark]) for readings in found)
            if parts and math.isclose(stated, sum(parts), rel_tol=1e-3):
                return True
    return False


def _column_of(row: Cells, body: Sequence[Cells]) -> Cells:
    """What other rows hold where this one has its first filled cell."""
    return columns.values(body, next(i for i, cell in enumerate(row) if cell))


def _is_misplaced(cell: str, column: Cells) -> bool:
    """Whether words stand in a column of numbers, or a phrase in a column of labels."""
    if columns.are_numbers(column):
        return bool(cell) and not columns.are_numbers([cell]) and cell not in column
    return columns.are_labels(column) and " " in cell
