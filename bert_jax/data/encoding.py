"""Asks chardet for a file's encoding, and refuses a close call."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from bert_jax.errors import UserError

_SAMPLE_BYTES, _SAMPLE_BLOCKS = 20_000, 64
_CELL = re.compile(rb'[^\r\n\t,;"]+')
_CLOSE = 0.93  # of the best score


def find_encoding(path: Path, blocks: Iterable[bytes], remembered: str | None = None) -> str:
    """`blocks` hold whole lines. What a model remembers only settles a close call."""
    import chardet
    from chardet.registry import get_candidates

    sample = _sample(blocks)
    ranked = chardet.detect_all(
        sample,
        max_bytes=len(sample) + 1,
        ignore_threshold=True,
        prefer_superset=True,
        compat_names=False,
    )
    if not ranked[0]["encoding"] or (len(ranked) > 1 and _is_mostly_utf8(sample)):
        return "utf-8"  # Reading then stops at the line to blame.
    # Old Mac and DOS pages can win on a few words, so the best of those in use today is a rival.
    current = {encoding.name for encoding in get_candidates(chardet.EncodingEra.MODERN_WEB)}
    rival = next((one for one in ranked if one["encoding"] in current), ranked[0])
    least = _CLOSE * ranked[0]["confidence"]
    close = [str(one["encoding"]) for one in ranked if one["confidence"] >= least or one is rival]
    if len({sample.decode(name, "replace") for name in close}) == 1:
        return close[0]
    if remembered in close:
        return str(remembered)
    raise UserError(
        f"{path}: the encoding may be {' or '.join(close[:4])}. Name it with data.encoding or "
        "--encoding, or save the file as UTF-8."
    )


def _sample(blocks: Iterable[bytes]) -> bytes:
    """The first distinct cells that tell encodings apart. Others would drown them."""
    cells: dict[bytes, None] = {}
    for block in islice(blocks, _SAMPLE_BLOCKS):
        if b"\0" in block:  # UTF-16, which cannot be cut at bytes
            return block
        if _tells(block):
            cells |= dict.fromkeys(filter(_tells, _CELL.findall(block)))
        if sum(map(len, cells)) >= _SAMPLE_BYTES:
            break
    return b"\n".join(cells)


def _tells(data: bytes) -> bool:
    return not data.isascii() or b"\x1b$" in data  # ISO-2022 is ASCII with escapes.


def _is_mostly_utf8(sample: bytes) -> bool:
    """chardet rules UTF-8 out for one stray byte, but other text is seldom UTF-8 by chance."""
    text = sample.decode(errors="replace")
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
