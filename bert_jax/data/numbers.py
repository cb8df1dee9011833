"""Numbers as spreadsheets write them, with either decimal mark and with thousands marks."""

import re
from collections.abc import Iterable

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


def marks_shown(cells: Iterable[str]) -> set[tuple[str, str]]:
    """Each mark that these cells use beyond doubt, and whether for decimals or thousands."""
    return {
        (mark, "decimals" if mark in found else "thousands")
        for cell in cells
        if len(found := readings(cell)) == 1
        for mark in ".,"
        if mark in cell
    }


def plain_number(cell: str, shown: set[tuple[str, str]], where: str) -> str:
    """In Python's spelling, going by the marks `shown` in its file. Other text stays as it is."""
    found = readings(cell)
    if len(set(found.values())) <= 1:
        return next(iter(found.values()), cell)
    mark, other = ",." if "," in cell else ".,"
    uses = {use for seen, use in shown if seen == mark}
    if uses == {"thousands"}:
        return found[other]
    if uses == {"decimals"} or (mark == "." and not uses and (",", "decimals") not in shown):
        return found[mark]
    raise UserError(
        f"{where}: '{cell}' may be thousands or a decimal. Write it as {found[other]} or "
        f"{found[mark]}0."
    )
