"""The names of labels: which spellings are one name, their order, and what two of them say."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from bert_jax.errors import UserError
from bert_jax.readers.files import read_lines
from bert_jax.readers.unicode import from_system
from bert_jax.system.console import say
from bert_jax.system.storage import as_path

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(\.0+)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_AFFIRMS = re.compile(r"1|label_1|yes|y|true|t|pos|positive|\+|긍정|예")
_DENIES = re.compile(
    r"0|label_0|no|n|false|neg|negative|none|-|부정|아니[오요]|(no|not|non)[-_ ].+"
)


def label_key(label: str) -> str:
    """The same for all spellings of a label: in any case, and 1.0 as 1."""
    whole = _WHOLE_NUMBER.fullmatch(label)
    return whole[1] if whole else from_system(label).casefold()


def as_number(label: str) -> float | None:
    key = label_key(label)
    return float(key) if _NUMBER.fullmatch(key) else None


def numerals(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def are_nameless(labels: Sequence[str]) -> bool:
    """Whether they only count from 0, as transformers' LABEL_0 and LABEL_1 do."""
    keys = tuple(label_key(label).removeprefix("label_") for label in labels)
    return keys == numerals(len(labels))


def given_names(source: str | None) -> tuple[str, ...]:
    """`data.label_names`: a file with a name a line, or a comma list."""
    if not source:
        return ()
    lines = read_lines(as_path(source)) if "," not in source else source.split(",")
    names = tuple(from_system(name).strip() for name in lines if name.strip())
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"data.label_names holds '{twice[0]}' twice. Give each label its own name.")
    return names


def distinct_names(counts: Counter[str]) -> list[str]:
    """In natural order. Each is spelled as it mostly is, and a number at its shortest."""

    def preference(label: str) -> int:
        return -counts[label] if as_number(label) is None else len(label)

    def natural(label: str) -> tuple[float, str]:
        number = as_number(label)
        return math.inf if number is None else number, label.casefold()

    spellings: dict[str, str] = {}
    for label in sorted(counts, key=preference):
        if (first := spellings.setdefault(label_key(label), label)) != label:
            say(f"Reading the label '{label}' as '{first}'.")
    return sorted(spellings.values(), key=natural)


def positive_place(labels: Sequence[str], counts: Sequence[int]) -> int:
    """Which of two classes is looked for: the one that the names point to, or else the rarer."""
    first, second = map(as_number, labels)
    if first is not None and second is not None:
        return int(second > first)
    first, second = (
        bool(_AFFIRMS.fullmatch(key)) - bool(_DENIES.fullmatch(key))
        for key in map(label_key, labels)
    )
    return int(second > first if first != second else counts[1] <= counts[0])


def listed(labels: Iterable[str], counts: Counter[str] | None = None) -> str:
    """For a message."""
    names = [f"{label:.40} ({counts[label]:,})" if counts else label[:40] for label in labels]
    return ", ".join(names if len(names) <= 12 else [*names[:12], "..."])
