"""Each command at a usual size and at ten times that: seconds, and the peak memory of all its
processes."""

import argparse
import contextlib
import csv
import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import page
from benchmarks.common import MODELS, SHARED_DATA, Table, flags, require, scratch
from benchmarks.machine import this_run
from benchmarks.texts import texts, vocabulary, write_corpus
from bert_jax.system.storage import to_json

STEPS = {"train.steps": 200}  # The same at both sizes, which leaves what grows with the data.


def write_inputs(folder: Path, times: int) -> None:
    write_corpus("Korean, mixed", times * 10**7, folder / "corpus.txt")
    (folder / "line.txt").write_text("a,b.c-d" * 150_000 * times)
    rows = enumerate(itertools.islice(itertools.cycle(texts("English, short")), 20_000 * times))
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        labelled = ((f"{text} {number}", int("!" in text)) for number, text in rows)
        csv.writer(file).writerows([("text", "label"), *labelled])


def commands(folder: Path, times: int) -> Iterator[tuple[str, list]]:
    corpus, table, run = folder / "corpus.txt", folder / "table.csv", folder / "classify"
    text = {"data.train": corpus, "tokenizer": folder.parent / "vocab"}

    def train(name: str, keys: dict) -> list:
        return ["train", "--config", name, "--workdir", folder / name.split(":")[0], *flags(keys)]

    yield "`vocab`, 10 MB", ["vocab", corpus, "--output", folder / "vocab"]
    yield (
        "`prepare`, 10 MB",
        ["prepare", "--config=pretrain", "--output", folder / "r", *flags(text)],
    )
    yield "`train` pretrain, 10 MB, 200 steps", train("pretrain:tiny", text | STEPS)
    yield "`train` word2vec, 10 MB, 5 epochs", train("word2vec", {"data.train": corpus})
    keys = {"data.train": table, "init_from": MODELS["tiny"]} | STEPS
    yield "`train` classify, 20,000 rows, 200 steps", train("classify", keys)
    yield "`evaluate`, 20,000 rows", ["evaluate", run, table]
    yield "`predict`, 20,000 rows", ["predict", run, table, "--output", folder / "out.csv"]
    yield "`predict`, one line of 1 MB", ["predict", run, folder / "line.txt", "--separator=none"]
    yield "`embed`, 20,000 rows", ["embed", run, table, "--output", folder / "out.npy"]
    model = MODELS["base"] if times > 1 else "albert/albert-base-v2"
    yield "`export`, 12M parameters (then 109M)", ["export", model, "--output", folder / "model"]
    line = {"loss": 1.0, "learning_rate": 0.1, "tokens_per_second": 1.0}
    lines = (to_json({"step": 50 * n, "tokens": n} | line) for n in range(1, 20_000 * times))
    (run / "metrics.jsonl").write_text("\n".join(lines))
    yield "`report`, a million steps", ["report", run]


def watch(arguments: list) -> tuple[float, float]:
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "bert_jax", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, peak / 1e6


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    page.add_output(arguments)
    options = arguments.parse_args()
    require(SHARED_DATA)
    table = Table("Command, usual size", "Seconds", "At 10x", "Peak MB", "At 10x")
    with scratch() as root:
        vocabulary().save(root / "vocab")
        for times in (1, 10):
            (root / str(times)).mkdir()
            write_inputs(root / str(times), times)
        for (name, usual), (_, large) in zip(
            *(commands(root / str(n), n) for n in (1, 10)), strict=True
        ):
            seconds, megabytes = zip(watch(usual), watch(large), strict=True)
            table.row(name, *(f"{x:.1f}" for x in seconds), *(f"{x:,.0f}" for x in megabytes))
    page.record_listing(options.output, this_run(), "scale", table)


if __name__ == "__main__":
    main()
