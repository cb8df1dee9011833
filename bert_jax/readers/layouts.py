"""The ways in which a plain text file marks where its documents end."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from bert_jax.text.cutting import cut_long

LAYOUTS = ("line", "blank", "heading", "doc", "file")
MAX_DOCUMENT_LENGTH = 1_000_000

_TITLE = re.compile(r"= [^=].* =")
_DOC_TAG = re.compile(r"<doc( .*)?>|</doc>", re.I)  # as WikiExtractor writes them


def find_layout(lines: list[str]) -> str:
    """The layout of a file that starts with these lines."""
    lines = [line.strip() for line in lines]
    filled = list(filter(None, lines))
    if filled and _DOC_TAG.fullmatch(filled[0]):
        return "doc"
    titles = list(_break_at_titles(lines)).count("")
    if titles > 1 or (titles and _TITLE.fullmatch(filled[0])):
        return "heading"
    blocks = sum(bool(line) and not above for above, line in pairwise(["", *lines]))
    # The longer the documents would be, the more breaks it takes to believe in them:
    # one break in 10 lines, two in 80, ten in 10,000.
    return "blank" if 0 < len(filled) <= 10 * (blocks - 1) ** 3 else "line"


def split_documents(lines: Iterable[str], layout: str) -> Iterator[str]:
    stripped: Iterator[str] = map(str.strip, lines)
    if layout == "doc":
        stripped = ("" if _DOC_TAG.fullmatch(line) else line for line in stripped if line)
    else:
        stripped = (line for line in stripped if line[-1:] != ">" or not _DOC_TAG.fullmatch(line))
    if layout == "line":
        return cut_long(filter(None, stripped), MAX_DOCUMENT_LENGTH)
    if layout == "heading":
        stripped = _break_at_titles(stripped)
    elif layout == "file":
        stripped = filter(None, stripped)
    return _join_up_to_blanks(cut_long(stripped, MAX_DOCUMENT_LENGTH))


def _break_at_titles(lines: Iterable[str]) -> Iterator[str]:
    """Drops the blank lines, and puts one before each title."""
    has_blanks, above = False, ""
    for line in lines:
        if line:
            # Where titles stand apart, a look-alike inside a paragraph is a piece of a formula.
            if _TITLE.fullmatch(line) and not (has_blanks and above):
                yield ""
            yield line
        elif above:
            has_blanks = True
        above = line


def _join_up_to_blanks(lines: Iterable[str]) -> Iterator[str]:
    document: list[str] = []
    length = 0
    for line in lines:
        if document and (not line or length + len(line) > MAX_DOCUMENT_LENGTH):
            yield "\n".join(document)
            document, length = [], 0
        if line:
            document.append(line)
            length += len(line) + 1
    if document:
        yield "\n".join(document)
