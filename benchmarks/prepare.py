"""Times `prepare` with a given tokenizer, and follows the memory of all its processes."""

import argparse
import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.common import SHARED_DATA, Table, flags, require, run_module


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--megabytes", type=int, nargs="+", default=[50, 500])
    sizes = arguments.parse_args().megabytes
    source = require(SHARED_DATA / "wikitext2/wiki.test.raw")
    table = Table("text (MB)", "seconds", "peak memory (MB)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run_module("bert_jax.vocab", source, "--output", folder / "vocab")
        for size in sizes:
            write_corpus(source, folder / "corpus.txt", size * 10**6)
            keys = {"data.train": folder / "corpus.txt", "tokenizer": folder / "vocab"}
            seconds, peak = measure(
                "--config", "pretrain", "--output", str(folder / str(size)), *flags(keys)
            )
            table.row(size, f"{seconds:.1f}", f"{peak / 1e6:,.0f}")


def write_corpus(source: Path, path: Path, size: int) -> None:
    """The source's paragraphs over and over, numbered so that no two are alike."""
    paragraphs = [line for line in source.read_bytes().splitlines() if len(line) > 100]
    with path.open("wb") as file:
        for number, paragraph in enumerate(itertools.cycle(paragraphs)):
            file.write(b"%d%s\n" % (number, paragraph))
            if file.tell() >= size:
                return


def measure(*arguments: str) -> tuple[float, int]:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "bert_jax.prepare", *arguments], stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit("prepare failed")
    return time.perf_counter() - start, peak


if __name__ == "__main__":
    main()
