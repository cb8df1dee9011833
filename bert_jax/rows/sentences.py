"""Splits English, Korean and CJK text into sentences.

A regex rather than a library: sentencex cuts WikiText's `3 @.@ 5` in two, and informal Korean
at every `..` and unspaced dot. A missed boundary costs pretraining less than a false one.
"""

import re

_ABBREVIATIONS = (
    "Mr Mrs Ms Dr Prof St Mt Jr Sr Gen Col Lt Sgt Capt Rev Sen Rep Gov Inc Ltd Co Corp Bros "
    "No Vol Fig Jan Feb Aug Sept Oct Nov Dec vs cf al pp ca approx"
)
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS.split())
_CLOSERS = r"""["'”’)\]」』）]*+"""

# Every branch starts at the mark itself, which lets the regex engine skip to the next one.
_SENTENCE_END = re.compile(
    rf"""[.!?。！？] (?:
        (?<=[。！？]) (?![。！？]) {_CLOSERS}
      | (?<=\ [.!?]) (?<!\.\ \.) (?=\ [^.!?,)])      # pre-tokenised text, which may be lower-cased
      | (?={_CLOSERS} \s++ (?![a-z.!?,]|이?라[고며는]|하[고며]\s))    # the sentence goes on
        (?<![.\ ]\.)                                 # an ellipsis
        (?<!\b[A-Za-z]\.)                            # initials, U.S., e.g.
        (?<!^\d\.) (?<!\.\ \d\.) (?<!\.\ \d\d\.) (?!(?<=\d\.)\ \d)    # lists, and 2024. 1. 15.
        {_NOT_ABBREVIATED} {_CLOSERS}
    )""",
    re.VERBOSE,
)


def split_sentences(document: str) -> list[str]:
    """The sentences in order. Only the whitespace between them is dropped."""
    sentences = []
    for line in document.split("\n"):
        start = 0
        for mark in _SENTENCE_END.finditer(line):
            end = mark.end()
            if line.startswith(' "', end) and _closes_quote(line, start, end):
                end += 2
            sentences.append(line[start:end].strip())
            start = end
        sentences.append(line[start:].strip())
    return list(filter(None, sentences))


def _closes_quote(line: str, start: int, end: int) -> bool:
    """Whether the quotation mark after a sentence, as in `" Yes . "`, belongs to it."""
    rest = line[end + 2 : end + 3]
    return not rest or (rest == " " and line.count('"', start, end) % 2 == 1)
