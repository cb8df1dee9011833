"""Times `prepare` with a given tokenizer, and follows the memory of all its processes."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.common import SHARED_DATA, Table, flags, require
from benchmarks.texts import vocabulary, write_corpus


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--megabytes", type=int, nargs="+", default=[50, 500])
    sizes = arguments.parse_args().megabytes
    require(SHARED_DATA)
    table = Table("text (MB)", "seconds", "peak memory (MB)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        vocabulary().save(folder / "vocab")
        for size in sizes:
            write_corpus("English, long", size * 10**6, folder / "corpus.txt")
            keys = {"data.train": folder / "corpus.txt", "tokenizer": folder / "vocab"}
            seconds, peak = measure(
                "--config", "pretrain", "--output", str(folder / str(size)), *flags(keys)
            )
            table.row(size, f"{seconds:.1f}", f"{peak / 1e6:,.0f}")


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
