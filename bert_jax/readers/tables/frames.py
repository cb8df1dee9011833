"""The layouts in which pandas writes a whole table as one JSON object."""

import re
from collections.abc import Iterable
from typing import Any

from bert_jax.readers.tables.columns import TEXT_NAMES, fold

FRAME = "data frame"  # as the part of a file that holds the rows


def frame_rows(value: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Of the orients `table`, `split`, `columns` (the default) and `index`, or else None."""
    names, rows = value.get("columns"), value.get("data")
    if "schema" in value and isinstance(rows, list) and all(isinstance(x, dict) for x in rows):
        return rows
    if isinstance(names, list) and isinstance(rows, list):
        fits = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return [dict(zip(map(str, names), row, strict=True)) for row in rows] if fits else None
    parts = list(value.values())
    if not parts or not all(isinstance(x, dict) and x.keys() == parts[0].keys() for x in parts):
        return None
    outer, inner = value.keys(), parts[0].keys()
    if _are_numbers(inner) or (_name_a_text(outer) and not _name_a_text(inner) and len(parts) > 1):
        return [{name: value[name][index] for name in outer} for index in inner]
    return parts if _are_numbers(outer) or (_name_a_text(inner) and len(parts) > 1) else None


def _are_numbers(keys: Iterable[str]) -> bool:
    return bool(keys) and all(map(str.isdecimal, keys))


def _name_a_text(keys: Iterable[str]) -> bool:
    return any(re.fullmatch(TEXT_NAMES, fold(key)) for key in keys)
