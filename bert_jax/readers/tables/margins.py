"""The rows that people put around a table's data: titles, a header, units and totals."""

import re
from pathlib import Path
from statistics import median_high

from bert_jax.errors import UserError
from bert_jax.readers.tables.columns import (
    MAX_TITLE_ROWS,
    Cells,
    Column,
    Row,
    fold,
    is_number,
    is_usual_name,
)
from bert_jax.readers.tables.formats import NONE, Hints
from bert_jax.readers.tables.numbers import reaches_sum, readings

_MISSING = re.compile(r"n/?a|nan|null|none|\?", re.I)
_UNIT = re.compile(r"\([^()]{1,30}\)|[-–%]")  # Square brackets are data, as in "[deleted]".
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|average|mean|[합총소누] ?계|계|총합|합|평균|전체) ?:?", re.I
)


def find_header(path: Path, top: list[Row], hints: Hints, separator: str) -> int | None:
    """The header's position among the first rows, none of them empty. Those above are titles."""
    lines, rows = [line for line, _ in top], [cells for _, cells in top]
    if given := str(hints.data.header or ""):
        if given != NONE and given not in map(str, lines):
            raise UserError(f"{path} has no header on line {given}. Give its line, or 'none'.")
        return None if given == NONE else lines.index(int(given))
    filled, full, named = list(map(_filled, rows)), _first_full(rows), {}
    for i, count in enumerate(map(hints.count_names, rows[: MAX_TITLE_ROWS + 1])):
        is_below_titles = not i or filled[i] > max(filled[:i]) or lines[i] > lines[i - 1] + 1
        is_all_names = count == filled[i] and (count > 1 or _has_sure_name(rows[i], hints))
        if is_all_names or (count and is_below_titles and (filled[i] > 1 or i >= full)):
            named[i] = filled[i], is_all_names
    for i in [*sorted(named, key=named.__getitem__, reverse=True), full]:
        if verdict := _heads(rows[i], [row for row in rows[i + 1 :] if row != rows[i]], hints):
            return i
        is_data = hints.is_corpus or (hints.was_headerless(separator) and i not in named)
        if verdict is None and not is_data:
            raise unclear_header(path, top[i])
    return None


def _heads(row: Cells, body: list[Cells], hints: Hints) -> bool | None:
    """Whether a row holds names, unlike the rows below it. None is a close call."""
    cells = _above(row, body)
    new = [cell for cell, below in cells if cell not in below]
    is_counting = len(cells) > 1 and all(cell == str(i) for i, (cell, _) in enumerate(cells))
    if is_counting or _has_sure_name(new, hints):
        return True  # pandas numbers the columns that have no names.
    texts = [(cell, below) for cell, below in cells if below.holds_prose]
    if len(new) < len(cells) or any(map(is_number, row)) or any(c[-1] in ".!" for c, _ in texts):
        return None if hints.count_names(new) else False
    is_named = hints.count_names(new) or any(_is_misplaced(*pair) for pair in cells)
    is_no_label = any(x.holds_labels(repeats=5) and not _MISSING.fullmatch(c) for c, x in cells)
    unlike = sum(_is_unlike(*pair) for pair in texts)
    if any(len(cell.split()) > 3 for cell, _ in texts):
        return None if is_named or is_no_label or (row[0][-1:] == "?" and unlike) else False
    signs = unlike + is_no_label + (unlike and not row[0])  # An index column has no name.
    if is_named or signs > 1 or (is_no_label and " " not in "".join(row)):
        return True
    return None if signs else False


def count_titles(path: Path, top: list[Row]) -> int:
    """How many rows stand above a table that has no header."""
    rows = [cells for _, cells in top]
    count, filled = _first_full(rows), list(map(_filled, rows))
    if not count or min(filled[count:]) <= max(filled[:count]):  # The data has gaps too.
        return 0
    stands_apart = top[count][0] > top[count - 1][0] + 1 or not filled[0]
    if stands_apart or _is_misplaced(*_above(rows[0], rows[count:])[0]):
        return count
    if filled[0] == 1:
        raise _close_call(path, top[0], "a title", "Delete a title, or set --header to 'none'")
    return 0


