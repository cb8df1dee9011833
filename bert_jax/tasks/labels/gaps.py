"""Which label cells mark a row as unlabelled, and `data.no_label`, by which the user says so."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from bert_jax.errors import UserError
from bert_jax.tasks.labels.names import as_number, label_key

DOUBTFUL_WORDS = ("NA", "NULL", "null", "None")  # as programs write a gap; also names of classes
_PLACEHOLDER = re.compile(r"(?i)--?|[–—?]|#?n/a|<na>|nan|\\n|unlabell?ed")
_BLANK, NO_MARK = "blank", "none"
_SENTINELS = (-1, -9, -99, -100, -999, -9999)
_RARE_SHARE = 0.15


def is_placeholder(cell: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(cell))


def as_setting(cells: Iterable[str]) -> str | None:
    """The value of `data.no_label` that names these cells."""
    return ",".join(dict.fromkeys(cell or _BLANK for cell in cells)) or None


def marked_cells(cells: Iterable[str], no_label: str | None) -> set[str]:
    """Those that a value of `data.no_label` names."""
    if not no_label or no_label.casefold() == NO_MARK:
        return set()
    marks = {label_key(mark.strip()) for mark in no_label.split(",")}
    return {cell for cell in cells if (label_key(cell) or _BLANK) in marks}


def stray_numbers(counts: Counter[str]) -> list[str]:
    """The spellings of a number such as -1, where it stands apart from the other labels' scale."""
    negatives = (cell for cell in counts if cell.startswith("-") and as_number(cell))
    first = next(negatives, "")
    if as_number(first) not in _SENTINELS:
        return []
    spellings = [first, *negatives]
    if len(set(map(as_number, spellings))) > 1:
        return []
    scale = {number for number in map(as_number, counts) if number is not None}
    is_rare = sum(counts[cell] for cell in spellings) < _RARE_SHARE * counts.total()
    is_balanced_scale = max(scale) == -min(scale) and not (is_rare and len(scale) > 2)
    return [] if is_balanced_scale else spellings


def unlabelled_classes(
    counts: Counter[str], places: Mapping[str, str], known: Collection[str]
) -> list[str]:
    """The cells that plainly are no class. A close call is refused. `known` are keys of classes."""
    unknown = [cell for cell in counts if cell and label_key(cell) not in known]
    rare = {cell for cell in unknown if counts[cell] <= _RARE_SHARE * counts.total()}
    placeholders = list(filter(is_placeholder, unknown))
    doubtful = [cell for cell in unknown if cell in DOUBTFUL_WORDS and cell in rare]
    doubtful += [cell for cell in stray_numbers(counts) if label_key(cell) not in known]
    if placeholders and not known:
        classes = [cell for cell in unknown if cell not in placeholders]
        if any(map(_is_sign, classes)):  # Beside + or !, a dash or question mark is a class too.
            placeholders = [cell for cell in placeholders if not _is_sign(cell)]
        for cell in placeholders:  # Beside one class, a dash is likely to mean its opposite.
            if cell not in rare or (len(classes) < 2 and _is_sign(cell)):
                doubtful.append(cell)
    if doubtful:
        raise undecided(doubtful + placeholders, places, "a class")
    return placeholders


def undecided(cells: list[str], places: Mapping[str, str], otherwise: str) -> UserError:
    what = f"the label '{cells[0]}'" if cells[0] else "a blank label"
    return UserError(
        f"{places[cells[0]]}: {what} may mark a row as unlabelled, or be {otherwise}. Add "
        f"--config.data.no_label={as_setting(cells)} to leave such rows out, or "
        f"--config.data.no_label={NO_MARK} to keep them (--no_label in `evaluate`)."
    )


def _is_sign(cell: str) -> bool:
    return not any(map(str.isalnum, cell))
