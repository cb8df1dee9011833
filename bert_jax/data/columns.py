"""Judges a table's first rows: which one is the header, and what each column holds."""

import re
from collections.abc import Callable, Sequence
from statistics import mode

Cells = list[str]

MAX_TITLE_ROWS = 10
MAX_COLUMNS = 20_000  # Excel has 16,384.
_TEXT_NAME = re.compile(
    r"text|document|sentence|content|review|body|comment|tweet|excerpt|본문|문장|내용|리뷰|텍스트",
    re.IGNORECASE,
)
_OTHER_NAME = re.compile(
    r"(id|idx|index|label|class|category|target|score|rating|sentiment|title|question|answer"
    r"|source|src|tgt|input|output|summary|translation|원문|요약|입력|출력"
    r"|tokens|(ner_)?tags|premise|hypothesis|text|sentence"
    r"|번호|제목|라벨|레이블|점수|평점)[s_ ]?[12ab]?",
    re.IGNORECASE,
)
# Dates and lists of label numbers too.
_NUMBER = re.compile(r"[-+−]?\d([\d.,:/\xa0\u202f-]*\d)?([eE][-+]?\d+)?")
_WORDS = re.compile(r"[^\W\d]\S{0,30}\s+\S|[\u3040-\u9fff가-힣]{5}")


def is_text_name(cell: str) -> bool:
    return bool(_TEXT_NAME.fullmatch(cell))


def count_usual_names(cells: Cells) -> int:
    return sum(is_text_name(cell) or bool(_OTHER_NAME.fullmatch(cell)) for cell in cells)


def values(rows: Sequence[Cells], column: int) -> Cells:
    """The filled cells of a column."""
    return [row[column] for row in rows if column < len(row) and row[column]]


def usual_width(rows: Sequence[Cells]) -> int:
    return mode(map(len, rows)) if rows else 0


def are_numbers(cells: Cells) -> bool:
    return share(_NUMBER.fullmatch, cells) >= 0.8


def are_labels(cells: Cells) -> bool:
    """A few words, each of them repeated."""
    kinds = set(cells)
    return 2 <= len(kinds) <= len(cells) / 2 and all(re.fullmatch(r"[\w/-]+", k) for k in kinds)


def are_class_phrases(cells: Cells) -> bool:
    """Names of classes that could pass for prose, such as "very good"."""
    return len(set(cells)) <= len(cells) / 2 and all(len(cell.split()) <= 4 for cell in cells)


def are_prose(cells: Cells) -> bool:
    return share(_WORDS.search, cells) >= 0.4 and not are_lists(cells) and not are_labels(cells)


def are_lists(cells: Cells) -> bool:
    return share(lambda cell: cell.startswith(('["', "['", "[{", "[[")), cells) >= 0.5


def share(test: Callable[[str], object], cells: Cells) -> float:
    return sum(bool(test(cell)) for cell in cells) / max(len(cells), 1)


def find_header(rows: Sequence[Cells]) -> int | None:
    """The header's position among the non-empty rows; those above it are titles."""
    top = rows[: MAX_TITLE_ROWS + 1]
    for position, row in enumerate(top):
        if count_usual_names(row) >= 2 and _are_names(row):
            return position
    # Titles fill fewer cells than data does, so the header is at or above the first full row.
    filled = sorted(sum(map(bool, row)) for row in rows)
    full = next(
        (i for i, row in enumerate(top) if sum(map(bool, row)) >= filled[len(rows) // 2]), 0
    )
    above = reversed(range(min(full + 1, len(rows))))
    return next((i for i in above if _heads(rows[i], rows[i + 1 :])), None)


def _are_names(row: Cells) -> bool:
    return all(len(cell.split()) <= 5 and not cell.endswith((".", "!")) for cell in row)


def _heads(row: Cells, body: Sequence[Cells]) -> bool:
    """Whether a row holds names, unlike the rows below it."""
    if not _are_names(row) or any(_NUMBER.fullmatch(cell) or cell == "NA" for cell in row):
        return False
    body = [cells for cells in body if cells != row]  # Joined files repeat their header.
    columns = [(name, values(body, column)) for column, name in enumerate(row) if name]
    if any(name in cells for name, cells in columns):
        return False
    if count_usual_names(row):
        return True
    if len(row) < usual_width(body) or (len(row) > 1 and not any(row[1:])):  # a title
        return False
    return any(
        are_numbers(cells)
        or (are_lists(cells) and not name.startswith("["))
        or (are_labels(cells) and len(cells) >= 5 * len(set(cells)))
        for name, cells in columns
    )