def is_units_row(path: Path, rows: list[Row]) -> bool:
    """Whether the first of the rows below a header only says more about the columns."""
    row, *body = (cells for _, cells in rows)
    cells = _above(row, body)
    if any((cell in below and cell != "-") or is_number(cell) for cell, below in cells):
        return False
    units = [cell for cell, below in cells if below.holds_numbers and not _MISSING.fullmatch(cell)]
    if all(cell in units or _UNIT.fullmatch(cell) for cell, _ in cells):
        return bool(units) or any(below.holds_labels() for _, below in cells)
    is_second_header = bool(units) and all(is_usual_name(cell) for cell, _ in cells)
    if len(units) > 1 and not is_second_header and all(len(cell.split()) <= 3 for cell in row):
        raise _close_call(path, rows[0], "a row of units")
    return is_second_header


def may_be_total(row: Cells) -> bool:
    """Numbers after a word such as "Total", or after nothing. It is quick, for every row."""
    filled = list(filter(None, row))
    is_named = _TOTAL.fullmatch(filled[0])
    return bool(is_named or not row[0]) and all(map(readings, filled[bool(is_named) :]))


def is_total(path: Path, row: Row, data: list[Cells], is_last: bool) -> bool:
    """Of a row that may be one. `data` is a sample of the rows that cannot."""
    (word, beside), *figures = cells = _above(row[1], data)
    is_named = _TOTAL.fullmatch(word) and word not in beside
    has_text = any(Column.of(data, i).holds_prose for i in range(len(row[1])))
    if is_named and (beside.holds_numbers or (figures and has_text and not beside.holds_prose)):
        return True
    new = [(cell, x) for cell, x in cells if is_last and readings(cell) and cell not in x]
    if (is_named or len(data) > 3) and any(reaches_sum(*pair) for pair in new):
        return True
    if is_named and new:
        raise _close_call(path, row, "a row of totals")
    return False


def unclear_header(path: Path, row: Row) -> UserError:
    return _close_call(path, row, "a header", f"Set data.header or --header to {row[0]} or 'none'")


def _close_call(path: Path, row: Row, what: str, remedy: str = "Delete or move it") -> UserError:
    found = ", ".join(filter(None, row[1]))
    return UserError(f"{path}, line {row[0]}: '{found:.80}' may be {what}, or data. {remedy}.")


def _above(row: Cells, body: list[Cells]) -> list[tuple[str, Column]]:
    """Each filled cell, with what the other rows hold in its column."""
    return [(cell, Column.of(body, i)) for i, cell in enumerate(row) if cell]


def _is_unlike(cell: str, texts: Column) -> bool:
    """Whether it is much shorter than these texts, or the only question."""
    if cell.endswith("?"):
        return not any(text.endswith("?") for text in texts)
    has_fewest_words = all(len(cell.split()) < len(text.split()) for text in texts)
    return has_fewest_words or len(cell) <= median_high(map(len, texts)) / 2


def _has_sure_name(row: Cells, hints: Hints) -> bool:
    return any(fold(cell) in {"id", "text", "label", *hints.names} for cell in row)


def _is_misplaced(cell: str, below: Column) -> bool:
    is_word = not (is_number(cell) or _MISSING.fullmatch(cell) or cell.startswith("["))
    return is_word and (below.holds_numbers or below.holds_lists)


def _filled(row: Cells) -> int:
    """A comment, or Excel's note of the separator, counts as none."""
    count = sum(map(bool, row))
    return 0 if count == 1 and row[0].startswith(("# ", "sep=")) else count


def _first_full(rows: list[Cells]) -> int:
    """Titles fill fewer cells than data does. A header may leave the first one empty."""
    usual = median_high(map(_filled, rows))
    is_full = (_filled(row) + (not row[0]) >= usual for row in rows[: MAX_TITLE_ROWS + 1])
    return next((i for i, full in enumerate(is_full) if full), 0)
