"""Reads CoNLL columns and CoNLL-U as a table: a row a sentence, and a list in each cell."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import mode

from bert_jax.errors import UserError
from bert_jax.readers.files import read_lines
from bert_jax.readers.tables import columns
from bert_jax.readers.tables.columns import Cells, Column, Row
from bert_jax.readers.tables.formats import Format
from bert_jax.readers.tables.table import Table, from_rows
from bert_jax.text.tags import parse_tag

WORD_NAMES = "tokens?|words?|form|chars?|characters"
_CONLLU = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_COMMENT = re.compile(r"#+ (new(doc|par)\b|.* =( |$))|##? [^\t]+\t")
_NO_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's multiword ranges and empty nodes
_PART_OF_SPEECH = re.compile(r"[A-Z][A-Z$+]+")
_LIST = re.compile(r"""(^|[\t,;|])\s?"?\[["']""")


def are_entity_tags(cells: Cells) -> bool:
    return columns.share(parse_tag, cells) >= 0.9


def _is_tag(cell: str) -> bool:
    return bool(parse_tag(cell) or _PART_OF_SPEECH.fullmatch(cell))


def are_positions(cells: Cells) -> bool:
    return columns.share(lambda cell: cell.isdecimal() or _NO_WORD.fullmatch(cell), cells) >= 0.95


@dataclass(frozen=True)
class _Dialect:
    width: int
    has_tabs: bool
    has_space_lines: bool  # One untagged character a line: a space is then no sentence break.

    def is_comment(self, line: str) -> bool:
        """A token may start with `#` too, but then its line has the shape of the others."""
        if not line.startswith("#"):
            return False
        line = line.replace("\N{NO-BREAK SPACE}", " ")
        return bool(_COMMENT.match(line)) or (
            len(_split(line)) != self.width and (" " in line or line.rstrip() == "#")
        )

    def is_break(self, line: str) -> bool:
        if self.has_space_lines and len(line) == 1:
            return False
        return not line.strip() or line.startswith("-DOCSTART-")

    def sentences(self, lines: Iterable[str]) -> Iterator[list[Row]]:
        numbered = (row for row in enumerate(lines, 1) if not self.is_comment(row[1]))
        for is_break, group in groupby(numbered, lambda row: self.is_break(row[1])):
            if not is_break:
                yield [(number, self._cells(line)) for number, line in group]

    def _cells(self, line: str) -> Cells:
        cells = _split(line)
        # Where spaces separate the columns, a space as a token leaves no cell.
        return [" ", *cells] if line[0] == " " and len(cells) == self.width - 1 else cells


def _split(line: str) -> Cells:
    if "\t" in line.rstrip():
        return [cell.strip() or cell for cell in line.rstrip().split("\t")]
    return re.findall(r"[^ \t]+", line)


def open_conll(path: Path, encoding: str, lines: list[str], labelled: bool) -> Table | None:
    """None means that the file is something else: plain text, or a table of sentences."""
    if columns.share(_LIST.search, list(filter(None, lines))) >= 0.5:
        return None
    separator = _spreadsheet_separator(lines)
    table = (
        _open(path, Format("CoNLL", encoding, separator), lines, labelled) if separator else None
    )
    table = table or _open(path, Format("CoNLL", encoding), lines, labelled)
    # Rows of a table that hold no spaces would pass for one token a line.
    return None if table and separator and len(table.columns) == 1 else table


def _spreadsheet_separator(lines: list[str]) -> str | None:
    """Of columns that were saved as CSV. With tabs, only its way of quoting shows that."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    for separator in "\t;,":
        if columns.share(re.compile(separator).search, filled) >= 0.9:
            quoted = [cell for line in filled for cell in line.split("\t") if '"' in cell]
            is_csv = '""""' in quoted or len(quoted) >= 2 * len(filled)
            return separator if separator != "\t" or (is_csv and '"' not in quoted) else None
    return None


