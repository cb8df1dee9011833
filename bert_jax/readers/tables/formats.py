"""How a file is read, decided once, and what is known of it beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from bert_jax.config import DataSettings
from bert_jax.readers.tables.columns import fold, is_usual_name

PLAIN, DELIMITED = "plain text", "delimited text"
NONE = "none"  # as a separator, a header or a second text


@dataclass(frozen=True)
class Format:
    kind: str
    encoding: str = ""
    separator: str = ""
    part: str = ""  # the sheet, or the JSON key, that holds the rows
    header: int | None = 0  # its line; 0 where the format itself names the columns
    decimal: str = ""
    columns: tuple[str, ...] = ()

    def saved(self) -> dict[str, str]:
        """As a model remembers it."""
        header = NONE if self.header is None else self.header and f"line {self.header}"
        facts = vars(self) | {"header": "" if (self.kind, header) == (PLAIN, NONE) else header}
        return {key: value for key, value in facts.items() if value and key != "columns"}

    def __str__(self) -> str:
        facts = (f"{key} {value!r}" for key, value in self.saved().items() if key != "kind")
        return ", ".join([self.kind, *facts])


@dataclass(frozen=True)
class Hints:
    data: DataSettings
    trained: Mapping[str, str]  # what a model remembers
    target: str | None = None  # "class" or "number"; None reads no labels
    needs_columns: bool = False  # whether plain lines would be of no use
    is_corpus: bool = False  # where a header that is taken for text does no harm

    @cached_property
    def names(self) -> set[str]:
        """Of the columns to expect. A remembered label's may be a class too, as "spam" is."""
        given = [self.data.text, self.data.text_pair, *(self.data.label or "").split(",")]
        names = [*given, self.trained.get("text"), self.trained.get("text_pair")]
        return {fold(name) for name in names if name and not name.isdecimal()} - {NONE}

    def count_names(self, row: list[str]) -> int:
        return sum(bool(is_usual_name(cell)) or fold(cell) in self.names for cell in row)

    def was_headerless(self, separator: str) -> bool:
        return (self.trained.get("header"), self.trained.get("separator", "")) == (NONE, separator)
