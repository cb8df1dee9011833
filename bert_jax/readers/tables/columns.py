"""What a column's name and cells say about it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from bert_jax.readers.unicode import from_system

Cells = list[str]
Row = tuple[int, Cells]  # With the number of its first line.

MAX_COLUMNS = 20_000  # Excel has 16,384.
MAX_TITLE_ROWS = 10
TEXT_NAMES = (
    r"(\w{1,30}_)?text|(document|sentence|content|review|body|comment|tweet|message)s?"
    r"|description|excerpt|feedback|utterance|본문|문장|내용|리뷰|텍스트"
)
is_usual_name = re.compile(
    rf"({TEXT_NAMES}|id|idx|index|label|class|category|target|score|rating|sentiment|title|query"
    r"|question|answer|source|src|tgt|input|output|summary|translation|원문|요약|입력|출력"
    r"|tokens|(ner_)?tags|premise|hypothesis|번호|제목|라벨|레이블|점수|평점)[s_ ]?[12ab]?",
    re.IGNORECASE,
).fullmatch
# Dates and lists of label numbers too.
is_number = re.compile(r"[-+−]?\d([\d.,:/\xa0\u202f-]*\d)?([eE][-+]?\d+)?").fullmatch
_WORDS = re.compile(r"[^\W\d]\S{0,30}\s+\S|[\u0e00-\u0eff\u3040-\u9fff가-힣]{5}")


def fold(name: str) -> str:
    return from_system(name[:200]).strip().casefold()


def share(test: Callable[..., object], items: Sequence[object]) -> float:
    return sum(bool(test(item)) for item in items) / max(len(items), 1)


class Column(list[str]):
    """The filled cells of a column, in a sample of rows."""

    @classmethod
    def of(cls, rows: Iterable[Cells], position: int) -> Self:
        return cls(row[position] for row in rows if position < len(row) and row[position])

    @property
    def holds_numbers(self) -> bool:
        return share(is_number, self) >= 0.8

    @property
    def holds_lists(self) -> bool:
        return share(lambda cell: cell.startswith(('["', "['", "[{", "[[", "[]")), self) >= 0.5

    @property
    def holds_prose(self) -> bool:
        return share(_WORDS.search, self) >= 0.4 and not self.holds_lists

    def holds_labels(self, repeats: int = 2) -> bool:
        """A few words or phrases, such as "very good", each of them repeated."""
        kinds = set(self)
        return 2 <= len(kinds) <= len(self) / repeats and all(len(k.split()) <= 4 for k in kinds)
