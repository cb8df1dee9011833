"""Finds the files that a user names, and turns their bytes into text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from bert_jax.errors import UserError, reason
from bert_jax.storage import as_path, exists, matching

MAX_LINE_LENGTH = 100_000_000
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp949", "cp1252"]
BLOCK_BYTES = 1 << 18

_CLUTTER = re.compile(r"\..*|~\$.*|.*~|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini", re.I)


def expand(source: str) -> list[Path]:
    """The files named by a path, a folder, a glob, or a comma list of these."""
    if whole := _matches(source):
        return whole
    files: list[Path] = []
    for part in [part.strip() for part in source.split(",") if part.strip()] or [source]:
        if not (found := _matches(part)):
            raise UserError(f"No data files at '{part}'. Name a file, a folder or a quoted glob.")
        files += found
    return list(dict.fromkeys(files))


def whole_source(source: str | Path) -> Path:
    """`source` as one path. A comma list may be a name on disk, and is never sought in a bucket."""
    return Path(source) if isinstance(source, str) and "," in source else as_path(source)


def _matches(pattern: str) -> list[Path]:
    if not pattern:
        return []
    path = whole_source(pattern).expanduser()
    if exists(path):
        return list(_files_under(path))
    named = set(path.parts)
    matches = matching(path)
    data = (match for match in matches if not any(map(_CLUTTER.fullmatch, {*match.parts} - named)))
    return list(dict.fromkeys(file for match in data for file in _files_under(match)))


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child != path and not _CLUTTER.fullmatch(child.name):  # A bucket's may list itself.
            yield from _files_under(child)


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a text file, without their endings."""
    unfinished: list[str] = []
    length, number = 0, 1
    for block in read_blocks(path):
        first, *others = block.split("\n")
        unfinished.append(first)
        length += len(first)
        if length > MAX_LINE_LENGTH:
            raise UserError(
                f"{path}, line {number}: longer than {MAX_LINE_LENGTH:,} characters. "
                "Break it into lines."
            )
        if others:
            yield "".join(unfinished)
            number += len(others)
            unfinished = [others.pop()]
            length = len(unfinished[0])
            yield from others
    if length:
        yield "".join(unfinished)


def read_blocks(path: Path) -> Iterator[str]:
    """The text of a file in pieces, with every line ending as a line feed."""
    line = 1
    try:
        zipped = starts_with(path, b"\x1f\x8b")
        with path.open("rb") as file, gzip.open(file) if zipped else file as stream:
            data = stream.read(BLOCK_BYTES)
            encoding = _encoding(data)
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
            while data:
                following = stream.read(BLOCK_BYTES)
                # Files joined by `cat` hold byte-order marks in their middle too.
                block = decoder.decode(data, final=not following).replace("\ufeff", "")
                if "\0" in block:
                    line += block.count("\n", 0, block.index("\0"))
                    raise _not_text(path, line, "binary data")
                yield block
                line += block.count("\n")
                data = following
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise _not_text(path, line, f"bytes that are not {encoding} text") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(
            f"{path}, after line {line}: the gzip file is cut off or damaged. Copy it again."
        ) from None


def starts_with(path: Path, signature: bytes) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(len(signature)) == signature
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or reason(error)}.") from None


def head(lines: Iterable[str], count: int, characters: int = 1_000_000) -> list[str]:
    """The first `count` lines, or fewer if they are long."""
    taken = []
    for line in lines:
        taken.append(line[:characters])
        characters -= len(line)
        if len(taken) == count or characters <= 0:
            break
    return taken


@lru_cache(maxsize=1)  # A file is opened several times in a row.
def _encoding(data: bytes) -> str:
    import chardet

    # What fits no encoding is read as UTF-8, and then fails at the line to blame.
    found = chardet.detect(data, include_encodings=ENCODINGS, no_match_encoding="utf-8")
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def _not_text(path: Path, line: int, found: str) -> UserError:
    return UserError(f"{path}, line {line}: {found}. Save the file as UTF-8 text, or leave it out.")
