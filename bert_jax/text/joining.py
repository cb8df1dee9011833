"""Tokens back into clean text.

WordPiece forgets which punctuation stood next to a space, so that is learned from examples.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from bert_jax.text.tokenizer import Tokenizer

_USUAL = """A, a. A? A! A: a; a (a) a's a-a a/a "a" a "a." A, "a", a (a). 0.0 0,0 0:0 0% $0 a..."""


def learn_joints(texts: Iterable[str], tokenizer: Tokenizer) -> tuple[str, ...]:
    """The kinds of neighbouring words between which the texts mostly have no space."""
    if tokenizer.keeps_spaces:
        return ()
    votes: Counter[str] = Counter()
    for text in [_USUAL, *texts]:
        words, spans = zip(*tokenizer.split_words(text) or [("", (0, 0))], strict=True)
        for joint, (left, right) in zip(_joints(words), pairwise(spans), strict=True):
            votes[joint] += 1 if left[1] == right[0] else -1
    return tuple(sorted(joint for joint in votes if votes[joint] > 0))


def join(ids: Sequence[int], tokenizer: Tokenizer, joints: Collection[str]) -> str:
    if tokenizer.keeps_spaces:
        return " ".join(tokenizer.decode(ids).split())
    words: list[str] = []
    for token in ids:
        if tokenizer.word_starts[token] or not words:
            words.append("")
        words[-1] += tokenizer.id_to_token(token).removeprefix("##")
    gaps = ["" if joint in joints else " " for joint in _joints(words)]
    return "".join(word + gap for word, gap in zip(words, [*gaps, ""], strict=False))


def _joints(words: Sequence[str]) -> Iterator[str]:
    """What meets between each two words: letters, digits, or a mark, as in `a,` or `(0`."""
    kinds, quoting = [], False
    for word in words:
        quoting ^= word == '"'
        is_han = len(word) == 1 and "\u3400" <= word <= "\u9fff"
        kind = "漢" if is_han else "0" if word.isdecimal() else "a"
        kinds.append("“" if word == '"' and quoting else kind if _is_spelled(word) else word)
    return map("".join, pairwise(kinds))


def _is_spelled(word: str) -> bool:
    return len(word) != 1 or word.isalnum()
