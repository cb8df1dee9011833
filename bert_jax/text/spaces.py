"""Taking the spaces out of texts, and putting others in. No other character changes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import regex

_SPACE = ord(" ")
_URL = r"(?i:https?://|www\.)[!-~]+"
_UNBREAKABLE = regex.compile(rf"{_URL}|\d+(?:[.,:]\d+)*")
# Without these spaces two numbers would become one, and a URL would run on.
_NEEDED_SPACE = regex.compile(rf"(?:{_URL}|\d(?= +\d))( +(?=[!-~\d]))?")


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

    def spaced(self, starts_word: np.ndarray, keep: bool = False) -> list[str]:
        """The texts with a space before each such character. `keep` also leaves the old ones."""
        wanted = np.zeros(len(self._codes), bool)
        wanted[self._places] = starts_word & ~(self.starts_word if keep else self._after_blank)
        for match in _UNBREAKABLE.finditer(self._text):
            wanted[match.start() + 1 : match.end()] = False
        if not keep:
            wanted[[match.end() for match in _NEEDED_SPACE.finditer(self._text) if match[1]]] = True

        copies = ((self._codes != _SPACE) | keep).astype(int) + wanted
        codes, ends = np.repeat(self._codes, copies), copies.cumsum()
        codes[ends[wanted] - 2] = _SPACE
        text = codes.tobytes().decode("utf-32-le", "surrogatepass")
        edges = np.append(0, ends)[self._edges].tolist()
        return [text[start + 1 : stop] for start, stop in pairwise(edges)]
