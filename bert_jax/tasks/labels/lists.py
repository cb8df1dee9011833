"""Several labels in a row: listed in one cell, or as a flag for each label."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from bert_jax.errors import UserError
from bert_jax.readers.tables.structured import as_list, as_text
from bert_jax.tasks.labels.names import as_number, label_key

_FLAGS = dict.fromkeys(("1", "1.", "true", "yes", "y", "x"), True)
_FLAGS |= dict.fromkeys(("0", "0.", "false", "no", "n", ""), False)
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\([^()]*,[^()]*\)|\(\)", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_VECTOR = re.compile(r"(?i)[\[(]?\s*((0|1|[01]\.0*|true|false)([\s,;|]+|\s*[\])]?$)){2,}")


def split_labels(cell: str, whole: Collection[str] = ()) -> list[str]:
    """`whole` are keys of names that hold a separator themselves."""
    if label_key(cell) in whole:
        return [cell]
    if not _BRACKETED.fullmatch(cell):
        labels = [
            label
            for part in map(str.strip, re.split("[;|]", cell))
            for label in ([part] if label_key(part) in whole else part.split(","))
        ]
    elif (items := as_list(cell)) is not None:
        labels = list(map(as_text, items))
    elif cell[1] in "'\"":
        labels = [text[1:-1] for text in _QUOTED.findall(cell)]
    else:
        labels = re.split(r"[,\s]" if re.fullmatch(r"[\d\s]*", cell[1:-1]) else ",", cell[1:-1])
    return [label.strip() for label in labels if label.strip()]


def names_with_commas(cells: Collection[str]) -> set[str]:
    """Their keys. Where | or ; separates labels, a comma mostly belongs to a name."""
    plain = [cell for cell in cells if not _BRACKETED.fullmatch(cell)]
    parts = {part.strip() for cell in plain for part in re.split("[;|]", cell)}
    if not any(re.search("[;|]", cell) for cell in plain) or all(_signs_of_lists(parts)):
        return set()
    return {label_key(part) for part in parts if "," in part}


def are_lists(places: Mapping[str, str], known: Collection[str]) -> bool:
    """Whether these cells, each with where it stands, list labels. A close call is refused."""
    cells = list(places)
    if all(map(_BRACKETED.fullmatch, cells)):  # A class may be named [Bug].
        return any(as_list(cell) is not None or len(split_labels(cell)) > 1 for cell in cells)
    whole = {*known, *names_with_commas(cells)}
    if known and all(label_key(x) in known for cell in cells for x in split_labels(cell, whole)):
        return any(label_key(cell) not in known for cell in cells)
    recombined, independent = _signs_of_lists(cells, whole)
    if recombined != independent:
        cell = next(cell for cell in cells if len(split_labels(cell, whole)) > 1)
        raise UserError(
            f"{places[cell]}: '{cell:.80}' may be one class or several labels. Add "
            "--config.data.multi_label=false for one, or --config.data.multi_label=true."
        )
    return recombined


def _signs_of_lists(cells: Collection[str], whole: Collection[str] = ()) -> tuple[bool, bool]:
    """Whether the parts recombine, unlike those of "Arts, Culture", and whether those that follow
    also stand first or alone, unlike that of "Yes, partly"."""
    lists = [[*map(label_key, labels)] for cell in cells if (labels := split_labels(cell, whole))]
    uses = Counter(label for labels in lists for label in labels)
    combined = [label for labels in lists if len(labels) > 1 for label in labels]
    following = [label for labels in lists for label in labels[1:]]
    leading = {labels[0] for labels in lists}
    return (
        sum(uses[label] > 1 for label in combined) > len(combined) / 2,
        sum(label in leading for label in following) >= max(1, len(following) / 2),
    )


def flag_vectors(places: Mapping[str, str]) -> dict[str, list[str]]:
    """The flags in each cell, if all are like [0, 1, 1, 0]. Lists of numbered labels are not."""
    if not all(map(_VECTOR.fullmatch, places)):
        return {}
    vectors = {cell: re.findall(r"[\w.]+", cell) for cell in places}
    sizes = [size for size, _ in Counter(map(len, vectors.values())).most_common()]
    if odd := next((cell for cell in vectors if len(vectors[cell]) != sizes[0]), None):
        raise UserError(
            f"{places[odd]}: {len(vectors[odd])} flags, where other rows have {sizes[0]}. "
            "Give each row a 0 or 1 for every label."
        )
    return vectors


def are_scores(labels: Sequence[str], known: Collection[str]) -> bool:
    """Whether a list is like [0.2, 0.8], or like [0, 1, 1] among lists that are not."""
    numbers = [as_number(label) for label in labels]
    if len(labels) < 2 or not all(x is not None and 0 <= x <= 1 for x in numbers):
        return False
    unnamed = {label_key(label) for label in labels if label_key(label) not in known}
    return len(set(numbers)) < len(numbers) or not unnamed <= {"0", "1"}


def flagged(cells: Sequence[str], names: Sequence[str], where: str) -> list[str]:
    flags = [_FLAGS.get(label_key(cell)) for cell in cells]
    if None in flags:
        raise UserError(
            f"{where}: the label cells are {', '.join(cells):.200}. Give 0 or 1 in each. If that "
            "marks a row as unlabelled, name the mark with data.no_label (--no_label)."
        )
    return [name for name, flag in zip(names, flags, strict=True) if flag]
