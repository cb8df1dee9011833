"""Numbers as spreadsheets write them, with either decimal mark and with thousands marks."""

import re
from collections.abc import Collection, Iterable

from bert_jax.errors import UserError

_STYLES = {  # by decimal mark
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}(?P<gap>[{thousands}'’\s])\d{{3}}((?P=gap)\d{{3}}){{0,11}}|\d++)"
        rf"([{mark}]\d*+)?|[{mark}]\d++)([eE][-+]?\d++)?"
    )
    for mark, thousands in (".,", ",.")
}


def readings(cell: str) -> dict[str, str]:
    """The number in Python's spelling, under each decimal mark that makes it one."""
    cell = cell.replace("−", "-")
    return {
        mark: re.sub(rf"[^-+\deE{mark}]", "", cell).replace(mark, ".")
        for mark, style in _STYLES.items()
        if style.fullmatch(cell)
    }


def is_doubtful(cell: str) -> bool:
    """Whether it is like 1,234 or 1.234."""
    return len(set(readings(cell).values())) > 1


def decimal_mark(cells: Collection[str], separator: str = "", remembered: str | None = None) -> str:
    """What 1,234 and 1.234 mean among these cells, or "" if that is a close call."""
    found = {cell: readings(cell) for cell in cells if "." in cell or "," in cell}
    doubtful = [cell for cell in found if is_doubtful(cell)]
    sure = {cell: next(iter(marks)) for cell, marks in found.items() if len(marks) == 1}
    if sure:
        # 4.5 says nothing of 1,234: another hand may have typed it.
        marks = set(sure.values())
        is_shown = set(re.findall("[.,]", "".join(doubtful))) <= set("".join(sure))
        return marks.pop() if len(marks) == 1 and is_shown else ""
    if remembered or not doubtful or any("," in cell for cell in doubtful):
        return remembered or ""
    # Decimal commas go with semicolons, and no program writes 1.200 beside 950.
    is_padded = any(cell.endswith("0") for cell in doubtful) and any(map(str.isdecimal, cells))
    return "" if separator == ";" or is_padded else "."


def plain_number(cell: str, mark: str, where: str) -> str:
    """In Python's spelling, with `mark` for decimals where in doubt. Other text stays as it is."""
    found = readings(cell)
    if len(set(found.values())) <= 1:
        return next(iter(found.values()), cell)
    if not mark:
        raise UserError(
            f"{where}: '{cell}' may be thousands or a decimal. Set data.decimal or --decimal to "
            f"'.' for {float(found['.']):g}, or to ',' for {float(found[',']):g}."
        )
    return found[mark]


def reaches_sum(total: str, terms: Iterable[str]) -> bool:
    """Whether it can be the sum of a column that starts with these cells."""
    found = [readings(cell) for cell in (total, *terms)]
    for mark in ".,":
        if len(found) > 2 and all(mark in spellings for spellings in found):
            stated, *parts = (float(spellings[mark]) for spellings in found)
            if abs(stated) >= 0.999 * abs(sum(parts)):
                return True
    return False
