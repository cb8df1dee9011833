"""Gives text one spelling, whichever system wrote it."""

import unicodedata

import regex

# Letters, each with the marks or jamo that join it. NFC over all the text would also swap the
# Hanja of CP949 (U+F9E1 for U+674E), and takes quadratic time on a long run of marks.
_IN_PARTS = regex.compile(r"(?:\P{NFC_QC=M}\p{NFC_QC=M}{1,8} ?){1,100}")


def composed(text: str) -> str:
    """With the syllables and accented letters that macOS stores in parts put together."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return _IN_PARTS.sub(lambda parts: unicodedata.normalize("NFC", parts[0]), text)


def from_system(text: str) -> str:
    """A file's name, an argument or a typed line, which an ASCII locale leaves undecoded."""
    return composed(text.encode(errors="surrogateescape").decode(errors="backslashreplace"))
