"""Records figures, and writes the tables and the chart of docs/performance.md from them.

Run by itself, it measures nothing and writes both again.
"""

import argparse
import re
import shutil
from pathlib import Path

from benchmarks import summary
from benchmarks.chart import chart
from benchmarks.common import Row, Table
from benchmarks.results import Listing, Result, Results, Run
from benchmarks.tables import tables

DOCS = Path(__file__).resolve().parents[1] / "docs"
DATA, PAGE, CHART = "performance.json", "performance.md", "performance.svg"
_MARKED = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.S)


def add_output(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument(
        "--output", type=Path, default=DOCS, help="a folder to record in, in place of docs/"
    )


def record(folder: Path, run: Run, case: str, rows: list[Row]) -> list[Result]:
    """Replaces the case's rows on the same kind of hardware, and returns the new ones."""
    results = _open(folder)
    new = [Result.of(row, case, results.number(run)) for row in rows]
    works = [work for work in summary.WORKS if any(map(work.includes, new))]

    def is_replaced(row: Result) -> bool:
        if row.ours is None:  # A bare ratio names no case, so any of the same work will do.
            return any(work.includes(row) for work in works)
        return row.case == case

    results.replace(list(filter(is_replaced, results.on(run.hardware))), new)
    write(folder, results)
    return new


def record_listing(folder: Path, run: Run, name: str, table: Table) -> None:
    results = _open(folder)
    results.replace_listing(Listing(results.number(run), name, table.lines))
    write(folder, results)


def write(folder: Path, results: Results) -> None:
    results.write(folder / DATA)
    found, page = tables(results), (folder / PAGE).read_text(encoding="utf-8")
    page = _MARKED.sub(lambda mark: f"{mark[1]}\n{found[mark[2]]}\n\n{mark[3]}", page)
    (folder / PAGE).write_text(page, encoding="utf-8")
    (folder / CHART).write_text(chart(summary.ranges(results)), encoding="utf-8")


def _open(folder: Path) -> Results:
    """A new folder starts as a copy of what docs/ holds."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (DATA, PAGE):
        if not (folder / name).exists():
            shutil.copy(DOCS / name, folder)
    return Results.read(folder / DATA)


if __name__ == "__main__":
    write(DOCS, _open(DOCS))
