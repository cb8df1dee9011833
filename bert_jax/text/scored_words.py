"""The words by which answers and written texts are compared, in any script."""

import re
import string
from collections.abc import Callable
from typing import NamedTuple

import regex

from bert_jax.text.scripts import UNSPACED, script_shares

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_KOREAN_QUOTES = str.maketrans(dict.fromkeys("'\"‘’()<>〈〉《》", " "))
_ANSWER_UNIT = regex.compile(rf"(?={UNSPACED})\X|(?:(?!{UNSPACED})\S)+")
_WORD = regex.compile(
    rf"(?=[\p{{L}}\p{{N}}])(?:(?={UNSPACED})\X|(?:(?![^\p{{L}}\p{{N}}]|{UNSPACED})\X)+)"
)
_OTHER_SCRIPT_SHARE = 0.2  # Latin letters are common in any language's text.


class AnswerRule(NamedTuple):
    words: Callable[[str], list[str]]  # which must be equal for an exact match
    by_character: bool = False  # whether F1 counts their characters


def rouge_words(text: str) -> list[str]:
    """Letters and digits with their marks. Where words have no spaces, each character counts."""
    return _WORD.findall(text.lower())


def answer_rule(context: str) -> AnswerRule:
    shares = {} if context.isascii() else script_shares([context])
    others = sum(shares.values()) - shares.get("Latin", 0)
    if others < _OTHER_SCRIPT_SHARE:
        return AnswerRule(_squad_words)
    if shares.get("Hangul", 0) >= others / 2:
        return AnswerRule(_korquad_words, by_character=True)
    return AnswerRule(_mlqa_words)


def _squad_words(text: str) -> list[str]:
    return re.sub(r"\b(an?|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _korquad_words(text: str) -> list[str]:
    return text.lower().translate(_KOREAN_QUOTES).translate(_NO_PUNCTUATION).split()


def _mlqa_words(text: str) -> list[str]:
    """Without any script's punctuation. Where words have no spaces, each character counts."""
    return _ANSWER_UNIT.findall(regex.sub(r"\p{P}", "", text.lower().translate(_NO_PUNCTUATION)))
