"""Chooses the columns of a table that hold the text, its pair and the labels."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bert_jax.data import columns
from bert_jax.data.numbers import readings
from bert_jax.data.reading import Request, Roles, Target
from bert_jax.data.structured import as_list
from bert_jax.data.tables import Table
from bert_jax.errors import UserError

NO_PAIR = "none"
_STEM = "(sentence|sent|text|question|문장)[_ ]?"
_PAIR_NAMES = [
    (f"{_STEM}[1a]", f"{_STEM}[2b]"),
    ("premise", "hypothesis"),
    ("text", "text_pair"),
    ("question|query", "sentence|passage|context"),
]
_LABEL = r"(gold_)?labels?|라벨|레이블"
_LABEL_NAMES = {  # The surest come first.
    "class": [_LABEL, "target|class|category|sentiment|topic|intent", "score|rating|.*label.*"],
    "number": [f"{_LABEL}|target|score|similarity|점수", "rating|stars|평점|.*(label|score).*"],
}
_ID_NAME = r"(.*[_ .-])?([gpqu]?u?id|idx|index)[12]?|no\.?|번호|unnamed: 0"
_FRACTION = re.compile(r"[-+]?\d*+\.0*+[1-9]\d*+")


def known_roles(table: Table, request: Request, could_be_text: Sequence[int]) -> Roles:
    """The columns that the user gave, or else those of training that this table has too."""
    data = request.data
    roles = _by_name(table, request) if table.has_header else {}
    roles = roles or _by_number(table, request, could_be_text)
    for role in ("text", "text_pair", "label"):
        given = getattr(data, role)
        if (given == NO_PAIR and role == "text_pair") or (role == "label" and not request.target):
            roles.pop(role, None)
        elif given:
            roles[role] = [table.column(name) for name in _names(table, role, given)]
    return roles


def _names(table: Table, role: str, listed: str) -> list[str]:
    if role != "label" or listed in table.columns:
        return [listed]
    return [name.strip() for name in listed.split(",")]


def _trained(table: Table, request: Request) -> dict[str, list[str]]:
    roles = [role for role in ("text", "text_pair", "label") if role in request.trained]
    return {role: _names(table, role, request.trained[role]) for role in roles}


def _by_name(table: Table, request: Request) -> Roles:
    return {
        role: [table.column(name) for name in names]
        for role, names in _trained(table, request).items()
        if all(table.named(re.escape(name.casefold())) and not name.isdecimal() for name in names)
    }


def _by_number(table: Table, request: Request, could_be_text: Sequence[int]) -> Roles:
    """Numbers say little about another file, so they count only where they point at text."""
    trained = _trained(table, request)
    if table.has_header or not all(
        name.isdecimal() for names in trained.values() for name in names
    ):
        return {}
    roles = {role: [int(name) for name in names] for role, names in trained.items()}
    labels = roles.pop("label", [])
    has_labels = all(i < len(table.columns) and i not in could_be_text for i in labels)
    if not has_labels:  # The columns after them have moved left.
        roles = {role: [i - sum(label < i for label in labels)] for role, (i,) in roles.items()}
    if not all(i in could_be_text for (i,) in roles.values()):
        return {}
    return roles | ({"label": labels} if labels and has_labels else {})


def text_roles(table: Table, request: Request) -> Roles:
    prose = table.prose_columns()
    roles = known_roles(table, request, prose)
    trained_on_pairs = "text_pair" in request.trained
    settled = "text" in roles and not request.data.text and not trained_on_pairs
    if not settled and request.data.text_pair != NO_PAIR:
        for pair in _pairs(table, prose, trained_on_pairs):
            if all(roles.get(role, found) == found for role, found in pair.items()):
                roles |= pair
                break
    if "text" not in roles:
        taken = [*roles.get("text_pair", ()), *roles.get("label", ())]
        roles["text"] = [table.text_column(but=taken)]
    if trained_on_pairs and "text_pair" not in roles:
        raise UserError(
            f"{table.path} gives single texts, but the model was trained on pairs. Give a table "
            "with both texts, and name the second with data.text_pair or --text_pair."
        )
    if request.target and "label" not in roles:
        taken = [*roles["text"], *roles.get("text_pair", ())]
        roles["label"] = [_label_column(table, request.target, taken)]
    return roles


def _pairs(table: Table, prose: list[int], expected: bool) -> list[Roles]:
    """Columns that are named like a pair; where a pair is expected, any two texts will do."""
    found = [table.named(first) + table.named(second) for first, second in _PAIR_NAMES]
    if expected:
        found += [prose] if table.has_header else [prose, list(range(len(table.columns)))]
    return [{"text": pair[:1], "text_pair": pair[1:]} for pair in found if len(pair) == 2]


def _label_column(table: Table, target: Target, taken: list[int]) -> int:
    """A usual name beats content, even where the cells do not fit: their line is then to blame."""
    unfit = {*taken, *table.named(_ID_NAME)}
    free = [i for i in range(len(table.columns)) if i not in unfit]
    fitting = [i for i in free if _fit(table.values(i), target)]
    named = [table.named(rf"(.*\.)?({names})") for names in _LABEL_NAMES[target]]
    stated = [i for i in free if table.columns[i] in table.class_names]
    named.insert(1, [i for i in stated if not any(map(as_list, table.values(i)))] or stated)
    for among in (fitting, free):
        for group in named:
            if candidates := [i for i in group if i in among]:
                return table.only(candidates, "labels", "label")
    prose = set(table.prose_columns())
    candidates = [i for i in fitting if i not in prose and not _are_ids(table.values(i))]
    repeating = [i for i in candidates if len(set(table.values(i))) < len(table.values(i))]
    if target == "class" and repeating:
        candidates = repeating
    return table.only(candidates, "labels", "label")


def _fit(cells: list[str], target: Target) -> bool:
    if target == "number":
        return columns.share(readings, cells) >= 0.8
    return bool(cells) and not any(map(_FRACTION.fullmatch, cells))


def _are_ids(cells: list[str]) -> bool:
    """They hardly repeat. A few rows need a further sign: they count up, or are long numbers."""
    if len(set(cells)) < 0.95 * len(cells) or not all(re.fullmatch(r"[^.,]+", c) for c in cells):
        return False
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 100]
    counting = len(numbers) > 3 and all(b == a + 1 for a, b in pairwise(numbers))
    return len(cells) >= 20 or counting or min(numbers, default=0) >= 10_000