def _with_tabs(lines: Iterable[str], separator: str) -> Iterable[str]:
    if not separator:
        return lines
    return ("\t".join(next(csv.reader([line], delimiter=separator))) for line in lines)


def _open(path: Path, format: Format, lines: list[str], labelled: bool) -> Table | None:
    separator = format.separator
    lines = list(_with_tabs(lines, separator))
    filled = [line for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
    width = mode([len(_split(line)) for line in filled] or [0])
    has_tabs = columns.share(lambda line: "\t" in line.rstrip(), filled) > 0.5
    dialect = _Dialect(
        width, has_tabs and separator in ("", "\t"), all(len(line) == 1 for line in filled)
    )
    sentences = list(dialect.sentences(lines))
    rows = [cells for sentence in sentences for _, cells in sentence]
    has_breaks = any(map(dialect.is_break, lines[1:])) and len(rows) >= 2 * len(sentences)
    if not filled or not _is_conll(rows, dialect, has_breaks, labelled):
        return None

    first = sentences[0][0][0]
    if has_tabs and len(sentences[0]) == 1 and "\t" not in lines[first - 1].rstrip():
        raise UserError(
            f"{path}, line {first}: a title, or a token without tabs. Delete it, or add the tabs."
        )
    if labelled and len(rows) == len(sentences) > 3:  # as when line ends were converted twice
        raise UserError(
            f"{path}, line {first + 1}: a blank line follows every token. Keep only those that "
            "end a sentence."
        )
    is_conllu = width == len(_CONLLU) and are_positions(Column.of(rows, 0))
    is_headed = _is_header(rows[0], width)
    names = _CONLLU if is_conllu else rows[0] if is_headed else list(map(str, range(width)))
    header_line = first if is_headed else None

    def body(*_: object) -> Iterator[Row]:
        for sentence in dialect.sentences(_with_tabs(read_lines(path, format.encoding), separator)):
            words = [
                (number, _checked(cells, width, f"{path}, line {number}"))
                for number, cells in sentence
                if number != header_line and not (is_conllu and _NO_WORD.fullmatch(cells[0]))
            ]
            if words:
                lists = zip(*(cells for _, cells in words), strict=True)
                yield words[0][0], [json.dumps(items, ensure_ascii=False) for items in lists]

    format = replace(format, header=header_line, columns=tuple(names))
    return from_rows(path, replace(format, kind="CoNLL-U", header=0) if is_conllu else format, body)


def _is_conll(rows: list[Cells], dialect: _Dialect, has_breaks: bool, labelled: bool) -> bool:
    regular = [row for row in rows if len(row) == dialect.width]
    cells = [Column.of(regular, column) for column in range(dialect.width)]
    if any(columns.share(lambda cell: " " in cell.strip(), column) > 0.3 for column in cells[:2]):
        return False
    expected = labelled or dialect.has_tabs  # Otherwise a few lines of prose could pass by chance.
    if len(regular) < (0.6 * len(rows) if expected else max(3, 0.95 * len(rows))):
        return False
    if dialect.width == 1:
        return has_breaks and columns.share(lambda cell: len(cell) <= 12, cells[0]) >= 0.8
    has_tags = any(columns.share(_is_tag, column) >= 0.7 for column in cells[1:])
    if has_breaks:
        return expected or has_tags or are_positions(cells[0])
    return (labelled and has_tags) or any(map(are_entity_tags, cells[1:]))


def _is_header(cells: Cells, width: int) -> bool:
    names = [cell.casefold() for cell in cells]
    return (
        len(names) == width
        and any(re.fullmatch(WORD_NAMES, name) for name in names)
        and any(re.fullmatch(r".*(tag|label)s?|ner|u?pos", name) for name in names)
    )


def _checked(cells: Cells, width: int, where: str) -> Cells:
    if len(cells) != width:
        raise UserError(
            f"{where}: {len(cells)} columns, where the other tokens have {width}. Give each token "
            "a line with all its columns, and separate them by tabs if tokens hold spaces."
        )
    return cells
