"""Counts what a reader leaves out, and remembers where the first of each kind stood."""

from collections import Counter, defaultdict
from itertools import groupby

_MOST_NAMED = 20


class LeftOut:
    def __init__(self, names_files: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._places: dict[str, list[tuple[object, int]]] = defaultdict(list)
        self._names_files = names_files

    def add(self, reason: str, path: object, line: int = 0) -> None:
        """Without a line, it is the whole file."""
        self.counts[reason] += 1
        if self.counts[reason] <= _MOST_NAMED:
            self._places[reason].append((path, line))

    def clear(self) -> None:
        self.counts.clear()
        self._places.clear()

    def named(self) -> dict[str, int]:
        """The counts, with the places in each reason, as in "empty rows (lines 4, 9)"."""
        return {f"{reason} ({self._listed(reason)})": n for reason, n in self.counts.items()}

    def _listed(self, reason: str) -> str:
        parts = []
        for path, places in groupby(self._places[reason], lambda place: place[0]):
            lines = [str(line) for _, line in places if line]
            listed = f"{'lines' if len(lines) > 1 else 'line'} {', '.join(lines)}"
            if not lines:
                parts.append(str(path))
            else:
                parts.append(f"{path}, {listed}" if self._names_files else listed)
        return "; ".join(parts) + (", ..." if self.counts[reason] > _MOST_NAMED else "")
