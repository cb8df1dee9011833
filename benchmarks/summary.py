"""The kinds of work that the page leads with, and the range of the ratios for each."""

import re
from decimal import Decimal
from typing import NamedTuple

from benchmarks.results import HARDWARE, Result, Results


class Work(NamedTuple):
    name: str
    beside: str
    cases: str  # This and the next two are patterns, which match from the start.
    measures: str
    peers: str

    def includes(self, row: Result) -> bool:
        pairs = (self.cases, row.case), (self.measures, row.measure), (self.peers, row.peer)
        return all(re.match(pattern, text) for pattern, text in pairs)


Range = tuple[float, float]

_TUNED = "tuned|compiled|eager"
_FINE_TUNE = "(classify|regress|tag|span|fine-tune)"
WORKS = (
    *(
        Work(f"Pretraining, {size}", "tuned PyTorch", f"pretrain {size}", "tokens/s", _TUNED)
        for size in ("tiny", "small", "base", "large")
    ),
    Work(
        "Fine-tuning, small or MiniLM",
        "tuned PyTorch",
        f"{_FINE_TUNE} (small|minilm)",
        "tokens/s",
        _TUNED,
    ),
    Work("Fine-tuning, base", "tuned PyTorch", f"{_FINE_TUNE} base", "tokens/s", _TUNED),
    Work("A whole fine-tuning command", "`Trainer`", "whole", "seconds, (first )?command", ""),
    Work("`predict` and `embed`, many texts", "tuned PyTorch", "predict|embed", "texts/s", _TUNED),
    Work("One text, in Python", "`pipeline`", "one text", "ms|calls/s", ""),
    Work("Generating text", "tuned PyTorch", "generate", "texts/s", _TUNED),
    Work("A whole Word2Vec command", "gensim", "word2vec", "seconds", ""),
    Work("`vocab` and `prepare`", "the tokenizer library alone", "vocab|prepare", "seconds", ""),
    Work("Peak memory in training, base", "tuned PyTorch", "", "peak MB", _TUNED),
)


def ranges(results: Results) -> dict[Work, dict[str, Range]]:
    """The lowest and highest ratio of each kind of work, on the hardware that has run it."""
    return {
        work: {
            hardware: (min(ratios), max(ratios))
            for hardware in HARDWARE
            if (ratios := _beside_the_best_peer(work, results.on(hardware)))
        }
        for work in WORKS
    }


def describe(low: float, high: float) -> str:
    ratios = Decimal(str(low)), Decimal(str(high))  # As a float, 1.15 would round down.
    ends = (f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x" for ratio in ratios)
    return " to ".join(dict.fromkeys(ends))


def _beside_the_best_peer(work: Work, rows: list[Result]) -> list[float]:
    by_measurement: dict[tuple[str, str], list[float]] = {}
    for row in filter(work.includes, rows):
        by_measurement.setdefault((row.case, row.measure), []).append(row.ratio)
    return [min(ratios) for ratios in by_measurement.values()]
