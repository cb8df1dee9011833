"""Finds the files that a user names, and turns their bytes into text."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path

from bert_jax.errors import UserError, reason
from bert_jax.readers.encoding import find_encoding
from bert_jax.readers.unicode import composed, from_system
from bert_jax.system.bucket import in_bucket
from bert_jax.system.storage import as_path, exists, matching

MAX_LINE_LENGTH = 100_000_000
MAX_FOLDER_DEPTH = 100
MAX_EXPANSION = 200  # Real text shrinks to a third or a tenth.
FREE_EXPANSION_BYTES = 10_000_000
BLOCK_BYTES = 1 << 18

_CLUTTER = re.compile(
    r"\..*|~\$.*|.*~|#.*#|__MACOSX|__pycache__|(eh)?Thumbs\.db|desktop\.ini|Icon\r|@eaDir"
    r"|\$RECYCLE\.BIN|System Volume Information|lost\+found|.*:Zone\.Identifier",
    re.I,
)


def expand(source: str) -> list[Path]:
    """The files named by a path, a folder, a glob, or a comma list of these."""
    return list(dict.fromkeys(file for part in expand_parts(source) for file in part))


def expand_parts(source: str) -> list[list[Path]]:
    """The files of each part of a comma list."""
    if whole := _matches(source):
        return [whole]
    parts = []
    for part in [part.strip() for part in source.split(",") if part.strip()] or [source]:
        if not (found := _matches(part)):
            raise UserError(f"No data files at '{part}'. Name a file, a folder or a quoted glob.")
        parts.append(found)
    return parts


def whole_source(source: str | Path) -> Path:
    """`source` as one path. A comma list may be a name on disk, and is never sought in a bucket."""
    return Path(source) if isinstance(source, str) and "," in source else as_path(source)


def shared_depth(paths: Iterable[Path]) -> int:
    """How many leading parts all of them have in common."""
    return len(os.path.commonprefix([path.parts for path in paths]))  # noqa: RUF071 (whole parts)


def is_pipe(source: str) -> bool:
    return os.path.exists(source) and Path(source).is_fifo()  # noqa: PTH110 (of any length)


def _matches(pattern: str) -> list[Path]:
    if not pattern:
        return []
    if is_pipe(pattern):  # Its head is read several times, and would be lost.
        raise UserError(f"{pattern} is a pipe, which can be read only once. Save it as a file.")
    path = whole_source(pattern).expanduser()
    if exists(path):
        return list(_files_under(path))
    if "**" in path.parts and not in_bucket(path):  # glob would follow a loop of links.
        list(_files_under(Path(*takewhile(lambda part: part != "**", path.parts))))
    named = set(path.parts)
    matches = matching(path)
    data = (match for match in matches if not any(map(_CLUTTER.fullmatch, {*match.parts} - named)))
    return list(dict.fromkeys(file for match in data for file in _files_under(match)))


def _files_under(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    if len(above) > MAX_FOLDER_DEPTH:
        raise UserError(
            f"{above[0]} has folders more than {MAX_FOLDER_DEPTH} deep. Move the files higher."
        )
    if not in_bucket(path) and path.is_symlink() and any(map(path.samefile, above)):
        raise UserError(f"{path} links to a folder that holds it. Remove the link.")
    for child in sorted(path.iterdir(), key=lambda child: from_system(child.name)):
        if child != path and not _CLUTTER.fullmatch(child.name):  # A bucket's may list itself.
            yield from _files_under(child, (*above, path))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a text file, composed and without their endings."""
    unfinished: list[str] = []
    length, number = 0, 1
    for block in read_blocks(path, encoding or encoding_of(path)):
        ended, ending, rest = block.rpartition("\n")
        length += block.index("\n") if ending else len(block)
        if length > MAX_LINE_LENGTH:
            raise UserError(
                f"{path}, line {number}: longer than {MAX_LINE_LENGTH:,} characters. "
                "Break it into lines."
            )
        if ending:  # Only whole lines are composed: a block may end within a syllable.
            lines = composed("".join([*unfinished, ended])).split("\n")
            unfinished, length = [], len(rest)
            number += len(lines)
            yield from lines
        unfinished.append(rest)
    if length:
        yield composed("".join(unfinished))


def encoding_of(path: Path, remembered: str | None = None) -> str:
    return find_encoding(path, _bytes(path), remembered)


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text of a file in pieces, with every line ending as a line feed."""
    try:
        "".encode(encoding)  # Unlike the decoder, this refuses codecs that are not for text.
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    except LookupError:
        raise UserError(f"Unknown encoding '{encoding}'. Give one such as cp1252.") from None
    line = 1
    try:
        for data in chain(_bytes(path), [b""]):
            # Files joined by `cat` hold byte-order marks in their middle too.
            block = decoder.decode(data, final=not data).replace("\ufeff", "")
            if "\0" in block:
                line += block.count("\n", 0, block.index("\0"))
                raise _not_text(path, line, "binary data")
            if block:
                yield block
            line += block.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start].decode(encoding, "ignore")
            line += len(re.findall("\r\n?|\n", before))
        raise _not_text(path, line, f"bytes that are not {encoding} text") from None


def _bytes(path: Path) -> Iterator[bytes]:
    """Unpacked, in blocks that end with a line unless that is longer."""
    zipped, rest = starts_with(path, b"\x1f\x8b"), b""
    try:
        with path.open("rb") as file, gzip.open(file) if zipped else file as stream:
            while data := stream.read(BLOCK_BYTES):
                if zipped:
                    check_expansion(path, file.tell(), stream.tell())
                end = data.rfind(b"\n") + 1 or len(data)
                yield rest + data[:end]
                rest = data[end:]
        if rest:
            yield rest
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path}: the gzip file is cut off or damaged. Copy it again.") from None


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise UserError(
            f"{path} unpacks to more than {MAX_EXPANSION} times its size. If it really is data, "
            "save it as an uncompressed text file."
        )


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


def _not_text(path: Path, line: int, found: str) -> UserError:
    return UserError(
        f"{path}, line {line}: {found}. Mend that line, save the file as UTF-8 text, or name its "
        "encoding with data.encoding or --encoding."
    )
