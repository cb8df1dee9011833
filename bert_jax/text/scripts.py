"""Which scripts a text is written in."""

from collections import Counter
from collections.abc import Iterable

import regex

# A letter of Chinese, Japanese, Thai, Lao, Khmer or Burmese, which put no spaces between words.
UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]"

_SCRIPTS = (
    *("Latin", "Greek", "Cyrillic", "Armenian", "Georgian", "Hebrew", "Arabic", "Syriac", "Thaana"),
    *("Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu", "Kannada"),
    *("Malayalam", "Sinhala", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Mongolian"),
    *("Ethiopic", "Hangul", "Han", "Hiragana", "Katakana"),
)
_LETTER = regex.compile("|".join(rf"(?P<{name}>\p{{sc={name}}})" for name in _SCRIPTS))


def script_shares(texts: Iterable[str]) -> dict[str, float]:
    """Of the letters, by Unicode's name for each script. Those of a rare script are under ""."""
    counts: Counter[str] = Counter()
    for character, count in Counter("".join(texts)).items():
        if character.isalpha():
            match = _LETTER.match(character)
            counts[match.lastgroup if match else ""] += count
    return {script: count / counts.total() for script, count in counts.items()}
