"""Taking the spaces out of texts, and putting others in. No other character changes."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import regex

from bert_jax.text.scripts import script_shares

_SPACE = ord(" ")
_URL = r"(?i:https?://|www\.)[!-~]+"
_NUMBER = r"\d+(?:[.,:]\d+)*"
_FAMILIAR_SHARE = 0.05


class SpaceRules(NamedTuple):
    """Patterns that overrule a model."""

    unbreakable: tuple[str, ...]  # No space goes inside a match.
    needed: tuple[str, ...]  # The spaces in the first group stay.

    @classmethod
    def beside(cls, scripts: Sequence[str]) -> Self:
        """For a model that knows these scripts. Words of any other keep their given spacing,
        but a familiar ending may join them."""
        unbreakable = f"{_URL}|{_NUMBER}"
        # Without these spaces two numbers would become one, and a URL would run on.
        needed = rf"(?:{_URL}|\d(?= +\d))( +(?=[!-~\d]))?"
        if not scripts:
            return cls((unbreakable,), (needed,))
        familiar = "".join(rf"\p{{sc={name}}}" for name in (*scripts, "Common"))
        letter, signs = rf"[^\P{{L}}{familiar}]", r"[^\p{L}\t-\r]{0,12}"
        word = rf"{letter}(?:[\p{{M}}\d._@'’&/-]*+{letter})+"
        before = rf"(?<=\S)( ++)(?={letter})"
        across_signs = rf"(?<={letter}{signs})( ++)(?={signs}{letter})"
        to_number = rf"(?<={letter})( ++)(?=\d)"
        return cls((unbreakable, word), (needed, rf"(?= )(?|{before}|{across_signs}|{to_number})"))


def familiar_scripts(texts: Iterable[str]) -> tuple[str, ...]:
    """Those of which a model sees enough in these texts. None, if it is one without a name here."""
    shares = script_shares(texts)
    familiar = sorted(name for name in shares if shares[name] >= _FAMILIAR_SHARE)
    return () if "" in familiar else tuple(familiar)


class Unspaced:
    """Texts as one sequence of characters. A character is what a reader takes for one: a letter
    with its accents, a syllable in parts, a joined emoji."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._text = "\n".join(["", *texts])
        self._codes = np.frombuffer(self._text.encode("utf-32-le", "surrogatepass"), "<u4")
        self._edges = np.cumsum([0, *(len(text) + 1 for text in texts)])  # the "\n" before each

        clusters = regex.findall(r"\X", self._text.replace(" ", ""))
        sizes = np.fromiter(map(len, clusters), int, len(clusters))
        blank = np.fromiter(map(str.isspace, clusters), bool, len(clusters))  # tabs, line ends
        self.characters: list[str] = [cluster for cluster in clusters if not cluster.isspace()]
        self._places = np.flatnonzero(self._codes != _SPACE)[sizes.cumsum() - sizes][~blank]
        self._after_blank = np.roll(blank, 1)[~blank]
        self.lengths = np.diff(np.searchsorted(self._places, self._edges))

    @property
    def starts_word(self) -> np.ndarray:
        """For each character, whether it does so in the texts as they were given."""
        return self._after_blank | (self._codes[self._places - 1] == _SPACE)

    def spaced(
        self, starts_word: np.ndarray, keep: bool = False, scripts: Sequence[str] = ()
    ) -> list[str]:
        """The texts with a space before each such character. `keep` also leaves the old ones."""
        wanted, rules = np.zeros(len(self._codes), bool), SpaceRules.beside(scripts)
        wanted[self._places] = starts_word & ~(self.starts_word if keep else self._after_blank)
        for match in self._matches(rules.unbreakable):
            wanted[match.start() + 1 : match.end()] = False
        if not keep:
            wanted[[match.end() for match in self._matches(rules.needed) if match[1]]] = True

        copies = ((self._codes != _SPACE) | keep).astype(int) + wanted
        codes, ends = np.repeat(self._codes, copies), copies.cumsum()
        codes[ends[wanted] - 2] = _SPACE
        text = codes.tobytes().decode("utf-32-le", "surrogatepass")
        edges = np.append(0, ends)[self._edges].tolist()
        return [text[start + 1 : stop] for start, stop in pairwise(edges)]

    def _matches(self, patterns: Iterable[str]) -> Iterable[regex.Match]:
        return (match for pattern in patterns for match in regex.finditer(pattern, self._text))
