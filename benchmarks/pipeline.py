"""Times the input pipeline alone: from TFRecords to the batches of eight accelerators."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks import page
from benchmarks.common import SHARED_DATA, Table, flags, require, run_module
from benchmarks.machine import this_run
from benchmarks.texts import vocabulary, write_corpus
from bert_jax.rows.order import Batching
from bert_jax.rows.pipeline import training_batches
from bert_jax.rows.records import open_records
from bert_jax.system.tensorflow import tensorflow


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    page.add_output(arguments)
    options = arguments.parse_args()
    require(SHARED_DATA)
    tensorflow()
    table = Table("Epoch", "Tokens a second")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus("English, long", 100 * 10**6, folder / "corpus.txt")
        vocabulary().save(folder / "vocab")
        keys = {"data.train": folder / "corpus.txt", "tokenizer": folder / "vocab"}
        run_module(
            "bert_jax.prepare", "--config", "pretrain", "--output", folder / "r", *flags(keys)
        )
        shards = open_records(folder / "r").splits["train"]
        plan = Batching.create(
            shards, round(2048 * shards.audit["examples"] / shards.audit["rows"])
        )
        for epoch in range(2):  # From the second on, rows are also repacked.
            steps = range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch)
            start = time.perf_counter()
            tokens = sum(
                int(batch.lengths.sum()) for batch in training_batches(shards, plan, 0, steps)
            )
            rate = tokens / (time.perf_counter() - start)
            table.row(epoch + 1, f"{rate / 1e6:.0f}M")
    page.record_listing(options.output, this_run(), "pipeline", table)


if __name__ == "__main__":
    main()
