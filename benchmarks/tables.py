"""The page's tables, in Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks import summary
from benchmarks.common import markdown_line
from benchmarks.results import HARDWARE, Result, Results

COLUMNS = ("Work", "Measure", "bert-jax", "Peer", "Theirs", "Ratio", "Of limit", "Target")
_TUNED_PEERS = {"tuned", "rewritten", "compiled", "eager", "Trainer", "compiled Trainer"}
_FLOAT32_PEERS = {"default", "pipeline", "ONNX Runtime"}


def tables(results: Results) -> dict[str, str]:
    """Each by the name that marks its place on the page."""
    found = {"summary": _summary(results), "runs": _runs(results)}
    for hardware in HARDWARE:
        found[hardware] = _comparisons(results, hardware)
    for listing in results.listings:
        run = results.runs[listing.run]
        source = f"These figures are from run {listing.run}, on a {run.hardware}."
        found[listing.name] = f"{_markdown(*listing.lines)}\n\n{source}"
    return found


def cells(row: Result, precision: str) -> list[str]:
    """Those of COLUMNS after the first. `precision` is that of the row's run."""
    peer = row.peer
    if peer in _TUNED_PEERS:
        peer += f", {precision}"
    elif peer in _FLOAT32_PEERS:
        peer += ", float32"
    ratio = f"{row.ratio:.2f}" if row.ours else str(row.ratio)
    of_limit = f"{row.of_limit:.0%}" if row.of_limit else ""
    outcome = "met" if row.is_met else "**short**"
    target = f"{row.target:g}, {outcome}" if row.target else ""
    return [row.measure, _figure(row.ours), peer, _figure(row.theirs), ratio, of_limit, target]


def _summary(results: Results) -> str:
    def lines() -> Iterator[list[str]]:
        for work, ranges in summary.ranges(results).items():
            texts = {hardware: summary.describe(*ends) for hardware, ends in ranges.items()}
            yield [work.name, work.beside, *(texts.get(hardware, "") for hardware in HARDWARE)]

    return _markdown(("Work", "Beside", *HARDWARE), *lines())


def _runs(results: Results) -> str:
    lines = (
        (str(number), run.machine, run.precision, run.software, run.date, run.note)
        for number, run in results.runs.items()
    )
    return _markdown(("Run", "Machine", "Precision", "Software", "Recorded", "Note"), *lines)


def _comparisons(results: Results, hardware: str) -> str:
    lines, previous = [], None
    for row in results.on(hardware):
        case, run = (row.case, str(row.run)) if row.case != previous else ("", "")
        lines.append([case, *cells(row, results.runs[row.run].precision), run])
        previous = row.case
    if not lines:
        return "Nothing has been measured on this hardware."
    columns = zip((*COLUMNS, "Run"), *lines, strict=True)
    filled = [column for column in columns if any(column[1:])]
    return _markdown(*zip(*filled, strict=True))


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _markdown(columns: Sequence[str], *rows: Iterable[str]) -> str:
    lines = columns, ["---"] * len(columns), *rows
    return "\n".join(map(markdown_line, lines))
