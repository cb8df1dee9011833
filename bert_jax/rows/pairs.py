"""Documents become packed pretraining rows, with their sentence-pair labels."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bert_jax.rows.packing import frame, pack
from bert_jax.rows.sentences import split_sentences
from bert_jax.rows.shards import Chunk
from bert_jax.rows.spans import Cutter, Stretch
from bert_jax.text.tokenizer import Tokenizer

IN_ORDER, SWAPPED, NO_LABEL = 0, 1, -1  # 0 and 1 as in Google's BERT and transformers
_MOST_LEAN = 4


@dataclass(frozen=True)
class RowMaker:
    tokenizer: Tokenizer
    sentence_task: str
    row_length: int
    seed: int

    def __call__(self, chunk: int, documents: Sequence[str]) -> Chunk:
        """A function of the chunk alone, so the number of workers changes nothing."""
        pairing = self.sentence_task != "none"
        sentences = [split_sentences(text) if pairing else [text] for text in documents]
        ids, lengths = self.tokenizer.encode_ids([text for part in sentences for text in part])
        offsets = np.append(0, lengths.cumsum())
        document_starts = offsets[np.cumsum([0, *map(len, sentences)])].tolist()

        cutter = Cutter(np.unique(offsets).tolist(), self.sentence_task, self.row_length)
        spans, rows = cutter.cut(list(pairwise(document_starts)))
        chance = random.Random(f"{self.seed}/{chunk}")
        pairs = _Pairs(spans, cutter, chance)
        if self.sentence_task == "nsp":
            pairs.swap_endings()
        elif self.sentence_task == "sop":
            pairs.swap_halves()
        examples = frame(ids, pairs.first, pairs.second, self.tokenizer)
        examples.example_labels["next_sentence"] = pairs.labels
        counts = {"documents": len(documents), "paired": int((pairs.labels != NO_LABEL).sum())}
        return Chunk(pack(examples, self.row_length, rows), counts)


class _Pairs:
    """The two segments of each span, as (start, stop), and its label."""

    def __init__(self, spans: list[Stretch], cutter: Cutter, chance: random.Random) -> None:
        self.spans, self.cutter, self.chance = spans, cutter, chance
        self.first = np.array([span[:2] for span in spans], int).reshape(-1, 2)
        self.second = np.full_like(self.first, -1)
        self.labels = np.full(len(spans), NO_LABEL, np.int8)
        self.paired = [index for index, span in enumerate(spans) if span.paired]
        chance.shuffle(self.paired)

    def swap_halves(self) -> None:
        """Sentence order: every other pair has its own two segments exchanged.

        Splits are chosen so that the first segment is as often the longer one as the shorter, at
        every difference in length. A pair that would tip that balance carries no sentence loss.
        """
        lean: Counter[int] = Counter()
        turn = 0
        for index in self.paired:
            size = self.spans[index].stop - self.spans[index].start
            options = [
                (ending, *_imbalance(size - ending, ending)) for ending in self._endings(index)
            ]
            ending, band, sign = min(options, key=lambda option: lean[option[1]] * option[2])
            self._split(index, ending)
            if lean[band] * sign < _MOST_LEAN:
                lean[band] += sign
                self.labels[index] = SWAPPED if (turn := turn + 1) % 2 else IN_ORDER
        swapped = self.labels == SWAPPED
        self.first[swapped], self.second[swapped] = self.second[swapped], self.first[swapped]

    def swap_endings(self) -> None:
        """Next sentence: spans whose second segments are equally long form couples, and every
        other couple trades them.

        So no text is lost or repeated, rows stay as full, and lengths say nothing of the label.
        A span left without a partner carries no sentence loss.
        """
        waiting: dict[int, int] = {}
        couples = []
        for index in self.paired:
            endings = self._endings(index)
            ending = next((length for length in endings if length in waiting), endings[0])
            self._split(index, ending)
            if ending in waiting:
                couples.append([waiting.pop(ending), index])
            else:
                waiting[ending] = index
        self.chance.shuffle(couples)
        for turn, couple in enumerate(couples):
            self.labels[couple] = SWAPPED if turn % 2 else IN_ORDER
            if turn % 2:
                self.second[couple] = self.second[couple[::-1]]

    def _endings(self, index: int) -> list[int]:
        """The lengths that a span's second segment can have, in random order."""
        start, stop, _ = self.spans[index]
        lengths = [stop - split for split in self.cutter.splits(start, stop)]
        self.chance.shuffle(lengths)
        return lengths

    def _split(self, index: int, ending: int) -> None:
        start, stop, _ = self.spans[index]
        self.first[index], self.second[index] = (start, stop - ending), (stop - ending, stop)


def _imbalance(first: int, second: int) -> tuple[int, int]:
    """How unequal two lengths are, in tenths of their sum, and which is the longer."""
    return 10 * abs(first - second) // (first + second), (first > second) - (first < second)
