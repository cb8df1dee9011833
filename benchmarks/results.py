"""The recorded figures: docs/performance.json, and how new ones replace old ones."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchmarks.common import Row

HARDWARE = ("CPU with bfloat16", "CPU without bfloat16", "GPU")


class Run(NamedTuple):
    hardware: str  # one of HARDWARE
    machine: str
    precision: str  # of bert-jax and of the tuned peers
    software: str
    date: str
    note: str = ""


class Result(NamedTuple):
    run: int
    case: str
    measure: str
    peer: str
    ratio: float
    ours: float | None = None  # Of some runs, only the ratios are known.
    theirs: float | None = None
    of_limit: float | None = None
    target: float | None = None
    is_met: bool | None = None

    @classmethod
    def of(cls, row: Row, case: str, run: int) -> Self:
        return cls(
            run=run,
            case=case,
            measure=row.measure,
            peer=row.peer,
            ratio=round(row.ratio, 2),
            ours=round(row.ours, 4),
            theirs=round(row.theirs, 4),
            of_limit=round(row.of_limit, 2) if row.of_limit else None,
            target=round(row.target, 2) if row.target else None,
            is_met=row.is_met if row.target else None,
        )


class Listing(NamedTuple):
    """A table that has no peer, and is always measured as a whole."""

    run: int
    name: str
    lines: list[list[str]]  # The first names the columns.


@dataclass
class Results:
    runs: dict[int, Run]
    rows: list[Result]
    listings: list[Listing]

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        return cls(
            {run.pop("number"): Run(**run) for run in stored["runs"]},
            [Result(**row) for row in stored["rows"]],
            [Listing(**listing) for listing in stored["listings"]],
        )

    def write(self, path: Path) -> None:
        """One entry to a line, so that a diff shows which were measured again."""
        parts = {
            "runs": [{"number": number} | run._asdict() for number, run in self.runs.items()],
            "rows": [row._asdict() for row in self.rows],
            "listings": [listing._asdict() for listing in self.listings],
        }
        lists = (f'"{name}": [\n{_lines(entries)}\n]' for name, entries in parts.items())
        path.write_text("{\n" + ",\n".join(lists) + "\n}\n", encoding="utf-8")

    def on(self, hardware: str) -> list[Result]:
        return [row for row in self.rows if self.runs[row.run].hardware == hardware]

    def number(self, run: Run) -> int:
        """The run's number, which it gets now if it is new."""
        known = {other: number for number, other in self.runs.items()}
        number = known.get(run, max(self.runs, default=0) + 1)
        self.runs[number] = run
        return number

    def replace(self, old: list[Result], new: list[Result]) -> None:
        """The new rows take the place of the first old one, or else come last."""
        place = self.rows.index(old[0]) if old else len(self.rows)
        self.rows[place:] = [*new, *(row for row in self.rows[place:] if row not in old)]
        self._drop_unused_runs()

    def replace_listing(self, new: Listing) -> None:
        self.listings = [new if old.name == new.name else old for old in self.listings]
        self._drop_unused_runs()

    def _drop_unused_runs(self) -> None:
        used = {entry.run for entry in (*self.rows, *self.listings)}
        self.runs = {number: run for number, run in self.runs.items() if number in used}


def _lines(entries: Iterable[dict[str, Any]]) -> str:
    known = ({key: value for key, value in entry.items() if value is not None} for entry in entries)
    return ",\n".join(map(json.dumps, known))
