"""Asks chardet for a file's encoding, and refuses a close call."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bert_jax.errors import UserError

_EVIDENCE_BYTES = 20_000  # chardet's statistics use the first 16,384.
_EVIDENCE_BLOCKS = 64
_CONTEXT_BYTES = 500
_WORD = re.compile(rb'[^\s,;"]+')
_NEAR, _TIED = 0.6, 0.9  # shares of the best score
_WEAK_SCORE = 0.05  # that of a word or two


def find_encoding(path: Path, blocks: Iterator[bytes], remembered: str | None = None) -> str:
    """`blocks` hold whole lines. What a model remembers only settles a close call."""
    import chardet

    first = next(blocks, b"")
    evidence = _beyond_ascii(chain([first], blocks))
    words = _distinct_words(evidence, first)
    ranked = chardet.detect_all(
        words,
        max_bytes=len(words) + 1,
        ignore_threshold=True,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
    )
    if len(ranked) == 1:  # Bytes that are no text then fail at the line to blame.
        return ranked[0]["encoding"] or "utf-8"
    if _is_damaged_utf8(evidence):
        return "utf-8"
    close = _close_to_best(ranked, evidence)
    if len(close) == 1:
        return close[0][0]
    if remembered and any(remembered in names for names in close):
        return remembered
    texts = {names[0]: evidence.decode(names[0], "replace") for names in close[:4]}
    shown = [f"{name} ({_example(text, texts.values())})" for name, text in texts.items()]
    raise UserError(
        f"{path}: the encoding may be {' or '.join(shown)}. Name it with data.encoding or "
        "--encoding, or save the file as UTF-8."
    )


def _beyond_ascii(blocks: Iterable[bytes]) -> bytes:
    """The first lines that tell encodings apart, however late they come."""
    evidence = b""
    for block in islice(blocks, _EVIDENCE_BLOCKS):
        if b"\0" in block:  # UTF-16, whose lines do not end in one byte
            return evidence + block
        if _tells(block):
            evidence += b"".join(line for line in block.splitlines(True) if _tells(line))
        if len(evidence) >= _EVIDENCE_BYTES:
            break
    return evidence


def _tells(data: bytes) -> bool:
    return not data.isascii() or b"\x1b$" in data  # ISO-2022 is ASCII with escapes.


def _distinct_words(evidence: bytes, start: bytes) -> bytes:
    """Each word once, whatever its number, or one in every row would outweigh the texts."""
    if b"\0" in evidence or evidence.isascii():
        return evidence
    unnumbered = {word.translate(None, b"0123456789"): word for word in _WORD.findall(evidence)}
    words = list(unnumbered.values())
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", b" ".join(words))]
    if runs.count(1) > sum(runs) / 4:  # Lone accented letters: plain words tell the language.
        words[:0] = filter(bytes.isascii, _WORD.findall(start[:_CONTEXT_BYTES]))
    else:  # Another script, which English beside it would outweigh.
        words = [word for word in words if not word.isascii()]
    # A block may end within a character, which chardet allows only at the very end.
    return b" ".join(dict.fromkeys(words)) + (b" " if evidence.endswith(b"\n") else b"")


def _is_damaged_utf8(evidence: bytes) -> bool:
    """chardet rules UTF-8 out for one stray byte, but other text is seldom UTF-8 by chance."""
    text = evidence.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    are_whole = ["\ufffd" not in line for line in text.rstrip("\n").split("\n")]
    return text.count("\ufffd") <= beyond_ascii / 2 or sum(are_whole) > len(are_whole) / 10


def _close_to_best(ranked: Sequence[Any], evidence: bytes) -> list[list[str]]:
    """For each text that the evidence may spell, the encodings that give it, best first."""
    from chardet import EncodingEra
    from chardet.registry import get_candidates

    best, readings = ranked[0]["confidence"], defaultdict(list)
    scores = {one["encoding"]: one["confidence"] for one in ranked}
    for name in (name for name in scores if scores[name] >= _NEAR * best):
        # Kindred encodings differ only in a few signs, such as the two waves of Japanese.
        readings[re.sub(r"[^\w\s]", "·", evidence.decode(name, "replace"))].append(name)
    # Old Mac and DOS pages score nearly as well as those in use today, and are no rivals to them.
    current = {encoding.name for encoding in get_candidates(EncodingEra.MODERN_WEB)}
    groups = [sorted(names, key=lambda name: name not in current) for names in readings.values()]
    if best < _WEAK_SCORE or groups[0][0] not in current:
        return groups
    tied = {name for name in scores if scores[name] >= _TIED * best}
    return [names for names in groups if names[0] in current and tied.intersection(names)]


def _example(text: str, readings: Iterable[str]) -> str:
    """Around the first character on which the readings differ."""
    differing = (i for i, found in enumerate(zip(*readings, strict=False)) if len(set(found)) > 1)
    place = next(differing, 0)
    return repr(text[max(0, place - 8) : place + 8])
