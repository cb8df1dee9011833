"""Chooses the columns of a table that hold the text, its pair and the labels."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise, product

from bert_jax.errors import UserError
from bert_jax.readers.tables.columns import TEXT_NAMES, fold, share
from bert_jax.readers.tables.formats import NONE, Hints
from bert_jax.readers.tables.numbers import readings
from bert_jax.readers.tables.reading import Request, Roles, verdict_column
from bert_jax.readers.tables.table import Table

_STEM = "(sentence|sent|text|question|문장)[_ ]?"
_PAIR_NAMES = [
    (f"{_STEM}[1a]|#1 string", f"{_STEM}[2b]|#2 string"),
    ("premise", "hypothesis"),
    ("text", "text_pair"),
    ("question|query", "sentence|passage|context|doc(ument)?"),
    ("query", "text"),
]
_LABEL = r"(gold_)?labels?|라벨|레이블"
_LABEL_NAMES = {  # The surest come first.
    "class": [
        _LABEL,
        "target|class|category|sentiment|topic|intent|accept",
        r"\w+[_ -]labels?|label[_ ](text|name|id)|score|rating|type",
    ],
    "number": [f"{_LABEL}|target|score|similarity|점수", r"rating|stars|평점|\w+[_ ](label|score)"],
}
_NO_LABEL = (  # ids, and who or what a row came from
    r"(.*[_ .-])?([gpqu]?u?id|idx|index)[12]?|no\.?|번호|unnamed: 0"
    r"|.*[_ ]by|annotator|labell?er|rater|split|fold|.*confidence.*|pred(icted|iction)?([_ ].*)?"
)
_ASIDE = r".*(title|name|date|time|url|notes?)|subject|headline|summary|author|labels?|제목"
_FRACTION = re.compile(r"[-+]?\d*+\.0*+[1-9]\d*+")


def prose_columns(table: Table) -> list[int]:
    prose = [i for i in range(len(table.columns)) if table.values(i).holds_prose]
    return [i for i in prose if not table.values(i).holds_labels()] or prose


def known_roles(table: Table, hints: Hints, could_be_text: Sequence[int]) -> Roles:
    """The columns that the user gave, or else those of training that this table has too."""
    given: Roles = {}
    trained: Roles = {}
    for role in ("text", "text_pair", "label"):
        listed, names = getattr(hints.data, role), _names(table, role, hints.trained.get(role, ""))
        if listed and (role, listed) != ("text_pair", NONE) and (hints.target or role != "label"):
            given[role] = [table.column(name) for name in _names(table, role, listed)]
        elif not table.has_header and all(map(str.isdecimal, names)):
            trained[role] = list(map(int, names))
        elif all(n and not n.isdecimal() and table.named(re.escape(fold(n))) for n in names):
            trained[role] = list(map(table.column, names))
    if not table.has_header:
        trained = _at_texts(table, trained, could_be_text)
    unwanted = {"text_pair": hints.data.text_pair == NONE, "label": not hints.target}
    return {
        r: i for r, i in trained.items() if not unwanted.get(r) and i not in given.values()
    } | given


def _names(table: Table, role: str, listed: str) -> list[str]:
    is_list = role == "label" and listed not in table.columns
    return [name.strip() for name in listed.split(",")] if is_list else [listed]


def _at_texts(table: Table, roles: Roles, could_be_text: Sequence[int]) -> Roles:
    """Numbers say little about another file, so they count only where they point at text."""
    if any(i >= len(table.columns) or i in could_be_text for i in roles.get("label", ())):
        labels = roles.pop("label")  # It has none, so the columns after them have moved left.
        roles = {role: [i - sum(label < i for label in labels)] for role, (i,) in roles.items()}
    return roles if all(roles[r][0] in could_be_text for r in roles if r != "label") else {}


def text_roles(table: Table, request: Request) -> Roles:
    roles, prose = known_roles(table, request, prose_columns(table)), prose_columns(table)
    pairs = [table.named(first) + table.named(second) for first, second in _PAIR_NAMES]
    if "text_pair" in request.trained:  # Any two texts will do.
        pairs += [prose, [] if table.has_header else list(range(len(table.columns)))]
    elif "text" in roles or "text" in request.trained or not request.finds_pairs:
        pairs = []
    for pair in (pair for pair in pairs if len(pair) == 2 and request.data.text_pair != NONE):
        if roles.get("text", pair[:1]) + roles.get("text_pair", pair[1:]) == pair:
            roles |= {"text": pair[:1], "text_pair": pair[1:]}
    if "text" not in roles:
        # A model from elsewhere may be one of pairs, whatever the columns are called.
        is_strict = request.finds_pairs and not (request.target or request.trained)
        roles["text"] = [text_column(table, request, [*chain(*roles.values())], is_strict)]
    if "text_pair" in request.trained and request.finds_pairs and "text_pair" not in roles:
        raise UserError(
            f"{table.path} gives single texts, but the model was trained on pairs. Give a table "
            "with both texts, and name the second with data.text_pair or --text_pair."
        )
    if request.target and "label" not in roles:
        roles["label"] = [_label_column(table, request.target, [*chain(*roles.values())])]
    return roles


def text_column(table: Table, hints: Hints, taken: Sequence[int], is_strict: bool = False) -> int:
    """The column with a usual name for text, unless other prose has as good a claim."""
    free = [i for i in range(len(table.columns)) if i not in taken]
    filled = {i: len(table.values(i)) for i in prose_columns(table) if i in free}
    prose = [i for i in filled if filled[i] >= max(filled.values()) / 2]
    named = [i for i in table.named(TEXT_NAMES) if i in free]
    sure = [i for i in named if i in prose]
    if not is_strict and (exact := [i for i in table.named("text") if i in sure]):
        return exact[0]
    aside = table.named(_ASIDE) if sure else []
    rivals = [] if sure and hints.is_corpus else [i for i in prose if i not in aside]
    hint = " If two are a pair, also name the second with data.text_pair or --text_pair."
    candidates = sorted({*(sure or named), *rivals}) or free
    return table.only(candidates, "text", "text", hint if prose[1:] and not hints.is_corpus else "")


def _label_column(table: Table, target: str, taken: list[int]) -> int:
    """A usual name beats content, even where the cells do not fit: their line is then to blame."""
    unfit = {*taken, *table.named(_NO_LABEL), verdict_column(table)}
    free = [i for i in range(len(table.columns)) if i not in unfit]
    fitting = [i for i in free if _fit(table.values(i), target)]
    named = [table.named(rf"(.*\.)?({names})") for names in _LABEL_NAMES[target]]
    stated = [i for i in free if table.columns[i] in table.class_names]
    named.insert(1, [i for i in stated if not table.values(i).holds_lists] or stated)
    if named[-1] and target == "class":  # A column of 0 and 1 has as good a claim as a vague name.
        named[-1] = sorted({*named[-1], *(i for i in free if set(table.values(i)) == {"0", "1"})})
    for among, group in product((fitting, free), named):
        if candidates := [i for i in group if i in among]:
            return table.only(candidates, "labels", "label")
    prose = prose_columns(table)
    candidates = [i for i in fitting if i not in prose and not _are_ids(table.values(i))]
    repeating = [i for i in candidates if len(set(table.values(i))) < len(table.values(i))]
    return table.only((repeating if target == "class" else []) or candidates, "labels", "label")


def _fit(cells: list[str], target: str) -> bool:
    if target == "number":
        return share(readings, cells) >= 0.8
    return bool(cells) and not any(map(_FRACTION.fullmatch, cells))


def _are_ids(cells: list[str]) -> bool:
    """They hardly repeat. A few rows need a further sign: they count up, or are long numbers."""
    if len(set(cells)) < 0.95 * len(cells) or not all(re.fullmatch(r"[^.,]+", c) for c in cells):
        return False
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 100]
    counting = len(numbers) > 3 and all(b == a + 1 for a, b in pairwise(numbers))
    return len(cells) >= 20 or counting or min(numbers, default=0) >= 10_000
