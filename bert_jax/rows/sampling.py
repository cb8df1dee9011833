"""Seeded, bounded samples of a stream of documents."""

import hashlib
import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

VOCABULARY_CHARACTERS = 20_000_000  # Vocabularies barely change beyond this much text.


def rank(text: str, salt: str) -> int:
    """A random number that identical texts share, so that copies fall on one side of a split."""
    return int.from_bytes(hashlib.sha1(f"{salt}\n{text}".encode()).digest()[:8])


@dataclass
class Sample:
    """Keeps the documents of lowest rank that fit the limits, and always one."""

    characters: float = math.inf
    count: float = math.inf
    _kept: list[tuple[int, str]] = field(default_factory=list)  # a heap, highest rank on top
    _size: int = 0
    _cutoff: float = math.inf

    def offer(self, rank: int, document: str) -> None:
        if rank >= self._cutoff:
            return
        heapq.heappush(self._kept, (-rank, document))
        self._size += len(document)
        while len(self._kept) > 1 and (
            self._size > self.characters or len(self._kept) > self.count
        ):
            negated, dropped = heapq.heappop(self._kept)
            self._size -= len(dropped)
            self._cutoff = -negated

    def documents(self) -> list[str]:
        """Lowest rank first."""
        return [document for _, document in sorted(self._kept, reverse=True)]


def sample(
    documents: Iterable[str], salt: str, characters: float = math.inf, count: float = math.inf
) -> list[str]:
    """A uniform sample, in which copies of a text count separately."""
    kept = Sample(characters, count)
    for number, document in enumerate(documents):
        kept.offer(rank(str(number), salt), document)
    return kept.documents()


def vocabulary_sample(documents: Iterable[str], seed: int) -> list[str]:
    return sample(documents, f"vocabulary {seed}", VOCABULARY_CHARACTERS)


def lines_of(documents: Iterable[str]) -> list[str]:
    return [line for document in documents for line in document.split("\n")]
