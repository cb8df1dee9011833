"""Asks chardet for a file's encoding, and refuses a close call."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from bert_jax.errors import UserError

_SAMPLE_BYTES, _SAMPLE_BLOCKS, _CONTEXT_BYTES = 20_000, 64, 500
_WORD = re.compile(rb'[^\s,;"]+')
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}|\x1b\$")
_CLOSE = 0.94  # of the best score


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
    scores = {one["encoding"]: one["confidence"] for one in ranked if one["encoding"]}
    if not scores or (len(scores) > 1 and _is_mostly_utf8(sample)):
        return "utf-8"  # Reading then stops at the line to blame.
    # Old Mac and DOS pages can win on a few words, so only one in use today wins outright.
    current = {encoding.name for encoding in get_candidates(chardet.EncodingEra.MODERN_WEB)}
    best, rivals = next(iter(scores)), [name for name in scores if name in current]
    close = [name for name in rivals if scores[name] >= _CLOSE * scores[rivals[0]]]
    if len({sample.decode(name, "replace") for name in (best, *close)}) == 1 and close:
        return close[0]
    if remembered in (best, *close):
        return str(remembered)
    raise UserError(
        f"{path}: the encoding may be {' or '.join(dict.fromkeys([best, *close[:3]]))}. Name it "
        "with data.encoding or --encoding, or save the file as UTF-8."
    )


def _sample(blocks: Iterable[bytes]) -> bytes:
    """The first distinct words that tell encodings apart, however late they come."""
    words: dict[bytes, bytes] = {}
    for block in islice(blocks, _SAMPLE_BLOCKS):
        if b"\0" in block:  # UTF-16, which cannot be cut at bytes
            return block
        if not _tells(block):
            continue
        # Plain words say which language an accent is in, but would drown another script.
        if not _OTHER_SCRIPT.search(block):
            words |= {x: x for x in _WORD.findall(block[:_CONTEXT_BYTES]) if x.isascii()}
        # A word that every row holds, with the row's number, must count only once.
        telling = filter(_tells, _WORD.findall(block))
        words |= {word.translate(None, b"0123456789"): word for word in telling}
        # A block that ends within a line may cut a character, which must then come last.
        if sum(map(len, words)) >= _SAMPLE_BYTES or not block.endswith(b"\n"):
            break
    return b" ".join(words.values())


def _tells(data: bytes) -> bool:
    return not data.isascii() or b"\x1b$" in data  # ISO-2022 is ASCII with escapes.


def _is_mostly_utf8(sample: bytes) -> bool:
    """chardet rules UTF-8 out for one stray byte, but other text is seldom UTF-8 by chance."""
    text = sample.decode(errors="replace")
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
