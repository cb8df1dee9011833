"""Cutting documents into spans of tokens that fill rows. Every token lands in exactly one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bert_jax.rows.packing import assign_rows

_GOOD_FILL = 0.98  # Rows this full are not worth cutting further text for.
_SMALLEST_GAP = 6


class Stretch(NamedTuple):
    start: int
    stop: int
    paired: bool  # whether it will be split in two at one of its sentence starts

    @property
    def length(self) -> int:
        """With its special tokens."""
        return self.stop - self.start + 2 + self.paired


@dataclass(frozen=True)
class Cutter:
    sentence_starts: Sequence[int]  # token offsets, ending with the total
    sentence_task: str
    row_length: int

    def cut(self, documents: Sequence[tuple[int, int]]) -> tuple[list[Stretch], np.ndarray]:
        """The spans of documents given as (start, stop), and the row of each."""
        spans = [span for start, stop in documents for span in self._spans(start, stop)]
        lengths = np.array([span.length for span in spans], int)
        rows = assign_rows(lengths, self.row_length)
        loads = np.bincount(rows, lengths)
        if not spans or loads.mean() >= _GOOD_FILL * self.row_length:
            return spans, rows
        contents: list[list[Stretch]] = [[] for _ in loads]
        for span, row in zip(spans, rows, strict=True):
            contents[row].append(span)
        contents = self._top_up([contents[row] for row in np.argsort(-loads, kind="stable")])
        rows = np.repeat(np.arange(len(contents)), [len(row) for row in contents])
        return [span for row in contents for span in row], rows

    def splits(self, start: int, stop: int) -> Sequence[int]:
        """The sentence starts strictly inside a stretch of tokens."""
        starts = self.sentence_starts
        return starts[bisect_right(starts, start) : bisect_left(starts, stop)]

    def _spans(self, start: int, stop: int) -> Iterator[Stretch]:
        while start < stop:
            span = self._take(start, stop, self.row_length)
            yield span
            start = span.stop

    def _take(self, start: int, stop: int, room: int) -> Stretch:
        """The longest span from `start` that fits the room."""
        single = Stretch(start, min(stop, start + room - 2), False)
        end = min(stop, start + room - 3)
        if self.sentence_task == "nsp":
            return Stretch(start, end, True) if self.splits(start, end) else single
        if self.sentence_task == "sop":
            # A pair holds whole sentences: a ragged edge would show which half came first.
            ends = self.splits(start, end + 1)
            if len(ends) > 1 and self.splits(start - 1, start + 1):
                return Stretch(start, ends[-1], True)
            return single._replace(stop=ends[0]) if ends else single
        return single

    def _top_up(self, rows: list[list[Stretch]]) -> list[list[Stretch]]:
        """Pours the text of the emptiest rows, which come last, into the gaps of the others."""
        full = 0
        poured: list[Stretch] = []
        while full < len(rows) - 1 or poured:
            if full == len(rows):
                rows.append([])
            room = self.row_length - sum(span.length for span in rows[full])
            if room < _SMALLEST_GAP:
                full += 1
            elif not poured:
                poured = rows.pop()
            else:
                source = poured.pop()
                rows[full].append(piece := self._take(source.start, source.stop, room))
                if piece.stop < source.stop:
                    poured.append(source._replace(start=piece.stop))
        return rows
